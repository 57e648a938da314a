"""What the path loop asks of a loss, and the certificate that it gives each solution."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from solvers.design.curvature import RowCurvature
from solvers.design.factored import FactoredGram
from solvers.design.matrix import Design
from solvers.design.sparsity import BRIEFLY, dwarfed_by_gram
from solvers.engines.quadratic import factored
from solvers.kernels.parallel import CORES
from solvers.kernels.screening import discount
from solvers.penalties.base import Penalty
from solvers.types.arrays import EPS, Floats, Ints
from solvers.types.path import Path

# Up to this many coefficients, and no more than there are rows, all are solved for at once.
MOST_UNSCREENED = 4000
# A violation within this many roundings of the terms that it is summed from counts as zero.
ROUNDINGS = 16
MOST_NOISE = 1e-6  # as a share of the null model's terms


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The loss at `L` points: mean deviances, and minus the gradients for coefficients and intercepts."""

    deviance: Floats
    pull: Floats
    intercept_pull: Floats

    def __getitem__(self, at: slice) -> Evaluation:
        return Evaluation(self.deviance[at], self.pull[at], self.intercept_pull[at])


@dataclass(frozen=True, eq=False)
class Solutions:
    """Minima on a working set, and the loss there as far as that set goes."""

    intercepts: Floats
    values: Floats
    evaluation: Evaluation | None
    everywhere: Callable[[], Evaluation]  # as `Loss.evaluate` would give it
    resume: Callable[[], Solutions] | None = None


class Hints(NamedTuple):
    """What `minimize` may use or ignore. `there` is the loss at its starting points. It may `pause` once the
    last few lambdas meet these looser aims, and then returns those alone, with the way to `resume`."""

    there: Evaluation | None = None
    pause: Floats | None = None


NO_HINTS = Hints()


def needs_screening(size: int, n: int) -> bool:
    return size > MOST_UNSCREENED or size > max(n, 200)


