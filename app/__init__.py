"""The HTTP service: it reads requests, calls `solvers`, and writes answers."""

__version__ = "0.1.0"
