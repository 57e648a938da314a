"""A loss that a method brings in place of the family's deviance."""

from abc import ABC, abstractmethod

from solvers.path.problem import Problem
from solvers.types.arrays import Floats, Ints
from solvers.types.path import Path


class OwnLoss(ABC):
    """It stands in wherever a deviance would: in a path, in its quality, and as the default CV metric."""

    @abstractmethod
    def row_errors(self, residuals: Floats) -> Floats:
        """Each row's loss."""

    @abstractmethod
    def null(self, problem: Problem) -> Path:
        """The model with no features."""

    @abstractmethod
    def plain(self, problem: Problem, columns: Ints, start: Path | None = None) -> Path:
        """The fit with no penalty on these non-constant columns. Refuses collinear ones."""

    @abstractmethod
    def log_likelihood(self, problem: Problem, deviance: Floats) -> Floats:
        """From mean losses, under the distribution that this loss fits, with its scale estimated."""
