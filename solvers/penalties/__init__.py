"""Penalties: each knows its optimality conditions, and how to minimize itself plus a quadratic."""