class Loss(ABC):
    """Half the weighted mean deviance over `n` training rows, as a function of `size` coefficients."""

    design: Design
    names: Sequence[str]
    n: int
    intercept: bool
    spread: Floats  # the root mean square of each coefficient's column; zero for a constant one

    @abstractmethod
    def on(self, design: Design, names: Sequence[str], spread: Floats) -> Loss:
        """The same response and rows, with other columns."""

    @abstractmethod
    def row_weights(self) -> Floats:
        """Weights that sum to 1, and are zero on rows that are held out."""

    @abstractmethod
    def evaluate(self, support: Ints, intercepts: Floats, values: Floats) -> Evaluation:
        """The loss, and its pull on every coefficient, where only those in `support` are non-zero."""

    @abstractmethod
    def scores(self, path: Path) -> tuple[Floats, Floats, Floats]:
        """As `evaluate`, but with the `(L, K, n)` scores whose products with the columns are the pulls."""

    @abstractmethod
    def minimize(
        self,
        penalty: Penalty,
        working: Ints,
        lambdas: Floats,
        aims: Floats,
        start: Path,
        hints: Hints = NO_HINTS,
    ) -> Solutions:
        """Minimize over the `working` coefficients, on which `penalty` acts, to violations within `aims`.

        `start` ends with the point to start from; solutions before it show where the path is heading.
        """

    @abstractmethod
    def hessian(self, working: Ints, point: Path) -> Floats:
        """The curvature at one point, with the intercepts free to adjust."""

    @property
    @abstractmethod
    def null_intercepts(self) -> Floats:
        """The intercepts of the model with no features."""

    @abstractmethod
    def magnitude(self, intercepts: Floats, effects: Floats) -> Floats:
        """The size of the terms in a unit column's pull, at points whose `effects` are `spread |b|`."""

    @property
    def size(self) -> int:
        return len(self.spread)

    @property
    def predictors(self) -> int:
        return 1

    @property
    def curvature(self) -> float:
        """The second derivative along a column of unit spread, at the null model."""
        return 1.0

    @cached_property
    def swept(self) -> bool:
        """Whether sweeps are far quicker than a factor of all its columns."""
        return dwarfed_by_gram(self.design, BRIEFLY)

    @property
    def has_second_core(self) -> bool:
        """Whether a path may do more work to use one. Folds may not, as they have the cores busy."""
        return self.n == self.design.n and CORES > 1

    def among(self, columns: Ints) -> Loss:
        """The same loss on these sorted columns alone."""
        return self.on(
            self.design.select(columns), [self.names[j] for j in columns.tolist()], self.spread[columns]
        )

    def indices(self, columns: Ints) -> Ints:
        """The coefficients of these columns, in every predictor."""
        return (self.design.p * np.arange(self.predictors)[:, None] + columns).ravel()

    def gram_of(self, columns: Ints) -> Floats:
        """`Z'WZ` for these columns."""
        rows = np.flatnonzero(weights := self.row_weights())
        return self.design.select(columns).gram(rows, weights[rows], ones=False)

    def null_curvatures(self) -> Floats:
        """The rows' weights in `null_hessian`."""
        return self.row_weights()

    def null_hessian(self, columns: Ints) -> FactoredGram:
        """The curvature of one predictor's columns at the null model, without forming it."""
        return self.factored_gram(columns, self.null_curvatures())

    def factored_gram(self, columns: Ints, weights: Floats) -> FactoredGram:
        curvature = RowCurvature(self.design.select(columns), self.intercept, weights)
        return factored(curvature, np.arange(len(columns)))[0]

    @cached_property
    def at_null(self) -> Evaluation:
        return self.evaluate(np.arange(0), self.null_intercepts[None], np.zeros((1, 0)))

    @cached_property
    def null(self) -> Path:
        """The model with no features."""
        nothing = np.arange(0), np.zeros((1, 0))
        return Path(
            np.array([np.inf]), self.null_intercepts[None], *nothing, np.zeros(1), self.at_null.deviance
        )

    @property
    def null_pull(self) -> Floats:
        return np.asarray(self.at_null.pull[0])

    @cached_property
    def pull_scale(self) -> float:
        """The largest pull on the null model: the lambda at which a plain lasso starts."""
        return float(np.abs(self.null_pull).max(initial=0.0)) or 1.0

    def noise(self, support: Ints, intercepts: Floats, values: Floats) -> Floats:
        """The rounding error in a unit column's pull, at each point."""
        terms = self.magnitude(intercepts, np.abs(values) * self.spread[support])
        return np.fmin(ROUNDINGS * EPS * terms, self._most_noise)

    @cached_property
    def _most_noise(self) -> float:
        """Coefficients that have run away must not excuse their own violations."""
        return MOST_NOISE * float(self.magnitude(np.ones((1, 1)), np.zeros((1, 0)))[0])

    def yardstick(self, penalty: Penalty, lambdas: Floats) -> Floats:
        """What `kkt` divides by: lambda, or `pull_scale` where lambda is zero."""
        return np.where(lambdas > 0, penalty.unit * lambdas, self.pull_scale)

    def certify(
        self, penalty: Penalty, path: Path, found: Evaluation, among: Ints | None = None
    ) -> tuple[Floats, Floats]:
        """Each solution's `kkt`, and each coefficient's violation on the same scale.

        With `among`, the penalty and the pulls are those of these coefficients alone."""
        b, spread = np.zeros(found.pull.shape), self.spread if among is None else self.spread[among]
        b[:, path.support if among is None else np.searchsorted(among, path.support)] = path.values
        noise = self.noise(path.support, path.intercepts, path.values)
        violations = penalty.violations(found.pull, b, path.lambdas)
        worst = discount(violations, noise, spread, yardstick := self.yardstick(penalty, path.lambdas))
        intercepts = (np.abs(found.intercept_pull).max(axis=1, initial=0.0) - noise) / yardstick
        return np.maximum(worst, intercepts), violations
