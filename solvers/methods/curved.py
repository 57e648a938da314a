"""The bridge, SCAD and MCP. Where they are not convex, the solution is the one that the path leads to."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, Literal

import numpy as np

from solvers.engines import ending
from solvers.engines.continuation import WAYPOINT_AIM, certified, resting_point, solve_path
from solvers.engines.dual import POWERS, solve_by_dual, solve_by_primal
from solvers.engines.loss import MOST_UNSCREENED, Loss, needs_screening
from solvers.engines.ridge import RidgeSystem
from solvers.engines.screening import BLOCK
from solvers.engines.separation import can_separate
from solvers.kernels import curves
from solvers.path.method import PATH_TOLERANCE, Grid, PenaltyMethod
from solvers.path.problem import Problem
from solvers.path.study import Convention
from solvers.penalties.base import Penalty
from solvers.penalties.curved import CurvedPenalty
from solvers.penalties.dual import DualPenalty
from solvers.penalties.elastic_net import ElasticNetPenalty
from solvers.penalties.power import KINKED, PowerPenalty
from solvers.types.arrays import Floats
from solvers.types.options import option
from solvers.types.path import Path, join

MOST_WAYPOINTS = 100
SAME = 1e-10  # lambdas this close, as a share, are one


@dataclass(frozen=True)
class Curved(PenaltyMethod):
    """What the three share."""

    shape: ClassVar[int]

    @property
    @abstractmethod
    def bend(self) -> float:
        """The power, or gamma."""

    @property
    def certificate(self) -> Literal["optimality", "stationarity"]:
        return "stationarity"

    def penalty(self, problem: Problem) -> Penalty:
        return self.curve(problem)

    def curve(self, problem: Problem, kind: type[CurvedPenalty] = CurvedPenalty) -> CurvedPenalty:
        loss, exact = problem.loss, problem.sample.family.is_least_squares
        weights, curvatures = problem.unit * problem.factors, loss.curvature * loss.spread**2
        return kind(problem.unit, *problem.bounds, self.shape, self.bend, weights, curvatures, exact)

    def path(self, problem: Problem, lambdas: Floats, tolerance: float, start: Path | None = None) -> Path:
        """Local minima depend on the way there. So the automatic grid is a trunk that every request
        follows, and any other lambda is one step off it. Folds need not agree, and take the short way."""
        if start is not None or problem.get_training is not None:
            return self.follow(problem, lambdas, tolerance, start)
        trunk = self.trunk(problem, float(lambdas[lambdas > 0].min(initial=np.inf)))
        above = np.maximum(np.searchsorted(-trunk.lambdas, -lambdas * (1 - SAME), side="right") - 1, 0)
        anchors = trunk[above].trimmed()
        done = (np.abs(anchors.lambdas - lambdas) <= SAME * lambdas) & (anchors.kkt <= 0.99 * tolerance)
        if (done | (above >= trunk.reach)).all():
            return replace(anchors, lambdas=lambdas)
        if problem.is_tall_least_squares:
            return _stepped(problem.loss, self.curve(problem), anchors, lambdas, tolerance)
        return join(
            [
                replace(anchors[[k]], lambdas=lambdas[k : k + 1])
                if done[k] or above[k] >= trunk.reach
                else self.follow(problem, lambdas[k : k + 1], tolerance, anchors[[k]].trimmed())
                for k in range(len(lambdas))
            ]
        )

    def trunk(self, problem: Problem, lowest: float) -> Path:
        """The automatic grid's path down to this lambda, continued at the same pace if need be."""
        grid = Grid().of(self, problem)
        pace = grid[1] / grid[0]
        count = int(np.clip(np.log(lowest / grid[0]) / np.log(pace) + 1e-6, 0, 3 * len(grid))) + 1
        # Going a block further, it meets the same working sets wherever it ends.
        ahead = count + BLOCK * needs_screening(problem.loss.size, problem.n)
        path = self.follow(problem, grid[:ahead], PATH_TOLERANCE, None)
        if count <= len(grid) or path.reach < len(path):
            return path
        beyond = grid[-1] * pace ** np.arange(1, ahead - len(grid) + 1)
        return join([path, self.follow(problem, beyond, PATH_TOLERANCE, path[-1:].trimmed())])

    def follow(self, problem: Problem, lambdas: Floats, tolerance: float, start: Path | None) -> Path:
        """Solve at these lambdas, each from the last."""
        penalty = self.penalty(problem)
        if isinstance(penalty, CurvedPenalty) and start and start.lambdas[0] <= lambdas[-1] * (1 + SAME):
            penalty = replace(penalty, bold=False)  # More digits of the same minimum, not another.
        return solve_path(problem.loss, penalty, lambdas, tolerance, start)


