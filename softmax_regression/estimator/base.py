"""What the two estimators share: checking their input, and predicting."""

import inspect
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
import torch
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model._base import SparseCoefMixin
from sklearn.utils import assert_all_finite
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from ..base.arrays import log_softmax, softmax, spans
from ..solver import Rows, Solution, Stopping, usable_device

FLOATS = (np.float64, np.float32, np.float16)
SOLVERS = "auto lbfgs liblinear newton-cd newton-cd-gram newton-cg newton-cholesky sag saga"
# Rounding to float32 moves a logit by 6e-8 of its terms. Past this sum of them, that could show.
FLOAT32_TERMS = 1e3
UNSET = StrOptions({"deprecated"})  # what scikit-learn's get_params() holds for a retired parameter


def from_tensor(values: Any) -> Any:
    if not isinstance(values, torch.Tensor):
        return values
    if values.layout != torch.strided:
        entries = values.detach().to_sparse_coo().coalesce()
        if entries.dense_dim() or entries.ndim != 2:
            return from_tensor(entries.to_dense())
        data = entries.values() if values.dtype == torch.float64 else entries.values().float()
        where = tuple(from_tensor(entries.indices()))
        return sparse.csr_array((from_tensor(data), where), tuple(values.shape))
    return (values.float() if values.dtype == torch.bfloat16 else values).numpy(force=True)


