"""Stability selection (Meinshausen and Bühlmann), on complementary halves (Shah and Samworth)."""

from dataclasses import dataclass
from itertools import compress

import numpy as np

from solvers.inference.halves import deals_blocks, halved, in_blocks, problem_of
from solvers.inference.repeats import on_repeats
from solvers.kernels.spreading import spread
from solvers.path.method import PATH_TOLERANCE, Grid, Method
from solvers.path.problem import Problem
from solvers.path.sample import Sample
from solvers.path.splits import Splits
from solvers.path.study import Study
from solvers.types.arrays import Floats, Ints
from solvers.types.errors import Notice, Refusal
from solvers.types.watch import need_solutions

STRETCH = 8  # lambdas solved before the features are counted


@dataclass(frozen=True)
class Bound:
    """On the expected number of false stable features, when subsamples select `q` of `p` on average."""

    value: float
    q: float
    p: int
    meaning: str

    @classmethod
    def of(cls, q: float, p: int, threshold: float) -> Bound:
        value = q * q / ((2 * threshold - 1) * p)
        meaning = (
            f"Subsamples selected {q:.3g} of {p} features on average, so at most {value:.3g} of the stable "
            "ones are expected to be false. This assumes independent rows, and that no irrelevant feature is "
            "likelier to be selected than one drawn at random, which fails if it resembles a true one."
        )
        return cls(value, q, p, meaning)


@dataclass(frozen=True, eq=False)
class Stability:
    """`names` are the features that compete: those that are penalized. `entered` indexes the ones that
    were ever selected, and `paths` has the share of subsamples that had selected each by each lambda."""

    names: list[str]
    frequencies: Floats
    stable: Ints
    max_selected: int | None
    bound: Bound
    lambdas: Floats
    entered: Ints
    paths: Floats
    sample: Sample
    notices: list[Notice]


@dataclass(frozen=True, eq=False)
class _Entries:
    """The columns that one fit selected, and the position of the lambda at which each came in."""

    columns: Ints
    steps: Ints
    converged: bool


def stability(
    study: Study,
    method: Method,
    grid: Grid,
    subsamples: int,
    threshold: float,
    max_selected: int | None,
    false_selections: float | None,
    tolerance: float | None = None,
) -> Stability:
    """With given lambdas and no limit of either kind, a subsample keeps all that it selects at them."""
    method = method.settled()
    if not method.selects:
        raise Refusal(
            f"This {method.name} method keeps every feature, so there is no selection to be stable. "
            "Use one that selects, such as lasso.",
            "method",
        )
    sample, tolerance = Sample.of(study), tolerance or PATH_TOLERANCE
    if sample.n < 4:
        raise Refusal(f"Halving needs at least 4 rows, and there are {sample.n}.", "data")
    splits = in_blocks(sample)
    whole, notices = splits.whole, splits.whole.notices()
    penalized = whole.layout.factors > 0
    if not (candidates := int(np.count_nonzero(whole.deviations[penalized]))):
        raise Refusal("No penalized column varies, so there is nothing to select.", "features")
    if max_selected is None and (false_selections is not None or grid.lambdas is None):
        room = min((false_selections or 1.0) * (2 * threshold - 1), candidates) * candidates
        max_selected = max(1, int(np.sqrt(room) + 1e-9))
    lambdas = grid.of(method, whole)
    fits, told = _on_halves(splits, method, lambdas, max_selected or whole.p + 1, subsamples, tolerance)
    notices += told
    columns = (np.cumsum(penalized) - 1)[np.concatenate([fit.columns for fit in fits])]
    entered, paths = _paths(columns, np.concatenate([fit.steps for fit in fits]), subsamples)
    frequencies, q = np.bincount(columns, minlength=penalized.sum()) / subsamples, len(columns) / subsamples
    if max_selected and q == max_selected and len(entered) <= min(2 * q, candidates - 1):
        message = (
            f"The same few features fill all {max_selected} places of each subsample, so true ones may have "
            "been crowded out. Raise max_selected or false_selections to look further."
        )
        notices.append(Notice("places_filled", message))
    return Stability(
        list(compress(whole.names, penalized)),
        frequencies,
        entered[frequencies[entered] >= threshold],
        max_selected,
        Bound.of(q, candidates, threshold),
        lambdas[: paths.shape[1]],
        entered,
        paths,
        sample,
        notices,
    )


