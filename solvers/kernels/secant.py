"""The bookkeeping of Newton's window: which trial points to keep, and Anderson's mixing of their goals."""

from typing import NamedTuple

import numpy as np

from solvers.kernels.compile import brief_kernel, kernel
from solvers.types.arrays import Floats, Ints, Mask

MEMORY = 3  # earlier tries that are mixed with the last
SLOTS = 12  # the most lambdas in a window


class Window(NamedTuple):
    """One row for each lambda."""

    points: Floats  # the best so far, with its pull, loss, objective and least violation
    pulls: Floats
    losses: Floats
    objectives: Floats
    worst: Floats
    goals: Floats  # to try next
    images: Floats  # rings, for live lambdas: each try's Newton goal, and that less the goal tried
    residuals: Floats
    damping: Floats
    passes: Ints
    stalls: Ints
    remembered: Ints  # sound tries in a row under the present Hessian
    finished: Mask
    plain: Mask  # whether the goal is a plain Newton step from the point
    sound: Mask  # whether the last try was a whole step, and kept

    @staticmethod
    def empty(count: int, width: int) -> Window:
        points, pulls, goals = np.zeros((3, count, width))
        numbers, rings = np.full((3, count), np.inf), np.empty((2, min(SLOTS, count), MEMORY + 1, width))
        counters, flags = np.zeros((3, count), np.int64), np.zeros((3, count), bool)
        return Window._make((points, pulls, *numbers, goals, *rings, np.ones(count), *counters, *flags))


@brief_kernel
def judge(
    state: Window,
    first: int,
    points: Floats,
    losses: Floats,
    pulls: Floats,
    objectives: Floats,
    violations: Floats,
    noise: Floats,
    aims: Floats,
) -> None:
    """Keep the trial points that converge or gain. A plain step that loses is tried shorter next time."""
    for u in range(len(points)):
        k, worst, checksum = first + u, 0.0, objectives[u]
        state.sound[k] = False
        if state.finished[k]:
            continue
        for j in range(points.shape[1]):
            worst = max(worst, (violations[u, j] if j < violations.shape[1] else abs(pulls[u, j])) - noise[j])
            checksum += pulls[u, j]
        gain = state.objectives[k] - objectives[u]
        rounding = 1e-13 * (abs(state.objectives[k]) + abs(state.losses[k]))
        state.passes[k] += 1
        if np.isfinite(checksum) and (worst <= aims[u] or gain >= -rounding):
            state.stalls[k] = 0 if gain > rounding or worst < 0.9 * state.worst[k] else state.stalls[k] + 1
            state.finished[k], state.sound[k] = worst <= aims[u], state.damping[k] == 1
            state.losses[k], state.objectives[k] = losses[u], objectives[u]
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
            length = _dot(change, change)
            for e in range(d):
                along, alongs = changes[0, e], changes[1, e]
                overlap = _dot(change, along) / shares[e]
                for j in range(width):
                    change[j] -= overlap * along[j]
                    image_change[j] -= overlap * alongs[j]
            shares[d] = _dot(change, change)
            if not shares[d] > 1e-8 * length:
                break
            share = _dot(change, residual) / shares[d]
            for j in range(width):
                goal[j] -= share * image_change[j]


@kernel
def _dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total
