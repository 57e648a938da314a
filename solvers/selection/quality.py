"""How well solutions fit their training rows."""

from dataclasses import dataclass

import numpy as np

from solvers.path.own_loss import OwnLoss
from solvers.path.problem import Problem
from solvers.types.arrays import Floats, Ints
from solvers.types.path import Path


@dataclass(frozen=True, eq=False)
class Quality:
    """One value for each solution; NaN where it is not defined. `df` does not count intercepts."""

    n_selected: Ints
    df: Floats
    mean_deviance: Floats
    deviance_explained: Floats
    aic: Floats
    bic: Floats

    @classmethod
    def of(cls, problem: Problem, path: Path, df: Floats, own_loss: OwnLoss | None = None) -> Quality:
        null = own_loss.null(problem) if own_loss else problem.loss.null
        with np.errstate(all="ignore"):
            explained = 1 - path.deviance / null.deviance
        criteria = information_criteria(problem, path.deviance, df, own_loss)
        explained, aic, bic = (
            np.where(np.isfinite(value), value, np.nan) for value in (explained, *criteria)
        )
        return cls(count_selected(problem, path), df, path.deviance, explained, aic, bic)


@np.errstate(all="ignore")
def information_criteria(
    problem: Problem, deviance: Floats, df: Floats | Ints, own_loss: OwnLoss | None = None
) -> tuple[Floats, Floats]:
    """AIC and BIC, from mean deviances."""
    sample = problem.sample
    parameters = df + sample.study.intercept * problem.df_per_column + sample.family.estimates_dispersion
    if own_loss:
        misfit = -2 * own_loss.log_likelihood(problem, deviance)
    else:
        misfit = -2 * sample.family.log_likelihood(sample.y, sample.weights, deviance * problem.total_weight)
    return misfit + 2 * parameters, misfit + np.log(problem.n) * parameters


def count_selected(problem: Problem, path: Path) -> Ints:
    """The number of columns with a non-zero coefficient, at each lambda."""
    if problem.predictors == 1:
        return np.asarray(np.count_nonzero(path.values, axis=1))
    columns = path.support % max(problem.p, 1)
    return np.array([len(np.unique(columns[values != 0])) for values in path.values])
