"""Categorical and sparse designs. glmnet gets a sparse matrix, and glum the categories' codes.
The sparse matrix is timed both stored, as tables are, and inline, which includes reading its JSON."""

from collections.abc import Callable
from functools import partial

from benchmarks.cases import Comparison
from benchmarks.optimality import with_grid
from benchmarks.peers import GLMNET, GLUM
from benchmarks.problem import Problem
from benchmarks.workloads import policies, real, sparse_matrix, untuned, word_counts

RATED = ("s", "d", "studage", "lectage", "dept")


def levels(n: int, counts: tuple[int, ...], family: str) -> Problem:
    return with_grid(untuned(n, 4, counts, family))


# Far more rows than columns, yet too many columns for a Cholesky factor to be cheap.
MIDDLING: dict[str, Callable[..., Problem]] = {
    "70000 rows, 2800 and 1000 levels": partial(levels, 70_000, (2800, 1000, 6)),
    "50000 rows, ten times 200 levels": partial(levels, 50_000, (200,) * 10),
    "sparse 20000x3000": partial(sparse_matrix, 20_000, 3000, 0.01),
    "word counts 20000x2500": partial(word_counts, 20_000, 2500),
}

CASES = [
    Comparison("policies 1000000x20 poisson cv", policies, "cv", (GLMNET, GLUM), 2, cap=300, memory_goal=2e9),
    # glum builds a dense p × p Hessian: 20 GB here.
    Comparison("sparse 20000x50000 logistic path", sparse_matrix, "path", (GLMNET,), 2),
    Comparison("sparse 20000x50000 logistic path inline", sparse_matrix, "path", (GLMNET,), 2, inline=True),
    Comparison("word counts 20000x30000 logistic path", word_counts, "path", (GLMNET,), 1),
    Comparison("word counts 20000x30000 logistic cv", word_counts, "cv", (GLMNET,), 1),
    Comparison(
        "word counts 20000x30000 least squares path",
        partial(word_counts, family="gaussian"),
        "path",
        (GLMNET,),
        1,
    ),
    Comparison(
        "InstEval least squares path",
        partial(real, "lme4", "InstEval", "y", categorical=RATED),
        "path",
        (GLMNET,),
        1,
    ),
    *(
        Comparison(f"{name} {family} path", partial(workload, family=family), "path", (GLMNET,), 1)
        for name, workload in MIDDLING.items()
        for family in ("gaussian", "binomial")
    ),
]
