"""How well solutions fit their training rows, and whether they can be trusted."""

from dataclasses import dataclass

import numpy as np

from solvers.path.own_loss import OwnLoss
from solvers.path.problem import Problem
from solvers.types.arrays import Floats, Ints
from solvers.types.errors import Notice, Refusal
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
    def of(cls, problem: Problem, path: Path, df: Floats, own_loss: OwnLoss | None = None) -> "Quality":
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
    parameters = df + intercept_count(problem) + sample.family.estimates_dispersion
    if own_loss:
        misfit = -2 * own_loss.log_likelihood(problem, deviance)
    else:
        misfit = -2 * sample.family.log_likelihood(sample.y, sample.weights, deviance * problem.total_weight)
    return misfit + 2 * parameters, misfit + np.log(problem.n) * parameters


def intercept_count(problem: Problem) -> int:
    """A multinomial model's intercepts sum to zero, so one of them is not free."""
    return problem.sample.study.intercept * max(problem.predictors - 1, 1)


def count_selected(problem: Problem, path: Path) -> Ints:
    """The number of columns with a non-zero coefficient, at each lambda."""
    if problem.predictors == 1:
        return np.asarray(np.count_nonzero(path.values, axis=1))
    columns = path.support % max(problem.p, 1)
    return np.array([len(np.unique(columns[values != 0])) for values in path.values])


def convergence_notices(path: Path, tolerance: float) -> list[Notice]:
    missed = np.flatnonzero(~(path.kkt <= tolerance))
    if not len(missed):
        return []
    where = f"lambda {path.lambdas[missed[0]]:.6g}" + (
        f" and {len(missed) - 1} more" if len(missed) > 1 else ""
    )
    message = (
        f"The solver did not converge at {where}: kkt is up to {path.kkt[missed].max():.2g}, against a "
        f"tolerance of {tolerance:g}. The best solution found is returned. Larger lambdas are easier."
    )
    return [Notice("not_converged", message)]


def separation_at(lambda_: float) -> str:
    return (
        f"There is separation at lambda {lambda_:.6g}: the features that this method leaves unpenalized "
        "there predict some rows perfectly, so their coefficients would be infinite."
    )


def existing(path: Path) -> tuple[Path, list[Notice]]:
    """The path as far as separation lets it go. Refuses if that is nowhere."""
    if path.reach == len(path):
        return path, []
    cause = separation_at(path.lambdas[path.reach])
    if not path.reach:
        raise Refusal(f"{cause} Use a larger lambda, or the lasso.", "lambda")
    left_out = f"The path ends before it, without its last {len(path) - path.reach} lambdas."
    return path[: path.reach], [Notice("separation", f"{cause} {left_out}")]
