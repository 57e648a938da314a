"""The group lasso where the coefficients rival the rows in number, and a Gram matrix costs too much."""

from collections.abc import Callable

import numpy as np

from solvers.design.blocks import in_lanes
from solvers.design.matrix import Design
from solvers.kernels import group_norms, group_sweeps
from solvers.kernels.group_norms import Norms, Survey
from solvers.kernels.lanes import LANES, aligned, aligned_zeros
from solvers.kernels.parallel import chunks
from solvers.penalties.base import QuadraticSolver
from solvers.types.arrays import EPS, Floats
from solvers.types.watch import checkpoint, need_square

PATIENCE = 150, 2000  # the least and most sweeps for a window, after which Newton's method takes over
SINGLE = 1e-5  # how far sweeps in single precision can shrink a violation
FELT = 0.75  # the common factor's curvature that blocks feel, all together, against their own
MILD = 0.4  # a block is not rotated while each column's products with the others sum to this share of its own


Newton = Callable[[Floats, Floats], QuadraticSolver]


class GroupSweeper:
    """For groups that do not overlap, with no bounds, and the Gram matrix `root @ root.T`."""

    def __init__(self, norms: Norms, root: Floats, newton: Newton, gram: Floats | None = None) -> None:
        self.norms, self.root, self.newton, self.gram = norms, root, newton, gram
        self.blocks, self.at = _blocks(norms, root), Survey.empty(norms)
        self.height = len(root) + 2 + self.blocks.columns.shape[1]
        self.space = aligned(2 * group_sweeps.MEMORY * self.height, LANES)
        singles = self.blocks.columns.view(np.float32)
        self.lengths = np.sqrt(np.einsum("ji,ji->j", singles, singles), dtype=np.float64)
        self.fallback: QuadraticSolver | None = None
        self.last = np.empty((2, 0, len(root)))

    def times(self, b: Floats) -> Floats:
        """Products with the Gram matrix. A GLM comes back with the last solutions, or the later ones."""
        solutions, products = self.last[:, -len(b) :]
        return np.asarray(products) if np.array_equal(b, solutions) else self._exact(b)

    def solve(
        self, linear: Floats, lambdas: Floats, aims: Floats, starts: Floats, reduction: float = 0.0
    ) -> Floats:
        if self.fallback:
            return self.fallback.solve(linear, lambdas, 0.1 * aims)
        b, pull = starts.copy(), linear - self.times(starts)
        linear = np.broadcast_to(linear, b.shape)
        for part in chunks(slice(0, len(lambdas)), LANES):
            if not self._descend(linear[part], lambdas[part], aims[part], reduction / 2, b[part], pull[part]):
                need_square(len(self.root))
                gram = self.root @ self.root.T if self.gram is None else self.gram
                self.fallback = self.newton(gram, b[0] if np.isfinite(pull[0]).all() else starts[0])
                return self.solve(linear, lambdas, aims, starts)
        self.last = np.array([b, linear - pull])
        return b

    def _exact(self, b: Floats) -> Floats:
        if self.gram is not None:
            return Design.of(self.gram).times(b)
        return (columns := Design.of(self.root)).dots(columns.times(b))

    def _descend(
        self, c: Floats, lambdas: Floats, aims: Floats, reduction: float, b: Floats, pull: Floats
    ) -> bool:
        """Improve `b` and its `pull` in place, until no violation is over its aim or they shrink enough."""
        m, n = self.root.shape
        left, (worst, multipliers) = int(np.clip(m * m / (4 * n), *PATIENCE)), self._survey(pull, b, lambdas)
        noise = 8 * EPS * (np.abs(c).max() + self.lengths.max() * (np.abs(b) @ self.lengths))
        aims = np.maximum(np.maximum(aims, reduction * worst), noise if np.isfinite(noise).all() else 0.0)
        while not (worst <= aims).all():
            checkpoint()
            if left <= 0 or not worst.max() < np.inf:
                return False
            state, pulls = aligned_zeros(self.height, LANES), in_lanes(pull)
            near = np.maximum(0.7 * aims, SINGLE * worst)
            scales, goals, state[len(pulls)] = in_lanes(np.column_stack([lambdas, near, multipliers]))
            state[: len(pulls)] = in_lanes(b)
            left -= (
                taken := group_sweeps.descend(self.blocks, pulls, scales, goals, left, state, self.space)
            )
            rounding = (
                1e-7 * self.lengths.max() * (np.abs(state[: len(pulls), : len(b)].T - b) @ self.lengths)
            )
            b[:], pull[:] = state[: len(pulls), : len(b)].T, pulls[:, : len(b)].T
            if not (rounding < 0.1 * aims).all():
                pull[:] = c - self._exact(b)
            if reduction and taken > 3 and left > 0 and np.isfinite(pull).all():  # The caller checks.
                break
            worst, multipliers = self._survey(pull, b, lambdas)
        return True

    def _survey(self, pull: Floats, b: Floats, lambdas: Floats) -> tuple[Floats, Floats]:
        """The worst violations, and how far the common factor is expected to move."""
        at, loadings, violations, slopes = self.at, self.blocks.loadings, np.empty(b.shape), np.empty(b.shape)
        for k, lambda_ in enumerate(lambdas.tolist()):
            group_norms.survey(self.norms, pull[k], b[k], lambda_, 0.0, at)
            violations[k], slopes[k] = at.violation, at.slope
        felt = (b != 0) * loadings
        strengths = np.maximum(felt @ loadings, np.abs(loadings).max() ** 2 + 1e-300)
        return violations.max(axis=1), np.einsum("kj,kj->k", slopes, felt) / strengths


