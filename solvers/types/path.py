"""Solutions along a sequence of lambdas."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from solvers.types.arrays import Floats, Ints
from solvers.types.watch import need_memory


class Shape(Protocol):
    """Solutions that are not linear in the design, as a tree's are not."""

    def predict(self, lambdas: Floats, rows: Ints) -> Floats:
        """The `(L, K, len(rows))` linear predictors of these rows, before any offset."""

    def linearized(self, lambda_: float) -> tuple[list, Floats]:
        """Encoders of its own in which one solution is linear, and its `(K, columns)` coefficients."""


@dataclass(frozen=True, eq=False)
class Path:
    """One row for each lambda, on the centred and scaled design.

    With `p` columns, the coefficient of column `j` in linear predictor `k` has index `k * p + j`;
    only multinomial has more than one predictor. `values` holds the coefficients listed in the
    sorted `support`, and all others are zero. `deviance` is the weighted mean over training rows.

    With a `shape`, that makes the predictions, and `values` only say how much each column is used.
    """

    lambdas: Floats
    intercepts: Floats
    support: Ints
    values: Floats
    kkt: Floats
    deviance: Floats
    shape: Shape | None = None

    def __len__(self) -> int:
        return len(self.lambdas)

    def __getitem__(self, at: Ints | list[int] | slice) -> Path:
        at = np.array(at, np.intp) if isinstance(at, list) else at  # once, and not for each array
        rows = (self.values[at], self.kkt[at], self.deviance[at])
        return Path(self.lambdas[at], self.intercepts[at], self.support, *rows, self.shape)

    @cached_property
    def reach(self) -> int:
        """How many lambdas come before separation ends the path: see `ended`."""
        return len(self) - int(np.count_nonzero(np.isnan(self.deviance) & np.isinf(self.kkt)))

    def meets(self, tolerance: float) -> bool:
        """Whether every solution that exists is within the tolerance."""
        return bool((self.kkt[: self.reach] <= tolerance).all())

    def count_within(self, tolerance: float) -> int:
        """How many solutions come before the first that misses the tolerance."""
        return int(np.append(self.kkt <= tolerance, False).argmin())

    def ended(self, lambdas: Floats) -> Path:
        """Stand-ins for these lambdas, where separation leaves no solution: the last one, uncertified."""
        held, count = self[[-1] * len(lambdas)], len(lambdas)
        return replace(held, lambdas=lambdas, kkt=np.full(count, np.inf), deviance=np.full(count, np.nan))

    def on(self, indices: Ints) -> Floats:
        """The coefficients at sorted `indices`, which must include every non-zero one."""
        if len(indices) == len(self.support) and not np.count_nonzero(indices != self.support):
            return self.values.copy()
        values = np.zeros((len(self), len(indices)))
        if len(self.support):
            used = self.trimmed()
            values[:, indices.searchsorted(used.support)] = used.values
        return values

    def trimmed(self) -> Path:
        """The same path, without coefficients that are zero all along."""
        if np.count_nonzero(self.values[-1:]) == len(self.support):  # The last solution mostly has them all.
            return self
        if len(used := np.nonzero(self.values.any(axis=0))[0]) == len(self.support):
            return self
        support, values = self.support[used], self.values.take(used, axis=1)
        return Path(self.lambdas, self.intercepts, support, values, self.kkt, self.deviance, self.shape)


def need_path(lambdas: int, coefficients: int) -> None:
    """With room for the copies that certifying and rescaling it make."""
    need_memory(48 * lambdas * coefficients, "the path's coefficients")


def join(paths: Sequence[Path]) -> Path:
    """Consecutive stretches as one path."""
    parts = [path.trimmed() for path in paths]
    if len(parts) == 1:
        return parts[0]
    used = np.bincount(np.concatenate([part.support for part in parts])) > 0
    support, places, done = used.nonzero()[0], used.cumsum() - 1, 0
    need_path(count := sum(map(len, parts)), len(support))
    values = np.zeros((count, len(support)))
    for part in parts:
        values[done : done + len(part), places[part.support]] = part.values
        done += len(part)
    return Path(
        np.concatenate([part.lambdas for part in parts]),
        np.concatenate([part.intercepts for part in parts]),
        support,
        values,
        np.concatenate([part.kkt for part in parts]),
        np.concatenate([part.deviance for part in parts]),
        parts[-1].shape,
    )