def _paths(columns: Ints, steps: Ints, subsamples: int) -> tuple[Ints, Floats]:
    """The columns that came in, the most often and then the soonest first; and their shares by each step."""
    entered, rows = np.unique(columns, return_inverse=True)
    counts = np.zeros((len(entered), steps.max(initial=0) + 1))
    np.add.at(counts, (rows, steps), 1)
    counts = counts.cumsum(axis=1)
    order = np.lexsort((-counts.sum(axis=1), -counts[:, -1]))
    return entered[order], counts[order] / subsamples


def _on_halves(
    splits: Splits, method: Method, lambdas: Floats, most: int, subsamples: int, tolerance: float
) -> tuple[list[_Entries], list[Notice]]:
    """What each half that can be fitted selects, among the columns of the whole."""
    need_solutions(subsamples * len(lambdas))
    whole = splits.whole
    places = {name: j for j, name in enumerate(whole.names)}
    ahead = _entries(whole, method, lambdas, most, STRETCH, tolerance).steps.max(initial=0) + 2

    def on_half(halves: Splits, half: int) -> _Entries | Refusal:
        try:
            problem = problem_of(halves, half)
            found = _entries(problem, method, lambdas, most, ahead, tolerance)
        except Refusal as refusal:
            return Refusal(refusal.message, *refusal.at)  # A traceback would keep the problem alive.
        columns = np.array([places.get(problem.names[j], -1) for j in found.columns], np.int64)
        return _Entries(columns[columns >= 0], found.steps[columns >= 0], found.converged)

    def on_pair(seed: np.random.SeedSequence) -> list[_Entries | Refusal]:
        halves = halved(splits, np.random.default_rng(seed))
        return [on_half(halves, 0), on_half(halves, 1)]

    # Its least-squares paths are short, so what counts is how much each must read.
    read = whole.p * (whole.p if deals_blocks(splits) else whole.n)
    threads = read > 100_000 if whole.by_moments else method.is_worth_threads(whole)
    seeds = np.random.SeedSequence(whole.sample.study.seed).spawn(subsamples // 2)
    outcomes = [outcome for pair in spread(on_pair, seeds, threads) for outcome in pair]
    fits = [outcome for outcome in outcomes if isinstance(outcome, _Entries)]
    failures = [outcome for outcome in outcomes if isinstance(outcome, Refusal)]
    missed = sum(not fit.converged for fit in fits)
    return fits, on_repeats("subsample", len(outcomes), failures, "count as selecting nothing", missed)


def _entries(
    problem: Problem, method: Method, lambdas: Floats, most: int, ahead: int, tolerance: float
) -> _Entries:
    """Go down the path until `most` columns have come in. Of those that tie, the largest count first."""
    steps, sizes = np.full(problem.p, len(lambdas)), np.zeros(problem.p)
    done, start, converged = 0, None, True
    while done < len(lambdas) and np.count_nonzero(sizes) < most:
        path = method.path(problem, lambdas[done : done + ahead], tolerance, start).trimmed()
        converged &= path.meets(tolerance)
        columns = problem.columns_of(path)
        b = np.abs(path.on(problem.loss.indices(columns))).reshape(len(path), problem.predictors, -1).max(1)
        first = (b > 0).argmax(axis=0)
        new = np.flatnonzero((sizes[columns] == 0) & (problem.layout.factors[columns] > 0))
        steps[columns[new]], sizes[columns[new]] = done + first[new], b[first[new], new]
        done, start = done + ahead, path[[-1]].trimmed()
        ahead = max(STRETCH, done // 4)
        if path.reach < len(path):
            break
    columns = np.flatnonzero(sizes)
    columns = columns[np.lexsort((-sizes[columns], steps[columns]))[:most]]
    return _Entries(columns, steps[columns], converged)
