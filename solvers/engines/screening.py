"""A wide path in blocks of lambdas: each is solved on a working set, then checked against all columns."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from operator import call
from typing import NamedTuple

import numpy as np

from solvers.engines.checking import check
from solvers.engines.loss import Evaluation, Hints, Loss, Solutions
from solvers.kernels.parallel import parallel_map
from solvers.penalties.base import Penalty
from solvers.penalties.elastic_net import ElasticNetPenalty
from solvers.types.arrays import Floats, Ints, Mask
from solvers.types.path import Path, need_path
from solvers.types.watch import Tally

BLOCK, LONG_BLOCK = 8, 12  # lambdas checked together
SMALL = 250_000  # rows times coefficients, below which the elastic net's blocks are mostly Python
KNOWN = 3  # solutions that the next block is extrapolated from
BLOCK_RATIO = 0.5  # the least that a block's last lambda may be of its first
NEWCOMERS = 600  # coefficients that may join a small working set at once
TREND = 0.75  # how much of the drift in a pull's share of lambda is expected to go on
# A coefficient joins if it is expected to come within a margin of entering, as a share of lambda.
LEAST_MARGIN, MOST_MARGIN = 0.02, 0.25
CALM = 0.1  # Above this margin pulls are hard to foresee, and a block ends within `SHORT_RATIO` of the last.
SHORT_RATIO = 0.62
# The shares of all coefficients, past which the rest cost less than leaving them out.
MOST_CHOSEN, MOST_SWEPT = 0.9, 0.6
DRAFT_AIM = 1e-2  # as a share of lambda: near enough for the next block to start from
DRAFTED = 20_000  # entries of a sparse working set, below which a block is mostly Python


class _Front(NamedTuple):
    """How far the path has come: `done` lambdas, which end with the `recent` solutions."""

    done: int
    recent: Path
    met: Evaluation | None  # the loss at those, if it is known exactly
    pull: Floats  # at the last of them
    slope: Floats  # of that pull, along lambda
    required: Mask
    margin: float


class _Step(NamedTuple):
    """Certified solutions and the front after them; or the front after a draft, and how to `finish` that."""

    path: Path
    front: _Front
    finish: Callable[[], _Step] | None = None


def solve_in_blocks(
    loss: Loss, penalty: Penalty, lambdas: Floats, aims: Floats, recent: Path, pull: Floats
) -> list[Path]:
    """Go on from the solution `recent`, where the loss has this `pull`."""

    def advance(front: _Front) -> _Step:
        if front.done == len(lambdas):
            return _Step(recent[:0], front)
        block = _Block.after(front, loss, penalty, lambdas[front.done :], aims[front.done :])
        return block.solved(last=front.done + len(block.lambdas) == len(lambdas))

    need_path(min(BLOCK, len(lambdas)), loss.size)
    start = _Front(0, recent, None, pull, np.zeros(loss.size), penalty.free, 2 * LEAST_MARGIN)
    step, tally, paths = _Step(recent[:0], start), Tally(len(lambdas)), list[Path]()
    while step.finish or step.front.done < len(lambdas):
        tally.reach(sum(map(len, paths)))
        if step.finish:
            jobs: list[Callable[[], _Step]] = [partial(advance, step.front), step.finish]
            ahead, finished = parallel_map(call, jobs)
            # A draft may have hidden a newcomer, and what was built on it then goes.
            steps = [finished, ahead] if finished.front.done == step.front.done else [finished]
        else:
            steps = [advance(step.front)]
        paths, step = paths + [each.path for each in steps if len(each.path)], steps[-1]
    return paths


@dataclass(frozen=True, eq=False)
class _Block:
    """The lambdas after a `front`, and the coefficients `chosen` for them by their expected `entry`."""

    loss: Loss
    penalty: Penalty
    front: _Front
    lambdas: Floats
    aims: Floats
    chosen: Mask
    entry: Floats
    room: int  # for newcomers

    @classmethod
    def after(cls, front: _Front, loss: Loss, penalty: Penalty, lambdas: Floats, aims: Floats) -> _Block:
        last, pull, chosen = front.recent.lambdas[-1], front.pull, front.required.copy()
        calm = front.margin < CALM or 2 * len(front.recent.support) > loss.size  # Few are left to foresee.
        least = BLOCK_RATIO * lambdas[0] if calm else min(SHORT_RATIO * last, lambdas[0])
        most = LONG_BLOCK if loss.n * loss.size < SMALL and isinstance(penalty, ElasticNetPenalty) else BLOCK
        end = lambdas[(count := int((lambdas[:most] >= least).sum())) - 1]
        if front.done and last:
            pull = (TREND + (1 - TREND) * end / last) * pull + TREND * (end - last) * front.slope
        chosen[front.recent.support] = True
        entry = np.where(chosen, 0.0, penalty.entry(pull))
        room = max(NEWCOMERS, 2 * len(front.recent.support), loss.n // 5)
        # The first block has no slope to go by, and would take in far more than it needs.
        guessed = room if front.done else max(NEWCOMERS // 3, loss.n // 5)
        chosen[_largest(entry, (1 - front.margin) * end, guessed)] = True
        chosen |= chosen.mean() > (MOST_SWEPT if penalty.sweeps and loss.swept else MOST_CHOSEN)
        return cls(loss, penalty, front, lambdas[:count], aims[:count], penalty.closure(chosen), entry, room)

    def solved(self, last: bool) -> _Step:
        """Sweeps keep to one core, so a large sparse block stops at a draft, for another core to finish.

        That costs a second check."""
        loss, design, front, working = self.loss, self.loss.design, self.front, self.chosen.nonzero()[0]
        large = design.by_columns and len(working) * design.n * design.entries_per_row > DRAFTED * design.p
        drafts = large and not last and self.penalty.convex and loss.has_second_core
        pause = DRAFT_AIM * self.penalty.unit * self.lambdas[-KNOWN:] if drafts else None
        part = self.penalty.select(working)
        found = loss.minimize(part, working, self.lambdas, self.aims, front.recent, Hints(front.met, pause))
        if not (resume := found.resume):
            return self._judged(found)
        skipped = len(self.lambdas) - len(found.values)
        tail = replace(
            self,
            front=front._replace(done=front.done + skipped),
            lambdas=self.lambdas[skipped:],
            aims=self.aims[skipped:],
        )
        draft = tail._judged(found)
        if len(draft.path) < min(2, len(found.values)):  # too few to show where the path is heading
            return self._judged(resume())
        return _Step(draft.path[:0], draft.front, lambda: self._judged(resume()))

    def _judged(self, found: Solutions) -> _Step:
        """The solutions up to the first that needs another coefficient."""
        loss, front, lambdas, end = self.loss, self.front, self.lambdas, self.lambdas[-1]
        path, there, outsiders, violations = check(loss, self.penalty, self.chosen, lambdas, found)
        excess = violations - (self.aims / loss.yardstick(self.penalty, lambdas))[:, None]
        failed = (excess > 0).any(axis=1)
        good = int(failed.argmax()) if failed.any() else len(path)
        missed = outsiders[_largest(excess.max(axis=0), 0.0, self.room)]
        # With no progress the working set only grows, so that the loop must end.
        required = (self.penalty.free if good else self.chosen).copy()
        required[missed] = True
        expected = self.entry[np.append(path.support[path.values.any(axis=0)], missed)]
        surprise = 1 - expected.min(where=expected > 0, initial=end) / end if end else 0.0
        margin = min(max(surprise + LEAST_MARGIN, front.margin / 2), MOST_MARGIN)
        if not good:
            return _Step(path[:0], front._replace(required=required, margin=margin))
        known, pull = slice(max(good - KNOWN, 0), good), there.pull[good - 1]
        earlier = there.pull[good - 2] if good > 1 else front.pull
        span = lambdas[good - 1] - (lambdas[good - 2] if good > 1 else front.recent.lambdas[-1])
        slope, met = (
            (pull - earlier) * (1 / (span or np.inf)),
            None if loss.design.rounds_well else there[known],
        )
        after = _Front(front.done + good, path[known].trimmed(), met, pull, slope, required, margin)
        return _Step(path[:good], after)


def _largest(scores: Floats, threshold: float, most: int) -> Ints:
    """Where scores pass the threshold, up to about `most` of the largest. Infinite ones always do."""
    passing = (scores > threshold).nonzero()[0]
    if len(passing) <= most:
        return passing
    return passing[scores[passing] >= np.partition(scores[passing], -most)[-most]]