def _blocks(norms: Norms, root: Floats) -> group_sweeps.Blocks:
    """The groups, and then each other coefficient on its own."""
    m, n = root.shape
    columns = aligned(m, -(-n // (2 * LANES)) * LANES)
    singles = columns.view(np.float32)
    singles[:, :n], singles[:, n:] = root, 0
    others = np.flatnonzero(np.bincount(norms.members, minlength=m) == 0)
    starts = np.append(norms.starts, len(norms.members) + 1 + np.arange(len(others)))
    members, weights, sizes = (
        np.append(norms.members, others),
        np.append(norms.weights, np.zeros(len(others))),
        np.diff(starts),
    )

    loadings, strength = _common_factor(singles)
    softness = float(FELT / max(strength * len(starts) / m, FELT))
    corners, bases, curvatures = np.full(len(sizes), -1), [np.empty(0)], np.empty(m)
    for size in np.unique(sizes).tolist():
        places = starts[:-1][chosen := (sizes == size).nonzero()[0], None] + np.arange(size)
        grams = group_sweeps.grams(singles, np.sqrt(1 - softness) * loadings, members[places])
        values = grams.diagonal(axis1=1, axis2=2).copy()
        tied = (np.abs(grams).sum(axis=2) > (1 + MILD) * values).any(axis=1)
        values[tied], vectors = np.linalg.eigh(grams[tied])
        if norms.l1.any():  # The lasso does not rotate, so the largest curvature stands for all.
            values[tied] = values[tied, -1:]
        else:
            corners[chosen[tied]] = sum(map(len, bases)) + size**2 * np.arange(len(vectors))
            bases.append(vectors.swapaxes(1, 2).ravel())
        floor = 1e-5 * values.max(axis=1, keepdims=True) + 1e-300  # what single precision can tell from zero
        curvatures[places] = np.maximum(values, floor)
    return group_sweeps.Blocks(
        starts,
        members,
        weights,
        norms.l1,
        columns,
        loadings,
        softness,
        corners,
        np.concatenate(bases),
        curvatures,
    )


def _common_factor(columns: np.ndarray) -> tuple[Floats, float]:
    """The loadings on the strongest factor, and its curvature against a column's.

    A factor that is strong enough to matter shows in a few columns, after a few powers."""
    sample = columns[:: max(len(columns) // 64, 1)].astype(np.float64)
    squares = np.einsum("ji,ji->j", sample, sample)
    factor = sample[squares.argmax()]
    for _ in range(3):
        factor = sample @ factor @ sample
        factor /= np.linalg.norm(factor) or 1.0
    factor = (columns @ factor.astype(np.float32) @ columns).astype(np.float64)
    loadings = (columns @ (factor / (np.linalg.norm(factor) or 1.0)).astype(np.float32)).astype(np.float64)
    return loadings, float(loadings @ loadings / (squares.mean() or 1.0))
