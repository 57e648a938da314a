"""The certificate of solutions on a working set, over all the coefficients of a wide problem."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from solvers.engines.loss import Evaluation, Loss, Solutions
from solvers.kernels.screening import extremes
from solvers.penalties.base import Penalty
from solvers.types.arrays import Floats, Ints, Mask
from solvers.types.path import Path


class Check(NamedTuple):
    """A certified block. The pulls `there` are on all coefficients, and may be rough where they cannot
    matter. `violations` are those of the `outsiders`, which are all that may belong in the working set."""

    path: Path
    there: Evaluation
    outsiders: Ints
    violations: Floats


def check(loss: Loss, penalty: Penalty, chosen: Mask, lambdas: Floats, found: Solutions) -> Check:
    """Rough pulls, with a bound on their error, clear most coefficients that were not `chosen`. The rest get
    exact ones."""
    design, scores, known = loss.design, None, found.evaluation
    path = Path(lambdas, found.intercepts, chosen.nonzero()[0], found.values, lambdas, lambdas)
    if design.rounds_well:
        deviance, scores, intercept_pull = loss.scores(path)
        rough, norms, errors = design.rough_dots(scores.reshape(-1, design.n))
        there = Evaluation(deviance, rough.reshape(len(path), -1), intercept_pull)
    else:
        there = found.everywhere()
        norms, errors = np.zeros(len(path) * loss.predictors), np.zeros(design.p)
    held = penalty.holds(*extremes(there.pull, norms, errors, path.lambdas))
    near = np.arange(loss.size) if held is None else penalty.closure(chosen | ~held).nonzero()[0]
    outside = ~chosen[near]
    if scores is not None:
        if known:
            there.pull[:, path.support] = known.pull
        doubtful = near[outside] if known else near
        if len(columns := np.unique(doubtful % design.p) if loss.predictors > 1 else doubtful):
            rough[:, columns] = design.select(columns).dots(scores.reshape(-1, design.n))
    there_near = replace(there, pull=there.pull.take(near, axis=1))
    kkt, violations = loss.certify(penalty.select(near), path, there_near, near)
    path = replace(path, kkt=kkt, deviance=there.deviance)
    return Check(path, there, near[outside], violations[:, outside])
