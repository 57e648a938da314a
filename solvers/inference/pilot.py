"""A first fit to judge or to build on, and the noise that it leaves."""

from dataclasses import replace

import numpy as np

from solvers.path.folds import Random
from solvers.path.method import Grid, Method
from solvers.path.sample import Sample
from solvers.path.validation import Rule
from solvers.selection.cv import cross_validate
from solvers.selection.fit import Fit, fit
from solvers.types.arrays import Floats
from solvers.types.errors import Refusal


def pilot_fit(
    sample: Sample, method: Method, lambda_: float | None, rule: Rule, tolerance: float | None
) -> Fit:
    """The fit at this lambda or, with none, at the one that cross-validation chooses."""
    if lambda_ is not None or not method.penalized:
        return fit(sample.study, method, lambda_, tolerance=tolerance)
    if sample.n < 4:
        raise Refusal(f"{sample.n} rows are too few to choose lambda by cross-validation. Add rows.", "data")
    study = replace(sample.study, folds=Random(min(10, sample.n)))
    return cross_validate(study, [method], Grid(), rule=rule, tolerance=tolerance).fit


@np.errstate(all="ignore")
def pearson_dispersion(sample: Sample, mean: Floats, df: float) -> float:
    """The variance of a row of weight 1, over the variance function. NaN with no rows to spare."""
    spare = sample.n - df - sample.study.intercept
    squares = np.nan_to_num((sample.y - mean) ** 2 / sample.family.variance(mean))
    return float(sample.weights @ squares / spare) if spare >= 0.5 else np.nan
