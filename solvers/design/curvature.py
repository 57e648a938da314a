"""A loss's curvature in all coefficients, seen through the design's own products."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from solvers.design.matrix import Design
from solvers.design.root import Root
from solvers.kernels import parallel
from solvers.types.arrays import Floats


@dataclass(frozen=True, eq=False)
class RowCurvature:
    """Each row has the curvature of its weight or, with the `(K, n)` probabilities of a multinomial's
    classes, that weight times their variance. Any intercepts are free to adjust."""

    design: Design
    intercept: bool
    weights: Floats
    probabilities: Floats | None = None

    @cached_property
    def total(self) -> Floats:
        """The `(K, K)` sum over the rows."""
        if self.probabilities is None:
            return np.array([[self.weights.sum()]])
        between = self.probabilities * self.weights @ self.probabilities.T
        np.fill_diagonal(between, 0)  # A sure class would lose all digits to a subtraction.
        return np.asarray(np.diag(between.sum(axis=1)) - between)

    @cached_property
    def corner(self) -> Floats:
        """The intercepts' own curvature. The sum of several is held where it is."""
        count = len(self.total) * self.intercept
        return np.asarray(self.total[:count, :count] + (self.total.trace() / count if count > 1 else 1e-300))

    @cached_property
    def coupling(self) -> Floats:
        """When the coefficients move by `d`, the best intercepts move by `-coupling @ d`."""
        steps, rows = np.eye(len(self.total))[: len(self.corner), None, :, None], slice(0, self.design.n)
        cross = np.empty((len(steps), len(self.total) * self.design.p))
        for k, step in enumerate(steps):
            cross[k] = self._pulls(step.repeat(self.design.n, axis=2), rows)
        return divide(self.corner, cross)

    @cached_property
    def roots(self) -> Floats:
        """At each row, predictors `k` and `j` have the curvature `sum_l roots[k, l] roots[j, l]`.

        A variance over classes splits into a term for the gap between two halves of them, and those within
        each half. A class then has few terms that are not zero."""
        if (shares := self.probabilities) is None:
            return np.sqrt(self.weights)[None, None]
        roots, spans = np.zeros((len(shares), len(shares) - 1, self.design.n)), [(0, len(shares))]
        for term, (first, last) in enumerate(spans):
            middle = (first + last) // 2
            left, right = shares[first:middle].sum(axis=0), shares[middle:last].sum(axis=0)
            size = np.sqrt(self.weights * left * right / (left + right))
            roots[first:middle, term] = shares[first:middle] * (size / left)
            roots[middle:last, term] = shares[middle:last] * (-size / right)
            spans += [span for span in ((first, middle), (middle, last)) if span[1] - span[0] > 1]
        return roots

    @property
    def root(self) -> Root:
        return Root.of(self.design, self.roots, self.intercept)

    def times(self, b: Floats) -> Floats:
        design, coupling, count = self.design, self.coupling, len(self.total)

        def multiply(part: slice) -> Floats:
            own, out = b[part], np.zeros(b[part].shape)
            levels = -(own @ coupling.T).reshape(-1, 1) if self.intercept else 0.0
            for rows in parallel.chunks(slice(0, design.n), design.chunk_rows):
                eta = design.times(own.reshape(-1, design.p), rows, levels)
                out += self._pulls(eta.reshape(len(own), count, -1), rows)
            return out

        work = len(b) * count * design.n * design.entries_per_row / 4
        return np.concatenate(parallel.parallel_map(multiply, parallel.shares(len(b), work)))

    def _pulls(self, eta: Floats, rows: slice) -> Floats:
        """How much these `(L, K, rows)` steps in the predictors, which it overwrites, take from the pulls."""
        if self.probabilities is not None:
            eta -= np.einsum("aki,ki->ai", eta, self.probabilities[:, rows])[:, None]
        eta *= self.weights[rows] * (1.0 if self.probabilities is None else self.probabilities[:, rows])
        return self.design.dots(eta.reshape(-1, eta.shape[2]), rows).reshape(len(eta), -1)


def divide(corner: Floats, right: Floats) -> Floats:
    """`right` over the intercepts' curvature."""
    if len(corner) == 1:
        return right / corner
    if len(corner) and np.isfinite(corner).all():
        return np.ascontiguousarray(np.linalg.lstsq(corner, right)[0])
    return right * np.nan
