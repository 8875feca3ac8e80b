"""Fits that once ended above the optimum without a word, and callers' settings of torch."""

import importlib.util
import sys

import numpy as np
import pytest
import torch
from conftest import ROOT, softmax_data
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from softmax_regression import SoftmaxClassifier
from softmax_regression.solver import Rows
from softmax_regression.solver.objective import Objective
from softmax_regression.solver.precision import NOISE

_spec = importlib.util.spec_from_file_location("fuzz", ROOT / "benchmarks/fuzz.py")
fuzz = sys.modules["fuzz"] = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(fuzz)


def three_classes(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(300, 4))
    return X, (X[:, :3] + rng.gumbel(size=(300, 3))).argmax(1), rng


def assert_optimal(problem):
    model, warning = fuzz.fitted(problem)
    assert warning is None
    with np.errstate(all="ignore"):
        assert fuzz.gap(problem, model) < 1e-6
    return model


def test_a_slice_of_the_fuzzer_finds_no_silent_miss(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["fuzz.py", "--count", "60"])
    assert fuzz.main() == 0
    assert int(capsys.readouterr().out.split()[0]) >= 57  # warning always would pass, too


HARD_SEEDS = """2336 3252 3313 4360 5330 5738 6204 9422 10319 11787 13124 15411 15678 19703 19803
    20155 23770 27374 28178 32844 35273 45181 50701 55852 56430
    58942 61301 67857 81012"""


@pytest.mark.parametrize("seed", HARD_SEEDS.split())
def test_problems_on_which_the_fuzzer_once_found_a_miss(seed, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["fuzz.py", "--first", seed, "--count", "1"])
    assert fuzz.main() == 0


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_the_fuzzer_notices_an_unfinished_fit(l1_ratio):
    X, y, _ = three_classes(0)
    with pytest.warns(ConvergenceWarning):
        model = SoftmaxClassifier(max_iter=2, l1_ratio=l1_ratio).fit(X, y)
    assert fuzz.gap(fuzz.Problem(X, y, np.ones(300), l1_ratio=l1_ratio), model) > 1e-5


@pytest.mark.parametrize("route", list(fuzz.ROUTES))
def test_a_timestamp_in_a_sparse_matrix(route):
    X, y, _ = three_classes(0)
    X[:, 0] += 1.7e9
    model = assert_optimal(fuzz.Problem(X, y, np.ones(300), is_sparse=True, route=route))
    np.testing.assert_array_equal(model.predict(X), SoftmaxClassifier().fit(X, y).predict(X))


@pytest.mark.parametrize("route", ["as it comes", "large"])
@pytest.mark.parametrize("seed", range(4))
def test_a_common_offset_without_an_intercept(seed, route):
    X, y, _ = three_classes(seed)
    assert_optimal(fuzz.Problem(X + 1e7, y, np.ones(300), intercept=False, route=route))


@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize("difference", [1e-5, 1e-7, 1e-9])
def test_nearly_collinear_columns_and_extreme_weights_without_a_penalty(difference, is_sparse):
    X, y, rng = three_classes(1)
    X[:, 1] = X[:, 2] + difference * X[:, 1]
    weights = 10 ** rng.uniform(-3, 3, 300)
    assert_optimal(fuzz.Problem(X, y, weights, np.inf, is_sparse=is_sparse, route="large"))


def test_the_lasso_on_every_level_of_several_categories():
    """Its faces are singular, which once cost hundreds of passes."""
    rng = np.random.default_rng(0)
    X = np.hstack([np.eye(size)[rng.integers(size, size=3000)] for size in (2, 3, 5, 12)])
    y = (X @ rng.normal(size=(22, 4)) + rng.gumbel(size=(3000, 4))).argmax(1)
    assert_optimal(fuzz.Problem(X, y, np.ones(3000), l1_ratio=1.0))


def test_the_penalty_of_a_million_weights_is_within_float32s_noise():
    X = sparse.eye_array(50, 500_000, format="csr")
    rows = Rows(X, np.arange(50) % 8, 8).but(like=torch.empty(0))
    theta = rows.zeros().fill_(1e-4)
    theta[..., :64] = 1
    point = Objective(rows, None, 1.0).at(theta)
    expected = theta[..., :-1].double().square().sum().item()
    assert point.size == pytest.approx(expected, rel=NOISE[torch.float32])


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_deterministic_algorithms_change_nothing(form, l1_ratio):
    X, y = softmax_data(3000, 50, 4)
    X, model = form(X * (np.abs(X) > 1.5)), SoftmaxClassifier(l1_ratio=l1_ratio)
    expected = model.fit(X, y).coef_
    torch.use_deterministic_algorithms(True)
    try:
        np.testing.assert_array_equal(model.fit(X, y).coef_, expected)
    finally:
        torch.use_deterministic_algorithms(False)


def test_a_field_of_a_structured_array():
    X, y = softmax_data(200, 3, 3)
    records = np.zeros(200, [("flag", "u1"), ("x", "f8", 3)])
    records["x"] = X
    fits = [SoftmaxClassifier().fit(data, y).coef_ for data in (X, records["x"])]
    np.testing.assert_allclose(*fits, atol=1e-9)


def test_a_callers_lower_precision_is_set_aside_and_put_back(monkeypatch):
    X, y = softmax_data(5000, 40, 4)
    expected, seen = SoftmaxClassifier().fit(X, y).coef_, set()
    evaluate, matmul = Objective._evaluate, torch.backends.mkldnn.matmul

    def watched(*arguments):
        seen.add((matmul.fp32_precision, torch.is_autocast_enabled("cpu")))
        return evaluate(*arguments)

    monkeypatch.setattr(Objective, "_evaluate", watched)
    before, matmul.fp32_precision = matmul.fp32_precision, "bf16"
    try:
        with torch.autocast("cpu"):
            np.testing.assert_array_equal(SoftmaxClassifier().fit(X, y).coef_, expected)
        assert seen == {("ieee", False)} and matmul.fp32_precision == "bf16"
    finally:
        matmul.fp32_precision = before


def test_an_optimum_that_float64_weights_cannot_hold_gives_a_warning():
    X, y, _ = three_classes(0)
    X[:, 1] = X[:, 2] + 1e-7 * X[:, 1]
    with pytest.warns(ConvergenceWarning, match="too far from zero"):
        SoftmaxClassifier(C=np.inf).fit(X + 1e7, y)


@pytest.mark.parametrize("seed", range(3))
def test_a_lasso_on_correlated_columns_stays_in_float32(seed, monkeypatch):
    X, y = softmax_data(2000, 400, 5, seed, signal=4)
    mix = np.linalg.qr(np.random.default_rng(seed).normal(size=(400, 400)))[0]
    X = X * np.arange(1, 401) ** -0.7 @ mix
    X = (X / X.std(0)).astype(np.float32)
    dtypes, at = set(), Objective.at

    def recording(self, theta):
        dtypes.add(theta.dtype)
        return at(self, theta)

    monkeypatch.setattr(Objective, "at", recording)
    SoftmaxClassifier(C=0.1, l1_ratio=1).fit(X, y)
    assert dtypes == {torch.float32}
