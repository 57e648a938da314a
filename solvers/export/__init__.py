"""A model as text that other tools read."""
