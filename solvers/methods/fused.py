"""The fused lasso."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import coo_array

from solvers.design.encoding import Encoding
from solvers.design.matrix import Design
from solvers.design.spellings import rising_order
from solvers.design.terms.categories import Category, Levels
from solvers.engines.continuation import resting_point, solve_path
from solvers.methods.structured import Structured, columns_of
from solvers.path.method import span_below
from solvers.path.problem import Problem
from solvers.path.study import Convention
from solvers.penalties.denoising import DenoisingPenalty
from solvers.penalties.elastic_net import ElasticNetPenalty
from solvers.penalties.fused import FusedPenalty
from solvers.penalties.polyhedral import GROUND
from solvers.types.arrays import Floats, Ints
from solvers.types.errors import Refusal, quoted
from solvers.types.options import option
from solvers.types.path import Path


@dataclass(frozen=True)
class Run:
    """Neighbours that have merged, or one that stands alone."""

    features: list[str] = option(description="In the order given. A reference level is listed too.")
    coefficient: float = option(description="What they share, in the data's units.")


@dataclass(frozen=True)
class FusedReport:
    runs: list[Run] = option(description="For fused_lasso: the connected features, cut where they differ.")


@dataclass(frozen=True, eq=False)
class Graph:
    """The nodes are the design's columns, and then the reference levels, whose coefficients are zero."""

    names: list[str]
    edges: Ints  # (2, count)


@dataclass(frozen=True)
class FusedLasso(Structured):
    """Shrinks the differences between neighbours, so that runs of them get exactly the same coefficient."""

    name = "fused_lasso"
    report_type = FusedReport

    l1_ratio: float = option(
        0.5, description="The lasso's share of the penalty. At 0, only differences are shrunk.", ge=0, le=1
    )
    chains: list[list[str]] | None = option(
        None, description="Lists of features, each a neighbour of the next. Left out, all are one chain."
    )
    edges: list[tuple[str, str]] | None = option(
        None, description="In place of `chains`: pairs of neighbouring coefficients, for any graph."
    )

    @property
    def selects(self) -> bool:
        return self.l1_ratio > 0

    def posed(self, problem: Problem) -> Problem:
        edges = self._graph(problem).edges
        return problem.tied(_components(problem.p, edges[:, (edges < problem.p).all(axis=0)]))

    def penalty(self, problem: Problem) -> FusedPenalty:
        """On the problem's own scales, which are the right ones once it is posed."""
        edges, factors = self._graph(problem).edges, problem.factors
        # An edge to a reference level has only its other end's factor.
        ends = factors[np.where(edges < problem.p, edges, edges.min(axis=0)).clip(max=problem.p - 1)]
        weights = (1 - self.l1_ratio) * problem.unit * np.sqrt(ends[0] * ends[1])
        l1, edges = self.l1_ratio * problem.unit * factors, np.where(edges < problem.p, edges, GROUND)
        return (DenoisingPenalty if _denoises(problem) else FusedPenalty).of(
            problem.unit, *self.bounds(problem), l1, edges, weights
        )

    def span(self, problem: Problem) -> tuple[float, float]:
        problem = self.posed(problem)
        rest = _floating(problem, self.penalty(problem))[1]
        return super().span(problem) if rest is None else span_below(problem, float(rest.lambdas[0]))

    def path(self, problem: Problem, lambdas: Floats, tolerance: float, start: Path | None = None) -> Path:
        posed = self.posed(problem)
        penalty, rest = _floating(posed, self.penalty(posed))
        start = rest if start is None else _rescaled(start, posed.scales / problem.scales)
        return _rescaled(
            solve_path(posed.loss, penalty, lambdas, tolerance, start), problem.scales / posed.scales
        )

    def size(self, problem: Problem, b: Floats) -> float:
        posed = self.posed(problem)
        return super().size(posed, b * (posed.scales / problem.scales))

    def report(self, problem: Problem, point: Path) -> FusedReport:
        graph = self._graph(problem)
        values, (left, right) = np.zeros(len(graph.names)), graph.edges
        values[point.support] = problem.in_data_units(point)[1][0]
        merged = _components(len(values), graph.edges[:, values[left] == values[right]]).tolist()
        runs: dict[int, Run] = {}
        for node in dict.fromkeys(graph.edges.T.ravel().tolist()):
            runs.setdefault(merged[node], Run([], float(values[node]))).features.append(graph.names[node])
        return FusedReport(list(runs.values()))

    def penalty_text(self, convention: Convention, least_squares: bool) -> str:
        steps = "sum_edges sqrt(v_j v_k) |b_j - b_k|"
        mixed = f"({self.l1_ratio:g} sum_j v_j |b_j| + {1 - self.l1_ratio:g} {steps})"
        return "lambda " + (mixed if self.l1_ratio else steps)

    def _graph(self, problem: Problem) -> Graph:
        """A constant column has coefficient 0 whatever its neighbours have, so a chain steps over it."""
        if self.chains is not None and self.edges is not None:
            raise Refusal(
                "Give either chains or edges. A chain can be written as its edges.", "method", "edges"
            )
        encoding = problem.layout.encoding
        levels, ordered = _in_order(encoding)
        references = [name for own in levels.values() for name in own if name not in encoding.positions]
        names = problem.names + references
        nodes = encoding.positions | {name: problem.p + k for k, name in enumerate(references)}

        def chain(features: list[str], *at: str | int) -> list[int]:
            if len(features) == 1:  # On its own, a category brings its reference level.
                features = levels.get(features[0], features)
            found: list[int] = []
            for k, name in enumerate(features):
                found += (
                    [nodes[name]] if name in nodes else ordered[columns_of(problem, name, *at, k)].tolist()
                )
            return found

        if self.edges is not None:
            chains = [chain(list(edge), "edges", k) for k, edge in enumerate(self.edges)]
            if wide := [k for k, ends in enumerate(chains) if len(ends) != 2 or ends[0] == ends[1]]:
                raise Refusal(
                    f"An edge joins two different coefficients, and {quoted(self.edges[wide[0]])} are not. "
                    "Name one level or column at each end.",
                    *("method", "edges", wide[0]),
                )
        elif self.chains is not None:
            chains = [chain(features, "chains", k) for k, features in enumerate(self.chains)]
        else:
            chains = [chain(encoding.term_names) if len(encoding.features) == 1 else ordered.tolist()]
        walk = np.array([node for each in chains for node in each], np.int64)
        kept = np.append(problem.deviations > 0, np.ones(len(references), bool))[walk]
        walk, owners = walk[kept], np.repeat(np.arange(len(chains)), list(map(len, chains)))[kept]
        edges = np.stack([walk[:-1], walk[1:]])[:, (owners[:-1] == owners[1:]) & (walk[:-1] != walk[1:])]
        # An edge that is given twice, in either direction, counts once.
        firsts = np.unique(edges.min(axis=0) * len(names) + edges.max(axis=0), return_index=True)[1]
        return Graph(names, edges[:, np.sort(firsts)])


