"""A wide path in blocks of lambdas: each is solved on a working set, then checked against all columns."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from solvers.engines.loss import Evaluation, Loss
from solvers.kernels.screening import extremes
from solvers.penalties.base import Penalty
from solvers.types.arrays import Floats, Ints, Mask
from solvers.types.path import Path, join, need_path
from solvers.types.watch import Tally

BLOCK = 8  # lambdas checked together
KNOWN = 3  # solutions that the next block is extrapolated from
BLOCK_RATIO = 0.5  # the least that a block's last lambda may be of its first
NEWCOMERS = 400  # coefficients that may join a small working set at once
# A coefficient joins if it is expected to come within a margin of entering, as a share of lambda.
LEAST_MARGIN, MOST_MARGIN = 0.02, 0.25


class Check(NamedTuple):
    """A certified block. `pulls` are on all coefficients, and may be rough where they cannot matter.
    `violations` are those of the `outsiders`, which are all that may belong in the working set."""

    path: Path
    pulls: Floats
    outsiders: Ints
    violations: Floats


def solve_in_blocks(
    loss: Loss, penalty: Penalty, lambdas: Floats, aims: Floats, recent: Path, pull: Floats
) -> Path:
    """Go on from the solution `recent`, where the loss has this `pull`."""
    blocks: list[Path] = []
    done, slope, margin = 0, np.zeros(loss.size), 2 * LEAST_MARGIN
    required = always = penalty.free
    allowed = aims / loss.yardstick(penalty, lambdas)
    tally = Tally(len(lambdas))
    need_path(min(BLOCK, len(lambdas)), loss.size)
    while done < len(lambdas):
        tally.reach(done)
        ahead = lambdas[done : done + BLOCK]
        block = slice(done, done + int((ahead >= BLOCK_RATIO * ahead[0]).sum()))
        steps, end = lambdas[block], lambdas[block.stop - 1]
        chosen = required.copy()
        chosen[recent.support] = True
        room = max(NEWCOMERS, 2 * len(recent.support), loss.n // 5)
        entry = penalty.entry(pull + slope * (end - recent.lambdas[-1]) if done else pull)
        entry[chosen] = 0
        # The first block has no slope to go by, and would take in far more than it needs.
        guessed = room if done else max(NEWCOMERS // 2, loss.n // 5)
        chosen[_largest(entry, (1 - margin) * end, guessed)] = True
        working = (chosen := penalty.closure(chosen)).nonzero()[0]

        found = loss.minimize(penalty.select(working), working, steps, aims[block], recent)
        path = Path(steps, found.intercepts, working, found.values, steps, steps)
        path, pulls, outsiders, violations = _check(loss, penalty, chosen, path, found.evaluation)
        excess = violations - allowed[block, None]
        failed = (excess > 0).any(axis=1)
        good = int(failed.argmax()) if failed.any() else len(path)
        missed = outsiders[_largest(excess.max(axis=0), 0.0, room)]
        # With no progress the working set only grows, so that the loop must end.
        required = (always if good else chosen).copy()
        required[missed] = True
        expected = entry[np.append(working[found.values.any(axis=0)], missed)]
        surprise = 1 - expected.min(where=expected > 0, initial=end) / end if end else 0.0
        margin = min(max(surprise + LEAST_MARGIN, margin / 2), MOST_MARGIN)
        if good:
            back = max(good - 2, 0)
            earlier, at = (pulls[back], steps[back]) if good > 1 else (pull, recent.lambdas[-1])
            pull, done = pulls[good - 1], done + good
            slope = (pull - earlier) * (1 / (steps[good - 1] - at or np.inf))
            recent = path[max(good - KNOWN, 0) : good].trimmed()
            blocks.append(path[:good])
    return join(blocks)


def _check(loss: Loss, penalty: Penalty, chosen: Mask, path: Path, known: Evaluation | None) -> Check:
    """`known` is the loss on the path's own coefficients, which are the `chosen` ones.

    Rough pulls, with a bound on their error, clear most of the others. The rest get exact ones."""
    design, scores = loss.design, None
    if design.rounds_well:
        deviance, scores, intercept_pull = loss.scores(path)
        rough, norms, errors = design.rough_dots(scores.reshape(-1, design.n))
        there = Evaluation(deviance, rough.reshape(len(path), -1), intercept_pull)
    else:
        there = loss.evaluate(path.support, path.intercepts, path.values)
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
    return Check(path, there.pull, near[outside], violations[:, outside])


def _largest(scores: Floats, threshold: float, most: int) -> Ints:
    """Where scores pass the threshold, up to about `most` of the largest. Infinite ones always do."""
    passing = (scores > threshold).nonzero()[0]
    if len(passing) <= most:
        return passing
    return passing[scores[passing] >= np.partition(scores[passing], -most)[-most]]
