"""Sparse paths use single precision and rough drafts, which must never show in an answer."""

import threading

import numpy as np
import pytest
from scipy.sparse import csc_array

from solvers.design.factored import FactoredGram
from solvers.engines import continuation, least_squares, restriction, screening, separation
from solvers.kernels import momentum, parallel
from solvers.kernels.parallel import parallel_map
from solvers.penalties import sweeper
from tests.solvers.problems import draw, kkt, request

NAMES = [f"x{j}" for j in range(400)]
# What the columns are multiplied by, what is added to one of them, and the request's fields.
SPOILS = {
    "plain": (1, 0, {}),
    "tight": (1, 0, {"tolerance": 1e-10}),
    "inexact bounds": (1, 0, {"bounds": dict.fromkeys(NAMES, (-0.1, 0.1))}),
    "signs": (1, 0, {"bounds": dict.fromkeys(NAMES, (0, None))}),
    "large mean": (1, 1e3, {}),
    "tiny": (1e-25, 0, {"standardize": False, "intercept": False}),
    "huge": (1e25, 0, {"standardize": False}),
}


def sparse_path(post, X, y, family, **fields):
    body, (rows, cols) = request(X, y, family, **fields), X.nonzero()
    cells = {"shape": X.shape, "rows": rows.tolist(), "cols": cols.tolist(), "values": X[rows, cols].tolist()}
    path = post("/v1/path", {"n_lambdas": 30, **body, "data": {"X": cells, "y": y.tolist()}})
    return path, kkt(body, path, family)


def sparse_draw(seed, family):
    X, y = draw(seed, 150, 400, family, 0.0)
    X[:, 3:] *= np.random.default_rng(seed).random((150, 397)) < 0.1
    return X, y


@pytest.fixture
def precisions(monkeypatch):
    """Those of all sweeps, which are made to run on these small tables."""
    for engine in (least_squares, restriction):
        monkeypatch.setattr(engine, "suits_sweeps", lambda design, penalty, *_: len(penalty.lower) > 5)
    monkeypatch.setattr("solvers.engines.quadratic.has_sparse_gram", lambda design: False)
    seen, descend = set(), momentum.descend
    monkeypatch.setattr(
        momentum, "descend", lambda *given: seen.add(given[0].data.dtype.name) or descend(*given)
    )
    return seen


@pytest.mark.parametrize("family", ["gaussian", "logit", "poisson", "multinomial"])
@pytest.mark.parametrize("spoil", SPOILS)
def test_swept_paths_meet_their_tolerance(post, precisions, family, spoil):
    X, y = sparse_draw(len(family), family)
    scale, shift, fields = SPOILS[spoil]
    X[:, 1] += shift
    path, recomputed = sparse_path(post, scale * X, y, family, **fields)
    assert path["converged"]
    assert recomputed.max() <= fields.get("tolerance", 1e-4)
    exact = spoil in ("tiny", "huge") or (spoil == "tight" and family != "gaussian")
    assert ("float32" in precisions) != exact


@pytest.mark.parametrize("family", ["gaussian", "logit"])
def test_double_precision_takes_over_where_single_falls_short(post, precisions, monkeypatch, family):
    monkeypatch.setattr(sweeper, "MOST_SINGLE", sweeper.BATCH)
    path, recomputed = sparse_path(post, *sparse_draw(0, family), family, tolerance=2e-6)
    assert precisions == {"float32", "float64"}
    assert path["converged"] and recomputed.max() <= 2e-6


def test_a_lambda_that_single_precision_holds_up_gets_double(post, precisions, monkeypatch):
    """Here its sweeps claim to converge, but leave an error that only Newton's method can see."""
    descend = sweeper.Sweeper._descend

    def coarsely(self, window, *task):
        converged = descend(self, window, *task)
        window.rows = window.rows * (
            1 + 0.01 * np.sin(1e6 * window.rows) * (window.motion.images.dtype == np.float32)
        )
        return converged

    monkeypatch.setattr(sweeper.Sweeper, "_descend", coarsely)
    path, recomputed = sparse_path(post, *sparse_draw(0, "logit"), "logit")
    assert precisions == {"float32", "float64"}
    assert path["converged"] and recomputed.max() <= 1e-4


