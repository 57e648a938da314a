"""Newton steps for a Gram matrix plus the curvature of group norms, by conjugate gradients."""

from typing import NamedTuple

import numpy as np

from solvers.kernels.cholesky import substitute
from solvers.kernels.compile import kernel
from solvers.types.arrays import Floats, Ints, Mask


class Bends(NamedTuple):
    """The curvature of a sum of norms: `diag(ridge)`, less `strengths u u'` for each group's `units`."""

    starts: Ints
    members: Ints
    units: Floats
    strengths: Floats
    ridge: Floats


@kernel
def bend(bends: Bends, weights: Floats, sizes: Floats, b: Floats, q: float) -> None:
    """Set `strengths` and `ridge` for the norms with these weights and sizes."""
    bends.ridge[:] = 0.0
    for g in range(len(sizes)):
        bends.strengths[g] = strength = weights[g] * (q - 1) / sizes[g] if sizes[g] > 0 else 0.0
        for i in range(bends.starts[g], bends.starts[g + 1]):
            j = bends.members[i]
            if q == 2:
                bends.ridge[j] += strength
            elif b[j] != 0:
                bends.ridge[j] += strength * bends.units[i] * sizes[g] / b[j]


@kernel
def hessian(gram: Floats, bends: Bends, chosen: Ints) -> Floats:
    """The lower triangle of the whole curvature, for these sorted coefficients."""
    out, place = np.zeros((len(chosen), len(chosen))), np.full(len(gram), -1)
    for u in range(len(chosen)):
        place[chosen[u]], row = u, gram[chosen[u]]
        for v in range(u + 1):
            out[u, v] = row[chosen[v]]
        out[u, u] += bends.ridge[chosen[u]]
    for g in range(len(bends.strengths)):
        for i in range(bends.starts[g], bends.starts[g + 1]):
            for k in range(bends.starts[g], bends.starts[g + 1]):
                u, v = place[bends.members[i]], place[bends.members[k]]
                if v >= 0 and v <= u:
                    out[u, v] -= bends.strengths[g] * bends.units[i] * bends.units[k]
    return out


@kernel
def times(gram: Floats, x: Floats) -> Floats:
    """`G x`, from the rows where `x` is not zero."""
    m, count = len(x), 0
    out, used = np.zeros(m), np.zeros(m + 4, np.int64)
    values = np.zeros(m + 4)
    for j in range(m):
        used[count], values[count] = j, x[j]
        count += x[j] != 0
    for u in range(0, count, 4):
        g0, g1, g2, g3 = gram[used[u]], gram[used[u + 1]], gram[used[u + 2]], gram[used[u + 3]]
        x0, x1, x2, x3 = values[u], values[u + 1], values[u + 2], values[u + 3]
        for j in range(m):
            out[j] += x0 * g0[j] + x1 * g1[j] + x2 * g2[j] + x3 * g3[j]
    return out


@kernel
def newton(
    gram: Floats,
    bends: Bends,
    free: Mask,
    slope: Floats,
    factor: Floats,
    factored: Ints,
    aim: float,
    most: int,
    step: Floats,
) -> int:
    """Improve `step` from zero until no free slope is left above the aim. Returns the iterations taken,
    or `most`. The Cholesky factor of an earlier curvature preconditions the coefficients that it covers."""
    m, previous = len(slope), np.inf
    residual, scaled, direction, scales = np.zeros(m), np.empty(m), np.zeros(m), np.zeros(m)
    covered = np.empty(len(factored))
    for j in range(m):
        step[j] = 0.0
        if free[j] and gram[j, j] > 0:
            residual[j], scales[j] = slope[j], 1 / (gram[j, j] + bends.ridge[j])
    for iteration in range(1, most):
        for j in range(m):
            scaled[j] = scales[j] * residual[j]
        for u in range(len(factored)):
            covered[u] = residual[factored[u]]
        substitute(factor, covered)
        for u in range(len(factored)):
            scaled[factored[u]] = covered[u] * (scales[factored[u]] > 0)
        current = curvature = worst = 0.0
        for j in range(m):
            current += residual[j] * scaled[j]
        for j in range(m):
            direction[j] = scaled[j] + current / previous * direction[j]
        image = times(gram, direction)
        for g in range(len(bends.strengths)):
            if bends.strengths[g] > 0:
                along = 0.0
                for i in range(bends.starts[g], bends.starts[g + 1]):
                    along += bends.units[i] * direction[bends.members[i]]
                for i in range(bends.starts[g], bends.starts[g + 1]):
                    image[bends.members[i]] -= bends.strengths[g] * along * bends.units[i]
        for j in range(m):
            # The damping keeps a step along a flat direction finite.
            image[j] += (bends.ridge[j] * (1 + 1e-15) + 1e-14 * gram[j, j]) * direction[j]
            curvature += image[j] * direction[j]
        if not curvature > 0:
            break
        for j in range(m):
            if scales[j] > 0:
                step[j] += current / curvature * direction[j]
                residual[j] -= current / curvature * image[j]
                worst = max(worst, abs(residual[j]))
        if worst <= aim:
            return iteration
        previous = current
    return most
