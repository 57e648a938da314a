"""What the design says about a fit, in numbers and in plain sentences."""

from dataclasses import dataclass

import numpy as np

from solvers.engines.loss import MOST_UNSCREENED
from solvers.inference.collinearity import Collinearity
from solvers.inference.recovery import Condition, recovery_conditions
from solvers.methods.elastic_net import Net
from solvers.path.method import Method
from solvers.path.problem import Problem
from solvers.selection.fit import Fit
from solvers.types.arrays import Floats
from solvers.types.errors import Notice, quoted

HIGH_CONDITION, HIGH_VIF = 30, 10  # the usual rules of thumb


@dataclass(frozen=True, eq=False)
class Diagnostics:
    """`meanings` has a sentence for each of the other fields."""

    fit: Fit
    collinearity: Collinearity | None
    shrinkage_factors: Floats | None
    effective_df: float
    conditions: dict[str, Condition]
    meanings: dict[str, str]
    notices: list[Notice]


def diagnose(problem: Problem, fit: Fit) -> Diagnostics:
    problem = fit.method.posed(problem)
    notices, meanings, factors = list(fit.notices), {}, None
    if collinearity := Collinearity.of(problem):
        meanings = _on_collinearity(problem, collinearity)
    else:
        limit = f"Singular values and variance inflation need at most {MOST_UNSCREENED} rows or columns."
        notices.append(Notice("too_large_to_decompose", limit))
    df = float(fit.quality.df[0])
    if is_plain_ridge(problem, fit.method):
        factors = np.sort(problem.ridge.shrinkage_factors(np.array([fit.lambda_]))[0])[::-1]
        meanings["shrinkage_factors"] = (
            f"Ridge keeps {factors.max():.0%} of the least-squares fit along the design's strongest "
            f"direction, and {factors.min():.0%} along its weakest."
            if len(factors)
            else "No column varies, so there is nothing to shrink."
        )
        factors = np.pad(factors, (0, max(min(problem.n, problem.p) - len(factors), 0)))
    if np.isfinite(df):
        meanings["effective_df"] = (
            f"Beside any intercept, the fit is as flexible as one with {df:.3g} free coefficients; it has "
            f"{problem.p} columns and {problem.n} rows."
        )
    conditions: dict[str, Condition] = {}
    if fit.method.selects and fit.method.linear and fit.lambda_ > 0:
        conditions["irrepresentable"], conditions["beta_min"] = recovery_conditions(problem, fit)
    meanings |= {name: condition.meaning for name, condition in conditions.items()}
    return Diagnostics(fit, collinearity, factors, df, conditions, meanings, notices)


def is_plain_ridge(problem: Problem, method: Method) -> bool:
    """Whether it has shrinkage factors."""
    return (
        isinstance(method, Net) and not method.rho and problem.ridge.decomposable and problem.ridge.unbounded
    )


def _on_collinearity(problem: Problem, found: Collinearity) -> dict[str, str]:
    values, condition, vif = found.singular_values, found.condition_number, found.vif
    if not values.any():
        return dict.fromkeys(("singular_values", "condition_number", "vif"), "No column varies.")
    needed = int(np.searchsorted(np.cumsum(values**2), 0.95 * (values @ values))) + 1
    spread = (
        f"The {problem.p} columns span {np.count_nonzero(values)} directions, of which the strongest "
        f"{needed} carry 95% of their variation."
    )
    if np.isinf(condition):
        balance = "Some columns are exact combinations of others, so only a penalty can settle their split."
    else:
        verdict = (
            "so unpenalized coefficients are unstable" if condition > HIGH_CONDITION else "which is mild"
        )
        balance = f"The strongest direction is {condition:.3g} times as long as the weakest, {verdict}."
    worst, high = int(np.nanargmax(vif)), int((vif > HIGH_VIF).sum())
    if np.isinf(vif[worst]):
        names = quoted([problem.names[j] for j in np.flatnonzero(np.isinf(vif))], 4)
        inflation = f"The other columns reproduce {names} exactly, so their inflation is infinite (null)."
    else:
        inflation = (
            f"Overlap with other columns multiplies the unpenalized variance of "
            f"{quoted([problem.names[worst]])} by {vif[worst]:.3g}, the most of any, and that of "
            f"{high or 'none'} of the {problem.p} by over {HIGH_VIF}."
        )
    return {"singular_values": spread, "condition_number": balance, "vif": inflation}
