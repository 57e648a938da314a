"""Penalties that bend, one coefficient at a time: the bridge's power, SCAD and MCP."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from solvers.kernels import curved, curves
from solvers.kernels.parallel import chunks
from solvers.penalties.base import Penalty
from solvers.types.arrays import Floats, Ints, Mask


@dataclass(frozen=True, eq=False)
class CurvedPenalty(Penalty):
    """`weights` already include `unit`, and `bend` is the power or gamma.

    `curvatures` are the loss's along each coefficient. They are `exact` for least squares, where each
    coefficient then takes its global minimum; for other families they are the null model's.
    """

    shape: int
    bend: float
    weights: Floats
    curvatures: Floats
    exact: bool
    bold: bool = True  # whether a coefficient may leap over a hill

    @property
    def convex(self) -> bool:  # type: ignore[override]
        return self.shape == curves.POWER and self.bend > 1

    @property
    def free(self) -> Mask:
        return np.asarray(self.weights == 0)

    def flat(self, b: Floats, lambda_: float) -> Mask:
        """The coefficients that SCAD or MCP no longer penalizes."""
        return np.asarray(np.abs(b) >= self.bend * lambda_ * self.weights)

    @cached_property
    def terms(self) -> curves.Terms:
        a, bend, exponent, gates = self.curvatures, float(self.bend), 1.0, self.weights
        if self.convex:
            gates = gates * bend * curves.TINY ** (bend - 1)
        elif self.shape == curves.POWER:
            exponent = 1 / (2 - bend)
            gates = (2 - bend) / (2 - 2 * bend) * (2 * (1 - bend) * gates * a ** (1 - bend)) ** exponent
        elif self.exact:  # Along a flat column, the leap to the unpenalized minimum gains first.
            gates = gates * np.sqrt(np.minimum(a * (bend + (self.shape == curves.SCAD)), 1.0))
        return curves.Terms(self.shape, bend, exponent, self.weights, gates, self.lower, self.upper)

    def value(self, b: Floats, lambdas: Floats) -> Floats:
        return curves.values(self.terms, np.ascontiguousarray(b), lambdas)

    def violations(self, pull: Floats, b: Floats, lambdas: Floats) -> Floats:
        known = self.curvatures * (self.exact and not self.convex)
        return curves.violations(
            self.terms, known, np.ascontiguousarray(pull), np.ascontiguousarray(b), lambdas
        )

    @np.errstate(all="ignore")
    def entry(self, pull: Floats) -> Floats:
        rest = self.rest
        outward = np.maximum(pull * (self.upper > rest), -pull * (self.lower < rest)).clip(min=0)
        entry = (outward / (0.0 if self.convex else self.terms.gates)) ** (1 / self.terms.exponent)
        if len(held := np.flatnonzero(rest)):  # Bounds hold these away from zero.
            t, push = np.abs(rest[held]), outward[held]
            power = self.shape == curves.POWER
            level = push / (self.bend * t ** (self.bend - 1)) if power else push + t / self.bend
            entry[held] = level / self.weights[held]
        return np.where(outward > 0, entry, 0.0)

    def holds(self, low: Floats, high: Floats) -> Mask | None:
        return None if self.shape == curves.POWER else np.maximum(self.entry(low), self.entry(high)) <= 1

    def closure(self, chosen: Mask) -> Mask:
        return np.asarray(chosen | self.convex)

    def select(self, indices: Ints) -> CurvedPenalty:
        parts = ("lower", "upper", "weights", "curvatures")
        return replace(self, **{part: getattr(self, part)[indices] for part in parts})

    def solver(self, gram: Floats, start: Floats) -> CurvedSolver:
        return CurvedSolver(self, gram, start)


class CurvedSolver:
    """Keeps its solution and Cholesky factor from one call to the next."""

    def __init__(self, penalty: CurvedPenalty, gram: Floats, start: Floats) -> None:
        self.penalty, self.gram = penalty, np.ascontiguousarray(gram)
        self.factor = curved.Factor.empty(len(start))
        self.restart(start, 1.0, True)

    def restart(self, start: Floats, scale: float, bold: bool) -> None:
        penalty = self.penalty
        self.b, self.scale, self.leaps = np.clip(start, penalty.lower, penalty.upper), scale, curved.STILL
        # Far from its centre a likelihood's quadratic misleads, so it leaps only where it must.
        if bold and penalty.bold and not penalty.convex and (penalty.exact or penalty.shape == curves.POWER):
            self.leaps = curved.GLOBAL if penalty.exact else curved.ENTERING

    def solve(self, linear: Floats, lambdas: Floats, aims: Floats) -> Floats:
        c, terms = np.ascontiguousarray(linear), self.penalty.terms
        out = np.empty((len(lambdas), len(self.b)))
        # A kernel cannot be stopped, so a large one gets a few lambdas at a time.
        for part in chunks(slice(0, len(lambdas)), 1 + 25_000_000 // (self.gram.size + 1)):
            own = c[part] if len(c) > 1 else c, terms, lambdas[part], self.scale, self.leaps, aims[part]
            out[part] = curved.solve(self.gram, *own, self.b, self.factor)
        return out
