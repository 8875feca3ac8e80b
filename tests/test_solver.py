"""The solver against autograd, scikit-learn and a plain NumPy Newton method."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from conftest import softmax_data
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.special import logsumexp, softmax
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from softmax_regression import SoftmaxClassifier, SoftmaxClassifierCV
from softmax_regression.solver import Stopping, fit, kernels, layout, sampling, schedule
from softmax_regression.solver.curvature import Diagonal, PerClass, Shared
from softmax_regression.solver.hessian import Full
from softmax_regression.solver.objective import Objective
from softmax_regression.solver.rows import Rows
from softmax_regression.solver.track import Track


def all_rows(model):
    theta = np.column_stack([model.coef_, model.intercept_]).astype(float)
    return np.vstack([-theta, theta]) / 2 if len(theta) == 1 else theta


def value(theta, X, y, C, weights=1.0, l1_ratio=0.0):
    logits = X @ theta[:, :-1].T + theta[:, -1]
    losses = logsumexp(logits - logits[np.arange(len(y)), y][:, None], axis=1)
    W = np.diff(theta[:, :-1], axis=0) if len(theta) == 2 else theta[:, :-1]
    return (weights * losses).sum() + (
        l1_ratio * abs(W).sum() + (1 - l1_ratio) / 2 * (W**2).sum()
    ) / C


def gap(model, X, y, weights=None):
    """How much further an exact Newton method in NumPy gets from the model's answer."""
    X, weights = X.astype(float), np.ones(len(y)) if weights is None else weights
    theta, centre = all_rows(model), np.median(X, axis=0) * model.fit_intercept
    theta[:, -1] += theta[:, :-1] @ centre
    X = X - centre
    A, (k, width) = np.column_stack([X, np.full(len(y), model.fit_intercept)]), theta.shape
    ridge = np.tile(np.r_[np.ones(width - 1), 0], k) * (2 if k == 2 else 1) / model.C
    first = best = value(theta, X, y, model.C, weights)
    for _ in range(30):
        p = softmax(A @ theta.T, axis=1)
        gradient = (((p - np.eye(k)[y]) * weights[:, None]).T @ A).ravel() + ridge * theta.ravel()
        z = (p[:, :, None] * A[:, None]).reshape(len(y), -1)
        hessian = -(z.T * weights) @ z
        for c in range(k):
            own = slice(c * width, (c + 1) * width)
            hessian[own, own] = (A.T * weights * p[:, c] * np.delete(p, c, 1).sum(1)) @ A
        hessian += np.diag(ridge)
        scale = np.sqrt(hessian.diagonal()) + 1e-150
        step = np.linalg.solve(
            hessian / scale / scale[:, None] + 1e-13 * np.eye(len(scale)), gradient / scale
        )
        step = (step / scale).reshape(k, width)
        trials = [theta - length * (step - step.mean(0)) for length in (4, 1, 0.3, 0.01)]
        values = [value(trial, X, y, model.C, weights) for trial in trials]
        if min(values) >= best * (1 - 1e-12):
            break
        theta, best = trials[np.argmin(values)], min(values)
    return first / best - 1


@pytest.mark.parametrize("k", [2, 4])
def test_derivatives_match_autograd(k):
    X, y = softmax_data(40, 3, k)
    weights = np.random.default_rng(0).uniform(0, 2, 40)
    rows = Rows(X, y, k)
    objective, A = Objective(rows, weights[None], C=0.5), rows.take(slice(0, 40)).x
    theta, vector = torch.randn(
        2, 1, k, 4, dtype=torch.float64, generator=torch.Generator().manual_seed(0)
    )

    def f(theta):
        losses = torch.nn.functional.cross_entropy(
            A @ theta[0].T, torch.tensor(y), reduction="none"
        )
        return (
            losses @ torch.tensor(weights) + (2 if k == 2 else 1) * theta[..., :-1].square().sum()
        )

    point, hessian = objective.at(theta), torch.autograd.functional.hessian(f, theta)
    assert point.value == pytest.approx(float(f(theta)), rel=1e-12)
    torch.testing.assert_close(point.gradient, torch.autograd.functional.jacobian(f, theta))
    expected = torch.einsum("fkaglb,glb->fka", hessian, vector)
    torch.testing.assert_close(objective.hessian_product(point, vector), expected)
    torch.testing.assert_close(Full(objective, point).times(objective.ridge, vector), expected)


