"""The unpenalized models on any subsets of some columns, from the one Hessian of them all."""

import numpy as np

from solvers.engines.bfgs import batch_size, descend, spreads_of
from solvers.engines.likelihood import Likelihood
from solvers.engines.restriction import Restriction
from solvers.kernels.parallel import chunks, parallel_map
from solvers.kernels.subsets import partial_inverses
from solvers.types.arrays import Floats, Ints, Mask
from solvers.types.path import Path

RIDGE = 1e-10  # of each coefficient's curvature, so that collinear columns have an inverse too
MOST_INFLATION = 1e7  # of a variance: a subset with more is left to a fit of its own
MOST_ENTRIES = 2_000_000  # in the inverses of one batch


class Submodels:
    """The Hessian is that at `centre`. Subsets come as a row each, which marks some of the `columns`.

    A deviance under `perfect` is on its way to zero."""

    def __init__(self, loss: Likelihood, centre: Path, columns: Ints, perfect: float) -> None:
        self.perfect = perfect
        self.loss, self.part = loss, Restriction(loss, working := loss.indices(columns))
        point = self.part.pack(centre.intercepts, centre.on(working))
        hessian = self.part.anchored(self.part.hessian(self.part.eta(point[0])), np.ones(len(working), bool))
        self.scales = 1 / np.sqrt(np.maximum(hessian.diagonal(), 1e-200))
        self.hessian = hessian * np.outer(self.scales, self.scales)
        self.goal = (point @ hessian + self.part.evaluate(point)[1])[0] * self.scales
        self.size = min(batch_size(loss), MOST_ENTRIES // hessian.size + 1)

    def deviances(self, subsets: Mask) -> Floats:
        """NaN where it is unsure."""
        batches = [subsets[some] for some in chunks(slice(0, len(subsets)), self.size)]
        return np.concatenate(parallel_map(self._fitted, batches, 100.0 * self.loss.n * len(subsets)))

    def costs(self, subsets: Mask) -> Floats:
        """About what each subset would lose with each of its columns."""
        costs = np.empty(subsets.shape)
        for some in chunks(slice(0, len(subsets)), self.size):
            inverses = self._inverses(self._entries(subsets[some]))
            walds = (inverses @ self.goal) ** 2 / np.maximum(np.einsum("cjj->cj", inverses), 1.0)
            costs[some] = self.part.unpack(walds)[1].reshape(len(walds), self.loss.predictors, -1).sum(axis=1)
        return costs

    @np.errstate(all="ignore")
    def _fitted(self, subsets: Mask) -> Floats:
        inverses = self._inverses(used := self._entries(subsets))
        regular = np.einsum("cjj->cj", inverses).max(axis=1) < MOST_INFLATION

        def metric(pulls: Floats) -> Floats:
            return np.asarray((inverses @ (pulls * self.scales)[:, :, None])[:, :, 0] * self.scales)

        points, unknown = np.zeros(used.shape), np.full(len(used), np.inf)
        steps = inverses @ self.goal * self.scales * regular[:, None]  # to the minimum of the quadratic
        start, spreads = (points, unknown, np.zeros(used.shape)), spreads_of(self.part, used)
        return descend(
            self.loss,
            lambda at, _: self.part.evaluate(at),
            metric,
            spreads,
            start,
            steps,
            regular,
            self.perfect,
        )

    def _entries(self, subsets: Mask) -> Mask:
        intercepts = np.ones((len(subsets), self.loss.predictors * self.loss.intercept), bool)
        return np.hstack([*[subsets] * self.loss.predictors, intercepts])

    def _inverses(self, used: Mask) -> Floats:
        """Of each one's part of the Hessian, at a unit diagonal, and padded with zeros."""
        return partial_inverses(self.hessian, np.ascontiguousarray(used), RIDGE)
