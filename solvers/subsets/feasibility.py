"""Refusing, from its sizes alone, a search that cannot finish."""

from math import comb

from solvers.path.problem import Problem
from solvers.subsets.rules import Rules, Search
from solvers.types.errors import Refusal

MOST_CELLS = 25_000_000  # in the one factorization
MOST_MULTIPLICATIONS = 2e10  # for each second of the time limit: beyond what any search reaches
# Best subset takes up to so many free terms; or more, if `max_terms` leaves so few subsets.
LEAST_SQUARES_REACH = 55, 200_000_000
LIKELIHOOD_REACH = 30, 20_000


def require_feasible(problem: Problem, search: Search, rules: Rules, runs: int) -> None:
    n, p, least_squares = problem.n, problem.p, problem.sample.family.is_least_squares
    free = len(problem.layout.encoding.features) - len(rules.forced)
    if search.kind == "best_subset":
        _require_few_subsets(free, min(rules.most - len(rules.forced), n // 2), least_squares, p + 1 >= n)
    # A GLM that starts from all terms does the work of many Gram matrices, just for its first step.
    grams = runs * min(free, 20) if search.kind in ("backward", "stepwise") and not least_squares else 1
    entries = problem.layout.design.entries_per_row
    work = grams * n * entries * min(n, entries) / 2
    if min(n, p) * p > MOST_CELLS or work > MOST_MULTIPLICATIONS * search.time_limit:
        raise Refusal(
            f"A {search.kind} search over {p} columns and {n} rows is too large to finish. Use the lasso "
            "through /v1/cv, which selects at any size, or fewer features.",
            "search",
        )


def _require_few_subsets(free: int, most: int, least_squares: bool, wide: bool) -> None:
    """Refuse to choose up to `most` of `free` terms if that is hopeless. Wide models give no bounds."""
    terms, count = LEAST_SQUARES_REACH if least_squares else LIKELIHOOD_REACH
    if free <= terms and not wide:
        return
    total = 0
    for size in range(1, min(most, free) + 1):
        if (total := total + comb(free, size)) > count:
            limit = f"{terms} terms{'' if least_squares else ' of a GLM'}, given more rows than columns"
            raise Refusal(
                f"Best subset over {free} terms is too large to finish: the search takes up to {limit}. "
                f"Use a forward or stepwise search or the lasso, or set max_terms so that at most {size - 1} "
                "are chosen.",
                "search",
            )