@dataclass(frozen=True)
class Folded(Curved):
    """A penalty that starts as the lasso's and levels off at `gamma * lambda`."""

    gamma: float

    @property
    def bend(self) -> float:
        return self.gamma

    def follow(self, problem: Problem, lambdas: Floats, tolerance: float, start: Path | None) -> Path:
        loss, penalty = problem.loss, self.curve(problem)
        if not can_separate(loss):
            return solve_path(loss, penalty, lambdas, tolerance, start)
        rest = start or resting_point(loss, penalty)[0]
        tolerance = min(tolerance, ending.TOLERANCE)
        return ending.until_separated(
            loss,
            problem.bounds,
            lambdas,
            lambda span, last: solve_path(
                loss, penalty, lambdas[span], tolerance, last if span.start else start
            ),
            lambda point: penalty.flat(point.on(np.arange(loss.size))[0], point.lambdas[0]),
            rest,
        )

    def objective(self, convention: Convention, least_squares: bool) -> str:
        text = super().objective("mean", least_squares)
        return text.replace("lambda v_j", "lambda v_j / (2 sum_i w_i)") if convention == "rss" else text

    def penalty_text(self, convention: Convention, least_squares: bool) -> str:
        return f"sum_j {self.name.upper()}(|b_j|; lambda v_j, gamma = {self.gamma:g})"


@dataclass(frozen=True)
class Scad(Folded):
    """Fan and Li's smoothly clipped absolute deviation: selects, and leaves large coefficients unshrunk."""

    name = "scad"
    shape = curves.SCAD

    gamma: float = option(3.7, description="Shrinkage ends at `gamma` times lambda.", gt=2, le=1e12)


@dataclass(frozen=True)
class Mcp(Folded):
    """Zhang's minimax concave penalty: selects, and eases off from the start."""

    name = "mcp"
    shape = curves.MCP

    gamma: float = option(3.0, description="Shrinkage ends at `gamma` times lambda.", gt=1, le=1e12)


