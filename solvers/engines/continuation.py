"""The path loop: any loss and any penalty, from the largest lambda to the smallest.

A wide problem is solved a block of lambdas at a time on a working set, which is then checked
against every coefficient with one matrix product.
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from solvers.engines.loss import Evaluation, Loss, needs_screening
from solvers.engines.separation import refuse_separation
from solvers.penalties.base import Penalty
from solvers.penalties.elastic_net import ElasticNetPenalty
from solvers.types.arrays import Floats, Mask
from solvers.types.path import Path, join, need_path
from solvers.types.watch import Tally, checkpoint

BLOCK = 8  # lambdas checked together
SPACING = 2  # lambdas between those that the next block is extrapolated from
MARGIN = 0.95  # a coefficient joins the working set if it is expected to enter above this share of lambda
BLOCK_RATIO = 0.5  # the least that a block's last lambda may be of its first
NEWCOMERS = 200  # coefficients that may join a small working set at once
STEP_RATIO = 0.8  # longer steps down a wide or non-convex path get waypoints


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
    stretches, screened = [], penalty.screens and needs_screening(loss.size, loss.n)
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
        # Above the null model's pull, a share of lambda would be a loose bound on the coefficients.
        aims = 0.9 * tolerance * np.minimum(loss.yardstick(penalty, steps), loss.pull_scale)
        if screened:
            path = _solve_in_blocks(loss, penalty, steps, aims, start, pull)
        else:
            path = _solve_on(loss, penalty, np.ones(loss.size, bool), steps, aims, start)[0]
        stretches.append(
            path if len(steps) == len(lambdas) else path[np.flatnonzero(np.isin(steps, lambdas))]
        )
    return join(stretches)


def certified(loss: Loss, penalty: Penalty, path: Path) -> Path:
    """The path with its `kkt` and `deviance` computed from its coefficients."""
    found = loss.evaluate(path.support, path.intercepts, path.values)
    return replace(path, kkt=loss.certify(penalty, path, found)[0], deviance=found.deviance)


def with_waypoints(top: float, lambdas: Floats, ratio: float = STEP_RATIO) -> Floats:
    if not np.isfinite(top):
        return lambdas
    steps: list[float] = []
    for high, low in pairwise([top, *lambdas.tolist()]):
        floor = max(low, 1e-6 * high)
        count = int(np.log(floor / high) / np.log(ratio)) if floor < ratio * high else 0
        steps += [high * (floor / high) ** (step / (count + 1)) for step in range(1, count + 1)] + [low]
    return np.array(steps)


def _solve_on(
    loss: Loss, penalty: Penalty, chosen: Mask, lambdas: Floats, aims: Floats, start: Path
) -> tuple[Path, Evaluation, Floats]:
    """Solve for the chosen coefficients. Also returns the loss, and the violations, over all of them."""
    working = np.flatnonzero(chosen)
    need_path(len(lambdas), loss.size)
    everything = len(working) == loss.size
    found = loss.minimize(penalty if everything else penalty.select(working), working, lambdas, aims, start)
    path = Path(lambdas, found.intercepts, working, found.values, aims, aims).trimmed()
    there = (found.evaluation if everything else None) or loss.evaluate(
        path.support, path.intercepts, path.values
    )
    kkt, violations = loss.certify(penalty, path, there)
    return replace(path, kkt=kkt, deviance=there.deviance), there, violations


def _solve_in_blocks(
    loss: Loss, penalty: Penalty, lambdas: Floats, aims: Floats, recent: Path, pull: Floats
) -> Path:
    blocks: list[Path] = []
    done, slope, margin = 0, np.zeros(loss.size), MARGIN
    required = always = penalty.free
    allowed = aims / loss.yardstick(penalty, lambdas)
    tally = Tally(len(lambdas))
    while done < len(lambdas):
        tally.reach(done)
        ahead = lambdas[done : done + BLOCK]
        block = slice(done, done + int((ahead >= BLOCK_RATIO * ahead[0]).sum()))
        end = lambdas[block.stop - 1]
        chosen = required.copy()
        chosen[recent.support] = True
        room = max(NEWCOMERS, len(recent.support) // 2, loss.n // 5)
        entry = penalty.entry(pull + slope * (end - recent.lambdas[-1]) if done else pull)
        entry[chosen] = 0
        chosen = penalty.closure(chosen | _largest(entry, margin * end, room))

        path, there, violations = _solve_on(loss, penalty, chosen, lambdas[block], aims[block], recent)
        violations[:, chosen] = 0
        failed = violations.max(axis=1) > allowed[block]
        good = int(failed.argmax()) if failed.any() else len(path)
        # With no progress the working set only grows, so that the loop must end.
        required = always if good else chosen
        if failed.any():
            margin = max(margin - 0.05, 0.75)
            required = required | _largest(violations[good:].max(axis=0), allowed[done + good], room)
        if good:
            back = max(good - 1 - SPACING, 0)
            earlier, at = (there.pull[back], path.lambdas[back]) if good > 1 else (pull, recent.lambdas[-1])
            pull, done = there.pull[good - 1], done + good
            slope = (pull - earlier) / (path.lambdas[good - 1] - at or np.inf)
            recent = path[np.arange(good - 1, -1, -SPACING)[2::-1]].trimmed()
            blocks.append(path[:good])
    return join(blocks)


def _largest(scores: Floats, threshold: float, most: int) -> Mask:
    """Which scores pass the threshold, up to about `most` of the largest. Infinite ones always do."""
    passing = scores > threshold
    if passing.sum() <= most:
        return passing
    return np.asarray(scores >= np.partition(scores[passing], -most)[-most])
