"""Guesses at what lies further along a path."""

import numpy as np

from solvers.types.arrays import Floats


def lagrange(known: Floats, new: Floats) -> Floats:
    """Weights that extrapolate a polynomial through the `known` lambdas, where that is not a wild guess."""
    weights = np.ones((len(new), len(known)))
    with np.errstate(all="ignore"):
        for i, node in enumerate(known.tolist()):
            for other in known[:i].tolist() + known[i + 1 :].tolist():
                weights[:, i] *= (new - other) / (node - other or 1e-300)
    weights[~(np.abs(weights).sum(axis=1) < 100)] = np.arange(len(known)) == known.argmin()
    return weights


def straight_on(known: Floats, points: Floats, new: Floats) -> Floats:
    """The line through the last two points, at the `new` lambdas. Entries that reach zero stay there."""
    guesses = lagrange(known[-2:], new) @ points[-2:]
    return np.where(guesses * points[-1] > 0, guesses, 0.0)
