"""The LAD-lasso and the Dantzig selector: a path of 100 lambdas, and 10-fold CV, which no peer offers.

The peers start cold at each lambda. In brackets is the objective's excess over that of a separate
solution by HiGHS, as a share of it, at the middle lambda; for the Dantzig selector, or a constraint's
excess at any lambda, if that is worse.
"""

from dataclasses import replace
from functools import lru_cache, partial

import numpy as np

from benchmarks.cases import Comparison, Workload
from benchmarks.optimality import standardized_gradient
from benchmarks.peers import Peer
from benchmarks.peers.tools import highs
from benchmarks.problem import Problem, Solution
from benchmarks.workloads import real, synthetic

HIGHS = Peer("HiGHS", "highs.py", threaded=False)
QUANTREG = Peer("quantreg", "quantreg.R", threaded=False)
CAP = 4.0  # Cold starts on the large tables would take many minutes.


def lad(workload: Workload, quantile: float = 0.5) -> Problem:
    """The grid starts at the largest pull of the residuals' signs."""
    problem = workload()
    signs = 2 * problem.shares * (quantile - (problem.y < np.quantile(problem.y, quantile)))
    top = np.abs(standardized_gradient(problem, signs[:, None])).max()
    lambdas = problem.lambdas * top / problem.lambdas[0]
    return replace(problem, method={"name": "lad_lasso", "quantile": quantile}, lambdas=lambdas)


def dantzig(workload: Workload) -> Problem:
    return replace(workload(), method={"name": "dantzig"})


def residuals(problem: Problem, solution: Solution) -> np.ndarray:
    """Rows × lambdas."""
    models = solution.coefficients[:, :, 0].T
    return problem.y[:, None] - models[0] - problem.design @ models[1:]


def objectives(problem: Problem, solution: Solution) -> np.ndarray:
    norms = np.abs(solution.coefficients[:, 1:, 0]) @ problem.moments[1]
    if problem.method["name"] == "dantzig":
        return norms
    r = residuals(problem, solution)
    return 2 * problem.shares @ (r * (problem.method["quantile"] - (r < 0))) + solution.lambdas * norms


@lru_cache(maxsize=2)
def minimum(problem: Problem, lam: float) -> float:
    return float(objectives(problem, highs.path(replace(problem, lambdas=np.array([lam]))))[0])


def excess(problem: Problem, solution: Solution) -> float:
    at = len(solution.lambdas) // 2
    over = objectives(problem, solution)[at] / minimum(problem, solution.lambdas[at]) - 1
    if problem.method["name"] == "dantzig":
        pull = standardized_gradient(problem, problem.shares[:, None] * residuals(problem, solution))
        over = max(over, (np.abs(pull) / solution.lambdas).max() - 1)
    return float(max(over, 0.0))


SMALL = partial(real, "datasets", "mtcars", "mpg")
CREDIT = partial(real, "ISLR", "Credit", "Balance", drop=["ID"])
WIDE = partial(synthetic, 200, 2000, 0.5)
TALL = partial(synthetic, 20_000, 100, 0.5)
LAD = {
    "small mtcars": partial(lad, SMALL),
    "small Credit at 0.9": partial(lad, CREDIT, 0.9),
    "medium 2000x50": partial(lad, partial(synthetic, 2000, 50, 0.5)),
    "tall 20000x100": partial(lad, TALL),
    "wide 100x500": partial(lad, partial(synthetic, 100, 500, 0.5)),
}
DANTZIG = {"small mtcars": SMALL, "tall 20000x100": TALL, "wide 200x2000": WIDE}

compared = partial(Comparison, error=excess, cap=CAP)
CASES = [
    compared(f"LAD {name} path, {peer.name}", workload, "path", [peer], goal)
    for name, workload in LAD.items()
    for peer, goal in ((HIGHS, 5), (QUANTREG, 2))
]
CASES += [
    compared(f"Dantzig {name} path", partial(dantzig, workload), "path", [HIGHS], 5)
    for name, workload in DANTZIG.items()
]
CASES += [
    compared("LAD wide 200x2000 path, HiGHS", partial(lad, WIDE), "path", [HIGHS], 5),
    compared("LAD tall 20000x100 cv", LAD["tall 20000x100"], "cv", []),
    compared("Dantzig wide 200x2000 cv", partial(dantzig, WIDE), "cv", []),
]
