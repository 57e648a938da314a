"""Least squares from sums of products, each step in one call where numpy takes a dozen.

`sums` are those of the columns, the response and a column of ones; all but the last are less their `shift`.
"""

import numpy as np

from solvers.kernels.compile import exact_kernel, kernel
from solvers.types.arrays import Floats, Ints


@exact_kernel
def statistics(sums: Floats, shift: Floats, gross: Floats) -> tuple[Floats, Floats, Ints]:
    """Means and variances, and the columns whose variance is a small difference of their `gross` squares."""
    means, variances, doubtful = np.empty(len(shift)), np.empty(len(shift)), np.empty(len(shift), np.int64)
    weight, count = sums[-1, -1], 0
    for j in range(len(shift)):
        gap = sums[-1, j] / weight
        means[j], variances[j], doubtful[count] = shift[j] + gap, sums[j, j] / weight - gap * gap, j
        count += variances[j] * weight < 1e-3 * gross[j]
    return means, variances, doubtful[:count]


@exact_kernel
def mean_products(sums: Floats, shift: Floats, centred: bool, factor: Floats, gram: Floats) -> Floats:
    """Fills `gram` for the columns, centred or not and each times its factor. Gives their mean products with
    the response."""
    weight, p = sums[-1, -1], len(gram)
    gaps, means, products = np.empty(p + 1), np.zeros(p + 1), np.empty(p)
    for j in range(p + 1):
        gaps[j] = sums[-1, j] / weight
        means[j] = 0.0 if centred else shift[j] + gaps[j]
    for i in range(p):
        source, target, gap, mean = sums[i], gram[i], weight * gaps[i], weight * means[i]
        scale = factor[i] / weight
        for j in range(p):
            target[j] = (source[j] - gap * gaps[j] + mean * means[j]) * factor[j] * scale
        products[i] = (sums[p, i] / weight - gaps[i] * gaps[p] + means[i] * means[p]) * factor[i]
    return products


@kernel
def deviances(b: Floats, pull: Floats, null_pull: Floats, spread: Floats, y_spread: float) -> Floats:
    """Each solution's mean squared residual; NaN where a near-perfect fit leaves too few digits."""
    out = np.empty(len(b))
    for k in range(len(b)):
        gain, terms = 0.0, y_spread
        for j in range(len(spread)):
            gain, terms = gain + b[k, j] * (null_pull[j] + pull[k, j]), terms + abs(b[k, j]) * spread[j]
        out[k] = y_spread * y_spread - gain
        if out[k] < 1e-9 * terms * terms:
            out[k] = np.nan
    return out


@kernel
def squared_errors(
    sums: Floats, shift: Floats, centre: Floats, factor: Floats, intercepts: Floats, b: Floats
) -> Floats:
    """The weighted sum of each solution's squared residuals; NaN where it is so small that it cancels."""
    count, p = b.shape
    residuals, errors, lengths = np.empty((count, p + 2)), np.empty(count), np.empty(p + 2)
    for k in range(count):  # Each is a combination of the columns.
        constant = intercepts[k] - shift[p]
        for j in range(p):
            residuals[k, j] = b[k, j] * factor[j]
            constant += residuals[k, j] * (shift[j] - centre[j])
        residuals[k, p], residuals[k, p + 1] = -1.0, constant
    for j in range(p + 2):
        lengths[j] = np.sqrt(abs(sums[j, j]))
    products = np.dot(residuals, sums)
    for k in range(count):
        error, terms = 0.0, 0.0
        for j in range(p + 2):
            error, terms = error + products[k, j] * residuals[k, j], terms + abs(residuals[k, j]) * lengths[j]
        errors[k] = error if error >= 1e-8 * terms * terms else np.nan
    return errors
