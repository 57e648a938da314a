"""The decisions of Newton's method: which lambdas to try, which points to keep, how to mix their goals by
Anderson's method, and when to ask for another Hessian."""

from typing import NamedTuple

import numpy as np

from solvers.kernels.cholesky import dot
from solvers.kernels.compile import brief_kernel
from solvers.kernels.extrapolation import extrapolated
from solvers.types.arrays import Floats, Ints, Mask

MEMORY = 3  # earlier tries that are mixed with the last
WINDOW, SLOTS = 8, 12  # the usual and the most lambdas in a window
SPAN = 0.3  # of the leading lambda: lower ones share little with it, and fill only half a window
PATIENCE = 6  # passes that the leading lambda waits before it gets a Hessian of its own
MOST_STALLS = 8
NOISIEST = 1e4  # times its usual rounding, that an objective may be off by
UNAVOIDABLE = 1 / 128  # the share of the `noise` that no further step is spent on

# The counters: the window's size, and the lambdas started; the Hessian's passes, the evaluations that it has
# taken beyond two a lambda, and how many a new one is worth; and the passes that one lambda is allowed.
WIDTH, STARTED, AGE, WASTE, WORTH, ALLOWED = range(6)
GO_ON, STALE, UNFIT = range(3)  # The Hessian serves; lags behind the window; or fails the leading lambda.


class Window(NamedTuple):
    """One row for each lambda."""

    lambdas: Floats
    aims: Floats
    points: Floats  # the last that was kept, with its pull, loss and objective
    pulls: Floats
    losses: Floats
    objectives: Floats
    worst: Floats  # the least violation of any that was kept
    goals: Floats  # to try next
    images: Floats  # rings, for live lambdas: each try's Newton goal, and that less the goal tried
    residuals: Floats
    damping: Floats
    stiffness: Floats
    passes: Ints
    stalls: Ints
    remembered: Ints  # sound tries in a row under the present Hessian
    finished: Mask
    excused: Mask  # whether the point meets its aim but for what may be rounding error
    plain: Mask  # whether the goal is a plain Newton step from the point
    sound: Mask  # whether the last try was a whole step, and kept
    counters: Ints  # for the whole

    @staticmethod
    def empty(lambdas: Floats, aims: Floats, size: int) -> Window:
        count = len(lambdas)
        points, pulls, goals = np.zeros((3, count, size))
        numbers, rings = np.full((3, count), np.inf), np.empty((2, min(SLOTS, count), MEMORY + 1, size))
        counts = *np.zeros((3, count), np.int64), *np.zeros((4, count), bool), np.zeros(6, np.int64)
        return Window._make(
            (lambdas, aims, points, pulls, *numbers, goals, *rings, *np.ones((2, count)), *counts)
        )


