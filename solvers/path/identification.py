"""With no penalty, a category's levels and a multinomial's classes are only determined up to a constant."""

from dataclasses import replace

import numpy as np

from solvers.design.terms.interactions import Product
from solvers.engines.loss import MOST_UNSCREENED
from solvers.path.problem import Problem
from solvers.types.arrays import Ints
from solvers.types.path import Path

SPANNED = 1e-11  # the share of a column's variance that rounding may leave over


def identified(problem: Problem, columns: Ints) -> Ints:
    """These columns without constants, and without the first level of each category that is there in full."""
    keep = np.zeros(problem.p, bool)
    keep[columns] = problem.deviations[columns] > 0
    for levels in complete_categories(problem, keep)[not problem.sample.study.intercept :]:
        keep[levels.start + keep[levels].argmax()] = False
    return np.flatnonzero(keep)


def estimable(problem: Problem, columns: Ints) -> Ints:
    """As `identified`, and without the cells of an interaction that only a penalty tells from its margins."""
    columns = identified(problem, columns)
    spare = [
        j for span in _overcoded(problem) for j in np.intersect1d(columns, range(span.start, span.stop))[::-1]
    ]
    if not spare or len(columns) > MOST_UNSCREENED:
        return columns
    lengths, at = problem.loss.spread[columns], np.searchsorted(columns, spare)
    gram, rest = problem.loss.gram_of(columns) / np.outer(lengths, lengths), ~np.isin(columns, spare)
    across = gram[rest][:, at]
    left = gram[np.ix_(at, at)] - across.T @ np.linalg.lstsq(gram[np.ix_(rest, rest)], across)[0]
    spanned = []
    for k, column in enumerate(spare):  # Last cells first, so that those of the first levels go.
        if left[k, k] < SPANNED:
            spanned.append(column)
        else:
            left[k + 1 :, k + 1 :] -= np.outer(left[k + 1 :, k], left[k, k + 1 :] / left[k, k])
    return np.setdiff1d(columns, np.array(spanned, np.int64))


def _overcoded(problem: Problem) -> list[slice]:
    """The interactions that keep every level of a category although the matching margin is a feature."""
    encoding = problem.layout.encoding
    products = {at: each for at, each in encoding.encoders.items() if isinstance(each, Product)}
    if not products:
        return []
    present = {frozenset([name]) for name in encoding.term_names}
    present |= {frozenset(each.parents) for each in products.values()}
    return [
        encoding.span(at)
        for at, each in sorted(products.items(), key=lambda item: len(item[1].factors))
        if any(c.coded_in_full and frozenset(each.parents) - {c.name} in present for c in each.categories)
    ]


def complete_categories(problem: Problem, kept: np.ndarray) -> list[slice]:
    """The categories whose kept levels cover every row, and so add up to a constant."""
    categories = problem.layout.categories
    return [levels for levels in categories if abs(problem.means[levels] @ kept[levels] - 1) < 1e-10]


def centred_over_classes(problem: Problem, path: Path) -> Path:
    """The same unpenalized fits, with each column's coefficients summing to zero over the classes."""
    if problem.predictors == 1 or problem.sample.study.bounds:
        return path
    columns = problem.columns_of(path)
    support = problem.loss.indices(columns)
    values = path.on(support).reshape(len(path), problem.predictors, len(columns))
    values -= values.mean(axis=1, keepdims=True)
    return replace(path, support=support, values=values.reshape(len(path), len(support)))
