"""Solving for a quadratic's intercepts in closed form. A point is `m` coefficients, then the intercepts.

`corner` is the intercepts' own curvature. When the coefficients move by `d`, the best intercepts move by
`-coupling @ d`.
"""

import numpy as np

from solvers.kernels.compile import brief_kernel
from solvers.types.arrays import Floats


@brief_kernel
def goals(points: Floats, pulls: Floats, products: Floats, coupling: Floats, corner: Floats) -> Floats:
    """The linear terms whose minima are Newton's steps. `products` are the complement's with the points."""
    m, out = coupling.shape[1], pulls.copy()
    for k in range(len(points)):
        point, goal, product = points[k], out[k], products[k]
        for j in range(m):
            goal[j] += product[j]
        for c in range(len(coupling)):
            row, level, pull = coupling[c], point[m + c], pulls[k, m + c]
            for j in range(m):
                goal[j] -= pull * row[j]
                level += point[j] * row[j]
            for other in range(len(coupling)):
                goal[m + other] += level * corner[c, other]
    return out


@brief_kernel
def completed(b: Floats, goals: Floats, coupling: Floats, inverse: Floats) -> Floats:
    """The points with these coefficients, and the intercepts that suit them. `inverse` is the corner's."""
    m, out = coupling.shape[1], np.empty(goals.shape)
    for k in range(len(b)):
        own, point = b[k], out[k]
        for j in range(m):
            point[j] = own[j]
        for c in range(len(coupling)):
            row, level = coupling[c], 0.0
            for j in range(m):
                level -= own[j] * row[j]
            for other in range(len(coupling)):
                level += inverse[c, other] * goals[k, m + other]
            point[m + c] = level
    return out
