"""Curves of the prior and the posterior, to plot."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from solvers.inference.bayes.marginals import Marginals
from solvers.inference.bayes.regression import Regression
from solvers.path.problem import Problem
from solvers.types.arrays import Floats

MOST_DENSITIES, DENSITY_POINTS = 12, 81


@dataclass(frozen=True, eq=False)
class Density:
    """One coefficient's prior, at the sigma of the mode, and its posterior."""

    x: Floats
    prior: Floats
    posterior: Floats


def normal(z: Floats) -> Floats:
    return np.asarray(np.exp(-z * z / 2) / np.sqrt(2 * np.pi))


def double_exponential(z: Floats) -> Floats:
    return np.asarray(np.exp(-np.abs(z)) / 2)


def densities(
    problem: Problem,
    regression: Regression,
    found: Marginals,
    scale: float,
    shape: Callable[[Floats], Floats],
) -> dict[str, Density]:
    """For the largest standardized effects, on a range that holds zero and nearly all of the posterior."""
    shrunk, curves = regression.shrunk, {}
    sizes = np.abs(found.mean[: len(shrunk)]) * problem.deviations[shrunk]
    for at in np.argsort(-sizes, kind="stable")[:MOST_DENSITIES].tolist():
        mean, sd, width = found.mean[at], found.sd[at], scale * regression.units[at]
        low, high = mean - 4.5 * sd, mean + 4.5 * sd
        if abs(mean) < 15 * sd:  # Further off, zero would leave the posterior too few points.
            low, high = min(low, -sd), max(high, sd)
        points = np.linspace(low, high, DENSITY_POINTS)
        curves[problem.names[shrunk[at]]] = Density(
            points, shape(points / width) / width, found.density(at, points)
        )
    return curves