def test_the_reference_method_notices_an_unfinished_fit():
    X, y = softmax_data(300, 5, 3, signal=3)
    with pytest.warns(ConvergenceWarning, match="limit on iterations"):
        model = SoftmaxClassifier(max_iter=1).fit(X, y)
    assert gap(model, X, y) > 1e-3


TWISTS = ["scaled", "collinear", "offset", "outliers", "tiny class", "weights", "float32"]


@given(
    shape=st.sampled_from([(25, 60, 3), (200, 6, 2), (400, 12, 5), (3000, 20, 4), (6000, 4, 9)]),
    twists=st.sets(st.sampled_from(TWISTS)),
    exponent=st.integers(-4, 4),
    seed=st.integers(0, 1000),
)
def test_reaches_the_optimum_on_awkward_data(shape, twists, exponent, seed):
    (X, y), rng, (n, d, k) = softmax_data(*shape, seed), np.random.default_rng(seed), shape
    weights = None
    if "collinear" in twists:
        X[:, 0] = X[:, 1] + X[:, 2]
    if "outliers" in twists:
        X[rng.integers(n, size=3), rng.integers(d, size=3)] = [1e7, -1e5, 1e3]
    if "offset" in twists:
        X += 10 ** rng.uniform(0, 6, d)
    if "scaled" in twists:
        X *= 10 ** rng.uniform(-3, 3, d)
    if "tiny class" in twists:
        y[-1] = k
    if "weights" in twists:
        weights = rng.integers(0, 4, n).astype(float)
        weights[:k] = weights[-1] = 1
    if "float32" in twists:
        X = X.astype(np.float32)
    assert gap(SoftmaxClassifier(C=10.0**exponent).fit(X, y, weights), X, y, weights) < 1e-6


def test_a_saturated_outlier_does_not_end_the_fit_early():
    X, y = softmax_data(2000, 3, 2)
    direction = LogisticRegression().fit(X, y).coef_[0, 0]
    X[np.argmax(y == 1), 0] = 1e9 * np.sign(direction)
    assert gap(SoftmaxClassifier().fit(X, y), X, y) < 1e-6


@pytest.mark.parametrize("kind", [Diagonal, Shared, PerClass, Full])
@pytest.mark.parametrize("intercept", [True, False])
def test_every_curvature_model_leads_to_the_optimum(kind, intercept, monkeypatch):
    monkeypatch.setattr(schedule, "MODELS", (kind,))
    monkeypatch.setattr(schedule, "FIRST_BUDGET", math.inf)
    X, y = softmax_data(6000, 15, 4, signal=2)
    X = X + X[:, :1] + 1
    assert gap(SoftmaxClassifier(fit_intercept=intercept).fit(X, y), X, y) < 1e-6


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_many_blocks_and_no_memory_to_spare(dtype, monkeypatch):
    monkeypatch.setattr(layout, "BLOCK_ENTRIES", 2**13)
    monkeypatch.setattr(layout, "SPARE_BYTES", (0, 20_000))
    monkeypatch.setattr(layout, "PROBABILITY_BYTES", 0)
    X, y = softmax_data(5000, 10, 4)
    X = X.astype(dtype)
    plan = Rows(X, y, 4).but(like=torch.empty(0)).layout
    assert len(plan.spans) > 8 and plan.kept_rows < 100 < plan.probability_rows < 2000
    assert gap(SoftmaxClassifier().fit(X, y), X, y) < 1e-6


