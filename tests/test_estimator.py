import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from conftest import softmax_data
from scipy import sparse
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, GroupKFold, StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from softmax_regression import SoftmaxClassifier, SoftmaxClassifierCV
from softmax_regression.solver import stratified_folds


def exact(C=1.0, **options):
    return LogisticRegression(alpha=1 / C, solver="newton-cholesky", tol=1e-12, **options)


@parametrize_with_checks([SoftmaxClassifier(), SoftmaxClassifierCV()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("k", [2, 3])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"C": 0.02},
        {"fit_intercept": False},
        {"class_weight": "balanced"},
        {"class_weight": {"a": 3}},
    ],
)
def test_same_attributes_and_outputs_as_logistic_regression(k, options):
    X, y = softmax_data(200, 4, k)
    X, y, weights = X + 3, np.array(list("abc"))[y], np.arange(200) % 4
    ours, theirs = (
        model.fit(X, y, weights) for model in (SoftmaxClassifier(**options), exact(**options))
    )
    for name in ("coef_", "intercept_"):
        np.testing.assert_allclose(
            getattr(ours, name), getattr(theirs, name), rtol=1e-4, atol=1e-4, strict=True
        )
    for name in ("predict_proba", "predict_log_proba", "decision_function"):
        np.testing.assert_allclose(
            getattr(ours, name)(X), getattr(theirs, name)(X), rtol=1e-4, atol=1e-4, strict=True
        )
    np.testing.assert_array_equal(ours.predict(X), theirs.predict(X))
    assert ours.n_iter_.shape == theirs.n_iter_.shape


def test_takes_frames_and_tensors():
    X, y = softmax_data(100, 3, 3)
    expected = SoftmaxClassifier().fit(X, y).predict_proba(X)
    tensor = torch.tensor(X, requires_grad=True)
    for data, labels in [
        (pd.DataFrame(X, columns=list("uvw")), pd.Series(y)),
        (pl.DataFrame(X), y),
        (tensor, torch.tensor(y)),
        (X[::-1].copy()[::-1], list(y)),
    ]:
        np.testing.assert_allclose(
            SoftmaxClassifier().fit(data, labels).predict_proba(data), expected, atol=1e-9
        )


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize(
    "model", [SoftmaxClassifier(), SoftmaxClassifier(l1_ratio=1, C=1e-6), SoftmaxClassifierCV()]
)
def test_one_bad_value_among_many_is_named(model, bad):
    X, y = softmax_data(9000, 8, 3)
    spoilt = X.copy()
    spoilt[8765, 5] = bad
    with pytest.raises(ValueError, match=r"Input X contains (NaN|infinity)"):
        model.fit(spoilt, y)
    with pytest.raises(ValueError, match=r"Input X contains (NaN|infinity)"):
        model.fit(X, y).predict_proba(spoilt)


def test_repeats_exactly_and_leaves_the_caller_alone():
    X, y = softmax_data(8000, 30, 4)
    X, weights = X.astype(np.float32), np.ones(8000)
    copies = [array.copy() for array in (X, y, weights)]
    torch_state, numpy_state, threads = (
        torch.get_rng_state(),
        np.random.get_state()[1],
        torch.get_num_threads(),
    )
    first = SoftmaxClassifierCV().fit(X, y, weights)
    with torch.autocast("cpu"):
        second = SoftmaxClassifierCV().fit(X, y, weights)
    np.testing.assert_array_equal(first.coef_, second.coef_)
    assert all(map(np.array_equal, copies, (X, y, weights), strict=True))
    assert torch.equal(torch_state, torch.get_rng_state())
    assert np.array_equal(numpy_state, np.random.get_state()[1])
    assert torch.get_num_threads() == threads and torch.is_grad_enabled()


@pytest.mark.parametrize("k", [2, 3])
def test_warm_start_resumes(k):
    X, y = softmax_data(300, 5, k)
    model = SoftmaxClassifier(warm_start=True).fit(X + 100, y)
    assert model.n_iter_[0] > 2
    assert model.fit(X + 100, y).n_iter_[0] == 1


def test_in_a_pipeline_a_grid_search_and_a_pickle():
    X, y = load_iris(return_X_y=True)
    grid = {"softmaxclassifier__C": [1e-3, 10]}
    search = GridSearchCV(make_pipeline(StandardScaler(), SoftmaxClassifier()), grid).fit(X, y)
    assert search.best_params_ == {"softmaxclassifier__C": 10}
    assert pickle.loads(pickle.dumps(search)).score(X, y) > 0.95


