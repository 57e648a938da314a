"""The lasso on shapes where glmnet is quicker at its default threshold, beside glmnet at a tighter one."""

from functools import partial

from benchmarks.cases import Comparison
from benchmarks.peers import GLMNET
from benchmarks.suites.shapes import workload

TIGHT = GLMNET.using({"thresh": 1e-13, "maxit": 10**8})
SLOWER = [
    ("dense 100x500", "gaussian"),
    ("dense 100x500", "binomial"),
    ("dense 3000x100, 30 classes", "multinomial"),
    ("sparse 2000x500", "binomial"),
    ("sparse 2000x500", "poisson"),
    ("sparse 2000x500", "multinomial"),
    ("word counts 5000x5000", "gaussian"),
    ("word counts 5000x5000", "poisson"),
]

CASES = [
    Comparison(f"{shape} {family}", partial(workload, shape, family, "lasso"), "path", (TIGHT,), cap=60)
    for shape, family in SLOWER
]