@brief_kernel
def plan(state: Window) -> tuple[int, int, bool]:
    """The ends of the run of lambdas to try next, and whether the first struggles, and so is alone."""
    head, near, lambdas = 0, 0, state.lambdas
    while state.finished[head]:
        head += 1
    if state.passes[head] > 3 * PATIENCE:
        return head, head + 1, True
    for k in range(head, min(head + SLOTS, len(lambdas))):
        near += lambdas[k] >= SPAN * lambdas[head]
    stop = min(head + min(state.counters[WIDTH], max(near, WINDOW // 2)), len(lambdas))
    return head, max(stop, state.counters[STARTED]), False


@brief_kernel
def admit(state: Window, stop: int) -> None:
    """Start the lambdas up to `stop` from the last point, with goals extrapolated from earlier ones.

    Their objectives still lack the penalty."""
    last = state.counters[STARTED] - 1
    nodes = slice(max(last - 2, 0), last + 1)
    goals = extrapolated(state.lambdas[nodes], state.goals[nodes], state.lambdas[last + 1 : stop])
    for k in range(last + 1, stop):
        state.losses[k] = state.objectives[k] = state.losses[last]
        state.plain[k], state.counters[STARTED] = last == 0, k + 1
        for j in range(goals.shape[1]):
            state.points[k, j], state.pulls[k, j] = state.points[last, j], state.pulls[last, j]
            state.goals[k, j] = goals[k - last - 1, j]


@brief_kernel
def shorten(state: Window, first: int, points: Floats) -> None:
    """Take damped steps only part of the way to these points."""
    for u in range(len(points)):
        share, old = state.damping[first + u], state.points[first + u]
        for j in range(len(old) if share < 1 else 0):
            points[u, j] = old[j] + share * (points[u, j] - old[j])


@brief_kernel
def judge(
    state: Window,
    first: int,
    points: Floats,
    losses: Floats,
    pulls: Floats,
    penalties: Floats,
    violations: Floats,
    noise: Floats,
) -> None:
    """Keep the trial points that converge or gain. A plain step that loses is tried shorter next time.

    Within the `noise`, a lambda goes on only while its violations shrink."""
    for u in range(len(points)):
        k, objective, aim = first + u, losses[u] + penalties[u], state.aims[first + u]
        worst, unexcused, checksum = 0.0, 0.0, objective
        state.sound[k] = False
        if state.finished[k]:
            continue
        for j in range(points.shape[1]):
            violation = violations[u, j] if j < violations.shape[1] else abs(pulls[u, j])
            worst = max(worst, violation - UNAVOIDABLE * noise[j])
            unexcused = max(unexcused, violation - noise[j])
            checksum += pulls[u, j]
        gain = state.objectives[k] - objective
        rounding = 1e-13 * (abs(state.objectives[k]) + abs(state.losses[k]))
        # Where large terms cancel, the objective is noisier than that, and the violations are a better guide.
        allowed = rounding * (NOISIEST if worst < state.worst[k] else 1.0)
        state.passes[k] += 1
        if state.excused[k] and not (np.isfinite(checksum) and unexcused <= aim and worst < state.worst[k]):
            state.finished[k] = state.plain[k]  # After a mixed goal, a plain step gets its turn.
        elif np.isfinite(checksum) and (unexcused <= aim or gain >= -allowed):
            state.excused[k] = unexcused <= aim
            state.stalls[k] = 0 if gain > rounding or worst < 0.9 * state.worst[k] else state.stalls[k] + 1
            state.finished[k], state.sound[k] = worst <= aim, state.damping[k] == 1
            state.losses[k], state.objectives[k] = losses[u], objective
            state.worst[k], state.damping[k] = min(worst, state.worst[k]), min(4 * state.damping[k], 1.0)
            for j in range(points.shape[1]):
                state.points[k, j], state.pulls[k, j] = points[u, j], pulls[u, j]
        elif state.plain[k]:
            state.damping[k] /= 4
            state.stalls[k] += state.damping[k] < 1e-12


@brief_kernel
def mix(state: Window, first: int, images: Floats) -> None:
    """Set the next goals: of each lambda's recent images, the mix whose residuals best cancel."""
    width = images.shape[1]
    changes, shares = np.empty((2, MEMORY, width)), np.empty(MEMORY)
    for u in range(len(images)):
        k = first + u
        goal, slot = state.goals[k], state.remembered[k] % (MEMORY + 1)
        residual, image = state.residuals[k % SLOTS, slot], state.images[k % SLOTS, slot]
        for j in range(width):
            residual[j] = images[u, j] - goal[j]
            goal[j] = image[j] = images[u, j]
        state.remembered[k] = state.remembered[k] + 1 if state.sound[k] else 0
        depth = min(state.remembered[k] - 1, MEMORY)
        state.plain[k] = depth < 1
        # Gram-Schmidt on the changes in residual, newest first, with the changes in image carried along.
        for d in range(depth):
            earlier = (slot + MEMORY - d) % (MEMORY + 1)
            old_residual, old_image = state.residuals[k % SLOTS, earlier], state.images[k % SLOTS, earlier]
            change, image_change = changes[0, d], changes[1, d]
            for j in range(width):
                change[j], image_change[j] = residual[j] - old_residual[j], image[j] - old_image[j]
            length = dot(change, change, width)
            for e in range(d):
                along, alongs = changes[0, e], changes[1, e]
                overlap = dot(change, along, width) / shares[e]
                for j in range(width):
                    change[j] -= overlap * along[j]
                    image_change[j] -= overlap * alongs[j]
            shares[d] = dot(change, change, width)
            if not shares[d] > 1e-8 * length:
                break
            share = dot(change, residual, width) / shares[d]
            for j in range(width):
                goal[j] -= share * image_change[j]


@brief_kernel
def review(state: Window, head: int, stop: int, struggling: bool) -> int:
    """The verdict on the Hessian, after a step."""
    counters, passes = state.counters, state.passes[head]
    if passes >= counters[ALLOWED] or state.stalls[head] >= MOST_STALLS:
        state.finished[head] = True  # Its certificate will say so. Do not wait as long for the next.
        counters[ALLOWED] = 5 * PATIENCE
    counters[AGE] += 1
    for k in range(head, stop):
        counters[WASTE] += (state.passes[k] > 2) * max(1, 4 // (stop - head))
    for k in range(head + 1, counters[STARTED]):
        state.stalls[k] = 0  # Only the leading lambda can ask for a better Hessian.
    stale = counters[WASTE] > counters[WORTH] and counters[STARTED] < len(state.lambdas)
    waited = passes >= PATIENCE and (stale or counters[AGE] >= PATIENCE)
    if not state.finished[head] and (
        state.damping[head] < 1 or waited or (struggling and counters[AGE] > MEMORY)
    ):
        return UNFIT
    return STALE if stale else GO_ON
