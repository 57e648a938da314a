"""The best model of each size, and a criterion's choice among them."""

import numpy as np

from solvers.subsets.branching import least_deviances
from solvers.subsets.criteria import TESTS, Judge, first_least
from solvers.subsets.fits import Subset, tabulated
from solvers.subsets.rules import Rules
from solvers.types.arrays import Floats


def best_of_each_size(judge: Judge, rules: Rules) -> list[Subset]:
    """The models of least deviance, from the forced terms alone up, as far as a term adds any rank."""
    fits = judge.fits
    found = {len(terms): terms for terms in least_deviances(judge, rules)}
    models = [fits.subset(rules.forced)]
    while len(terms := models[-1].terms) < rules.most:
        # A size is missing where no term gains anything, and then any new one will do.
        if (larger := found.get(len(terms) + 1)) is None:
            others = np.array(sorted(fits.usable - terms), np.int64)
            new = others[fits.neighbours(terms, others)[1] > models[-1].df]
            if not len(new):
                break
            larger = terms | {int(new[0])}
        if (model := fits.subset(larger)).df > judge.most_df:
            break
        models.append(model)
    return models


def winner(judge: Judge, rules: Rules, models: list[Subset]) -> Subset:
    """The criterion's choice. By a test, the largest of these models whose free terms all pass it."""
    fits = judge.fits
    if judge.criterion in TESTS:
        return next(model for model in reversed(models) if _passes(judge, rules, model))
    best = _least_bad(judge, models)
    # Where terms differ in width, the best model for its df may not be the best for its count of terms.
    widths = set(fits.widths[list(fits.usable - rules.forced)].tolist())
    if max(widths, default=1) == 1 or (len(widths) == 1 and fits.full_rank):
        return best
    others = map(fits.subset, least_deviances(judge, rules, _ceilings(judge, models[0], best)))
    return _least_bad(judge, [best, *(model for model in others if model.df <= judge.most_df)])


def _passes(judge: Judge, rules: Rules, model: Subset) -> bool:
    p_values = judge.tests(model, np.array(sorted(model.terms - rules.forced), np.int64))[0]
    return bool((p_values <= rules.p_remove).all())


def _least_bad(judge: Judge, models: list[Subset]) -> Subset:
    return models[first_least(judge.badness(*tabulated(models)), 1e-12)]


def _ceilings(judge: Judge, base: Subset, rival: Subset) -> Floats:
    """For each rank added to the base, a deviance above which no model beats the rival."""
    fits, ways = judge.fits, 32
    ranks = np.arange(fits.widths[list(fits.usable - base.terms)].sum() + 1)
    dfs = np.repeat(base.df + ranks * fits.problem.df_per_column, ways)
    target = judge.badness(*tabulated([rival]))
    high, span = np.full(len(ranks), base.deviance), np.log(base.deviance / fits.floor)
    for _ in range(6):  # Every criterion grows with the deviance, so each round narrows it down.
        span /= ways
        tried = high[:, None] * np.exp(-span * np.arange(ways))
        worse = (judge.badness(tried.ravel(), dfs).reshape(tried.shape) > target).sum(axis=1)
        high = tried[ranks, np.maximum(worse - 1, 0)]
    return np.minimum.accumulate(high)
