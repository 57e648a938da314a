"""The ends of a stretch of equally good lasso solutions, along which a category's levels move together."""

import numpy as np

from solvers.kernels.compile import exact_kernel
from solvers.types.arrays import Floats, Mask


@exact_kernel
def shorten(b: Floats, first: int, scales: Floats, l1: Floats, moved: Mask) -> None:
    """Take each row's levels, which start at `first`, to the end of least norm. Marks the rows that move."""
    for k in range(len(b)):
        levels, best, least, at_end = b[k, first : first + len(scales)], 0.0, 0.0, False
        for value in levels:
            least, at_end = least + value * value, at_end or value == 0
        least = (1 - 1e-9) * least if at_end else np.inf
        for sign in (1.0, -1.0):
            ahead, total, nearest = 0.0, 0.0, np.inf
            for j in range(len(scales)):
                cost, effect = l1[first + j] * scales[j], sign * levels[j] / scales[j]
                total += cost
                if effect > 0:
                    ahead, nearest = ahead + cost, min(nearest, effect)
            if abs(2 * ahead - total) < 1e-12 * total:
                norm = 0.0
                for j in range(len(scales)):
                    norm += ((levels[j] / scales[j] - sign * nearest) * scales[j]) ** 2
                if norm < least:
                    best, least = sign * nearest, norm
        if best:
            moved[k] = True
            for j in range(len(scales)):
                levels[j] = (levels[j] / scales[j] - best) * scales[j]