@pytest.mark.parametrize("k", [2, 3])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float64])
@pytest.mark.parametrize("rows", ["all", "most", "few", "shuffled"])
def test_rows_read_in_place_give_the_fit_of_their_copy(rows, dtype, k, monkeypatch):
    monkeypatch.setattr(layout, "BLOCK_ENTRIES", 2**14)
    monkeypatch.setattr(layout, "SPARE_BYTES", (0, 0))
    monkeypatch.setattr("softmax_regression.solver.rows.TWO_CLASS_FROM", 0)
    (X, y), rng = softmax_data(12_001, 15, k), np.random.default_rng(0)
    X = ((X + 5).clip(0) * np.arange(5, 20)).astype(dtype)
    index = np.flatnonzero(rng.random(len(y)) < {"all": 1, "few": 0.4}.get(rows, 0.9))
    index = rng.permutation(index) if rows == "shuffled" else index
    shift, scale = X.mean(0, float), 1 / X.std(0, float)
    mapped = Rows(X, y[index], k, index=None if rows == "all" else index, shift=shift, scale=scale)
    block = mapped.block(mapped.spans[1])
    assert (block.chosen is not None) == (rows == "most")
    solution, model = fit(mapped, None, 1.0, 0.0, Stopping()), SoftmaxClassifier()
    model.coef_, model.intercept_ = solution.weights, solution.intercepts
    assert gap(model, (X[index] - shift) * scale, y[index]) < 1e-6


@pytest.fixture
def passes(monkeypatch):
    """The number of rows in each pass for a gradient or a Hessian product."""
    counts = []

    def counted(method):
        return lambda self, *rest: counts.append(self.rows.count) or method(self, *rest)

    for name in ("_evaluate", "hessian_product"):
        monkeypatch.setattr(Objective, name, counted(getattr(Objective, name)))
    return counts


def test_a_start_from_a_sample_of_the_rows(passes, monkeypatch):
    X, y = softmax_data(120_000, 20, 3, signal=3)
    y[-2:] = 3
    assert gap(SoftmaxClassifier().fit(X, y), X, y) < 1e-6
    assert passes[0] < len(y) / 10
    with_sample = passes.count(len(y))
    passes.clear()
    monkeypatch.setattr(sampling, "THINNED_FROM", math.inf)
    SoftmaxClassifier().fit(X, y)
    assert with_sample < passes.count(len(y))


def test_a_search_with_rows_to_spare_costs_a_few_fits_and_finds_the_best_C(passes, monkeypatch):
    X, y = softmax_data(150_000, 20, 3)
    quick = SoftmaxClassifierCV().fit(X, y)
    assert passes[0] < len(y) / 10
    searching = sum(passes)
    passes.clear()
    SoftmaxClassifier(C=quick.C_).fit(X, y)
    assert searching < 4 * sum(passes)
    monkeypatch.setattr(sampling, "THINNED_FROM", math.inf)
    thorough = SoftmaxClassifierCV(Cs=np.append(np.logspace(-4, 2, 7), quick.C_)).fit(X, y)
    assert quick.scores_.max() == pytest.approx(thorough.scores_.max(), rel=1e-4)


def test_a_thousand_classes():
    X, y = softmax_data(4000, 6, 1000, signal=2)
    ours, theirs = (
        SoftmaxClassifier().fit(X, y),
        LogisticRegression(solver="newton-cg", tol=1e-8).fit(X, y),
    )
    assert value(all_rows(ours), X, y, 1) <= value(all_rows(theirs), X, y, 1) * (1 + 1e-6)


def test_no_penalty_where_an_optimum_exists():
    X, y = softmax_data(3000, 12, 4)
    X[:, 0] = X[:, 1]
    assert gap(SoftmaxClassifier(C=np.inf).fit(X, y), X, y) < 1e-6


def test_no_penalty_on_separable_data_says_so():
    X, y = load_iris(return_X_y=True)
    with pytest.warns(ConvergenceWarning, match="separable"):
        model = SoftmaxClassifier(C=np.inf).fit(X[:100], y[:100])
    assert model.score(X[:100], y[:100]) == 1


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array])
def test_sparse_input_gives_the_dense_answer(form, l1_ratio):
    X, y = softmax_data(600, 400, 3)
    X *= np.abs(X) > 1.8
    dense, stored = (
        SoftmaxClassifier(C=0.3, l1_ratio=l1_ratio).fit(data, y) for data in (X, form(X))
    )
    np.testing.assert_allclose(stored.predict_proba(form(X)), dense.predict_proba(X), atol=2e-3)