def _in_order(encoding: Encoding) -> tuple[dict[str, list[str]], Ints]:
    """Each category's levels, and all columns, with bands such as 5-9 and 10-14 in their numbers' order."""
    levels, columns = {}, np.arange(encoding.starts[-1])
    for at, encoder in encoding.encoders.items():
        if isinstance(encoder, Category):
            names = encoder.level_names
            if isinstance(encoder, Levels):
                names = [names[k] for k in rising_order(encoder.levels)]
            levels[encoder.name] = names
            columns[encoding.span(at)] = [
                encoding.positions[name] for name in names if name in encoding.positions
            ]
    return levels, columns


def _denoises(problem: Problem) -> bool:
    """Whether each row bears on one coefficient at most, and nothing else ties coefficients together."""
    study, design = problem.sample.study, problem.layout.design
    if study.intercept or study.bounds or design.is_dense or design.entries_per_row > 1:
        return False
    return bool(np.bincount(design.compressed[0].indices).max(initial=0) <= 1)


def _components(size: int, edges: Ints) -> Ints:
    from scipy.sparse.csgraph import connected_components  # slow to import, and rarely needed

    graph = coo_array((np.ones(edges.shape[1]), tuple(edges)), shape=(size, size))
    return np.asarray(connected_components(graph, directed=False)[1], np.int64)


def _rescaled(path: Path, ratios: Floats) -> Path:
    return replace(path, values=path.values * ratios[path.support])


def _floating(problem: Problem, penalty: FusedPenalty) -> tuple[FusedPenalty, Path | None]:
    """Connected features that nothing pulls to zero rest at one common value, not at zero.

    Gives that resting point, if there are any. Where they add up to a constant, as all of a category's
    levels do, the intercept takes the common value, and the penalty given holds the first at zero.
    """
    labels = _components(problem.p, penalty.edges)
    afloat = np.flatnonzero((np.bincount(labels, penalty.l1) == 0)[labels] & (problem.deviations > 0))
    if penalty.free[afloat].all():
        return penalty, None
    _, firsts, owners = np.unique(labels[afloat], return_index=True, return_inverse=True)
    firsts, members = afloat[firsts], owners == np.arange(len(firsts))[:, None]
    loss, lower, upper = problem.loss, penalty.lower.copy(), penalty.upper.copy()
    low = np.where(members, lower[afloat], -np.inf).max(axis=1)
    high = np.where(members, upper[afloat], np.inf).min(axis=1)
    sums = problem.design.select(afloat).times(members.astype(np.float64))
    spread = np.sqrt(sums**2 @ problem.weights)
    constant = spread < 1e-9 * (members @ loss.spread[afloat])
    sums[constant], spread[constant] = 0, 0
    pinned = firsts[constant & np.isinf(low) & np.isinf(high)]
    lower[pinned] = upper[pinned] = 0
    penalty = replace(penalty, lower=lower, upper=upper)

    together = loss.on(Design.of(sums), [problem.names[j] for j in firsts], spread)
    common = resting_point(together, ElasticNetPenalty.none(low, high))[0]
    rest = replace(common, support=afloat, values=common.on(np.arange(len(firsts)))[:, owners])
    pull = loss.evaluate(afloat, rest.intercepts, rest.values).pull[0]
    pull[np.abs(pull) <= loss.noise(afloat, rest.intercepts, rest.values) * loss.spread] = 0
    return penalty, replace(
        rest, lambdas=np.array([penalty.threshold(pull, rest.on(np.arange(problem.p))[0])])
    )
