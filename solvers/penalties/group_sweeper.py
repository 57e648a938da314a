"""The group lasso where the coefficients rival the rows in number, and a Gram matrix costs too much."""

from collections.abc import Callable

import numpy as np

from solvers.kernels import group_norms, group_sweeps
from solvers.kernels.group_norms import Norms, Survey
from solvers.kernels.lanes import aligned_zeros
from solvers.penalties.base import QuadraticSolver
from solvers.penalties.descent import last_two
from solvers.types.arrays import EPS, Floats, Ints
from solvers.types.watch import checkpoint

MOST_SWEEPS = 200  # for one lambda, after which Newton's method takes over
FELT = 1.5  # the common factor's curvature that blocks feel, all together, against their own

Point = tuple[Floats, Floats]  # coefficients, and their product with the Gram matrix


class GroupSweeper:
    """For groups that do not overlap, with no bounds, and the Gram matrix `root @ root.T`."""

    def __init__(
        self, norms: Norms, root: Floats, newton: Callable[[Floats, Floats], QuadraticSolver]
    ) -> None:
        self.norms, self.root, self.newton, self.at = norms, root, newton, Survey.empty(norms)
        self.blocks = _blocks(norms, root)
        self.sizes = np.diff(self.blocks.starts)
        self.fallback: QuadraticSolver | None = None
        self.solved: dict[float, Point] = {}

    def solve(
        self, linear: Floats, lambdas: Floats, aims: Floats, starts: Floats, reduction: float = 0.0
    ) -> Floats:
        out, linear = np.empty(starts.shape), np.broadcast_to(linear, starts.shape)
        for k, lambda_ in enumerate(lambdas.tolist()):
            if self.fallback is None:
                start = self._start(lambda_, np.array(starts[k]))
                if found := self._descend(linear[k], lambda_, float(aims[k]), reduction / 2, start):
                    out[k], self.solved[lambda_] = found[0], found
                    continue
                self.fallback = self.newton(self.root @ self.root.T, start[0])
            out[k:] = self.fallback.solve(linear[k:], lambdas[k:], 0.1 * aims[k:])
            break
        return out

    def _start(self, lambda_: float, guess: Floats) -> Point:
        """The last solution at this lambda, or the path carried on, or else the caller's guess."""
        if lambda_ in self.solved:
            return self.solved[lambda_]
        if (trend := last_two(self.solved, lambda_)) is None:
            return guess, self.root @ (guess @ self.root)
        then, now = np.array(self.solved[trend[0]]), np.array(self.solved[trend[1]])
        b, product = now + trend[2] * (now - then)
        return b, product

    def _descend(self, c: Floats, lambda_: float, aim: float, reduction: float, start: Point) -> Point | None:
        """Sweep the blocks that are in or want in, and check all, until none is violated."""
        (b, product), at, blocks, left = start, self.at, self.blocks, MOST_SWEEPS
        live = np.ones(len(blocks.weights), bool)
        while True:
            checkpoint()
            group_norms.survey(self.norms, pull := c - product, b, lambda_, 0.0, at)
            worst = at.violation.max()
            if left == MOST_SWEEPS:
                aim = max(aim, reduction * worst, 16 * EPS * np.abs(c).max())
            if worst <= aim:
                return b, product
            if left <= 0 or not worst < np.inf:
                return None
            live[: len(at.sizes)] = (at.sizes > 0) | (at.loads > lambda_)
            self._decompose(np.flatnonzero(live & (blocks.corners < 0)))
            before, b = b, b.copy()
            left -= group_sweeps.descend(
                blocks, np.flatnonzero(live), pull, at.slope, lambda_, aim / 2, left, b
            )
            if aim > 1e-6 * lambda_ * self.norms.weights.max(initial=0.0) > 0:  # Single precision will do.
                product = product + blocks.columns @ ((b - before).astype(np.float32) @ blocks.columns)
            else:
                product = self.root @ (b @ self.root)

    def _decompose(self, new: Ints) -> None:
        blocks = self.blocks
        for size in set(self.sizes[new].tolist()):
            chosen = new[self.sizes[new] == size]
            values, vectors = np.linalg.eigh(group_sweeps.grams(blocks, chosen, size))
            if blocks.l1.any():  # The lasso does not rotate, so the largest curvature stands for all.
                values[:], vectors[:] = values[:, -1:], np.eye(size)
            blocks.corners[chosen] = corners = (self.sizes**2).cumsum()[chosen] - size**2
            blocks.bases[corners[:, None] + np.arange(size**2)] = vectors.swapaxes(1, 2).reshape(
                len(chosen), -1
            )
            floor = 1e-5 * values[:, -1:] + 1e-300  # what single precision can tell from zero
            blocks.curvatures[blocks.starts[chosen, None] + np.arange(size)] = np.maximum(values, floor)


def _blocks(norms: Norms, root: Floats) -> group_sweeps.Blocks:
    """The groups, and then each other coefficient on its own."""
    m, n = root.shape
    # Whole, aligned vectors leave the inner loops no remainder, which would take as long as the rest.
    columns = aligned_zeros(m, -(-n // 64) * 32).view(np.float32)
    columns[:, :n] = root
    others = np.flatnonzero(np.bincount(norms.members, minlength=m) == 0)
    starts = np.append(norms.starts, len(norms.members) + 1 + np.arange(len(others)))
    # A factor that is strong enough to matter shows in a few columns, after a few powers.
    sample = root[:: max(m // 64, 1)]
    factor = sample[(sample**2).sum(axis=1).argmax()]
    for _ in range(3):
        factor = sample @ factor @ sample
        factor /= np.linalg.norm(factor) or 1.0
    factor = columns[:, :n] @ factor.astype(np.float32) @ columns[:, :n]
    loadings = root @ (factor / (np.linalg.norm(factor) or 1.0)).astype(np.float64)
    strength = loadings @ loadings / ((sample**2).sum(axis=1).mean() or 1.0) * len(starts) / m
    return group_sweeps.Blocks(
        starts,
        np.append(norms.members, others),
        np.append(norms.weights, np.zeros(len(others))),
        norms.l1,
        columns,
        loadings,
        float(FELT / max(strength, FELT)),
        np.full(len(starts) - 1, -1),
        np.empty((np.diff(starts) ** 2).sum()),
        np.empty(m),
    )