def test_sparse_input_is_never_made_dense():
    rng, n, d = np.random.default_rng(0), 100_000, 500_000  # 400 GB if it were
    y = rng.integers(2, size=n)
    columns = np.column_stack([y, rng.integers(2, d, n)]).ravel()
    X = sparse.csr_array((np.ones(2 * n), columns, np.arange(n + 1) * 2), (n, d))
    assert SoftmaxClassifier().fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("k", [2, 3, 4])
@pytest.mark.parametrize("l1_ratio", [0.5, 1])
def test_l1_matches_saga(k, l1_ratio):
    X, y = softmax_data(300, 20, k)
    ours = SoftmaxClassifier(C=0.1, l1_ratio=l1_ratio).fit(X, y)
    saga = LogisticRegression(
        alpha=10, l1_ratio=l1_ratio, solver="saga", tol=1e-9, max_iter=20_000, random_state=0
    ).fit(X, y)
    values = [value(all_rows(model), X, y, 0.1, l1_ratio=l1_ratio) for model in (ours, saga)]
    assert values[0] <= values[1] * (1 + 1e-6)
    assert (ours.coef_ == 0).any()
    np.testing.assert_array_equal(ours.coef_.any(0), saga.coef_.any(0))


@given(
    shape=st.sampled_from([(40, 300, 3), (300, 10, 2), (500, 30, 6), (4000, 25, 4)]),
    l1_ratio=st.sampled_from([0.3, 0.95, 1.0]),
    exponent=st.integers(-3, 2),
    seed=st.integers(0, 1000),
)
def test_l1_meets_the_optimality_conditions(shape, l1_ratio, exponent, seed):
    X, y = softmax_data(*shape, seed)
    X, C = X + X[:, :1], 10.0**exponent
    exact = SoftmaxClassifier(C=C, l1_ratio=l1_ratio, tol=1e-13).fit(X, y)
    residuals = (exact.predict_proba(X) - np.eye(shape[2])[y])[:, -len(exact.coef_) :]
    smooth = C * residuals.T @ X + (1 - l1_ratio) * exact.coef_
    zero = exact.coef_ == 0
    assert (np.abs(smooth[zero]) <= l1_ratio + 1e-3).all()
    np.testing.assert_allclose(smooth[~zero], -l1_ratio * np.sign(exact.coef_[~zero]), atol=1e-3)
    default = SoftmaxClassifier(C=C, l1_ratio=l1_ratio).fit(X, y)
    values = [value(all_rows(model), X, y, C, l1_ratio=l1_ratio) for model in (default, exact)]
    assert values[0] <= values[1] * (1 + 1e-6)


def test_a_path_falls_back_where_a_far_row_spoils_its_guess():
    X, y = softmax_data(500, 4, 3)
    track, hasty = Track(Objective(Rows(X, y, 3), None, 1.0)), Stopping(5e-4, 0, hasty=True)
    last = track.move_to(1.0, replace(hasty, max_iter=20))
    track.visited = [(1.0, -50 * last.theta)]
    assert track.move_to(2.0, hasty).value < last.value


@pytest.mark.parametrize("capability", ["AVX2", "AVX512"])
@pytest.mark.parametrize("threads", [1, 2, 7, 64])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_every_route_of_a_product_gives_numpys(capability, threads, dtype, monkeypatch):
    monkeypatch.setattr(kernels, "CAPABILITY", capability)
    monkeypatch.setattr(kernels, "ONEDNN_FROM", 0)
    monkeypatch.setattr(kernels, "BY_THREAD_FROM", 0)
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    rng = np.random.default_rng(0)
    x = rng.normal(size=(46, 9))
    for right in (x, x.T, np.asfortranarray(x), x[:, ::2]):
        left = rng.normal(size=(2, 3, len(right) + 1))[..., :-1]
        result = kernels.product(torch.tensor(left, dtype=dtype), torch.from_numpy(right).to(dtype))
        np.testing.assert_allclose(result, left @ right, atol=1e-5)
