"""The cross-validated choice of lambda and of a method's options, and the model there."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from solvers.path.method import FIT_TOLERANCE, PATH_TOLERANCE, Grid, Method
from solvers.path.metrics import Metric, Scoring
from solvers.path.sample import Sample
from solvers.path.splits import Splits
from solvers.path.study import Study
from solvers.path.validation import Curve, Rule, Validation, validate
from solvers.selection.fit import Fit, fit_at
from solvers.selection.quality import count_selected
from solvers.selection.shortfalls import convergence_notices, separation_at
from solvers.types.arrays import Ints
from solvers.types.errors import Notice, Refusal

LASSO = "The lasso and elastic net have a fit at every lambda."


@dataclass(frozen=True, eq=False)
class CrossValidation:
    """`curve` is the winning candidate's. `fold_ids` has the fold that held out each of the caller's
    rows, or -1 for a row that was not used or was only trained on."""

    validation: Validation
    curve: Curve
    n_selected: Ints
    fold_ids: Ints
    fold_count: int
    fit: Fit
    notices: list[Notice]

    @property
    def lambda_min(self) -> float:
        return float(self.curve.path.lambdas[self.curve.best])

    @property
    def lambda_1se(self) -> float:
        return float(self.curve.path.lambdas[self.curve.within_one_se])


def cross_validate(
    study: Study,
    candidates: Sequence[Method],
    grid: Grid,
    *,
    metric: Metric = "deviance",
    rule: Rule = "1se",
    tolerance: float | None = None,
    refit: bool = False,
) -> CrossValidation:
    """The candidates are one method with different options."""
    own_loss = candidates[0].own_loss
    if any(candidate.own_loss != own_loss for candidate in candidates):
        raise Refusal(
            "These options give each fit a different loss and a different thing to predict, so their scores "
            "cannot be compared. Give one value, and ask once for each.",
            "method",
        )
    scoring = own_loss if own_loss and metric == "deviance" else metric
    splits = Splits.of(Sample.of(study), candidates[0].penalized)
    return tune(splits, candidates, grid, scoring, rule, tolerance, refit)


def tune(
    splits: Splits,
    candidates: Sequence[Method],
    grid: Grid,
    scoring: Scoring,
    rule: Rule,
    tolerance: float | None,
    refit: bool = False,
) -> CrossValidation:
    problem, notices = splits.whole, splits.whole.notices()
    candidates = [tuning for method in candidates for tuning in method.tunings()]
    validation = validate(splits, candidates, grid, scoring, tolerance or PATH_TOLERANCE)
    curve = validation.best
    if curve.end is not None and not any(len(each.mean) > 1 for each in validation.curves):
        raise Refusal(f"{separation_at(curve.end)} That leaves no lambdas to choose among. {LASSO}", "method")

    def fit_of(curve: Curve) -> Fit:
        chosen = curve.path[[curve.chosen(rule)]]
        lambda_ = float(chosen.lambdas[0])
        return fit_at(problem, curve.method, lambda_, tolerance or FIT_TOLERANCE, chosen, refit=refit)

    try:
        fit = fit_of(curve)
    except Refusal as refusal:
        # Lambda 0 may win with no one model to show for it, as when columns are collinear.
        if curve.path.lambdas[curve.chosen(rule)] > 0 or not curve.path.lambdas.any():
            raise
        validation = replace(validation, curves=[each.without_zero() for each in validation.curves])
        validation.notices.append(
            Notice("lambda_zero_passed_over", f"Lambda 0 cannot be chosen. {refusal.message}")
        )
        fit = fit_of(curve := validation.best)
    fit = replace(fit, notices=notices + fit.notices)
    told = fit.notices + validation.notices + convergence_notices(curve.path, tolerance or PATH_TOLERANCE)
    told += _curve_notices(curve, grid)
    return CrossValidation(
        validation, curve, count_selected(problem, curve.path), splits.ids, splits.partition.count, fit, told
    )


def _curve_notices(curve: Curve, grid: Grid) -> list[Notice]:
    notices, lambdas = [], curve.path.lambdas
    if curve.end is not None:
        ends = "The curve ends there."
        if curve.best == len(lambdas) - 1:
            ends += f" The score was still improving, so this model may be far from the best. {LASSO}"
        notices.append(Notice("separation", f"{separation_at(curve.end)} {ends}"))
    elif len(lambdas) > 1 and curve.best == len(lambdas) - 1 and lambdas[-1] > 0:
        advice = "next to no penalty predicts best" if grid.extendable else "a smaller one may be better"
        notices.append(Notice("minimum_at_edge", f"The best score is at the smallest lambda: {advice}."))
    if curve.held:
        message = (
            f"There is separation in {curve.held} of the folds before the curve ends. From there on, each "
            "is scored by its last finite fit."
        )
        notices.append(Notice("fold_separation", message))
    if unscored := int(np.count_nonzero(~np.isfinite(curve.mean + curve.se))):
        notices.append(
            Notice("score_not_finite", f"{unscored} lambdas have no finite score, and cannot be chosen.")
        )
    return notices