def as_fitted(weights: np.ndarray, intercepts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """With two classes scikit-learn holds one row: their difference."""
    if intercepts.shape[-1] == 2:
        return np.diff(weights, axis=-2), np.diff(intercepts)
    return weights, intercepts


def reciprocal(values: Any) -> np.ndarray:
    """From alpha to C, or back."""
    with np.errstate(divide="ignore"):
        return 1 / np.asarray(values, float)


def _is_plain(X: Any) -> bool:
    """Whether X needs none of scikit-learn's conversions, which outlast a small prediction."""
    return type(X) is np.ndarray and X.ndim == 2 and X.size > 0 and X.dtype in FLOATS


def _encode(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if y.dtype.kind == "i" and y.min() >= 0 and y.max() < 2**16:  # counting beats sorting
        present = np.bincount(y) > 0
        return np.flatnonzero(present).astype(y.dtype), (present.cumsum() - 1)[y]
    return np.unique(y, return_inverse=True)


class SoftmaxBase(ClassifierMixin, SparseCoefMixin, BaseEstimator):
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "l1_ratio": [Interval(Real, 0, 1, closed="both")],
        "fit_intercept": ["boolean"],
        "class_weight": [dict, StrOptions({"balanced"}), None],
        "tol": [Interval(Real, 0, None, closed="left")],
        "max_iter": [Interval(Integral, 0, None, closed="left")],
        "random_state": ["random_state"],
        "device": [str, torch.device],
        "verbose": ["verbose"],
        "solver": [StrOptions(set(SOLVERS.split()))],
        "n_jobs": [Integral, None],
        "dual": ["boolean", UNSET],
        "intercept_scaling": [Interval(Real, 0, None, closed="neither"), UNSET],
    }
    _dtype: type = np.float64  # of predictions for input that is not float64
    coef_: np.ndarray
    intercept_: np.ndarray
    l1_ratio: float
    tol: float
    max_iter: int
    verbose: int
    fit_intercept: bool
    class_weight: Any
    device: str | torch.device

    def __setstate__(self, state: dict[str, Any]) -> None:
        """An older pickle lacks the newer parameters."""
        parameters = inspect.signature(type(self)).parameters.values()
        defaults = {
            each.name: each.default for each in parameters if each.default is not each.empty
        }
        super().__setstate__(defaults | state)

    @property
    def penalty(self) -> str:
        """`SelectFromModel` reads this, to keep all the features that a lasso has kept."""
        l1_ratio = np.max(getattr(self, "l1_ratio_", self.l1_ratio))
        return {0: "l2", 1: "l1"}.get(l1_ratio, "elasticnet")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _refuse_unrouted(self, params: dict[str, Any]) -> None:
        if params and not get_config()["enable_metadata_routing"]:
            raise ValueError(
                f"Passing {', '.join(params)} is only supported if enable_metadata_routing=True."
            )

    def _prepare(self, X: Any, y: Any, sample_weight: Any) -> tuple[Any, Rows, np.ndarray | None]:
        """X as an array or a sparse matrix, the solver's rows, and their weights."""
        self._validate_params()
        X, y = from_tensor(X), from_tensor(y)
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
                from_tensor(sample_weight), X, dtype=np.float64, ensure_non_negative=True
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
        self.classes_, self.solver_ = classes, "newton"
        self._dtype = np.float32 if X.dtype != np.float64 else np.float64
        device = usable_device(self.device)
        rows = Rows(X, labels, len(classes), intercept=self.fit_intercept, device=device)
        return X, rows, weights

    def _stopping(self) -> Stopping:
        numbers = count(1)

        def report(point: Any) -> None:
            print(f"Iteration {next(numbers)}: objective {point.value:.10g}")

        return Stopping(self.tol, self.max_iter, report if self.verbose else None)

    def _check_finite(self, X: Any) -> None:
        assert_all_finite(X, estimator_name=type(self).__name__, input_name="X")

    @contextmanager
    def _naming_bad_values(self, X: Any) -> Iterator[None]:
        """NaN shows up in the solver's first pass, so X is searched for it only then."""
        try:
            yield
        except FloatingPointError as error:
            self._check_finite(X)
            raise ValueError(f"Input X cannot be fitted: {error}.") from None

    def _attributes(self, result: Solution) -> dict[str, np.ndarray]:
        coef, intercept = as_fitted(result.weights, result.intercepts)
        n_iter = np.array([len(result.history)], dtype=np.int32)
        return {"coef_": coef, "intercept_": intercept, "n_iter_": n_iter}

    def _match_dtype(self, X: Any, fitted_in_float32: bool) -> None:
        """float32 features get float32 coefficients, unless large terms of a logit cancel."""
        if self._dtype != np.float32:
            return
        # Where float32 served the fit, only an offset can be large, and any row shows that.
        row_entries = X.size // X.shape[0] + len(self.coef_)
        blocks = [slice(8)] if fitted_in_float32 else spans(X.shape[0], row_entries)
        sizes = abs(self.coef_).T
        if all((abs(X[span]) @ sizes).max() < FLOAT32_TERMS for span in blocks):
            self.coef_ = self.coef_.astype(np.float32)
            self.intercept_ = self.intercept_.astype(np.float32)

    def _keep(self, result: Solution) -> None:
        self.__dict__.update(self._attributes(result))
        if result.problem:
            message = f"{type(self).__name__} did not converge: {result.problem}."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)

    def _score(self, X: Any, probabilities: bool) -> np.ndarray:
        """Logits or probabilities, rows x classes, a cache-sized block at a time."""
        if "coef_" not in self.__dict__:
            check_is_fitted(self, "coef_")
        X = from_tensor(X)
        named = "feature_names_in_" in self.__dict__
        if named or not _is_plain(X) or X.shape[1] != self.coef_.shape[1]:
            X = validate_data(
                self, X, accept_sparse="csr", dtype=FLOATS, ensure_all_finite=False, reset=False
            )
        dense, n_classes = isinstance(X, np.ndarray), len(self.classes_)
        dtype = np.float64 if X.dtype == np.float64 else self._dtype
        weights, intercepts = self.coef_, np.asarray(self.intercept_).reshape(-1, 1)
        # float32 products lose the digits that a large intercept cancels.
        if dtype == np.float32 and np.abs(intercepts).max() < 100:
            weights, intercepts = weights.astype(dtype, copy=False), intercepts.astype(dtype)
        scores = np.empty((X.shape[0], n_classes), dtype)
        blocks = spans(len(X), X.shape[1] // 8 + n_classes, 2**17) if dense else [slice(None)]
        for span in blocks:
            with np.errstate(invalid="ignore"):
                logits = weights @ (X[span] if dense else X).T
                logits = (logits.toarray() if sparse.issparse(logits) else logits) + intercepts
            # A sparse product skips entries, so a NaN in X may not show in it.
            if not math.isfinite(logits[0].sum()) or not dense or sparse.issparse(weights):
                self._check_finite(X[span] if dense else X)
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
        return super().score(X, from_tensor(y), from_tensor(sample_weight))
