"""The fused lasso on orthogonal columns, as in denoising, in time and memory close to the signal's length."""

from dataclasses import dataclass

import numpy as np

from solvers.design.factored import FactoredGram
from solvers.kernels.hinges import Face
from solvers.penalties.fused import FusedPenalty
from solvers.penalties.polyhedral import ClusterSolver
from solvers.types.arrays import Floats


@dataclass(frozen=True, eq=False)
class DenoisingPenalty(FusedPenalty):
    """For a loss whose Gram matrix is diagonal, with no bounds."""

    screens = False
    sweeps = True

    def solver(self, gram: Floats, start: Floats) -> Denoiser:
        return Denoiser(self, gram.diagonal().copy())

    def sweeper(self, gram: FactoredGram, rough: bool = True) -> Denoiser:
        return Denoiser(self, gram.diagonal)


@dataclass(frozen=True, eq=False)
class Denoiser:
    penalty: FusedPenalty
    diagonal: Floats

    def times(self, b: Floats) -> Floats:
        return self.diagonal * b

    def solve(
        self,
        linear: Floats,
        lambdas: Floats,
        aims: Floats,
        starts: Floats | None = None,
        reduction: float = 0.0,
    ) -> Floats:
        """Each lambda starts from rest, and is solved all but exactly."""
        rows = zip(
            np.broadcast_to(linear, (len(lambdas), len(self.diagonal)))[:, None],
            lambdas[:, None],
            1e-3 * aims[:, None],
            strict=True,
        )
        return np.concatenate(
            [_Splitter(self.penalty, self.diagonal, self.penalty.rest).solve(*row) for row in rows]
        )


class _Splitter(ClusterSolver):
    """From rest, every split is along a level set of the solution, so clusters never meet again."""

    def times(self, b: Floats) -> Floats:
        return self.diagonal * b

    def slide(self, face: Face, count: int) -> None:
        owners = face.owners[:-1] + 1
        steps = np.bincount(owners, face.force[:-1]) / np.maximum(np.bincount(owners, self.diagonal), 1e-300)
        self.move(self.b + np.where(owners > 0, steps[owners], 0.0))
