"""What the engines ask of a penalty.

Coefficients come as `(L, m)`, a row for each of `L` lambdas. The `pull` is minus the loss's gradient.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np

from solvers.design.curvature import RowCurvature
from solvers.design.factored import FactoredGram
from solvers.types.arrays import Floats, Ints, Mask


class QuadraticSolver(Protocol):
    def solve(self, linear: Floats, lambdas: Floats, aims: Floats) -> Floats:
        """Minimize `b'Gb / 2 - c'b + penalty` at each lambda in turn, each from the last solution, until
        no violation exceeds its aim. `linear` holds `c` for each lambda, or one row for all."""


class IterativeSolver(Protocol):
    def times(self, b: Floats) -> Floats:
        """Products with its Gram matrix."""

    def solve(
        self, linear: Floats, lambdas: Floats, aims: Floats, starts: Floats, reduction: float = 0.0
    ) -> Floats:
        """The same from a start for each lambda. It may stop once violations shrink by `reduction`."""


class LocalSolver(QuadraticSolver, Protocol):
    """For a penalty that is not convex, where the minimum found depends on the start."""

    def restart(self, start: Floats, scale: float, bold: bool) -> None:
        """Go on from `start`, with the penalty times `scale`. Unless `bold`, only go downhill."""


@dataclass(frozen=True, eq=False)
class Penalty(ABC):
    """`unit` turns a caller's lambda into one for a loss whose weights sum to 1."""

    convex: ClassVar[bool] = True
    proportional: ClassVar[bool] = True  # whether, if it is convex, lambda only multiplies it
    matrix_free: ClassVar[bool] = False  # whether it takes all coefficients at once, by its `product_solver`
    sweeps: ClassVar[bool] = False  # whether it has a `sweeper`

    unit: float
    lower: Floats
    upper: Floats

    @property
    @abstractmethod
    def free(self) -> Mask:
        """The coefficients that it leaves alone."""

    @abstractmethod
    def value(self, b: Floats, lambdas: Floats) -> Floats:
        """What it adds to the loss, for each lambda."""

    @abstractmethod
    def violations(self, pull: Floats, b: Floats, lambdas: Floats) -> Floats:
        """How far each coefficient is from its optimality condition, in the units of `pull`."""

    @abstractmethod
    def entry(self, pull: Floats) -> Floats:
        """For one `(m,)` pull, the lambda below which each penalized coefficient would leave its rest."""

    @abstractmethod
    def select(self, indices: Ints) -> Penalty:
        """The penalty on these coefficients, with all others at zero."""

    @abstractmethod
    def solver(self, gram: Floats, start: Floats) -> QuadraticSolver:
        """A solver for this Gram matrix, which may be singular."""

    def sweeper(self, gram: FactoredGram, rough: bool = True) -> IterativeSolver:
        """A solver for a Gram matrix that is too large to form. If `rough`, it may use single precision."""
        raise NotImplementedError

    def gram_sweeper(self, gram: Floats) -> IterativeSolver | None:
        """A solver that beats its `solver` on many lambdas with loose aims, if it has one."""
        return None

    def prefers_root(self, n: int) -> bool:
        """Whether its `root_solver` beats its `solver`, for dense columns of this length."""
        return False

    def root_solver(self, root: Floats) -> IterativeSolver:
        """A solver for the Gram matrix `root @ root.T`."""
        raise NotImplementedError

    def product_solver(self, curvature: RowCurvature) -> IterativeSolver:
        """A solver that only multiplies by the design."""
        raise NotImplementedError

    @property
    def rest(self) -> Floats:
        """Where an infinite lambda holds the penalized coefficients."""
        return np.clip(0.0, self.lower, self.upper)

    def holds(self, low: Floats, high: Floats) -> Mask | None:
        """Which coefficients at zero stay there, under any pulls between these multiples of lambda.

        None if that depends on other coefficients, or not on the multiple alone."""
        return None

    def freedom(self, b: Floats) -> Floats:
        """How many values each solution is free to move: its non-zero ones, unless it ties them together."""
        return np.count_nonzero(b, axis=1).astype(np.float64)

    def closure(self, chosen: Mask) -> Mask:
        """The chosen coefficients, and those that must be solved for together with them."""
        return chosen
