"""Lasso GLMs on a stored dataset: a path of 100 lambdas, and 10-fold CV."""

from functools import partial

from benchmarks.cases import path_and_cv
from benchmarks.peers import ADELIE, GLMNET, GLUM, SKGLM
from benchmarks.workloads import real, synthetic

GLMNET_LOGISTIC = GLMNET.using({}, {"type.logistic": "modified.Newton"})
LOGISTIC = (ADELIE, GLMNET_LOGISTIC, GLUM, SKGLM)
WIDE_LOGISTIC = (ADELIE, GLMNET_LOGISTIC, SKGLM)  # glum builds a p × p Hessian
POISSON = (GLMNET, ADELIE, GLUM, SKGLM)

CASES = [
    *path_and_cv("logistic 50000x200", partial(synthetic, 50_000, 200, 0.3, "binomial"), LOGISTIC, (3, 4)),
    *path_and_cv(
        "logistic 500x10000", partial(synthetic, 500, 10_000, 0.3, "binomial"), WIDE_LOGISTIC, (3, 4)
    ),
    *path_and_cv("poisson 100000x100", partial(synthetic, 100_000, 100, 0.3, "poisson"), POISSON, (3, 4)),
    *path_and_cv(
        "gamma 50000x100", partial(synthetic, 50_000, 100, 0.3, "gamma"), (GLUM, GLMNET, SKGLM), (2, 2)
    ),
    *path_and_cv(
        "tweedie 50000x100", partial(synthetic, 50_000, 100, 0.3, "tweedie"), (GLUM, GLMNET), (2, 2)
    ),
    # adelie penalizes a feature's classes as a group, which is another model.
    *path_and_cv(
        "multinomial 10000x100", partial(synthetic, 10_000, 100, 0.3, "multinomial"), (GLMNET,), (2, 2)
    ),
    *path_and_cv("real Caravan logistic", partial(real, "ISLR", "Caravan", "Purchase", "binomial"), LOGISTIC),
    *path_and_cv("real NMES1988 poisson", partial(real, "AER", "NMES1988", "visits", "poisson"), POISSON),
]
