"""Least squares on a stored dataset: a path of 100 lambdas, and 10-fold CV."""

from functools import partial
from math import inf

from benchmarks.cases import Comparison, path_and_cv
from benchmarks.peers import ADELIE, GLMNET, SCIKIT_LEARN
from benchmarks.workloads import real, synthetic

GLMNET_GRAM = GLMNET.using({"type.gaussian": "covariance"})
ADELIE_GRAM = ADELIE.using({"gram": True})
LARS = SCIKIT_LEARN.using({"solver": "lars"}, {"solver": "descent"})
RIDGE = SCIKIT_LEARN.using({"solver": "svd"}, {"solver": "cholesky"})

WIDE = (ADELIE, GLMNET, SCIKIT_LEARN)
NARROW = (ADELIE_GRAM, SCIKIT_LEARN, GLMNET_GRAM)
NARROW_LASSO = (ADELIE_GRAM, LARS, GLMNET_GRAM)

SHAPES = {
    "wide": (500, 20_000, 0.3, (3, 4)),
    "square": (5000, 1000, 0.5, (3, 4)),
    "tall": (100_000, 200, 0.5, (2, 10)),
}

CASES: list[Comparison] = []
for shape, (n, p, correlation, goals) in SHAPES.items():
    name, plain = f"{shape} {n}x{p}", partial(synthetic, n, p, correlation)
    peers, lasso_peers = (WIDE, WIDE) if n < p else (NARROW, NARROW_LASSO)
    boxed_peers = [peer for peer in peers if peer is not SCIKIT_LEARN]
    ridge_peers = (RIDGE, GLMNET if n < p else GLMNET_GRAM, ADELIE)  # adelie's Gram solver fails on ridge
    autocorrelated = partial(synthetic, n, p, 0.9, autocorrelated=True)
    CASES += [
        *path_and_cv(f"{name} lasso", plain, lasso_peers, goals),
        *path_and_cv(f"{name} autocorrelated", autocorrelated, lasso_peers, goals),
        *path_and_cv(f"{name} ridge", partial(plain, method={"name": "ridge"}), ridge_peers),
        *path_and_cv(f"{name} elastic net", partial(plain, method={"name": "elastic_net"}), peers),
        *path_and_cv(f"{name} weights", partial(plain, weighted=True), lasso_peers),
        *path_and_cv(f"{name} non-negative", partial(plain, bounds=(0, inf)), peers),
        *path_and_cv(f"{name} box bounds", partial(plain, bounds=(-0.5, 0.5)), boxed_peers),
    ]

CASES += [
    *path_and_cv(
        "wide 500x20000 signed ridge",
        partial(synthetic, 500, 20_000, 0.3, seed=1, method={"name": "ridge"}, bounds=(0, inf)),
        (GLMNET,),
    ),
    *path_and_cv("real diamonds", partial(real, "ggplot2", "diamonds", "price"), NARROW, served=SCIKIT_LEARN),
    *path_and_cv(
        "real Credit", partial(real, "ISLR", "Credit", "Balance", drop=["ID"]), NARROW, served=ADELIE_GRAM
    ),
    *path_and_cv(
        "real meats", partial(real, "modeldata", "meats", "fat", drop=["water", "protein"]), NARROW_LASSO
    ),
    *path_and_cv("real permeability", partial(real, "modeldata", "permeability_qsar", "permeability"), WIDE),
    *path_and_cv("real NCI60", partial(real, "ISLR", "NCI60", "data.1", drop=["labs"]), WIDE),
]
