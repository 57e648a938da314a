"""What a search judges by: a score for each model, or a test between two that differ by one term."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from scipy.special import chdtrc, fdtrc

from solvers.selection.quality import information_criteria
from solvers.subsets.fits import Fits, Subset, Terms
from solvers.subsets.likelihood import LikelihoodFits
from solvers.types.arrays import Floats, Ints
from solvers.types.errors import Refusal

Criterion = Literal["bic", "aic", "cp", "adj_r_squared", "f_test", "t_test", "cv"]
TESTS = ("f_test", "t_test")


@dataclass(frozen=True, eq=False)
class Judge:
    fits: Fits
    criterion: Criterion

    @property
    def room(self) -> int:
        return self.fits.problem.null_df_residual

    @cached_property
    def saturated(self) -> bool:
        """Whether the model with all terms leaves no residual degrees of freedom."""
        return self._saturates(self.fits.usable)

    @cached_property
    def most_df(self) -> int:
        """Near saturation every criterion rewards fitting the noise, so a search stays well short of it."""
        return self.room // 2 if self.saturated else self.room - 1

    def require_room(self, terms: Terms, title: str) -> None:
        """Refuse a starting model that leaves no residual degrees of freedom."""
        if terms and self._saturates(terms):
            raise Refusal(
                f"{title} have enough columns to fit these {self.fits.problem.n} rows perfectly, so a "
                "search cannot start from them. Use a forward search with fewer terms forced, or the lasso.",
                "search",
            )

    def scores(self, deviances: Floats, dfs: Ints) -> Floats:
        """The criterion's own values; NaN for a test or for cross-validation."""
        problem = self.fits.problem
        if self.criterion == "cp":
            intercepts = problem.sample.study.intercept * problem.df_per_column
            return np.asarray(deviances / self._dispersion - self.room + intercepts + 2 * dfs)
        if self.criterion == "adj_r_squared":
            total = max(self.fits.null_deviance, self.fits.floor)
            return np.asarray(1 - deviances / np.maximum(self.room - dfs, 1) / (total / max(self.room, 1)))
        if self.criterion in ("aic", "bic"):
            aic, bic = information_criteria(problem, deviances / problem.total_weight, dfs)
            return aic if self.criterion == "aic" else bic
        return np.full(len(dfs), np.nan)

    def badness(self, deviances: Floats, dfs: Ints) -> Floats:
        """The scores, signed so that less is better."""
        scores = self.scores(deviances, dfs)
        if np.isnan(scores).any():
            raise Refusal(
                f"The {self.fits.problem.sample.family.name} family has no likelihood for this response, so "
                f"no {self.criterion.upper()}. Set criterion to cv, cp or f_test.",
                "criterion",
            )
        return -scores if self.criterion == "adj_r_squared" else scores

    def tests(self, model: Subset, changes: Ints) -> tuple[Floats, Floats]:
        """For each term, the p-value of its effect beside the model's others, and the statistic per df."""
        fits, (deviances, dfs) = self.fits, self.fits.neighbours(model.terms, changes)
        if not (self.criterion == "t_test" and isinstance(fits, LikelihoodFits)):
            return self.by_deviance(model, deviances, dfs)
        effects, residuals = np.zeros((2, len(changes)))
        inside = np.isin(changes, list(model.terms))
        effects[inside], residuals[inside] = _wald_tests(fits, model.terms, changes[inside].tolist())
        for at, term in zip(np.flatnonzero(~inside), changes[~inside].tolist(), strict=True):
            [effects[at]], residuals[at] = _wald_tests(fits, model.terms | {term}, [term])
        return self._tested(model, effects, residuals, dfs)

    def by_deviance(self, model: Subset, deviances: Floats, dfs: Ints) -> tuple[Floats, Floats]:
        """The same by the change in deviance, for neighbours with these deviances and dfs."""
        effects, residuals = np.abs(deviances - model.deviance), np.minimum(deviances, model.deviance)
        return self._tested(model, effects, residuals, dfs)

    @np.errstate(all="ignore")
    def _tested(self, model: Subset, effects: Floats, residuals: Floats, dfs: Ints) -> tuple[Floats, Floats]:
        extra, left = np.abs(dfs - model.df), self.room - np.maximum(dfs, model.df)
        if self.fits.problem.sample.family.estimates_dispersion:
            statistics = effects / extra / (residuals / left)
            p_values = fdtrc(extra, left, statistics)
        else:
            statistics, p_values = effects / extra, chdtrc(extra, effects)
        defined = (extra > 0) & ~np.isnan(p_values)
        return np.where(defined, p_values, 1.0), np.where(defined, statistics, 0.0)

    def _saturates(self, terms: Terms) -> bool:
        problem, columns = self.fits.problem, self.fits.columns(terms)
        rows = problem.n - problem.sample.study.intercept
        if len(columns) < rows:
            return False
        table = self.fits.table[:, columns]
        return bool((np.linalg.eigvalsh(table @ table.T) > 1e-14 * len(columns)).sum() >= rows)

    @cached_property
    def _dispersion(self) -> float:
        """Estimated from the model with all terms, as Mallows did."""
        fits = self.fits
        if not fits.problem.sample.family.estimates_dispersion:
            return 1.0
        if self.saturated:
            raise Refusal(
                f"Cp takes the noise from the model with all terms, and {fits.problem.n} rows are too few "
                "for that model. Set criterion to cv.",
                "criterion",
            )
        full = fits.subset(fits.usable)
        pearson = fits.walds(full.terms, [])[1] if isinstance(fits, LikelihoodFits) else full.deviance
        return max(pearson, fits.floor) / (self.room - full.df)


def first_least(badness: Floats, rounding: float) -> int:
    """Of the models within this share of the best, the first."""
    least = badness.min()
    return int((badness <= least + rounding * abs(least)).argmax())


def _wald_tests(fits: LikelihoodFits, terms: Terms, tested: list[int]) -> tuple[Floats, float]:
    """Under separation, Wald's test would find the strongest terms the least significant."""
    try:
        fits.require_finite(terms)
    except Refusal as refusal:
        raise Refusal(f"Wald's test fails in one of the models. {refusal.message}", "criterion") from None
    return fits.walds(terms, tested)
