"""Categorical and sparse designs. glmnet gets a sparse matrix, and glum the categories' codes.
The sparse matrix is timed both stored, as tables are, and inline, which includes reading its JSON."""

from functools import partial

from benchmarks.cases import Comparison
from benchmarks.peers import GLMNET, GLUM
from benchmarks.workloads import policies, real, sparse_matrix, word_counts

RATED = ("s", "d", "studage", "lectage", "dept")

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
]