@pytest.mark.parametrize("cv", [StratifiedKFold(4), GroupKFold(3)])
def test_cv_scores_match_scikit_learn(cv):
    X, y = softmax_data(200, 25, 3)
    groups = np.arange(200) % 7 if isinstance(cv, GroupKFold) else None
    model = SoftmaxClassifierCV(Cs=np.logspace(-3, 3, 13), cv=cv).fit(X, y, groups=groups)
    expected = [
        cross_val_score(exact(C=C), X, y, cv=cv, groups=groups, scoring="neg_log_loss")
        for C in np.logspace(-3, 3, 13)
    ]
    assert 3 < len(model.Cs_) < 13
    np.testing.assert_allclose(model.scores_.T, expected[: len(model.Cs_)], rtol=5e-3)
    assert np.logspace(-3, 3, 13)[np.mean(expected, axis=1).argmax()] == model.C_
    np.testing.assert_allclose(model.coef_, exact(C=model.C_).fit(X, y).coef_, atol=1e-4)


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("scale", [1e-5, 1e5])
def test_the_range_of_C_follows_the_data(scale, l1_ratio):
    X, y = softmax_data(1200, 30, 3)
    losses = [
        log_loss(
            y[200:],
            SoftmaxClassifierCV(l1_ratio=l1_ratio)
            .fit(X[:200] * s, y[:200])
            .predict_proba(X[200:] * s),
        )
        for s in (1, scale)
    ]
    assert losses[1] == pytest.approx(losses[0], rel=0.01)


def test_skipping_decades_does_not_miss_the_best_C_of_a_long_category():
    rng = np.random.default_rng(0)
    levels, numbers = rng.integers(600, size=3000), rng.normal(size=(3000, 5))
    logits = numbers @ rng.normal(size=(5, 3)) + 0.5 * rng.normal(size=(600, 3))[levels]
    y = (logits + rng.gumbel(size=logits.shape)).argmax(1)
    X = sparse.hstack([numbers, sparse.eye_array(600, format="csr")[levels]], "csr")
    every_step = SoftmaxClassifierCV(Cs=np.logspace(-4, 2, 13)).fit(X, y)
    np.testing.assert_allclose(SoftmaxClassifierCV().fit(X, y).C_, every_step.C_)


def test_cv_with_a_class_of_one_row_separable_classes_and_two_rows():
    X, y = load_iris(return_X_y=True)
    y[0] = 7
    model = SoftmaxClassifierCV().fit(X[:100], y[:100])
    assert model.classes_.tolist() == [0, 1, 7] and np.isfinite(model.C_)
    assert model.score(X[1:100], y[1:100]) == 1
    assert SoftmaxClassifierCV().fit([[0.0], [1.0]], [0, 1]).predict([[-1], [2]]).tolist() == [0, 1]


def test_folds_are_stratified_and_large_data_gets_one():
    y = np.repeat([0, 1, 2], [50, 10, 5])
    folds = list(stratified_folds(y, None, seed=1))
    assert [np.bincount(y, held).tolist() for _, held in folds] == [[10, 2, 1]] * 5
    assert all((train + held == 1).all() for train, held in folds)
    assert len(SoftmaxClassifierCV().fit(*softmax_data(60_000, 2, 3)).scores_) == 1


def test_a_missing_device_is_a_clear_error():
    with pytest.raises(ValueError, match="device 'cuda:99' is not available"):
        SoftmaxClassifier(device="cuda:99").fit(*softmax_data(20, 2, 2))


@pytest.mark.parametrize(
    "model", [SoftmaxClassifier(), SoftmaxClassifier(l1_ratio=1), SoftmaxClassifierCV()]
)
def test_a_class_without_weight_is_never_predicted(model):
    X, y = softmax_data(3000, 20, 4)
    p = model.fit(X, y, sample_weight=y != 3).predict_proba(X)
    C = getattr(model, "C_", 1.0)
    without = SoftmaxClassifier(C=C, l1_ratio=model.l1_ratio).fit(X[y != 3], y[y != 3])
    assert p[:, 3].max() < 1e-6
    np.testing.assert_allclose(p[:, :3], without.predict_proba(X), atol=2e-3)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "model", [SoftmaxClassifier(), SoftmaxClassifier(l1_ratio=1, C=0.05), SoftmaxClassifierCV()]
)
def test_the_estimators_on_a_gpu(model, form):
    X, y = softmax_data(8000, 300, 5)
    on_cpu, on_gpu = (
        model.set_params(device=device).fit(form(X), y).predict_proba(X)
        for device in ("cpu", "cuda")
    )
    np.testing.assert_allclose(on_gpu, on_cpu, atol=2e-3)
