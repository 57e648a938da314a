"""Ridge by one decomposition, which serves every lambda.

Only the penalized columns' span matters, and it has at most `n` dimensions, so a wide problem of
any family is first rotated into a square one. Sweeps take over on many sparse columns, and a Cholesky factor
for a lambda or two. For a large multinomial, the decomposition preconditions conjugate gradients.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from solvers.design.curvature import RowCurvature
from solvers.engines.continuation import certified, completed, resting_point, solve_path, with_waypoints
from solvers.engines.dual import solve_by_dual
from solvers.engines.freedom import freedom_by_elimination, freedom_by_inverse
from solvers.engines.least_squares import LeastSquares
from solvers.engines.likelihood import Likelihood, suits_products
from solvers.engines.loss import MOST_UNSCREENED, Loss
from solvers.engines.spectrum import Curvatures, Rotation, Spectrum
from solvers.kernels.curves import POWER
from solvers.penalties.base import Penalty
from solvers.penalties.conjugate import ConjugatePenalty
from solvers.penalties.dual import DualPenalty
from solvers.penalties.elastic_net import ElasticNetPenalty
from solvers.types.arrays import Floats
from solvers.types.path import Path, need_path

MOST_WORK = 2e10  # for degrees of freedom that no decomposition could give: about half a second
FEWEST_FACTORED = 100  # coefficients
LONGEST_STEP = 0.3  # from one lambda to the next, that conjugate gradients take
MOST_ROTATED = 1500  # sparse rows, past which sweeps are quicker than a rotation
LEAST_SWEPT = 1e-4  # penalty, as a share of a usual column's curvature, that sweeps take in a wide problem


@dataclass(frozen=True, eq=False)
class RidgeSystem:
    loss: Loss
    penalty: ElasticNetPenalty

    @property
    def decomposable(self) -> bool:
        copies = 1 if self.conjugate else self.loss.predictors
        return min(self.loss.n, self.loss.design.p) * copies <= MOST_UNSCREENED

    @cached_property
    def conjugate(self) -> bool:
        """Whether Newton's method does better with conjugate gradients than with Hessians."""
        return suits_products(self.loss, min(self.loss.n, self.loss.design.p)) and self.unbounded

    @cached_property
    def swept(self) -> bool:
        """Whether it is tall, with so many levels that sweeps beat a decomposition."""
        return self.loss.design.p <= self.loss.n and self.loss.swept

    @property
    def unbounded(self) -> bool:
        return bool(np.isinf(self.penalty.lower).all() and np.isinf(self.penalty.upper).all())

    @cached_property
    def rotation(self) -> Rotation | None:
        p = self.loss.design.p
        return Rotation.of(self.loss, self.penalty.l2[:p]) if p > self.loss.n else None

    @cached_property
    def spectrum(self) -> Spectrum:
        """Of least squares' curvature."""
        if not self.rotation:
            return Spectrum.of(self.loss.gram_of(np.arange(p := self.loss.design.p)), self.penalty.l2[:p])
        loss, l2 = self.rotation.loss, self.rotation.l2[: (p := self.rotation.loss.design.p)]
        if l2.all():  # The components are orthogonal.
            return Spectrum(loss.spread[:p] ** 2, l2, np.eye(p))
        return Spectrum.of(loss.gram_of(np.arange(p)), l2)

    @cached_property
    def curvatures(self) -> Curvatures:
        """At the null model."""
        loss, p, several = self.loss, self.loss.design.p, self.loss.predictors > 1
        if isinstance(loss, LeastSquares) and not loss.swept:
            return self.spectrum
        weights, l2 = loss.row_weights() if several else loss.null_curvatures(), self.penalty.l2[:p]
        if self.conjugate:
            found: Curvatures = self.spectrum
        elif p > loss.n and loss.swept:
            found = Curvatures.of_rows(RowCurvature(loss.design, loss.intercept, weights).root, l2)
        else:
            square, l2 = (self.rotation.loss, self.rotation.l2) if self.rotation else (loss, l2)
            columns = np.arange(square.design.p)
            hessian = square.gram_of(columns) if several else square.hessian(columns, square.null)
            found = Curvatures.of_matrix(hessian, l2[columns])
        if not (several and isinstance(loss, Likelihood)):
            return found
        return found.for_classes(loss.family.mean(loss.null_intercepts[:, None])[:, 0])

    def span(self) -> tuple[float, float]:
        """Lambdas at which the degrees of freedom are within 0.01 of none, and within 1% of the rank."""
        if self.decomposable:
            values = self.curvatures.values[self.curvatures.penalized > 0]
        else:  # Each column's own curvature gives the sum exactly, and a guess at the least.
            used = np.flatnonzero(self.penalty.l2 * self.loss.spread)
            first = (
                self.loss.hessian(used[:1], self.loss.null).sum() / (self.loss.spread[used[:1]] ** 2).sum()
            )
            values = first * self.loss.spread[used] ** 2 / self.penalty.l2[used]
        values = values[values > 1e-11 * values.max(initial=0.0)]
        if not len(values):
            return 1.0, 1e-4
        top, end = 100 * float(values.sum()), 1e-2 * float(values.min())
        if self.decomposable:
            return top, end
        # Past its softest direction, each decade gains a tenth of the last. Collinear columns gain more.
        gains = np.diff(self.freedom(end * 10.0 ** -np.arange(-1, 7)))
        decades = np.flatnonzero(gains[1:] > 0.12 * gains[:-1] + 0.05).max(initial=-2) + 2
        return top, end * 10.0 ** -int(decades)

    def freedom(self, lambdas: Floats) -> Floats:
        """The effective degrees of freedom, or NaN where they are out of reach."""
        loss, used = self.loss, np.flatnonzero(self.loss.spread)
        if self.swept and loss.predictors == 1 and len(used):
            gram, most_work = loss.null_hessian(used), 4 * len(used) ** 3 if self.decomposable else MOST_WORK
            if (found := freedom_by_elimination(gram, self.penalty.l2[used], lambdas, most_work)) is not None:
                return found
        if not self.decomposable:
            return lambdas * np.nan
        if self._suits_factors(lambdas):
            found = freedom_by_inverse(loss.hessian(used, loss.null), self.penalty.l2[used], lambdas)
            if not np.isnan(found).any():
                return found
        return self.shrinkage_factors(lambdas).sum(axis=1)

    def shrinkage_factors(self, lambdas: Floats) -> Floats:
        """For each lambda, the share of each direction that it keeps. They sum to the degrees of freedom."""
        return np.asarray(self.curvatures.inverse(lambdas) * self.curvatures.values)

    def path(self, lambdas: Floats, tolerance: float, start: Path | None, *, reported: bool = True) -> Path:
        """Unless the path is `reported`, only the smallest lambda is checked on a wide problem's own columns:
        rounding in the rotation matters most there."""
        loss, penalty = self.loss, self.penalty
        iterated = _iterating(loss, penalty, tolerance)
        if not self.unbounded:
            bounds, curvatures = (penalty.lower, penalty.upper), loss.curvature * loss.spread**2
            dual = DualPenalty(penalty.unit, *bounds, POWER, 2.0, penalty.l2 / 2, curvatures, False)
            return solve_by_dual(loss, dual, lambdas, tolerance, start, iterated)
        decomposes = (
            self.conjugate
            or loss.design.p > loss.n
            or (isinstance(loss, LeastSquares) and not self._suits_factors(lambdas))
        )
        if self.swept or not (self.decomposable and decomposes):
            return iterated(lambdas, start)
        if stiff := self._count_swept(lambdas):
            first = iterated(lambdas[:stiff], start)
            return completed(
                first, lambdas, tolerance, lambda rest, _: self._decomposed(rest, tolerance, reported)
            )
        return self._decomposed(lambdas, tolerance, reported)

    def _suits_factors(self, lambdas: Floats) -> bool:
        """Whether a Cholesky factor for each of these few is quicker than a decomposition yet to be made."""
        loss, made = self.loss, "curvatures" in vars(self)
        return (
            len(lambdas) <= 2 and FEWEST_FACTORED < loss.size <= loss.n and loss.predictors == 1 and not made
        )

    def _count_swept(self, lambdas: Floats) -> int:
        """How many of the first lambdas are stiff enough for sweeps, if it is wide and sparse."""
        loss, l2 = self.loss, self.penalty.l2
        if not (loss.swept and loss.n > MOST_ROTATED and (used := loss.spread * l2 > 0).any()):
            return 0
        usual = loss.curvature * np.mean(loss.spread[used] ** 2 / l2[used])
        count = int((lambdas >= LEAST_SWEPT * usual).sum())
        # For least squares, a decomposition for one lambda gives all the others too.
        return 0 if count < len(lambdas) and isinstance(loss, LeastSquares) else count

    def _decomposed(self, lambdas: Floats, tolerance: float, reported: bool) -> Path:
        loss, penalty = self.loss, self.penalty
        need_path(len(lambdas), loss.size)
        path = self._square_path(lambdas, tolerance)
        if self.rotation:
            path = self.rotation.back(path, loss.design, penalty.l2[: loss.design.p])
        if self.grading > 1e7:
            return solve_path(loss, penalty, lambdas, tolerance, path[:1])
        if (
            self.rotation
            and not reported
            and (last := certified(loss, penalty, path[-1:]).kkt[0]) <= tolerance
        ):
            return replace(path, kkt=np.maximum(path.kkt, last))
        path = certified(loss, penalty, path) if self.rotation else path
        return completed(path, lambdas, tolerance, _iterating(loss, penalty, tolerance))

    def _square_path(self, lambdas: Floats, tolerance: float) -> Path:
        """On the problem's own columns or, if it is wide, on its components."""
        square, penalty = self.loss, self.penalty
        if self.rotation:
            square, l2, infinite = (
                self.rotation.loss,
                self.rotation.l2,
                np.full(len(self.rotation.l2), np.inf),
            )
            penalty = ElasticNetPenalty(penalty.unit, -infinite, infinite, 0 * l2, l2)
        if not isinstance(square, LeastSquares):
            resting_point(self.loss, self.penalty)  # refuses separation in the data's own terms
            solve = self._by_products if self.conjugate else solve_path
            return solve(square, penalty, lambdas, tolerance / 4 if self.rotation else tolerance)
        basis = self.spectrum.basis
        values = (self.spectrum.inverse(lambdas) * (basis @ square.null_pull)) @ basis
        values[:, square.spread == 0] = 0
        null = square.null[[0] * len(lambdas)]
        return certified(
            square, penalty, replace(null, lambdas=lambdas, support=np.arange(square.size), values=values)
        )

    def _by_products(
        self, square: Loss, penalty: ElasticNetPenalty, lambdas: Floats, tolerance: float
    ) -> Path:
        """By conjugate gradients as far as they go, and from there by Hessians."""
        found, steps = self.spectrum, with_waypoints(lambdas[0], lambdas, LONGEST_STEP)
        basis = found.basis * (square.spread[: square.design.p] > 0)
        conjugate = ConjugatePenalty.of(penalty, basis, found.values, found.penalized)
        path = solve_path(square, conjugate, steps, tolerance)
        path = completed(path, steps, tolerance, _iterating(square, penalty, tolerance))
        return path if len(steps) == len(lambdas) else path[np.flatnonzero(np.isin(steps, lambdas))]

    @cached_property
    def grading(self) -> float:
        """The ratio of the stiffest column to the softest. A decomposition cannot resolve columns on wildly
        different scales; Cholesky's method can.

        Where enough of a wide problem's large columns span all its rows, the small ones do not matter."""
        loss, l2 = self.loss, self.penalty.l2
        used = loss.spread * l2 > 0
        stiffness = np.sort(loss.spread[used] ** 2 / l2[used])[-2 * loss.n * loss.predictors :]
        return float(stiffness[-1] / stiffness[0]) if len(stiffness) else 1.0


def _iterating(loss: Loss, penalty: Penalty, tolerance: float) -> Callable[[Floats, Path | None], Path]:
    return lambda lambdas, start: solve_path(loss, penalty, lambdas, tolerance, start)
