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

POWERS = 1.2, 2.5  # Past these, a coefficient jumps with its pull.


def solve_by_dual(
    loss: Loss,
    penalty: CurvedPenalty,
    lambdas: Floats,
    tolerance: float,
    start: Path | None,
    otherwise: Callable[[Floats, Path | None], Path],
) -> Path:
    """For a `DualPenalty`. `otherwise` solves, from a start, the lambdas that the dual does not."""
    stretches = []
    if _suits(loss, penalty) and lambdas[-1] > 0:
        with suppress(Stalled):
            path = solve_path(loss, penalty, lambdas, tolerance, start)
            if sound := int(np.append(path.kkt <= tolerance, False).argmin()):
                stretches, start, lambdas = [path[:sound]], path[[sound - 1]], lambdas[sound:]
    return join([*stretches, otherwise(lambdas, start)] if len(lambdas) else stretches)


def _suits(loss: Loss, penalty: CurvedPenalty) -> bool:
    rank = loss.n * max(loss.predictors - 1, 1)
    wide = needs_screening(loss.size, loss.n) and rank <= min(loss.size / 2, MOST_UNSCREENED)
    free = np.flatnonzero(penalty.free)
    simple = len(free) < rank / 2 and np.isinf([penalty.lower[free], penalty.upper[free]]).all()
    shaped = loss.design.is_dense and POWERS[0] <= penalty.bend <= POWERS[1]
    # Several classes make its decompositions dear. The bridge then does better without them; ridge does not.
    cheap = loss.predictors == 1 or penalty.bend == 2 or rank**3 <= 200 * loss.n * loss.size
    return bool(wide and simple and shaped and cheap)
