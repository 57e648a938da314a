"""Many random halvings of one sample. Tall least squares deals whole blocks, whose sums are known."""

from dataclasses import replace
from functools import reduce
from itertools import compress

import numpy as np

from solvers.path.folds import Partition, Random
from solvers.path.problem import Problem
from solvers.path.sample import Sample
from solvers.path.splits import Splits

BLOCKS = 100
LEAST_BLOCK = 20  # rows


def in_blocks(sample: Sample) -> Splits:
    blocks = Random(BLOCKS if sample.n >= BLOCKS * LEAST_BLOCK else 2)
    return Splits.of(
        sample, partition=blocks.split(sample.n, None, None, np.random.default_rng(sample.study.seed))
    )


def deals_blocks(splits: Splits) -> bool:
    return len(splits.sums or ()) == BLOCKS


def halved(splits: Splits, random: np.random.Generator) -> Splits:
    """Two random halves of the rows that `in_blocks` gave."""
    sample, total, sums = splits.whole.sample, splits.whole.known_moments, None
    if deals_blocks(splits):
        sides = Random(2).split(BLOCKS, None, None, random).ids
        ids = sides[splits.partition.ids]
        sums = [reduce(np.add, compress(splits.sums or (), sides == side)) for side in (0, 1)]
        rows, weights = np.bincount(sides, splits.fold_rows), np.bincount(sides, splits.fold_weights)
    else:
        ids = Random(2).split(sample.n, None, sample.family.strata(sample.y), random).ids
        rows, weights = np.bincount(ids).astype(np.float64), np.bincount(ids, sample.weights)
        if total is not None:
            held = np.flatnonzero(ids == 0)
            part = splits.whole.layout.shifted(total.shift).gram(held, sample.weights[held])
            sums = [part, total.sums - part]
    counts, totals = rows.astype(np.int64).tolist(), weights.astype(np.float64)
    return replace(splits, partition=Partition(ids, 2), sums=sums, fold_rows=counts, fold_weights=totals)


def problem_of(halves: Splits, half: int) -> Problem:
    """A likelihood passes over its rows so often that a copy of the half's own soon pays."""
    whole = halves.whole
    if halves.relearns or whole.sample.family.is_least_squares:
        return halves.problem(half)
    return Problem.encoded(whole.sample.take(halves.partition.held_out(1 - half)), whole.layout.encoding)