@pytest.mark.parametrize("family", ["logit", "poisson", "multinomial"])
@pytest.mark.parametrize("aim", [1e-2, 0.5])
def test_drafted_blocks_are_finished(post, precisions, monkeypatch, family, aim):
    """So rough a draft as the second hides newcomers. The answer never depends on a free core."""
    monkeypatch.setattr("solvers.engines.loss.CORES", 2)
    for name, value in {"DRAFTED": 0, "DRAFT_AIM": aim}.items():
        monkeypatch.setattr(screening, name, value)
    X, y = sparse_draw(1, family)
    answers, pairs = [], []
    for order in (1, -1):

        def in_turn(call, steps, order=order):
            pairs.append(steps)
            return [call(step) for step in steps[::order]][::order]

        monkeypatch.setattr(screening, "parallel_map", in_turn)
        answers.append(sparse_path(post, X, y, family, n_lambdas=70)[0])
    monkeypatch.setattr(screening, "parallel_map", parallel_map)
    path, recomputed = sparse_path(post, X, y, family, n_lambdas=70)
    assert pairs and answers == [path, path]
    assert path["converged"] and len(path["lambdas"]) == 70
    assert recomputed.max() <= 1e-4


def test_nearly_equal_columns_do_not_stall_sweeps(post, precisions, monkeypatch):
    """Heavy tails make columns that one row dominates. No factor of the whole may come to the rescue."""
    monkeypatch.setattr(sweeper, "MOST_FORMED", 0)
    monkeypatch.setattr(sweeper, "PATIENCE", (400, 400))
    random = np.random.default_rng(0)
    X = np.exp(3 * random.normal(size=(500, 700))) * (random.random((500, 700)) < 0.01)
    X = X[:, X.any(axis=0)]
    path, recomputed = sparse_path(
        post, X, X[:, :50].sum(axis=1) ** 0.2 + random.normal(size=500), "gaussian"
    )
    assert path["converged"] and recomputed.max() <= 1e-4


@pytest.mark.parametrize("family", ["gaussian", "logit"])
def test_momentum_takes_sweeps_to_a_fit_that_nearly_interpolates(post, precisions, monkeypatch, family):
    """Without it they take thousands. No factor may come to the rescue."""
    for name, value in {"MOST_FORMED": 0, "MOST_SINGLE": 0, "PATIENCE": (4800, 4800)}.items():
        monkeypatch.setattr(sweeper, name, value)
    monkeypatch.setattr("solvers.path.problem.needs_screening", lambda size, n: True)
    random = np.random.default_rng(0)
    X = 1.0 * random.poisson(0.05 * random.lognormal(0, 0.7, size=(500, 1)), size=(500, 500))
    y = X[:, :20] @ random.normal(size=20) + random.logistic(size=500)
    y = y if family == "gaussian" else 1.0 * (y > 0)
    path, recomputed = sparse_path(post, X, y, family, lambda_min_ratio=1e-4)
    assert precisions and path["converged"] and recomputed.max() <= 1e-4


def test_sweeps_that_circle_a_hidden_factor_change_their_order(post, precisions, monkeypatch):
    """A few full rows have loadings of both signs, which cancel in the sum of the columns."""
    for name, value in {"MOST_FORMED": 0, "FEW": 1, "PATIENCE": (200, 200)}.items():
        monkeypatch.setattr(sweeper, name, value)
    monkeypatch.setattr("solvers.path.problem.needs_screening", lambda size, n: True)
    random = np.random.default_rng(0)
    X = random.normal(size=(1000, 300)) * (random.random((1000, 300)) < 0.02)
    X[:10] = np.outer(random.normal(size=10), random.choice([-1, 1], 300))
    method = {"name": "elastic_net", "l1_ratio": 0.01}
    path, recomputed = sparse_path(post, X, random.normal(size=1000), "gaussian", method=method)
    assert precisions and path["converged"] and recomputed.max() <= 1e-4


