"""What the quadratic solvers of the structured penalties share."""

from abc import ABC, abstractmethod
from collections.abc import Reversible
from itertools import islice

import numpy as np

from solvers.kernels.conjugate import times
from solvers.types.arrays import EPS, Floats

MOST_STALLS = 8  # turns in a row that gain nothing, after which the certificate says how far it got


class Descent(ABC):
    """Alternates Newton steps on the present structure with steps that change it.

    `b` is the present point, and `pull` the quadratic's pull there. A diagonal `gram` may be a vector.
    """

    def __init__(self, gram: Floats, start: Floats) -> None:
        self.gram, self.b, self.pull = np.ascontiguousarray(gram), start, np.zeros(len(start))
        self.diagonal = np.maximum(gram.diagonal() if gram.ndim == 2 else gram, 0.0)
        self.roots = np.sqrt(self.diagonal)
        self.solved: dict[float, Floats] = {}

    @abstractmethod
    def descend(self, lambda_: float, aim: float) -> None:
        """Move until no violation exceeds the aim."""

    def times(self, b: Floats) -> Floats:
        return times(self.gram, b)

    def guess(self, lambda_: float) -> Floats:
        """Where to start at a lambda not met before."""
        return self.b

    def solve(self, linear: Floats, lambdas: Floats, aims: Floats) -> Floats:
        out = np.empty((len(lambdas), len(self.b)))
        for k, lambda_ in enumerate(lambdas.tolist() if len(self.b) else []):
            # A GLM comes back to each lambda with a slightly different quadratic.
            self.b = self.solved[lambda_] if lambda_ in self.solved else self.guess(lambda_)
            self.linear = linear[min(k, len(linear) - 1)]
            self.pull = self.linear - self.times(self.b)
            self.descend(lambda_, float(aims[k]))
            out[k] = self.solved[lambda_] = self.b
        return out

    def noise(self) -> Floats:
        """The rounding error in each pull."""
        return np.asarray(4 * EPS * (self.roots * (self.roots @ np.abs(self.b)) + np.abs(self.linear)))


def last_two(solved: Reversible[float], lambda_: float) -> tuple[float, float, float] | None:
    """The last two lambdas solved, and how many such steps further this one is, if the path leads to it."""
    last, earlier, *_ = *islice(reversed(solved), 2), np.nan, np.nan
    if not 0 < last - lambda_ < 2 * (earlier - last):
        return None
    return earlier, last, (last - lambda_) / (earlier - last)


def cholesky(matrix: Floats) -> Floats:
    """The factor of a lower triangle that may be singular, with as little added to its diagonal as will do.

    A step then runs far along any flat direction that gains, until something stops it."""
    diagonal = np.maximum(matrix.diagonal(), 1e-300)
    for damping in 10.0 ** np.arange(-14, 3, 2):
        np.fill_diagonal(matrix, diagonal * (1 + damping))
        try:
            return np.asarray(np.linalg.cholesky(matrix))
        except np.linalg.LinAlgError:
            continue
    return np.diag(np.sqrt(diagonal))
