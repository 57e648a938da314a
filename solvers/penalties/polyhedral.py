"""Penalties that are sums of hinges, and their exact solver."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from solvers.kernels import flow
from solvers.kernels import hinges as kernels
from solvers.kernels.cholesky import substitute
from solvers.kernels.hinges import Face, Hinges
from solvers.penalties.base import IterativeSolver, Penalty, QuadraticSolver
from solvers.penalties.descent import MOST_STALLS, Descent, cholesky
from solvers.types.arrays import Floats, Ints
from solvers.types.watch import checkpoint

GROUND = -1
# The fields of `Hinges`, for hinges of one kind. A single number stands for all of them.
Kind = tuple[Ints, Ints | int, Floats | float, Floats | float, Floats | float]


@dataclass(frozen=True, eq=False)
class Polyhedral(Penalty):
    """It is linear between kinks, so a Newton step on the clusters of tied coefficients is exact."""

    @abstractmethod
    def kinds(self) -> list[Kind]:
        """Its hinges, without the bounds."""

    def helpers(self, b: Floats) -> Floats:
        """The values of the nodes that follow the coefficients."""
        return np.zeros(0)

    def facing(self, face: Face) -> Floats:
        """Each node's sign in a frame where the hinges that can bind are all differences."""
        return np.ones(len(face.x))

    @cached_property
    def hinges(self) -> Hinges:
        capped, floored = np.flatnonzero(self.upper < np.inf), np.flatnonzero(self.lower > -np.inf)
        bounds: list[Kind] = [
            (capped, GROUND, self.upper[capped], np.inf, 0.0),
            (floored, GROUND, self.lower[floored], 0.0, np.inf),
        ]
        kinds = [np.broadcast_arrays(*kind) for kind in self.kinds() + bounds]
        left, right, *costs = map(np.concatenate, zip(*kinds, strict=True))
        return Hinges(left, right % (len(self.lower) + len(self.helpers(self.rest)) + 1), *costs)

    def face(self, pull: Floats, b: Floats, lambda_: float) -> tuple[Face, int]:
        """The face around `b`, and its number of clusters."""
        x = np.concatenate([b, self.helpers(b), [1.0]])
        force, signs = np.zeros((2, len(x)))
        force[: len(b)] = pull
        face = Face(x, np.empty(len(self.hinges.left)), force, np.empty(len(x), np.int64), signs)
        return face, kernels.settle(self.hinges, lambda_, face)

    def strain(self, face: Face, lambda_: float) -> tuple[Floats, Floats]:
        """A way downhill, and the violations, for every node."""
        return flow.strain(self.hinges, face, lambda_, self.facing(face), len(self.lower))

    def violations(self, pull: Floats, b: Floats, lambdas: Floats) -> Floats:
        out = np.empty(pull.shape)
        for k, lambda_ in enumerate(lambdas.tolist()):
            out[k] = self.strain(self.face(pull[k], b[k], lambda_)[0], lambda_)[1][: b.shape[1]]
        return out

    def freedom(self, b: Floats) -> Floats:
        clusters = (self.face(row, row, 0.0)[0].owners[: len(row)][row != 0] for row in b)
        return np.array([len(np.unique(owners[owners >= 0])) for owners in clusters], np.float64)

    def threshold(self, pull: Floats, rest: Floats, floor: float = 0.0) -> float:
        """The least lambda that holds this pull at `rest`, where the penalty is zero. It is `floor` or more.

        Each set of coefficients that still breaks away names the lambda that would hold it (Dinkelbach)."""
        pull, lambda_ = np.where(self.free, 0.0, pull), floor
        while True:
            checkpoint()
            away = np.sign(self.strain(self.face(pull, rest, lambda_)[0], lambda_)[0][: len(pull)])
            cost = self.value(away[None], np.ones(1))[0]
            if not (cost > 0 and pull @ away > lambda_ * cost * (1 + 1e-14)):
                return lambda_
            lambda_ = float(pull @ away / cost)

    def solver(self, gram: Floats, start: Floats) -> QuadraticSolver:
        return ClusterSolver(self, gram, np.clip(start, self.lower, self.upper))

    def prefers_root(self, n: int) -> bool:
        return len(self.lower) > 2 * n

    def root_solver(self, root: Floats) -> IterativeSolver:
        return WideClusterSolver(self, root)


