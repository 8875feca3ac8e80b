"""The solver as scikit-learn estimators."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
import torch
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import check_cv
from sklearn.utils import assert_all_finite, check_array, check_random_state
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from .base.arrays import log_softmax, softmax, spans
from .solver.devices import usable_device
from .solver.fit import Solution, fit
from .solver.folds import Fold, stratified_folds
from .solver.path import search
from .solver.rows import Rows
from .solver.stopping import MAX_ITER, TOL, Stopping

FLOATS = (np.float64, np.float32, np.float16)


def _from_tensor(values: Any) -> Any:
    if not isinstance(values, torch.Tensor):
        return values
    return (values.float() if values.dtype == torch.bfloat16 else values).numpy(force=True)


def _is_plain(X: Any) -> bool:
    """Whether X needs none of scikit-learn's conversions, which outlast a small prediction."""
    return type(X) is np.ndarray and X.ndim == 2 and X.size > 0 and X.dtype in FLOATS


def _encode(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if y.dtype.kind == "i" and y.min() >= 0 and y.max() < 2**16:  # counting beats sorting
        present = np.bincount(y) > 0
        return np.flatnonzero(present).astype(y.dtype), (present.cumsum() - 1)[y]
    return np.unique(y, return_inverse=True)


class _Softmax(ClassifierMixin, BaseEstimator):
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "l1_ratio": [Interval(Real, 0, 1, closed="both")],
        "fit_intercept": ["boolean"],
        "class_weight": [dict, StrOptions({"balanced"}), None],
        "tol": [Interval(Real, 0, None, closed="left")],
        "max_iter": [Interval(Integral, 0, None, closed="left")],
        "random_state": ["random_state"],
        "device": [str, torch.device],
    }
    fit_intercept: bool
    class_weight: Any
    device: str | torch.device

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _prepare(self, X: Any, y: Any, sample_weight: Any) -> tuple[Rows, np.ndarray | None]:
        self._validate_params()
        X, y = _from_tensor(X), _from_tensor(y)
        whole_labels = type(y) is np.ndarray and y.dtype.kind in "iub"
        if _is_plain(X) and whole_labels and y.shape == X.shape[:1]:
            self.n_features_in_ = X.shape[1]
            self.__dict__.pop("feature_names_in_", None)
        else:
            X, y = validate_data(
                self, X, y, accept_sparse="csr", dtype=FLOATS, ensure_all_finite=False
            )
            check_classification_targets(y)
        classes, labels = _encode(y)
        if len(classes) < 2:
            raise ValueError(
                "This solver needs samples of at least 2 classes in the data, but the data "
                f"contains only one class: {classes[0]!r}"
            )
        weights = None
        if sample_weight is not None:
            weights = _check_sample_weight(
                _from_tensor(sample_weight), X, dtype=np.float64, ensure_non_negative=True
            )
        if self.class_weight is not None:
            with np.errstate(divide="ignore"):
                by_class = compute_class_weight(
                    self.class_weight, classes=classes, y=y, sample_weight=weights
                )
            weights = np.nan_to_num(by_class, posinf=0)[labels] * (
                1 if weights is None else weights
            )
            if weights.min() < 0 or not weights.any():
                raise ValueError("class_weight must not be negative, nor zero for every class.")
        if weights is not None and np.count_nonzero(np.bincount(labels, weights)) < 2:
            raise ValueError("The weights leave only one class, and the solver needs two or more.")
        if sparse.issparse(X) and not X.has_canonical_format:
            X = X.copy()
            X.sum_duplicates()
        self.classes_ = classes
        self._dtype = np.float32 if X.dtype != np.float64 else np.float64
        device = usable_device(self.device)
        return Rows(X, labels, len(classes), intercept=self.fit_intercept, device=device), weights

    def _check_finite(self, X: Any) -> None:
        assert_all_finite(X, estimator_name=type(self).__name__, input_name="X")

    @contextmanager
    def _naming_bad_values(self, X: Any) -> Iterator[None]:
        """NaN shows up in the solver's first pass, so X is searched for it only then."""
        try:
            yield
        except FloatingPointError as error:
            self._check_finite(
                check_array(_from_tensor(X), accept_sparse="csr", ensure_all_finite=False)
            )
            raise ValueError(f"Input X cannot be fitted: {error}.") from None

    def _keep(self, result: Solution) -> Self:
        weights, intercepts = result.weights, result.intercepts
        if len(weights) == 2:
            weights, intercepts = np.diff(weights, axis=0), np.diff(intercepts)
        self.coef_, self.intercept_ = weights, intercepts
        self.n_iter_ = np.array([len(result.history)], dtype=np.int32)
        if result.problem:
            message = f"{type(self).__name__} did not converge: {result.problem}."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return self

    def _score(self, X: Any, probabilities: bool) -> np.ndarray:
        """Logits or probabilities, rows x classes, a cache-sized block at a time."""
        if "coef_" not in self.__dict__:
            check_is_fitted(self, "coef_")
        X = _from_tensor(X)
        named = "feature_names_in_" in self.__dict__
        if named or not _is_plain(X) or X.shape[1] != self.n_features_in_:
            X = validate_data(
                self, X, accept_sparse="csr", dtype=FLOATS, ensure_all_finite=False, reset=False
            )
        dense, n_classes = isinstance(X, np.ndarray), len(self.classes_)
        dtype = np.float64 if X.dtype == np.float64 else self._dtype
        weights, intercepts = self.coef_, self.intercept_[:, None]
        # float32 products lose the digits that a large intercept cancels.
        if dtype == np.float32 and np.abs(intercepts).max() < 100:
            weights, intercepts = weights.astype(dtype), intercepts.astype(dtype)
        scores = np.empty((X.shape[0], n_classes), dtype)
        blocks = spans(len(X), X.shape[1] // 8 + n_classes, 2**17) if dense else [slice(None)]
        for span in blocks:
            with np.errstate(invalid="ignore"):
                logits = weights @ (X[span] if dense else X).T + intercepts
            if not math.isfinite(logits[0].sum()) or not dense:
                self._check_finite(X)
            if n_classes == 2:
                logits = np.concatenate([np.zeros_like(logits), logits])
            scores[span] = (softmax(logits) if probabilities else logits).T
        return scores

    def decision_function(self, X: Any) -> np.ndarray:
        """Logits, rows x classes; with two classes, the log-odds of the second."""
        logits = self._score(X, probabilities=False)
        return logits[:, 1].copy() if logits.shape[1] == 2 else logits

    def predict(self, X: Any) -> np.ndarray:
        best = self._score(X, probabilities=False).argmax(1)
        return self.classes_[best]

    def predict_proba(self, X: Any) -> np.ndarray:
        return self._score(X, probabilities=True)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        return log_softmax(self._score(X, probabilities=False))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy."""
        return super().score(X, _from_tensor(y), _from_tensor(sample_weight))


class SoftmaxClassifier(_Softmax):
    """Multinomial logistic regression, in place of scikit-learn's `LogisticRegression`.

    The parameters and fitted attributes are those of `LogisticRegression`, except:

    tol : the fit ends within this relative distance of the optimal objective.
    max_iter : the most Newton iterations.
    random_state : accepted, and unused: the solver is deterministic.
    device : the torch device to fit on. Fitted attributes are NumPy arrays on any device.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **_Softmax._parameter_constraints,
        "C": [Interval(Real, 0, None, closed="right")],
        "warm_start": ["boolean"],
    }

    def __init__(
        self,
        *,
        C: float = 1.0,
        l1_ratio: float = 0.0,
        fit_intercept: bool = True,
        class_weight: Any = None,
        tol: float = TOL,
        max_iter: int = MAX_ITER,
        warm_start: bool = False,
        random_state: Any = None,
        device: str | torch.device = "cpu",
    ) -> None:
        self.C = C
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.tol = tol
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.random_state = random_state
        self.device = device

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        rows, weights = self._prepare(X, y, sample_weight)
        start = None
        if self.warm_start and hasattr(self, "coef_"):
            coef, intercept = self.coef_, self.intercept_
            if len(coef) == 1:
                coef, intercept = np.r_[-coef, coef] / 2, np.r_[-intercept, intercept] / 2
            if coef.shape == (rows.n_classes, self.n_features_in_):
                start = coef, intercept
        stopping = Stopping(self.tol, self.max_iter)
        with self._naming_bad_values(X):
            result = fit(rows, weights, self.C, self.l1_ratio, stopping, start)
        return self._keep(result)


