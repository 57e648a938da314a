"""Estimates with their standard errors, and the tests and intervals that follow."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import stdtr, stdtrit

from solvers.inference.pilot import pearson_dispersion
from solvers.path.method import FIT_TOLERANCE
from solvers.path.problem import Problem
from solvers.selection.fit import plain_fit
from solvers.types.arrays import Floats, Ints
from solvers.types.errors import Refusal


@dataclass(frozen=True, eq=False)
class Table:
    """The arrays are `(K, len(names))`. The statistics are Student's t, or normal if `df` is infinite."""

    names: list[str]
    estimates: Floats
    std_errors: Floats
    df: float
    dispersion: float

    @cached_property
    def statistics(self) -> Floats:
        with np.errstate(all="ignore"):
            return self.estimates / self.std_errors

    @cached_property
    def p_values(self) -> Floats:
        return np.asarray(2 * stdtr(self.df, -np.abs(self.statistics)))

    @cached_property
    def adjusted_p_values(self) -> Floats:
        """Holm's, which bound the chance of any false finding among all that were tested."""
        flat = self.p_values.ravel()
        order = np.argsort(flat)[: np.count_nonzero(~np.isnan(flat))]
        adjusted = np.full(len(flat), np.nan)
        adjusted[order] = np.maximum.accumulate(flat[order] * np.arange(len(order), 0, -1)).clip(max=1)
        return adjusted.reshape(self.p_values.shape)

    def interval(self, level: float) -> tuple[Floats, Floats]:
        margin = stdtrit(self.df, (1 + level) / 2) * self.std_errors
        return self.estimates - margin, self.estimates + margin


def plain_table(problem: Problem, columns: Ints) -> Table:
    """The unpenalized fit's, with wider errors where counts vary more than their family allows."""
    fit, sample = plain_fit(problem, columns, FIT_TOLERANCE), problem.sample
    summary, family, skip = fit.summary, sample.family, int(sample.study.intercept)
    assert summary is not None
    if summary.df_residual < 1:
        raise Refusal("No rows are left to measure the noise by. Use fewer features.", "features")
    names, errors, dispersion = summary.names[skip:], summary.std_errors[:, skip:], summary.dispersion
    if not family.estimates_dispersion and sample.classes is None:
        mean = fit.model.predict(sample.table, sample.offset, allow_unseen=True).mean[0]
        dispersion = max(pearson_dispersion(sample, mean, len(names)), 1.0)
        errors = errors * np.sqrt(dispersion)
    places = {name: j for j, name in enumerate(problem.names)}
    estimates = fit.model.coefficients[:, [places[name] for name in names]]
    df = summary.df_residual if family.estimates_dispersion else np.inf
    return Table(names, estimates, errors, df, dispersion)
