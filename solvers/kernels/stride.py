"""Newton's steps in one call, for the elastic net on a small likelihood, where Python would take longer."""

from typing import NamedTuple

import numpy as np

from solvers.kernels.active_set import ActiveSet, solve
from solvers.kernels.compile import kernel
from solvers.kernels.conjugate import times
from solvers.kernels.intercepts import completed, goals
from solvers.kernels.net import values, violations
from solvers.kernels.passes import Rows, evaluate
from solvers.kernels.window import GO_ON, STARTED, Window, admit, judge, mix, plan, review, shorten
from solvers.types.arrays import Floats

EXACTNESS = 0.1  # the share of its aim to which a step is solved
MOST_STEPS = 12  # between two checkpoints


class Model(NamedTuple):
    """A quadratic as `active_set` and `intercepts` take it, with its solver's state."""

    gram: Floats
    terms: tuple[Floats, Floats, Floats, Floats]
    b: Floats
    active: ActiveSet
    coupling: Floats
    corner: Floats
    inverse: Floats


@kernel
def stride(state: Window, rows: Rows, model: Model, noise: Floats) -> tuple[int, int, int]:
    """Step until a `review` asks for something. Returns that verdict, and the last live lambdas' ends."""
    (l1, l2, lower, upper), m = model.terms, len(model.b)
    for _ in range(MOST_STEPS):
        head, stop, struggling = plan(state)
        new = slice(state.counters[STARTED], stop)
        admit(state, stop)
        penalties = values(_first(state.points[new], m), l1, l2, state.lambdas[new])
        for u in range(len(penalties)):
            state.objectives[new.start + u] += penalties[u]
        lambdas, aims, stiffness = state.lambdas[head:stop], state.aims[head:stop], state.stiffness[head:stop]
        b, linear = np.empty((stop - head, m)), _first(state.goals[head:stop], m)
        task = lambdas / stiffness, EXACTNESS * aims / stiffness
        products = solve(model.gram, linear, l1, l2, lower, upper, *task, model.b, model.active, b)
        points = completed(b, state.goals[head:stop], model.coupling, model.inverse)
        shorten(state, head, points)
        b, (losses, pulls) = _first(points, m), evaluate(rows, points, 0, len(rows.y))
        errors = violations(_first(pulls, m), b, l1, l2, lower, upper, lambdas)
        judge(state, head, points, losses, pulls, values(b, l1, l2, lambdas), errors, noise)
        for u in range(stop - head):
            for j in range(pulls.shape[1]):
                pulls[u, j] = state.pulls[head + u, j] / stiffness[u]
            if not state.sound[head + u]:
                for j, product in enumerate(times(model.gram, state.points[head + u][:m])):
                    products[u, j] = product
        mix(state, head, goals(state.points[head:stop], pulls, products, model.coupling, model.corner))
        verdict = review(state, head, stop, struggling)
        if verdict != GO_ON or state.finished.all():
            break
    return verdict, head, stop


@kernel
def _first(rows: Floats, m: int) -> Floats:
    out = np.empty((len(rows), m))
    for k in range(len(rows)):
        for j in range(m):
            out[k, j] = rows[k, j]
    return out
