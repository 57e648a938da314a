"""A wide path in blocks of lambdas: each is solved on a working set, then checked against all columns."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from solvers.engines.loss import Evaluation, Loss, Solutions
from solvers.kernels.screening import extremes
from solvers.penalties.base import Penalty
from solvers.types.arrays import Floats, Ints, Mask
from solvers.types.path import Path, join, need_path
from solvers.types.watch import Tally

BLOCK = 8  # lambdas checked together
KNOWN = 3  # solutions that the next block is extrapolated from
BLOCK_RATIO = 0.5  # the least that a block's last lambda may be of its first
NEWCOMERS = 600  # coefficients that may join a small working set at once
TREND = 0.75  # how much of the drift in a pull's share of lambda is expected to go on
# A coefficient joins if it is expected to come within a margin of entering, as a share of lambda.
LEAST_MARGIN, MOST_MARGIN = 0.02, 0.25
CALM = 0.1  # Above this margin pulls are hard to foresee, and a block ends within `SHORT_RATIO` of the last.
SHORT_RATIO = 0.62


class Check(NamedTuple):
    """A certified block. The pulls `there` are on all coefficients, and may be rough where they cannot
    matter. `violations` are those of the `outsiders`, which are all that may belong in the working set."""

    path: Path
    there: Evaluation
    outsiders: Ints
    violations: Floats


def solve_in_blocks(
    loss: Loss, penalty: Penalty, lambdas: Floats, aims: Floats, recent: Path, pull: Floats
) -> Path:
    """Go on from the solution `recent`, where the loss has this `pull`."""
    blocks: list[Path] = []
    done, slope, margin = 0, np.zeros(loss.size), 2 * LEAST_MARGIN
    required = always = penalty.free
    met: Evaluation | None = None  # at the recent solutions, if exact
    allowed = aims / loss.yardstick(penalty, lambdas)
    tally = Tally(len(lambdas))
    need_path(min(BLOCK, len(lambdas)), loss.size)
    while done < len(lambdas):
        tally.reach(done)
        ahead = lambdas[done : done + BLOCK]
        last = recent.lambdas[-1]
        least = BLOCK_RATIO * ahead[0] if margin < CALM else min(SHORT_RATIO * last, ahead[0])
        block = slice(done, done + int((ahead >= least).sum()))
        steps, end = lambdas[block], lambdas[block.stop - 1]
        chosen = required.copy()
        chosen[recent.support] = True
        room = max(NEWCOMERS, 2 * len(recent.support), loss.n // 5)
        level = 1 + (1 - TREND) * (end / last - 1) if done and last else 1.0
        entry = penalty.entry(level * pull + TREND * (end - last) * slope if done else pull)
        entry[chosen] = 0
        # The first block has no slope to go by, and would take in far more than it needs.
        guessed = room if done else max(NEWCOMERS // 3, loss.n // 5)
        chosen[_largest(entry, (1 - margin) * end, guessed)] = True
        working = (chosen := penalty.closure(chosen)).nonzero()[0]

        found = loss.minimize(penalty.select(working), working, steps, aims[block], recent, met)
        path, there, outsiders, violations = _check(loss, penalty, chosen, steps, found)
        del found  # It holds a copy of the working set's columns.
        excess = violations - allowed[block, None]
        failed = (excess > 0).any(axis=1)
        good = int(failed.argmax()) if failed.any() else len(path)
        missed = outsiders[_largest(excess.max(axis=0), 0.0, room)]
        # With no progress the working set only grows, so that the loop must end.
        required = (always if good else chosen).copy()
        required[missed] = True
        expected = entry[np.append(working[path.values.any(axis=0)], missed)]
        surprise = 1 - expected.min(where=expected > 0, initial=end) / end if end else 0.0
        margin = min(max(surprise + LEAST_MARGIN, margin / 2), MOST_MARGIN)
        if good:
            back, known, pulls = max(good - 2, 0), slice(max(good - KNOWN, 0), good), there.pull
            earlier, at = (pulls[back], steps[back]) if good > 1 else (pull, last)
            pull, done = pulls[good - 1], done + good
            slope = (pull - earlier) * (1 / (steps[good - 1] - at or np.inf))
            recent, met = path[known].trimmed(), None if loss.design.rounds_well else there[known]
            blocks.append(path[:good])
    return join(blocks)


def _check(loss: Loss, penalty: Penalty, chosen: Mask, lambdas: Floats, found: Solutions) -> Check:
    """Rough pulls, with a bound on their error, clear most coefficients that were not `chosen`. The rest get
    exact ones."""
    design, scores, known = loss.design, None, found.evaluation
    path = Path(lambdas, found.intercepts, chosen.nonzero()[0], found.values, lambdas, lambdas)
    if design.rounds_well:
        deviance, scores, intercept_pull = loss.scores(path)
        rough, norms, errors = design.rough_dots(scores.reshape(-1, design.n))
        there = Evaluation(deviance, rough.reshape(len(path), -1), intercept_pull)
    else:
        there = found.everywhere()
        norms, errors = np.zeros(len(path) * loss.predictors), np.zeros(design.p)
    held = penalty.holds(*extremes(there.pull, norms, errors, path.lambdas))
    near = np.arange(loss.size) if held is None else penalty.closure(chosen | ~held).nonzero()[0]
    outside = ~chosen[near]
    if scores is not None:
        if known:
            there.pull[:, path.support] = known.pull
        doubtful = near[outside] if known else near
        if len(columns := np.unique(doubtful % design.p) if loss.predictors > 1 else doubtful):
            rough[:, columns] = design.select(columns).dots(scores.reshape(-1, design.n))
    there_near = replace(there, pull=there.pull.take(near, axis=1))
    kkt, violations = loss.certify(penalty.select(near), path, there_near, near)
    path = replace(path, kkt=kkt, deviance=there.deviance)
    return Check(path, there, near[outside], violations[:, outside])


def _largest(scores: Floats, threshold: float, most: int) -> Ints:
    """Where scores pass the threshold, up to about `most` of the largest. Infinite ones always do."""
    passing = (scores > threshold).nonzero()[0]
    if len(passing) <= most:
        return passing
    return passing[scores[passing] >= np.partition(scores[passing], -most)[-most]]