class ClusterSolver(Descent):
    """Moves clusters to their minimum, joining those that meet, and then splits those under strain."""

    def __init__(self, penalty: Polyhedral, gram: Floats, start: Floats) -> None:
        super().__init__(gram, start)
        self.penalty, self.factor, self.factored = penalty, np.empty((0, 0)), b""

    def descend(self, lambda_: float, aim: float) -> None:
        penalty, m, stalls = self.penalty, len(self.b), 0
        lowest = best = np.inf
        for _ in range(100 + 4 * m):
            checkpoint()
            self.slide(*penalty.face(self.pull, self.b, lambda_))
            face = penalty.face(self.pull, self.b, lambda_)[0]
            downhill, violation = penalty.strain(face, lambda_)
            worst = (violation[:m] - self.noise()).max()
            if not worst > aim or stalls > MOST_STALLS:
                return
            objective = (
                penalty.value(self.b[None], np.array([lambda_]))[0] - self.b @ (self.linear + self.pull) / 2
            )
            stalls = 0 if objective < lowest or worst < 0.9 * best else stalls + 1
            lowest, best = min(lowest, objective), min(best, worst)
            # Any step that parts the pieces and gains will do, and the trace bounds the curvature.
            downhill[violation <= 0.5 * aim] = 0
            downhill /= self.diagonal @ (downhill[:m] != 0) or 1.0
            self.move(face.x + 0.5 * kernels.first_contact(penalty.hinges, face, downhill)[1] * downhill)

    def slide(self, face: Face, count: int) -> None:
        """Each hinge met on the way becomes a constraint, by a rank-one change to the inverse Hessian."""
        if (clusters := face.owners.tobytes() + face.signs.tobytes()) != self.factored:
            self.factor, self.factored = cholesky(self.reduced(face, count)), clusters
        step = np.zeros(count + 1)  # The last entry, which is for fixed nodes, stays zero.
        step[:count] = np.bincount(face.owners + 1, face.signs * face.force)[1:]
        substitute(self.factor, step[:count])
        x, changes = face.x, np.empty((count, count + 1))
        for met in range(count):
            checkpoint()
            moves = face.signs * step[face.owners]
            hinge, length = kernels.first_contact(self.penalty.hinges, face, moves)
            x += length * moves
            if hinge < 0:
                break
            normal = np.zeros(count + 1)
            kernels.join(self.penalty.hinges, face, hinge, normal)
            normal[kernels.FIXED] = 0
            change, ends = normal.copy(), np.flatnonzero(normal)
            substitute(self.factor, change[:count])
            change -= (changes[:met, ends] @ normal[ends]) @ changes[:met]
            if not (size := change @ normal) > 0:
                break
            changes[met] = change / np.sqrt(size)
            step = (1 - length) * (step - change * (step @ normal / size))
        self.move(x)

    def reduced(self, face: Face, count: int) -> Floats:
        """The Gram matrix of the clusters."""
        return kernels.reduced(self.gram, face, count)

    def move(self, x: Floats) -> None:
        self.b = np.clip(x[: len(self.b)], self.penalty.lower, self.penalty.upper)
        self.pull = self.linear - self.times(self.b)


class WideClusterSolver(ClusterSolver):
    """The same from the columns themselves: clusters are few, however many coefficients they hold."""

    def __init__(self, penalty: Polyhedral, root: Floats) -> None:
        super().__init__(penalty, np.einsum("ij,ij->i", root, root), penalty.rest)
        self.root = root

    def solve(
        self,
        linear: Floats,
        lambdas: Floats,
        aims: Floats,
        starts: Floats | None = None,
        reduction: float = 0.0,
    ) -> Floats:
        if starts is not None and not self.solved:
            self.b = np.clip(starts[0], self.penalty.lower, self.penalty.upper)
        return super().solve(linear, lambdas, 0.05 * aims)

    def times(self, b: Floats) -> Floats:
        return np.asarray(b @ self.root @ self.root.T)

    def reduced(self, face: Face, count: int) -> Floats:
        moving = np.flatnonzero(face.owners[: len(self.b)] != kernels.FIXED)
        sums = (
            csr_array((face.signs[moving], (face.owners[moving], moving)), (count, len(self.b))) @ self.root
        )
        return np.asarray(sums @ sums.T)
