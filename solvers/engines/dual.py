"""Wide paths whose coefficients are nearly all non-zero: through the dual, where that is sound."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from solvers.engines.continuation import solve_path
from solvers.engines.loss import MOST_UNSCREENED, Loss, needs_screening
from solvers.penalties.curved import CurvedPenalty
from solvers.penalties.dual import Stalled
from solvers.types.arrays import Floats
from solvers.types.path import Path, join

POWERS = 1.01, 3.2  # Past these, a coefficient jumps with its pull.
CLOSE = 0.75  # to the power: a lambda under this share of the last is solved apart from it


def solve_by_dual(
    loss: Loss,
    penalty: CurvedPenalty,
    lambdas: Floats,
    tolerance: float,
    start: Path | None,
    otherwise: Callable[[Floats, Path | None], Path],
) -> Path:
    """For a `DualPenalty`. `otherwise` solves, from a start, the lambdas that the dual does not."""
    stretches: list[Path] = []
    if _suits(loss, penalty) and lambdas[-1] > 0:
        close = max(CLOSE**penalty.bend, 5 - 4 * penalty.bend)  # Near a kink, a small step changes much.
        with suppress(Stalled):
            for some in np.split(lambdas, np.flatnonzero(lambdas[1:] < close * lambdas[:-1]) + 1):
                path = solve_path(loss, penalty, some, tolerance, start)
                if sound := path.count_within(tolerance):
                    stretches.append(path[:sound])
                    start, lambdas = path[[sound - 1]], lambdas[sound:]
                if sound < len(path):
                    break
    return join([*stretches, otherwise(lambdas, start)] if len(lambdas) else stretches)


def solve_by_primal(
    loss: Loss, penalty: CurvedPenalty, lambdas: Floats, tolerance: float, start: Path | None
) -> Path:
    """For a `PowerPenalty`, which gains more from the last lambda's solution than from shared products.
    After a miss, which its certificate shows, the next aims only a little closer than that came."""
    paths, aim = [], tolerance
    for some in lambdas[:, None]:
        paths.append(start := solve_path(loss, penalty, some, aim, start))
        aim = float(np.fmax(tolerance, min(start.kkt[0], 1.0)))
    return join(paths)


def _suits(loss: Loss, penalty: CurvedPenalty) -> bool:
    rank = loss.n * max(loss.predictors - 1, 1)
    wide = needs_screening(loss.size, loss.n) and rank <= min(loss.size / 2, MOST_UNSCREENED)
    free = np.flatnonzero(penalty.free)
    simple = len(free) < rank / 2 and np.isinf([penalty.lower[free], penalty.upper[free]]).all()
    # Several classes, or few entries, make its decompositions dear. The bridge then does better without them.
    light = rank**3 <= 200 * loss.n * loss.design.entries_per_row * loss.predictors
    cheap = (
        loss.design.is_dense
        if penalty.bend == 2
        else light or (loss.design.is_dense and loss.predictors == 1)
    )
    return bool(wide and simple and cheap and POWERS[0] <= penalty.bend <= POWERS[1])
