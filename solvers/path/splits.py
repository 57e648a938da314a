"""The problems of a cross-validation, which share what can be shared without leaking held-out rows."""

from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from solvers.design.moments import Moments, sums_by_fold
from solvers.design.terms import Term
from solvers.kernels.parallel import chunks
from solvers.kernels.squares import squared_errors
from solvers.path.folds import Partition
from solvers.path.metrics import Scoring, score
from solvers.path.problem import Problem
from solvers.path.sample import Sample
from solvers.types.arrays import Floats, Ints
from solvers.types.mapped import release
from solvers.types.path import Path


@dataclass(frozen=True, eq=False)
class Splits:
    """`sums` are each fold's sums of products, kept for tall least squares where they are small."""

    whole: Problem
    partition: Partition
    penalized: bool
    relearns: bool
    sums: list[Floats] | None
    fold_rows: list[int]
    fold_weights: Floats

    @classmethod
    def of(cls, sample: Sample, penalized: bool = True, partition: Partition | None = None) -> Splits:
        whole, partition = Problem.of(sample, penalized), partition or sample.partition()
        layout, count = whole.layout, partition.count
        given = (sample.study.features[at] for at in layout.encoding.encoders)
        learners = (feature for feature in given if isinstance(feature, Term))
        relearns = bool(layout.encoding.fills) or any(term.learned_in_folds for term in learners)
        sums = None
        if whole.by_moments and not relearns and partition.ranks is None:
            small = count <= 100 and count * whole.p**2 <= max(
                sample.n * layout.design.entries_per_row / 4, 1e6
            )
            with np.errstate(all="ignore"):
                groups = (partition.ids, count) if small else (None, 1)
                parts = sums_by_fold(layout.shifted(layout.shift), sample.weights, *groups)
                whole = Problem(layout, sample.n, None, Moments.of(layout.shift, sum(parts[1:], parts[0])))
            sums = parts if small else None
        rows, weights = np.zeros(count + 1, np.int64), np.zeros(count + 1)
        for chunk in chunks(slice(0, sample.n), 1 << 20):
            ids = partition.ids[chunk].astype(np.int64) + 1
            rows += np.bincount(ids, minlength=count + 1)
            weights += np.bincount(ids, sample.weights[chunk], count + 1)
        release(sample.weights)
        return cls(whole, partition, penalized, relearns, sums, rows[1:].tolist(), weights[1:])

    @property
    def ids(self) -> Ints:
        """The fold that holds out each of the caller's rows, or -1 for none."""
        sample = self.whole.sample
        if sample.rows is None:
            return self.partition.ids
        ids = np.full(sample.study.table.n_rows, -1, self.partition.ids.dtype)
        ids[sample.rows] = self.partition.ids
        return ids

    def problem(self, *folds: int) -> Problem:
        """The problem on the training rows that these folds share."""
        sample, layout = self.whole.sample, self.whole.layout
        training = partial(self.partition.training, *folds)
        held_out = sum(self.fold_rows[fold] for fold in folds)
        n = sample.n - held_out if self.partition.ranks is None else int(training().sum())
        if self.relearns:
            return Problem.learn(sample, self.penalized, n, training)
        total = self.whole.known_moments
        # Subtracting nearly all of the weight would leave no digits.
        if total is None or sum(self.fold_weights[fold] for fold in folds) > 0.99 * total.weight:
            return Problem(layout, n, training)
        if self.sums is not None:
            return Problem(layout, n, training, reduce(Moments.without, [self.sums[k] for k in folds], total))
        rows = np.flatnonzero(~training())
        return Problem(
            layout, n, training, total.without(layout.shifted(total.shift).gram(rows, sample.weights[rows]))
        )

    def score(self, fold: int, problem: Problem, path: Path, metric: Scoring) -> Floats:
        """How well the fold's path predicts its held-out rows."""
        if metric == "deviance" and (errors := self._squared_errors(fold, problem, path)) is not None:
            return errors
        sample, held_out, total = problem.sample, self.partition.held_out(fold), np.zeros(len(path))
        # A ranking needs all its rows at once, so it takes fewer lambdas instead.
        width = (
            len(held_out) if metric == "auc" else max(problem.design.chunk_rows // problem.predictors, 256)
        )
        for part in chunks(slice(0, len(held_out)), width):
            rows = held_out[part]
            y, weights = sample.y[rows], sample.weights[rows]
            for some in chunks(slice(0, len(path)), max(8, 4_000_000 // len(rows))):
                eta = problem.predict(path[some], rows)
                total[some] += score(metric, sample.family, eta, y, weights) * weights.sum()
            problem.design.release()
        return np.asarray(total / self.fold_weights[fold])

    def _squared_errors(self, fold: int, problem: Problem, path: Path) -> Floats | None:
        """From the fold's sums of products, unless the fit is so close that they would cancel."""
        if path.shape or (sums := self._held_out_sums(fold, problem, len(path))) is None:
            return None
        solutions = path.intercepts[:, 0].copy(), path.on(np.arange(problem.p))
        errors = squared_errors(sums, problem.layout.shift, problem.centre, problem.factor, *solutions)
        return None if np.count_nonzero(np.isnan(errors)) else errors / self.fold_weights[fold]

    def _held_out_sums(self, fold: int, problem: Problem, lambdas: int) -> Floats | None:
        """They are worth making where they take less work than a prediction for each lambda."""
        if self.sums is not None:
            return self.sums[fold]
        if not problem.by_moments or problem.p > min(lambdas, self.fold_rows[fold]):
            return None
        layout, others = problem.layout, (self.partition.ids != fold).view(np.int8)
        with np.errstate(all="ignore"):
            return sums_by_fold(layout.shifted(layout.shift), problem.sample.weights, others)[0]
