"""Stability selection (Meinshausen and Bühlmann), on complementary halves (Shah and Samworth)."""

from dataclasses import dataclass, replace
from functools import reduce
from itertools import compress

import numpy as np

from solvers.kernels.spreading import spread
from solvers.path.folds import Partition, Random
from solvers.path.method import PATH_TOLERANCE, Grid, Method
from solvers.path.problem import Problem
from solvers.path.sample import Sample
from solvers.path.splits import Splits
from solvers.path.study import Study
from solvers.types.arrays import Floats, Ints
from solvers.types.errors import Notice, Refusal
from solvers.types.watch import need_solutions

BLOCKS = 100
LEAST_BLOCK = 20  # rows
STRETCH = 8  # lambdas solved before the features are counted


@dataclass(frozen=True)
class Bound:
    """On the expected number of false stable features, when subsamples select `q` of `p` on average."""

    value: float
    q: float
    p: int
    meaning: str

    @classmethod
    def of(cls, q: float, p: int, threshold: float) -> "Bound":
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
    random, seeds = (
        np.random.default_rng(study.seed),
        np.random.SeedSequence(study.seed).spawn(subsamples // 2),
    )
    blocks = BLOCKS if sample.n >= BLOCKS * LEAST_BLOCK else 2
    splits = Splits.of(sample, partition=Random(blocks).split(sample.n, None, None, random))
    whole, notices = splits.whole, splits.whole.notices()
    penalized = whole.layout.factors > 0
    if not (candidates := int(np.count_nonzero(whole.deviations[penalized]))):
        raise Refusal("No penalized column varies, so there is nothing to select.", "features")
    if max_selected is None and (false_selections is not None or grid.lambdas is None):
        room = min((false_selections or 1.0) * (2 * threshold - 1), candidates) * candidates
        max_selected = max(1, int(np.sqrt(room) + 1e-9))
    lambdas, most = grid.of(method, whole), max_selected or whole.p + 1
    need_solutions(subsamples * len(lambdas))
    places = {name: j for j, name in enumerate(whole.names)}
    ahead = _entries(whole, method, lambdas, most, STRETCH, tolerance).steps.max(initial=0) + 2

    def on_half(halves: Splits, half: int) -> _Entries | Refusal:
        try:
            problem = _problem_of(halves, half)
            found = _entries(problem, method, lambdas, most, ahead, tolerance)
        except Refusal as refusal:
            return Refusal(refusal.message, *refusal.at)  # A traceback would keep the problem alive.
        columns = np.array([places.get(problem.names[j], -1) for j in found.columns], np.int64)
        return _Entries(columns[columns >= 0], found.steps[columns >= 0], found.converged)

    def on_pair(seed: np.random.SeedSequence) -> list[_Entries | Refusal]:
        halves = _halves(splits, np.random.default_rng(seed))
        return [on_half(halves, 0), on_half(halves, 1)]

    # Its least-squares paths are short, so what counts is how much each must read.
    read = whole.p * (whole.p if splits.sums and blocks > 2 else whole.n)
    threads = read > 100_000 if whole.by_moments else method.is_worth_threads(whole)
    outcomes = [outcome for pair in spread(on_pair, seeds, threads) for outcome in pair]
    fits = [outcome for outcome in outcomes if isinstance(outcome, _Entries)]
    notices += _on_failures([outcome for outcome in outcomes if isinstance(outcome, Refusal)], fits)

    columns = (np.cumsum(penalized) - 1)[np.concatenate([fit.columns for fit in fits])]
    steps = np.concatenate([fit.steps for fit in fits])
    entered, rows = np.unique(columns, return_inverse=True)
    paths = np.zeros((len(entered), steps.max(initial=0) + 1))
    np.add.at(paths, (rows, steps), 1)
    paths = paths.cumsum(axis=1) / subsamples
    frequencies = np.bincount(columns, minlength=penalized.sum()) / subsamples
    order = np.argsort(-paths.sum(axis=1) - paths[:, -1] * subsamples * paths.shape[1], kind="stable")
    entered, paths = entered[order], paths[order]
    q = len(columns) / subsamples
    if max_selected and q == max_selected and len(entered) <= min(2 * q, candidates - 1):
        message = (
            f"The same few features fill all {max_selected} places of each subsample, so true ones may have "
            "been crowded out. Raise max_selected or false_selections to look further."
        )
        notices.append(Notice("places_filled", message))
    return Stability(
        [name for name, competes in zip(whole.names, penalized, strict=True) if competes],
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


def _halves(splits: Splits, random: np.random.Generator) -> Splits:
    """Two random halves. Tall least squares deals whole blocks, whose sums of products are known."""
    sample, total, sums = splits.whole.sample, splits.whole.known_moments, None
    if splits.sums is not None and len(splits.sums) == BLOCKS:
        sides = Random(2).split(BLOCKS, None, None, random).ids
        ids = sides[splits.partition.ids]
        sums = [reduce(np.add, compress(splits.sums, sides == side)) for side in (0, 1)]
        rows, weights = np.bincount(sides, splits.fold_rows), np.bincount(sides, splits.fold_weights)
    else:
        ids = Random(2).split(sample.n, None, sample.family.strata(sample.y), random).ids
        rows, weights = np.bincount(ids), np.bincount(ids, sample.weights)
        if total is not None:
            held = np.flatnonzero(ids == 0)
            part = splits.whole.layout.shifted(total.shift).gram(held, sample.weights[held])
            sums = [part, total.sums - part]
    counts, totals = rows.astype(np.int64).tolist(), weights.astype(np.float64)
    return replace(splits, partition=Partition(ids, 2), sums=sums, fold_rows=counts, fold_weights=totals)


def _problem_of(halves: Splits, half: int) -> Problem:
    """A likelihood passes over its rows so often that a copy of the half's own soon pays."""
    whole = halves.whole
    if halves.relearns or whole.sample.family.is_least_squares:
        return halves.problem(half)
    return Problem.encoded(whole.sample.take(halves.partition.held_out(1 - half)), whole.layout.encoding)


def _entries(
    problem: Problem, method: Method, lambdas: Floats, most: int, ahead: int, tolerance: float
) -> _Entries:
    """Go down the path until `most` columns have come in. Of those that tie, the largest count first."""
    steps, sizes = np.full(problem.p, len(lambdas)), np.zeros(problem.p)
    done, start, converged = 0, None, True
    while done < len(lambdas) and np.count_nonzero(sizes) < most:
        path = method.path(problem, lambdas[done : done + ahead], tolerance, start).trimmed()
        converged &= bool((path.kkt[: path.reach] <= tolerance).all())
        columns = np.unique(path.support % problem.p)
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


def _on_failures(failures: list[Refusal], fits: list[_Entries]) -> list[Notice]:
    notices = []
    if failures:
        failed = f"{len(failures)} of {len(failures) + len(fits)} subsamples could not be fitted"
        if len(failures) > len(fits):
            raise Refusal(f"{failed}. In the first: {failures[0].message}", *failures[0].at)
        message = f"{failed}, and count as selecting nothing. In the first: {failures[0].message}"
        notices.append(Notice("subsample_failed", message))
    if missed := sum(not fit.converged for fit in fits):
        notices.append(Notice("not_converged", f"{missed} subsamples missed the tolerance at some lambda."))
    return notices
