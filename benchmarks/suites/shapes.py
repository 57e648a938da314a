"""Paths of the lasso and ridge beside glmnet, on shapes between those of the other suites."""

from dataclasses import replace
from functools import partial
from itertools import product

from benchmarks.cases import Comparison
from benchmarks.optimality import with_grid
from benchmarks.peers import GLMNET
from benchmarks.problem import Problem
from benchmarks.suites.sparse import levels
from benchmarks.workloads import sparse_matrix, synthetic, word_counts

SHAPES = {
    "dense 100x500": partial(synthetic, 100, 500, 0.3),
    "dense 2000x1000": partial(synthetic, 2000, 1000, 0.3),
    "sparse 2000x500": partial(sparse_matrix, 2000, 500, 0.02),
    "sparse 2000x10000": partial(sparse_matrix, 2000, 10_000, 0.003),
    "sparse 100000x300": partial(sparse_matrix, 100_000, 300, 1 / 60),
    "word counts 5000x5000": partial(word_counts, 5000, 5000),
    "100000 rows, eight times 30 levels": partial(levels, 100_000, (30,) * 8),
}
MANY_CLASSES = {"dense 3000x100, 30 classes": partial(synthetic, 3000, 100, 0.3, classes=30)}
FAMILIES = ("gaussian", "binomial", "poisson", "multinomial")


def workload(shape: str, family: str, method: str) -> Problem:
    return with_grid(replace((SHAPES | MANY_CLASSES)[shape](family), method={"name": method}))


CASES = [
    Comparison(f"{shape} {family} {method}", partial(workload, shape, family, method), "path", (GLMNET,), 1)
    for method in ("lasso", "ridge")
    for shape, family in (*product(SHAPES, FAMILIES), *product(MANY_CLASSES, ["multinomial"]))
]
