"""What is done with a method: one fit, a budget, a path, or a cross-validated choice."""
