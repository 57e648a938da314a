"""The search for fractional polynomials' powers, which unlike other terms needs the response."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import combinations_with_replacement

import numpy as np
from scipy.linalg import lapack

from solvers.design.encoding import are_bare
from solvers.design.terms import Interaction, Term
from solvers.design.terms.polynomials import POWERS, FractionalPolynomial
from solvers.engines.loss import Loss
from solvers.engines.neighbours import Neighbourhood
from solvers.engines.plain import solve_plain
from solvers.types.arrays import Ints
from solvers.types.errors import Refusal, quoted

Features = Sequence[str | Term]
Powers = tuple[float, ...]
Chosen = Mapping[FractionalPolynomial, FractionalPolynomial]

MOST_CYCLES = 5
MOST_ADJUSTED_FOR = 500
CLOSE = 1e-7  # of the null deviance


def with_searched_powers(features: Features, loss_of: Callable[[Features], Loss]) -> Features:
    """Each term in turn gets the powers of least unpenalized deviance beside the other features, until none
    changes. `loss_of` gives the loss of some features on the training rows."""
    if are_bare(features):
        return features
    factors = (factor for f in features for factor in (f.interaction if isinstance(f, Interaction) else [f]))
    searched = [f for f in factors if isinstance(f, FractionalPolynomial) and f.powers is None]
    chosen = {term: _with_powers(term, (1.0,)) for term in searched}
    terms, settled = list(chosen), 0
    for term in terms * MOST_CYCLES:
        others = [f for f in _substituted(features, chosen) if term.column not in _sources(f)]
        best = _with_powers(term, _best_powers(term, others, loss_of))
        settled = settled + 1 if best == chosen[term] else 1
        chosen[term] = best
        if settled == len(terms):
            break
    return _substituted(features, chosen)


def _best_powers(term: FractionalPolynomial, others: Features, loss_of: Callable[[Features], Loss]) -> Powers:
    degree = term.degree or 0
    every = tuple(power for power in POWERS for _ in range(degree))
    loss = loss_of([*others, _with_powers(term, every)])
    first = loss.design.p - len(every)
    owns = {
        powers: first + np.array([every.index(p) + powers[:k].count(p) for k, p in enumerate(powers)])
        for powers in combinations_with_replacement(POWERS, degree)
    }
    owns = {powers: own for powers, own in owns.items() if loss.spread[own].all()}
    deviances = _deviances(loss, _independent(loss, first), owns) or _deviances(loss, np.arange(0), owns)
    if not deviances:
        raise Refusal(
            f"No {degree} powers of {quoted([term.column])} have a unique and finite fit with no penalty, so "
            "they cannot be compared. Give `powers`, or a lower `degree`.",
            "features",
        )
    return min(sorted(deviances), key=deviances.__getitem__)


def _deviances(loss: Loss, adjusted: Ints, owns: Mapping[Powers, Ints]) -> dict[Powers, float]:
    """Of the powers that may be the best, and whose own columns have a fit beside the `adjusted` ones."""
    open_ = np.full(loss.size, np.inf)
    deviances: dict[Powers, float] = {}
    with suppress(Refusal):  # If the other features have no fit, they have none beside any powers.
        base = solve_plain(loss, adjusted, -open_, open_, 1e-6)[0]
        rough = np.nan_to_num(Neighbourhood(loss, base).deviances(list(owns.values())))
        # A fit of their own checks those that may be the best, or were too hard to fit together.
        for guess, powers in sorted(zip(rough.tolist(), owns, strict=True)):
            if guess > min(deviances.values(), default=np.inf) + CLOSE * loss.null.deviance[0]:
                break
            with suppress(Refusal):
                point = solve_plain(loss, np.append(adjusted, owns[powers]), -open_, open_, 1e-6, base)[0]
                deviances[powers] = point.deviance[0]
    return deviances


def _independent(loss: Loss, count: int) -> Ints:
    """Independent columns that span the first `count`; none if they are too many to fit with no penalty."""
    columns = np.flatnonzero(loss.spread[:count])
    if not 0 < len(columns) <= min(MOST_ADJUSTED_FOR, loss.n / 2):
        return columns[:0]
    lengths = loss.spread[columns]
    _, pivots, rank, _ = lapack.dpstrf(loss.gram_of(columns) / np.outer(lengths, lengths), tol=1e-9)
    return np.sort(columns[pivots[:rank] - 1])


def _with_powers(term: FractionalPolynomial, powers: Powers) -> FractionalPolynomial:
    return replace(term, powers=powers, degree=None)


def _substituted(features: Sequence, chosen: Chosen) -> list:
    return [
        Interaction(tuple(_substituted(f.interaction, chosen)))
        if isinstance(f, Interaction)
        else chosen.get(f, f)
        for f in features
    ]


def _sources(feature: str | Term) -> tuple[str, ...]:
    return (feature,) if isinstance(feature, str) else feature.sources