@pytest.mark.parametrize("copies", [20, 40])
def test_a_violation_that_each_sweep_leaves_behind_is_removed(post, precisions, copies):
    """Each copy of a column takes a small step, and together they leave more than any of them met."""
    X, y = sparse_draw(0, "multinomial")
    X[:, -copies:] = X[:, [0]]
    method = {"name": "elastic_net", "l1_ratio": 0.9}
    path, recomputed = sparse_path(post, X, y, "multinomial", method=method, tolerance=1e-8)
    assert path["converged"] and recomputed.max() <= 1e-8


def test_bounded_ridge_converges_on_far_more_sparse_columns_than_rows(post):
    random = np.random.default_rng(0)
    X = (random.normal(size=(40, 4300)) + random.normal(size=(40, 1))) * (random.random((40, 4300)) < 0.1)
    X[-1] = X[0]
    X, y = X[:, X.any(axis=0)], random.poisson(2, 40).astype(float)
    bounds = {f"x{j}": (-0.001, 0.003) for j in range(0, X.shape[1], 3)}
    path, recomputed = sparse_path(post, X, y, "poisson", method="ridge", bounds=bounds, n_lambdas=8)
    assert path["converged"] and recomputed.max() <= 1e-4


def test_padded_columns_hold_nothing_unwritten():
    """Casting stray bytes to single precision can overflow, which numpy would warn of in the log."""
    factors = FactoredGram.of(csc_array([[0.0, 1.0, 0.0], [0.0, 2.0, 0.0]]), np.zeros((3, 0))).factors
    assert factors.data.tolist() == [1.0, 2.0, 0.0, 0.0]


@pytest.mark.parametrize("family", ["gaussian", "logit"])
def test_columns_with_a_strong_common_factor_are_swept_in_random_orders(
    post, precisions, monkeypatch, family
):
    """As counts of words all grow with a document's length. The answer is still the same every time."""
    orders, descend = set(), momentum.descend
    monkeypatch.setattr(momentum, "descend", lambda *given: orders.add(given[1].order[0]) or descend(*given))
    random = np.random.default_rng(0)
    X = 1.0 * random.poisson(0.05 * random.lognormal(0, 1.2, size=(300, 1)), size=(300, 400))
    X = X[:, X.any(axis=0)]
    y = X @ random.normal(size=X.shape[1]) + random.logistic(size=300)
    y = y if family == "gaussian" else 1.0 * (y > 0)
    monkeypatch.setattr(sweeper, "SHUFFLED", 3.0)
    path, recomputed = sparse_path(post, X, y, family)
    assert len(orders) > 10 and path == sparse_path(post, X, y, family)[0]
    assert path["converged"] and recomputed.max() <= 1e-4


def test_the_norm_ratio_sees_the_gap_between_nearly_equal_columns(post):
    random = np.random.default_rng(0)
    X = random.normal(size=(3000, 620)) * (random.random((3000, 620)) < 0.02)
    X[:, 300] = X[:, 1] * (1 + 1e-4 * random.normal(size=3000))
    y = 1.0 * random.poisson(np.exp(1 + 0.2 * X[:, 0]))
    path = sparse_path(post, X, y, "poisson", n_lambdas=4, lambda_min_ratio=0.1, standardize=False)[0]
    Z, b = np.column_stack([np.ones(3000), X]), np.append(1.0, np.zeros(620))
    for _ in range(7):
        mean = np.exp(Z @ b)
        b += np.linalg.solve(Z.T * mean @ Z, Z.T @ (y - mean))
    shrunk = sum(abs(each[-1]) for each in path["coefficients"].values())
    assert path["norm_ratio"][-1] == pytest.approx(shrunk / np.abs(b[1:]).sum(), rel=1e-3)


