"""The path loop: any loss and any penalty, from the largest lambda to the smallest."""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise

import numpy as np

from solvers.engines.loss import Evaluation, Loss, needs_screening
from solvers.engines.screening import solve_in_blocks
from solvers.engines.separation import refuse_separation
from solvers.kernels.parallel import parallel_map
from solvers.penalties.base import Penalty
from solvers.penalties.elastic_net import ElasticNetPenalty
from solvers.types.arrays import Floats
from solvers.types.path import Path, join, need_path
from solvers.types.watch import Tally, checkpoint

STEP_RATIO = 0.8  # longer steps down a wide or non-convex path get waypoints
FEWEST_HALVED = 40  # lambdas, which make up for the second half's distant start
WAYPOINT_AIM = 1e-2  # as a share of lambda; where there is one minimum, a waypoint only shows the way


def resting_point(loss: Loss, penalty: Penalty) -> tuple[Path, Evaluation]:
    """The solution for an infinite lambda, labelled with the smallest lambda that gives it; and the loss."""
    rest, free = penalty.rest, penalty.free & (loss.spread > 0)
    point, there = loss.null, loss.at_null
    if free.any() or rest.any():
        working = np.flatnonzero(free | (rest != 0))
        held = ElasticNetPenalty.none(
            np.where(free, penalty.lower, rest), np.where(free, penalty.upper, rest)
        )
        start = replace(point, support=working, values=rest[None, working])
        found = loss.minimize(
            held.select(working), working, np.zeros(1), np.array([1e-11 * loss.pull_scale]), start
        )
        there = loss.evaluate(working, found.intercepts, found.values)
        point = Path(point.lambdas, found.intercepts, working, found.values, point.kkt, there.deviance)
        refuse_separation(loss, held, point)
    pull, noise = there.pull[0], loss.noise(point.support, point.intercepts, point.values)
    entry = penalty.entry(np.where(np.abs(pull) > noise * loss.spread, pull, 0.0))
    return replace(point, lambdas=np.array([entry[~penalty.free].max(initial=0.0)])), there


def solve_path(
    loss: Loss, penalty: Penalty, lambdas: Floats, tolerance: float, start: Path | None = None
) -> Path:
    """Solve at each of the decreasing `lambdas`. `start` is a solution at a lambda near the first."""
    checkpoint()
    stretches, screened = [], not penalty.matrix_free and needs_screening(loss.size, loss.n)
    if start is None:
        start, there = resting_point(loss, penalty)
        pull, intercept_pull = there.pull[0], there.intercept_pull[0]
        if at_rest := int((lambdas >= start.lambdas[0] * (1 - 1e-13)).sum()):
            need_path(at_rest, loss.size)
            resting = replace(start[[0] * at_rest], lambdas=lambdas[:at_rest])
            there = Evaluation(
                resting.deviance, np.tile(pull, (at_rest, 1)), np.tile(intercept_pull, (at_rest, 1))
            )
            stretches.append(replace(resting, kkt=loss.certify(penalty, resting, there)[0]))
            lambdas = lambdas[at_rest:]
    elif screened:
        pull = loss.evaluate(start.support, start.intercepts, start.values).pull[0]
    if len(lambdas):
        steps = with_waypoints(start.lambdas[0], lambdas) if screened or not penalty.convex else lambdas
        if not lambdas[-1]:  # A waypoint within the aim of lambda 0 would only chase rounding error.
            least = 0.1 * tolerance * loss.pull_scale / penalty.unit
            steps = steps[np.isin(steps, lambdas) | (steps > least)]
        # Above the null model's pull, a share of lambda would be a loose bound on the coefficients.
        aims = 0.9 * tolerance * np.minimum(loss.yardstick(penalty, steps), loss.pull_scale)
        asked = np.isin(steps, lambdas) if len(steps) > len(lambdas) else True
        if screened and penalty.convex:
            aims = np.where(asked, aims, np.maximum(aims, WAYPOINT_AIM * penalty.unit * steps))
        if screened:
            paths = solve_in_blocks(loss, penalty, steps, aims, start, pull)
        else:
            need_path(len(steps), loss.size)
            paths = _solve_whole(loss, penalty, steps, aims, start)
        stretches += paths if asked is True else [join(paths)[np.flatnonzero(asked)]]
    return join(stretches)


def _solve_whole(loss: Loss, penalty: Penalty, lambdas: Floats, aims: Floats, start: Path) -> list[Path]:
    """On all coefficients. Sweeps keep to one core, so a long path is cut in two, each from `start`."""

    def solve(part: slice) -> Path:
        found = loss.minimize(penalty, everything := np.arange(loss.size), lambdas[part], aims[part], start)
        path = Path(lambdas[part], found.intercepts, everything, found.values, aims[part], aims[part])
        return certified(loss, penalty, path.trimmed(), found.evaluation)

    if not (len(lambdas) >= FEWEST_HALVED and penalty.sweeps and loss.swept and loss.has_second_core):
        return [solve(slice(None))]
    middle = len(lambdas) // 2
    halves = [slice(middle, None), slice(middle)]  # The slower first, in case the other has to wait.
    return parallel_map(Tally(2).counting(solve), halves, lasting=True)[::-1]


def certified(loss: Loss, penalty: Penalty, path: Path, found: Evaluation | None = None) -> Path:
    """The path with its `kkt` and `deviance` computed from its coefficients."""
    found = found or loss.evaluate(path.support, path.intercepts, path.values)
    return replace(path, kkt=loss.certify(penalty, path, found)[0], deviance=found.deviance)


def completed(
    path: Path, lambdas: Floats, tolerance: float, otherwise: Callable[[Floats, Path], Path]
) -> Path:
    """`path` while it meets the tolerance. `otherwise` gets the other `lambdas`, and any try at the first."""
    if (sound := path.count_within(tolerance)) == len(lambdas):
        return path
    return join([path[:sound], otherwise(lambdas[sound:], path[sound : sound + 1])])


def with_waypoints(top: float, lambdas: Floats, ratio: float = STEP_RATIO) -> Floats:
    if not np.isfinite(top):
        return lambdas
    steps: list[float] = []
    for high, low in pairwise([top, *lambdas.tolist()]):
        floor = max(low, 1e-6 * high)
        count = int(np.log(floor / high) / np.log(ratio)) if floor < ratio * high else 0
        steps += [high * (floor / high) ** (step / (count + 1)) for step in range(1, count + 1)] + [low]
    return np.array(steps)
