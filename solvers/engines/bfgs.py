"""Many unpenalized fits at once, which share each pass over the rows. BFGS makes up for rough Hessians."""

from collections.abc import Callable

import numpy as np

from solvers.engines.likelihood import Likelihood
from solvers.engines.loss import Loss
from solvers.engines.restriction import Restriction
from solvers.types.arrays import Floats, Mask
from solvers.types.watch import checkpoint

CELLS = 100_000  # linear predictors in a pass over a chunk of rows, which then stays in the cache
SETTLED = 1e-12  # of the null deviance: what one more step may be expected to gain
MOST_PASSES = 30

Metric = Callable[[Floats], Floats]  # each row of pulls, times that fit's rough inverse Hessian
Pair = tuple[Floats, Floats, Floats]  # a step over the curvature that it met, the step, and the pull's fall


def batch_size(loss: Loss) -> int:
    return max(CELLS // (loss.predictors * min(loss.design.n, 6000)), 4)


def spreads_of(part: Restriction, used: Mask) -> Floats:
    """Of each point's entries; infinite for those that it does not use."""
    spreads = part.pack(np.ones((1, part.predictors)), part.whole.spread[None, part.working])
    return np.where(used, spreads, np.inf)


def descend(
    loss: Likelihood,
    evaluate: Callable[[Floats, Mask], tuple[Floats, Floats]],
    metric: Metric,
    spreads: Floats,
    start: tuple[Floats, Floats, Floats],
    steps: Floats,
    live: Mask,
    perfect: float = 0.0,
) -> Floats:
    """Take these steps, and then BFGS's, from each `live` point. Gives the deviances of those that settle,
    0 for those that fall under `perfect`, and NaN for the others.

    `start` has the points with their values and pulls; an infinite value is one that is not known.
    `evaluate` gives those at the marked points."""
    pairs: list[Pair] = []
    points, values, pulls = start
    found, yields = np.full(len(points), np.nan), 1 / (loss.curvature * spreads**2)
    for _ in range(MOST_PASSES):
        checkpoint()
        if not live.any():
            break
        new_values, new_pulls = np.full(len(points), np.nan), pulls.copy()
        new_values[live], new_pulls[live] = evaluate((points + steps)[live], live)
        gains = np.isfinite(new_values + new_pulls.sum(axis=1))
        gains &= new_values <= values + 1e-13 * np.abs(values)
        taken, fall = steps * gains[:, None], np.where(gains[:, None], pulls - new_pulls, 0.0)
        met = np.where(values < np.inf, np.vecdot(taken, fall), 0.0)
        pairs.append((taken / np.where(met > 0, met, np.inf)[:, None], taken, fall))
        points, values = points + taken, np.where(gains, new_values, values)
        pulls = np.where(gains[:, None], new_pulls, pulls)
        steps = np.where(gains[:, None], _steps(metric, pairs, pulls), steps / 3)
        # The pulls must be small by the null model's curvature too, which no wild step can have misled.
        alone = (pulls * pulls * yields).max(axis=1)
        settled = gains & (np.maximum(np.vecdot(steps, pulls), alone) <= SETTLED * loss.null.deviance[0])
        vanishes = live & (2 * (values - loss.saturated) < perfect)
        found[settled], found[vanishes], live = values[settled], loss.saturated, live & ~settled & ~vanishes
    return loss.evaluation(found, pulls).deviance


def _steps(metric: Metric, pairs: list[Pair], pulls: Floats) -> Floats:
    shares = []
    for scaled, _, fall in reversed(pairs):
        shares.append(np.vecdot(scaled, pulls)[:, None])
        pulls = pulls - shares[-1] * fall
    steps = metric(pulls)
    for (scaled, step, fall), share in zip(pairs, reversed(shares), strict=True):
        steps += share * step - np.vecdot(fall, steps)[:, None] * scaled
    return steps