@pytest.mark.parametrize("culprit", [None, "one", "its opposite", "a difference"])
def test_sweeps_tell_a_flat_row_from_a_separation(post, monkeypatch, culprit):
    """One row is far out along a true effect, and so is predicted perfectly by a finite fit."""
    monkeypatch.setattr("solvers.design.sparsity.MOST_DENSE", 10)
    monkeypatch.setattr("solvers.design.sparsity.gram_outweighs", lambda *_: True)
    monkeypatch.setattr(separation, "MANY", 10)
    random = np.random.default_rng(0)
    X = random.normal(size=(2000, 40)) * (random.random((2000, 40)) < 0.1)
    X[0, 0] = 50
    y = 1.0 * (2 * X[:, 0] + random.logistic(size=2000) > 0)
    marked = y * (random.random(2000) < 0.3)
    X[:, 7] = {None: X[:, 7], "one": marked, "its opposite": 1 - marked, "a difference": X[:, 8] + marked}[
        culprit
    ]
    if not culprit:
        monkeypatch.setattr(separation, "_flat_coefficients", None)
    ratios = sparse_path(post, X, y, "logit", n_lambdas=4)[0]["norm_ratio"]
    assert ratios[-1] == (None if culprit else pytest.approx(1, abs=0.01))


@pytest.mark.parametrize("family", ["gaussian", "logit", "poisson", "multinomial"])
def test_a_path_cut_in_two_is_the_whole_path(post, precisions, monkeypatch, family):
    for name, value in {"MOST_DENSE": 10, "gram_outweighs": lambda *_: True}.items():
        monkeypatch.setattr(f"solvers.design.sparsity.{name}", value)
    X, y = draw(0, 900, 60, family, 0.0)
    X *= np.random.default_rng(0).random(X.shape) < 0.2
    cuts, paths = [], []
    monkeypatch.setattr(
        continuation, "parallel_map", lambda *given, **how: cuts.append(1) or parallel_map(*given, **how)
    )
    for cores in (1, 2):
        monkeypatch.setattr("solvers.engines.loss.CORES", cores)
        path, recomputed = sparse_path(post, X, y, family, n_lambdas=50)
        assert path["converged"] and recomputed.max() <= 1e-4 and len(cuts) == cores - 1
        paths.append(path["deviance_explained"])
    assert paths[0] == pytest.approx(paths[1], abs=1e-4)


@pytest.mark.parametrize("classes", [2, 3, 6])
@pytest.mark.parametrize("share", [0.0, 0.4, 1.0])
def test_siblings_move_to_their_least_penalty(classes, share):
    random = np.random.default_rng(classes)
    b, weights = random.uniform(-1, 3, (classes, 8)), random.gamma(2, size=classes)
    terms = share * weights, (1 - share) * weights, np.full(classes, -2.0), np.full(classes, 3.0)
    sweeper.sweeps.recentre(np.arange(classes)[None], terms, moved := b.copy())
    assert np.diff(moved, axis=0) == pytest.approx(np.diff(b, axis=0))
    assert moved.min() >= -2 and moved.max() <= 3

    def penalty(b):
        return terms[0] @ np.abs(b) + terms[1] @ b**2 / 2

    shifts = np.linspace(b.max(axis=0) - 3, b.min(axis=0) + 2, 2000)
    assert (penalty(moved) <= np.min([penalty(b - shift) for shift in shifts], axis=0) + 1e-12).all()


def test_a_core_that_falls_idle_joins_lasting_work(monkeypatch):
    """The two halves wait for each other, so they end only if they run side by side."""
    monkeypatch.setattr(parallel, "_spare", spare := parallel._Spare(1))
    started, together = threading.Event(), threading.Barrier(2, timeout=20)

    def half(position):
        started.set()
        together.wait()
        return position

    jobs = [lambda: parallel_map(half, [0, 1], lasting=True), lambda: started.wait(20)]
    assert parallel_map(lambda job: job(), jobs) == [[0, 1], True]
    assert spare.count == 1
    spare.count = 0
    assert parallel_map(abs, [-1, -2], lasting=True) == [1, 2]
    assert spare.count == 0