class SoftmaxClassifierCV(_Softmax):
    """`SoftmaxClassifier` with the C that has the lowest cross-validated log loss.

    Cs : None for a range that follows the data, a count of values from 1e-4 to 1e4, or values.
    cv : None for five stratified, shuffled folds (one of them on large data), a count of
        folds, any scikit-learn splitter, or pairs of row positions.
    random_state : seeds the default folds.

    After `fit`, `C_` is the chosen value, `Cs_` holds the values tried before the score had
    clearly turned, and `scores_` their negative log losses, folds x values.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **_Softmax._parameter_constraints,
        "Cs": [Interval(Integral, 1, None, closed="left"), "array-like", None],
        "cv": ["cv_object"],
    }

    def __init__(
        self,
        *,
        Cs: Any = None,
        cv: Any = None,
        l1_ratio: float = 0.0,
        fit_intercept: bool = True,
        class_weight: Any = None,
        tol: float = TOL,
        max_iter: int = MAX_ITER,
        random_state: Any = 0,
        device: str | torch.device = "cpu",
    ) -> None:
        self.Cs = Cs
        self.cv = cv
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.device = device

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """`groups` goes to the splitter, for those that need it."""
        Cs = np.logspace(-4, 4, self.Cs) if isinstance(self.Cs, Integral) else self.Cs
        rows, weights = self._prepare(X, y, sample_weight)
        if Cs is not None and not (len(Cs) and np.all(np.asarray(Cs, dtype=float) > 0)):
            raise ValueError(f"Cs must hold one or more positive values; got {Cs!r}.")
        labels = rows.all_labels
        if self.cv is None:
            if groups is not None:
                raise ValueError("groups needs a splitter that uses them, such as cv=GroupKFold().")
            seed = (
                None
                if self.random_state is None
                else check_random_state(self.random_state).randint(2**31 - 1)
            )
            folds = stratified_folds(labels, weights, seed)
        else:
            splitter = check_cv(self.cv, labels, classifier=True)
            each = np.ones(len(labels)) if weights is None else weights
            folds = (
                Fold(*(np.bincount(part, minlength=len(labels)) * each for part in split))
                for split in splitter.split(_from_tensor(X), labels, _from_tensor(groups))
            )
        stopping = Stopping(self.tol, self.max_iter)
        with self._naming_bad_values(X):
            path, result = search(
                rows, weights, self.l1_ratio, folds, stopping, Cs, every_fold=self.cv is not None
            )
        self.C_, self.Cs_, self.scores_ = path.C, np.array(path.Cs), -np.array(path.fold_losses).T
        return self._keep(result)
