"""glum, which standardizes by itself and keeps categories as codes."""

import numpy as np
import tabmat
from glum import GeneralizedLinearRegressor, TweedieDistribution

from benchmarks.problem import Problem, Solution

CATEGORIES = True


def path(problem: Problem, **options: float) -> Solution:
    X, name = problem.X, problem.family["name"]
    if problem.codes is not None:
        blocks = [
            tabmat.CategoricalMatrix(codes, categories=np.arange(levels.stop), drop_first=bool(levels.start))
            for codes, levels in zip(problem.codes.T, problem.levels, strict=True)
        ]
        X = tabmat.SplitMatrix([tabmat.DenseMatrix(X), *blocks])
    model = GeneralizedLinearRegressor(
        family=TweedieDistribution(problem.family["power"]) if name == "tweedie" else name,
        l1_ratio=problem.l1_ratio,
        alpha=list(problem.lambdas),
        alpha_search=True,
        scale_predictors=True,
        **options,
    ).fit(X, problem.y, sample_weight=problem.weights, offset=problem.offset)
    return Solution(problem.lambdas, np.column_stack([model.intercept_path_, model.coef_path_])[:, :, None])
