"""Code written for scikit-learn 1.10's two estimators, run against both theirs and ours."""

import numpy as np
import pytest
import torch
from conftest import softmax_data
from scipy import sparse
from sklearn import clone, config_context
from sklearn.callback import ScoringMonitor
from sklearn.callback._testing.callbacks import RecordingCallback, StopFitCallback
from sklearn.datasets import load_iris, make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.metrics import log_loss
from sklearn.model_selection import GroupKFold, KFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from softmax_regression import SoftmaxClassifier, SoftmaxClassifierCV

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


def test_alpha_and_C_are_one_penalty():
    X, y = softmax_data(200, 4, 3)
    theirs = LogisticRegression(alpha=20, solver="newton-cholesky", tol=1e-12).fit(X, y)
    for options in ({"alpha": 20, "solver": "saga", "n_jobs": -1}, {"C": 0.05}):
        ours = SoftmaxClassifier(**options).fit(X, y)
        np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-5)
    np.testing.assert_array_equal(
        SoftmaxClassifier(alpha=0).fit(X, y).coef_, SoftmaxClassifier(C=np.inf).fit(X, y).coef_
    )
    with pytest.raises(ValueError, match="not both"):
        SoftmaxClassifier(alpha=2, C=2).fit(X, y)
    with pytest.raises(ValueError, match="not both"):
        SoftmaxClassifierCV(alphas=[2], Cs=[2]).fit(X, y)


def test_takes_all_of_their_parameters():
    X, y = softmax_data(100, 3, 3)
    for ours, theirs in [
        (SoftmaxClassifier, LogisticRegression),
        (SoftmaxClassifierCV, LogisticRegressionCV),
    ]:
        fitted, expected = ours(**theirs().get_params()).fit(X, y), theirs().fit(X, y)
        attributes = {name for name in vars(expected) if name[-1] == "_" and name[0] != "_"}
        assert attributes <= set(vars(fitted))


@pytest.mark.parametrize("k", [2, 3])
@pytest.mark.parametrize(
    "options",
    [
        {"scoring": "neg_log_loss"},
        {"scoring": "neg_brier_score", "class_weight": "balanced"},
        {"scoring": "neg_log_loss", "refit": False, "fit_intercept": False},
        {"scoring": "neg_log_loss", "l1_ratios": [0.9, 0.2], "solver": "newton-cd-gram"},
        {"scoring": "neg_log_loss", "use_legacy_attributes": True},
    ],
)
def test_the_search_has_their_attributes(k, options):
    X, y = softmax_data(150, 8, k)
    options = {"alphas": [3, 300, 0.1, 30], "tol": 1e-10, "solver": "newton-cholesky"} | options
    ours, theirs = (
        search(cv=3, **options).fit(X, y) for search in (SoftmaxClassifierCV, LogisticRegressionCV)
    )
    for name in [
        "alpha_",
        "alphas_",
        "C_",
        "Cs_",
        "l1_ratio_",
        "l1_ratios_",
        "coef_",
        "scores_",
        "coefs_paths_",
    ]:
        found, expected = getattr(ours, name), getattr(theirs, name)
        if isinstance(expected, dict):
            assert list(found) == list(expected)
            found, expected = (np.array(list(each.values())) for each in (found, expected))
        assert np.shape(found) == np.shape(expected), name
        np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-3, err_msg=name)
    assert ours.n_iter_.shape == theirs.n_iter_.shape
    assert ours.score(X, y) == pytest.approx(theirs.score(X, y), rel=1e-3)


def test_a_fold_whose_classes_were_never_seen_keeps_its_place():
    X, y = load_iris(return_X_y=True)
    search = SoftmaxClassifierCV(alphas=3, cv=KFold(3), scoring="accuracy").fit(X, y)
    np.testing.assert_array_equal(search.scores_, np.zeros((3, 1, 3)), strict=True)


@pytest.mark.parametrize(
    "model", [SoftmaxClassifier(l1_ratio=1, C=0.1), SoftmaxClassifierCV(l1_ratios=[1], Cs=[0.1])]
)
def test_feature_selection_keeps_all_that_the_lasso_kept(model):
    X, y = make_classification(300, 30, n_informative=10, n_classes=3, random_state=0)
    selector = SelectFromModel(model).fit(X, y)
    assert selector.get_support().sum() == 13
    np.testing.assert_array_equal(selector.get_support(), selector.estimator_.coef_.any(0))


