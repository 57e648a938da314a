"""Piecewise cubics."""

from solvers.kernels.compile import exact_kernel
from solvers.types.arrays import Floats, Ints


@exact_kernel
def evaluate_pieces(coefficients: Floats, piece: Ints, u: Floats, out: Floats) -> None:
    """`out[j, i]` is the cubic `coefficients[piece[i], j]` at `u[i]`, whichever other rows there are."""
    for start in range(0, len(u), 2048):
        for j in range(len(out)):
            for i in range(start, min(start + 2048, len(u))):
                c = coefficients[piece[i], j]
                out[j, i] = c[0] + u[i] * (c[1] + u[i] * (c[2] + u[i] * c[3]))
