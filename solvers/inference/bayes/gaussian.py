"""The Gaussian prior `u ~ N(0, sigma^2 / precision)`, whose posterior is Student's t."""

import numpy as np
from scipy.special import chdtri, poch, stdtrit

from solvers.inference.bayes.marginals import Marginals
from solvers.inference.bayes.regression import Regression
from solvers.types.arrays import Floats
from solvers.types.errors import Refusal


def precision_range(regression: Regression) -> tuple[float, float]:
    """From next to no shrinkage to next to no fit."""
    values = regression.svd[1]
    if not values.any():
        raise Refusal(
            "The unpenalized columns reproduce all others, so lambda cannot be estimated.", "lambda"
        )
    return 1e-6 * values[values > 0].min() ** 2, 1e4 * values[0] ** 2


def likeliest_precision(regression: Regression) -> float:
    """The one of greatest marginal likelihood, by ever finer grids."""
    squares, (low, high) = regression.svd[1] ** 2, precision_range(regression)
    for _ in range(5):
        grid = np.geomspace(low, high, 101)
        misfit = np.log1p(squares / grid[:, None]).sum(axis=1)
        best = int((misfit + regression.df * np.log(regression.sum_of_squares(grid))).argmin())
        low, high = grid[max(best - 1, 0)], grid[min(best + 1, 100)]
    return float(grid[best])


def gaussian_marginals(regression: Regression, precision: float, level: float) -> Marginals:
    (along, values, directions), df, coupling = regression.svd, regression.df, regression.coupling
    inverse = 1 / (values**2 + precision)
    u = (along * values * inverse) @ directions
    loadings = np.hstack([directions, directions @ coupling.T]) ** 2
    variances = inverse @ loadings
    if len(directions) < len(u):  # Where the data says nothing, the prior stands.
        lengths = np.append(np.ones(len(u)), (coupling**2).sum(axis=1))
        unseen = lengths - loadings.sum(axis=0)
        variances += np.where(unseen > 1e-12 * lengths, unseen, 0.0) / precision
    variances[: len(u)] *= regression.units**2
    variances[len(u) :] += (regression.spread**2).sum(axis=1)
    squares = float(regression.sum_of_squares(np.array([precision]))[0])
    centre = np.append(u * regression.units, regression.base - coupling @ u)
    scale = np.sqrt(variances * squares / df)
    margin = stdtrit(df, (1 + level) / 2) * scale

    def density(unknown: int, points: Floats) -> Floats:
        kernel = -(df + 1) / 2 * np.log1p(((points - centre[unknown]) / scale[unknown]) ** 2 / df)
        constant = poch(df / 2, 0.5) / np.sqrt(np.pi * df)
        return np.asarray(np.exp(kernel) * constant / scale[unknown])

    # Sigma squared is the sum of squares over a chi-square.
    sigma = np.sqrt(squares / 2) / poch((df - 1) / 2, 0.5)
    median, lower, upper = np.sqrt(squares / chdtri(df, [0.5, (1 - level) / 2, (1 + level) / 2]))
    return Marginals(
        np.append(centre, sigma),
        np.append(scale * np.sqrt(df / (df - 2)), np.sqrt(squares / (df - 2) - sigma**2)),
        np.append(centre, median),
        np.append(centre - margin, lower),
        np.append(centre + margin, upper),
        density,
    )