@dataclass(frozen=True)
class Bridge(Curved):
    """A power of each coefficient: sparse and not convex below 1, the lasso at 1, and never sparse above."""

    name = "bridge"
    shape = curves.POWER

    q: float = option(description="The power.", gt=0)

    @property
    def bend(self) -> float:
        return self.q

    @property
    def certificate(self) -> Literal["optimality", "stationarity"]:
        return "stationarity" if self.q < 1 else "optimality"

    @property
    def selects(self) -> bool:
        return self.q <= 1

    def penalty(self, problem: Problem) -> Penalty:
        return problem.elastic_net(1.0) if self.q == 1 else self.curve(problem)

    @np.errstate(all="ignore")
    def span(self, problem: Problem) -> tuple[float, float]:
        """Over 1, no lambda gives zeros. The grid runs from where the strongest feature alone would keep
        a hundredth of its coefficient, to where it would lose a ten-thousandth."""
        if self.q <= 1:
            return super().span(problem)
        penalty = self.curve(problem)
        pull = np.abs(resting_point(problem.loss, penalty)[1].pull[0])
        used = (pull > 0) & ~penalty.free
        if not used.any():
            return 1.0, 1e-4
        pull, weights, alone = pull[used], penalty.weights[used], pull[used] / penalty.curvatures[used]
        j = int((pull * alone).argmax())
        even = np.log(pull[j] / (self.q * weights[j])) - (self.q - 1) * np.log(alone[j])
        top, bottom = (
            even + (self.q - 1) * np.log(100),
            even + np.log(1e-2 if problem.n < problem.p else 1e-4),
        )
        return float(np.exp(np.clip(top, -290, 300))), float(np.exp(np.clip(bottom, -300, 290)))

    def path(self, problem: Problem, lambdas: Floats, tolerance: float, start: Path | None = None) -> Path:
        loss = problem.loss
        if self.q < 1:
            return super().path(problem, lambdas, tolerance, start)
        if self.q == 2:
            l2 = 2 * problem.unit * problem.factors
            square = ElasticNetPenalty(problem.unit, *problem.bounds, 0 * l2, l2)
            return RidgeSystem(loss, square).path(lambdas, tolerance, start)
        # From afar, a near kink's steps overflow, and a wall's only hit the bounds.
        awkward = not KINKED <= self.q <= POWERS[1] or (self.q > 2 and problem.sample.study.bounds)
        if start is None and awkward and self.q > 1 and needs_screening(loss.size, loss.n):
            start = self._approach(problem, lambdas[0])
        return self._convex(problem, lambdas, tolerance, start)

    def _approach(self, problem: Problem, lambda_: float) -> Path | None:
        """A rough solution not far above this lambda, reached from where all coefficients are small."""
        weights = problem.factors[problem.factors > 0]
        unevenness = min(float(weights.max(initial=1.0)) / float(weights.min(initial=1.0)), 1e6)
        top = 1.2 * self.span(problem)[0] * unevenness
        if top <= (bottom := lambda_ or 1e-6 * top):
            return None
        pace = min(self.q * np.log(2), max(10 * (self.q - 1), 0.1))  # the fall in log lambda at each step
        count = int(min((np.log(top) - np.log(bottom)) / pace, MOST_WAYPOINTS)) + 1
        return self._convex(problem, np.geomspace(top, bottom, count, endpoint=False), WAYPOINT_AIM, None)[
            -1:
        ]

    def _convex(self, problem: Problem, lambdas: Floats, tolerance: float, start: Path | None) -> Path:
        dual, primal = self.curve(problem, DualPenalty), partial(self._primal, problem, tolerance)
        return solve_by_dual(problem.loss, dual, lambdas, tolerance, start, primal)

    def _primal(self, problem: Problem, tolerance: float, lambdas: Floats, start: Path | None) -> Path:
        # Where a Gram matrix fits, it takes what conjugate gradients find hard: a near kink, or a wall.
        loss, fits = problem.loss, problem.loss.size <= MOST_UNSCREENED
        if self.q > 1 and needs_screening(loss.size, loss.n) and not (fits and self.q < KINKED):
            path = solve_by_primal(loss, self.curve(problem, PowerPenalty), lambdas, tolerance, start)
            if not fits or (path.kkt <= tolerance).all():
                return path
        return self.follow(problem, lambdas, tolerance, start)

    def penalty_text(self, convention: Convention, least_squares: bool) -> str:
        return f"lambda sum_j v_j |b_j|^{self.q:g}"


def _stepped(loss: Loss, penalty: CurvedPenalty, anchors: Path, lambdas: Floats, tolerance: float) -> Path:
    """Tall least squares at each lambda, from that row of `anchors`, with one factor for all."""
    everything = np.arange(loss.size)
    values, aims = anchors.on(everything), 0.02 * tolerance * loss.yardstick(penalty, lambdas)
    solver, aims = (
        penalty.solver(loss.gram_of(everything), values[0]),
        aims.clip(max=tolerance * loss.pull_scale),
    )
    for k in range(len(lambdas)):
        solver.restart(values[k], 1.0, True)
        values[k] = solver.solve(loss.null_pull[None], lambdas[k : k + 1], aims[k : k + 1])[0]
    return certified(
        loss, penalty, replace(anchors, lambdas=lambdas, support=everything, values=values).trimmed()
    )
