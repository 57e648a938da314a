"""How data gets in: inline JSON and uploaded files become the solvers' tables."""
