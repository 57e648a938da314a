"""A power over 1 on wide data. No coefficient is zero, so neither screening nor a Gram matrix helps.

Newton's equations are solved by conjugate gradients. Scaled by the penalty's curvature, they have at most
`n` distinct eigenvalues besides 1.
"""

from dataclasses import dataclass

import numpy as np

from solvers.design.curvature import RowCurvature
from solvers.kernels.curves import TINY
from solvers.penalties.base import IterativeSolver
from solvers.penalties.curved import CurvedPenalty
from solvers.types.arrays import EPS, Floats
from solvers.types.watch import checkpoint

MOST_STEPS = 500
MOST_PRODUCTS = 300  # in one step
DAMPING = 0.1  # of its own curvature: what is added to each coefficient after a step that overshot
KINKED = 1.15  # Under this power, most coefficients are all but zero.
SOFT = 1e-3  # of a coefficient's own curvature: the least that its penalty is taken to have


@dataclass(frozen=True, eq=False)
class PowerPenalty(CurvedPenalty):
    """`lambda * sum(weights |b|^bend)`."""

    matrix_free = True

    def product_solver(self, curvature: RowCurvature) -> IterativeSolver:
        return PowerSolver(self, curvature)


class PowerSolver:
    def __init__(self, penalty: CurvedPenalty, curvature: RowCurvature) -> None:
        self.penalty, self.times, self.patience = penalty, curvature.times, MOST_STEPS

    @np.errstate(all="ignore")
    def solve(
        self, linear: Floats, lambdas: Floats, aims: Floats, starts: Floats, reduction: float = 0.0
    ) -> Floats:
        penalty, spread = self.penalty, np.sqrt(self.penalty.curvatures)
        b = np.clip(starts, penalty.lower, penalty.upper)
        pulls = linear - self.times(b)
        enough = np.maximum(aims, reduction * penalty.violations(pulls, b, lambdas).max(axis=1))
        damping = np.zeros(len(b))
        for _ in range(self.patience):
            noise = EPS * np.outer(np.abs(b) @ spread, spread)
            missed = (penalty.violations(pulls, b, lambdas) - noise).max(axis=1)
            if not len(live := np.flatnonzero(missed > enough)):
                return b
            here = b[live], pulls[live], lambdas[live]
            steps = self._newton(*here, np.maximum(0.3 * enough, 0.03 * missed)[live], damping[live])
            b[live], pulls[live], shares = self._search(*here, steps)
            if penalty.bend < KINKED:
                b = self._snapped(b, pulls, lambdas, missed)
                pulls = linear - self.times(b)
            enough[live[shares == 0]] = np.inf
            damping[live] = np.where(shares < 1, np.maximum(4 * damping[live], DAMPING), damping[live] / 3)
        self.patience = 3  # After a miss, which its certificate will show, do not wait as long for the next.
        return b

    def _balance(self, pulls: Floats, lambdas: Floats) -> Floats:
        """Where the penalty alone would resist these pulls."""
        q = self.penalty.bend
        return np.copysign(
            (np.abs(pulls) / np.outer(lambdas, q * self.penalty.weights)) ** (1 / (q - 1)), pulls
        )

    def _snapped(self, b: Floats, pulls: Floats, lambdas: Floats, missed: Floats) -> Floats:
        """Coefficients too small to move any pull go straight to their balance, which may be hundreds of
        orders of magnitude away."""
        balance = np.clip(self._balance(pulls, lambdas), self.penalty.lower, self.penalty.upper)
        slight = np.maximum(np.abs(b), np.abs(balance)) * self.penalty.curvatures < 0.01 * missed[:, None]
        b = np.where(slight, balance, b)
        return np.where(np.abs(b) < TINY, 0.0, b)

    def _search(
        self, b: Floats, pulls: Floats, lambdas: Floats, steps: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """Halve each step until it gains. Gives the new points, their pulls, and the shares taken."""
        penalty, shares = self.penalty, np.zeros(len(b))
        before = penalty.value(b, lambdas)
        for halvings in range(30):
            moved = np.clip(b + steps / 2**halvings, penalty.lower, penalty.upper)
            if penalty.bend < 2:  # The slope is steepest at zero, so a step across it would swing back.
                moved[moved * b < 0] = 0
            falls = self.times(moved - b)
            after = penalty.value(moved, lambdas) + np.vecdot(moved - b, falls / 2 - pulls)
            gains = (shares == 0) & (after <= before * (1 + 1e-13))
            b[gains], pulls[gains] = moved[gains], (pulls - falls)[gains]
            shares[gains] = 0.5**halvings
            if shares.all():
                break
        return b, pulls, shares

    def _newton(self, b: Floats, pulls: Floats, lambdas: Floats, enough: Floats, damping: Floats) -> Floats:
        """Newton's steps, with coefficients that press on a bound left there."""
        penalty, (slopes, ridge) = self.penalty, self._bent(b, pulls, lambdas)
        residuals, ridge = pulls - slopes, ridge + np.outer(damping, penalty.curvatures)
        moving = np.where(residuals > 0, b < penalty.upper, b > penalty.lower) & (penalty.curvatures > 0)
        softness = np.where(moving, 1 / (ridge + SOFT * penalty.curvatures), 0.0)  # the preconditioner
        steps, directions = np.zeros((2, *b.shape))
        previous, going = np.full(len(b), np.inf), np.ones(len(b), bool)
        for _ in range(MOST_PRODUCTS):
            checkpoint()
            current = np.vecdot(residuals, scaled := softness * residuals)
            directions = scaled + np.where(going, current / previous, 0.0)[:, None] * directions
            images = self.times(directions) + ridge * directions
            lengths = current / np.vecdot(directions, images)
            going &= (lengths > 0) & (lengths < np.inf)
            lengths = np.where(going, lengths, 0.0)[:, None]
            steps += lengths * directions
            residuals, previous = residuals - lengths * images, current
            going &= np.abs(residuals * moving).max(axis=1) > enough
            if not going.any():
                break
        return steps

    def _bent(self, b: Floats, pulls: Floats, lambdas: Floats) -> tuple[Floats, Floats]:
        """The penalty's slope and curvature. At zero the latter is nil or infinite, so far from the
        solution it is taken along the secant to where the penalty alone would balance the pull."""
        q, sizes = self.penalty.bend, np.abs(b)
        stiffness = np.outer(lambdas, q * self.penalty.weights)

        def slope_at(x: Floats) -> Floats:
            return np.asarray(np.copysign(stiffness * np.abs(x) ** (q - 1), x))

        slopes, balance = slope_at(b), self._balance(pulls, lambdas)
        alone = np.abs(pulls - slopes) / self.penalty.curvatures  # the move that the loss alone would allow
        reach = alone + np.sqrt(alone * sizes.mean(axis=1, keepdims=True))
        moves = np.clip(np.nan_to_num(balance - b), -reach, reach)
        tangent = stiffness * (q - 1) * np.maximum(sizes, TINY) ** (q - 2)
        secant = (slope_at(b + moves) - slopes) / moves
        return slopes, np.nan_to_num(np.where(np.abs(moves) > 1e-3 * sizes, secant, tangent))
