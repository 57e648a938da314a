"""Subset selection, and a nested comparison of OLS, ridge, the lasso and the elastic net on 10 folds.

Best subset is by BIC, over every size; stepwise is by AIC. Each cell ends with the chosen model (in a
comparison, the lasso), to show that the tools did the same job.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.cases import Comparison, Workload
from benchmarks.measure import Measurement
from benchmarks.peers import Peer
from benchmarks.problem import Problem, Solution
from benchmarks.workloads import synthetic

LEAPS = Peer("leaps", "subsets.R", threaded=False).using({"search": "best_subset"})
STEP = Peer("step", "subsets.R", threaded=False).using({"search": "stepwise"})
NESTED = Peer("scikit-learn", "scikit_learn_nested.py", threaded=False)  # it starts a process a core


class Choice(Comparison):
    def _check(self, problem: Problem, solution: Solution) -> Measurement:
        note = f"{np.count_nonzero(solution.coefficients[0, 1:])} terms"
        return Measurement(note=note + f", λ {solution.lambdas[0]:.3g}" * (self.task == "compare"))


def noise(n: int, p: int, correlation: float) -> Problem:
    """No column matters, which leaves branch and bound the least to prune by."""
    return replace(synthetic(n, p, correlation), y=np.random.default_rng(2).standard_normal(n))


def best_subset(name: str, workload: Workload, goal: float | None = None) -> Choice:
    return Choice(f"best subset {name}", workload, "select", [LEAPS], goal, {"method": "ols"})


def stepwise(name: str, workload: Workload, goal: float | None = None) -> Choice:
    fields = {"method": "ols", "search": "stepwise", "criterion": "aic"}
    return Choice(f"stepwise {name}", workload, "select", [STEP], goal, fields, cap=15)


def nested(n: int, p: int, correlation: float) -> Choice:
    workload = partial(synthetic, n, p, correlation)
    return Choice(f"compare {n}x{p}", workload, "compare", [NESTED], 10, {"method": None}, cap=20)


CASES = [
    best_subset("1000x35", partial(synthetic, 1000, 35, 0.5), 2),
    best_subset("1000x35 noise", partial(noise, 1000, 35, 0.5), 2),
    best_subset("1000x35 autocorrelated", partial(synthetic, 1000, 35, 0.9, autocorrelated=True), 2),
    stepwise("10000x100", partial(synthetic, 10_000, 100, 0.5), 10),
    stepwise("logistic 2000x30", partial(synthetic, 2000, 30, 0.5, "binomial")),
    nested(1000, 50, 0.5),
    nested(10_000, 100, 0.5),
    nested(100_000, 100, 0.5),
    nested(2000, 500, 0.5),
    nested(200, 2000, 0.3),
]