def test_groups_are_routed_through_a_pipeline():
    X, y = softmax_data(120, 4, 3)
    groups, search = np.arange(120) % 9, SoftmaxClassifierCV(Cs=[0.01, 1], cv=GroupKFold(3))
    expected = clone(search).fit(StandardScaler().fit_transform(X), y, groups=groups).scores_
    with config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(StandardScaler(), search).fit(X, y, groups=groups)
        outer = cross_validate(search, X, y, cv=GroupKFold(2), params={"groups": groups})
    np.testing.assert_array_equal(pipeline[-1].scores_, expected)
    assert outer["test_score"].min() > 0.4
    with pytest.raises(ValueError, match="GroupKFold"):
        SoftmaxClassifierCV().fit(X, y, groups=groups)


@pytest.mark.filterwarnings("ignore:Sparse")
def test_sparse_tensors_and_sparse_coefficients():
    X, y = softmax_data(100, 6, 3)
    X[X < 0.3] = 0
    model = SoftmaxClassifier(l1_ratio=1, C=0.3).fit(X, y)
    expected = model.predict_proba(X)
    for tensor in (torch.tensor(X).to_sparse(), torch.tensor(X).to_sparse_csr()):
        found = clone(model).fit(tensor, y).predict_proba(tensor)
        np.testing.assert_allclose(found, expected, atol=1e-4)
    assert sparse.issparse(model.sparsify().coef_)
    for data in (X, sparse.csr_array(X)):
        np.testing.assert_allclose(model.predict_proba(data), expected)
    assert isinstance(model.densify().coef_, np.ndarray)


@pytest.mark.parametrize("model", [SoftmaxClassifier(), SoftmaxClassifierCV()])
def test_float32_coefficients_only_where_rounding_is_harmless(model):
    X, y = softmax_data(500, 4, 3)
    near, far = X.astype(np.float32), (X + 1e6).astype(np.float32)
    assert model.fit(X, y).coef_.dtype == np.float64
    assert model.fit(near, y).coef_.dtype == model.intercept_.dtype == np.float32
    loss = log_loss(y, model.fit(far - np.float32(1e6), y).predict_proba(far - np.float32(1e6)))
    assert model.fit(far, y).coef_.dtype == np.float64
    assert log_loss(y, model.predict_proba(far)) == pytest.approx(loss, rel=1e-5)


def test_callbacks_see_each_iteration_of_a_fit_that_still_converges():
    X, y = load_iris(return_X_y=True)
    record, monitor = RecordingCallback(), ScoringMonitor(scoring_train="neg_log_loss")
    model = SoftmaxClassifier().set_callbacks(record, monitor).fit(X, y)
    np.testing.assert_allclose(model.coef_, SoftmaxClassifier().fit(X, y).coef_, atol=1e-3)
    ends = [each for each in record.record if each["name"] == "on_fit_task_end"]
    losses = [log_loss(y, each["kwargs"]["fitted_estimator"].predict_proba(X)) for each in ends]
    assert len(ends) == record.count_hooks("on_fit_task_begin") > 4
    assert losses[0] > 1.5 * losses[-1] == 1.5 * log_loss(y, model.predict_proba(X))
    assert record.count_hooks("setup") == record.count_hooks("teardown") == 1


@pytest.mark.filterwarnings("error")
def test_a_callback_stops_the_fit_without_a_warning():
    X, y = load_iris(return_X_y=True)
    assert SoftmaxClassifier().set_callbacks(StopFitCallback()).fit(X, y).n_iter_ == 1
    with pytest.warns(ConvergenceWarning):
        SoftmaxClassifier(max_iter=2).set_callbacks(RecordingCallback()).fit(X, y)


def test_verbose_prints_progress(capsys):
    model = SoftmaxClassifier(verbose=1).fit(*softmax_data(100, 3, 3))
    assert capsys.readouterr().out.count("Iteration") == model.n_iter_[0]


def test_a_pickle_from_before_alpha_gains_the_newer_names():
    X, y = softmax_data(100, 3, 3)
    fitted = SoftmaxClassifierCV().fit(X, y)
    names = "Cs cv l1_ratio fit_intercept class_weight tol max_iter random_state device"
    names += " classes_ coef_ intercept_ n_iter_ n_features_in_ C_ Cs_ scores_"
    older = SoftmaxClassifierCV.__new__(SoftmaxClassifierCV)
    older.__setstate__({name: fitted.__getstate__()[name] for name in names.split()})
    assert older.alpha_ == fitted.alpha_ and older.get_params() == fitted.get_params()
    np.testing.assert_array_equal(older.predict_proba(X), fitted.predict_proba(X))
