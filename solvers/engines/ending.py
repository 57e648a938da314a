"""Paths that stop penalizing some coefficients, and so end where those separate the response."""

from collections.abc import Callable, Iterator

import numpy as np

from solvers.engines.loss import Loss
from solvers.engines.separation import refuse_separation
from solvers.penalties.elastic_net import ElasticNetPenalty
from solvers.types.arrays import Floats, Mask
from solvers.types.errors import Refusal
from solvers.types.path import Path, join
from solvers.types.watch import checkpoint

STRETCH = 12  # lambdas solved between checks
FALL = 0.3  # of lambda, between checks: on a coarse grid a stretch would run far into separation
ROOM = 8  # With each further so many rows to a coefficient, separation is rarer and the stretches are longer.
TOLERANCE = 1e-5  # a looser fit may stop before a separating direction has gone flat


def until_separated(
    loss: Loss,
    bounds: tuple[Floats, Floats],
    lambdas: Floats,
    solve: Callable[[slice, Path], Path],
    unpenalized: Callable[[Path], Mask],
    start: Path,
) -> Path:
    """`solve` gives a stretch of the lambdas from the solution before it; `unpenalized` gives the
    coefficients that one solution leaves alone. Lambdas past the end get stand-ins."""

    def separated(point: Path) -> bool:
        held = np.where(unpenalized(point), 0.0, 1.0)
        try:
            refuse_separation(loss, ElasticNetPenalty(1.0, *bounds, held, held), point)
        except Refusal:
            return True
        return False

    stretches: list[Path] = []
    for span in _spans(lambdas, int(np.clip(loss.n // (ROOM * loss.size + 1), 1, 5))):
        path = solve(span, start)
        # Separation may pass, but a solution that went through it keeps an outsize coefficient.
        suspects = sorted({int(np.abs(path.values).max(axis=1, initial=0.0).argmax()), len(path) - 1})
        bad = next((k for k in suspects if separated(path[[k]])), None)
        if bad is not None:
            good = -1
            while bad - good > 1:
                middle = (good + bad) // 2
                good, bad = (good, middle) if separated(path[[middle]]) else (middle, bad)
            last = path[[good]] if bad else start
            return join([*stretches, path[:bad], last.ended(lambdas[span.start + bad :])])
        stretches.append(path)
        start = path[[-1]].trimmed()
    return join(stretches)


def _spans(lambdas: Floats, stretches: int) -> Iterator[slice]:
    """The lambdas in pieces, each of up to so many stretches."""
    first = 0
    while first < len(lambdas):
        checkpoint()
        ahead = lambdas[first : first + STRETCH * stretches]
        count = int((ahead >= FALL**stretches * ahead[0]).sum())
        yield slice(first, first + count)
        first += count
