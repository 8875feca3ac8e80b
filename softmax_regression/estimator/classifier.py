"""One fit, in place of `LogisticRegression`."""

from functools import partial
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
import torch
from scipy import sparse
from sklearn import get_config
from sklearn.callback import CallbackSupportMixin, with_callbacks
from sklearn.utils import Bunch
from sklearn.utils._param_validation import Interval
from sklearn.utils.metadata_routing import process_routing

from ..solver import MAX_ITER, TOL, fit
from .base import UNSET, SoftmaxBase, reciprocal
from .callbacks import fit_watched


class SoftmaxClassifier(CallbackSupportMixin, SoftmaxBase):
    """Multinomial logistic regression, in place of scikit-learn's `LogisticRegression`.

    The parameters and fitted attributes are those of `LogisticRegression`, except:

    C, alpha : the penalty in either spelling, with alpha = 1 / C. Set one of them.
    tol : the fit ends within this relative distance of the optimal objective.
    max_iter : the most Newton iterations.
    device : the torch device to fit on. Fitted attributes are NumPy arrays on any device.
    solver, dual, intercept_scaling, n_jobs, random_state : accepted, and unused.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **SoftmaxBase._parameter_constraints,
        "C": [Interval(Real, 0, None, closed="right"), UNSET],
        "alpha": [Interval(Real, 0, None, closed="left")],
        "warm_start": ["boolean"],
    }

    def __init__(
        self,
        *,
        C: float | str = 1.0,
        alpha: float = 1.0,
        l1_ratio: float = 0.0,
        fit_intercept: bool = True,
        class_weight: Any = None,
        tol: float = TOL,
        max_iter: int = MAX_ITER,
        warm_start: bool = False,
        random_state: Any = None,
        device: str | torch.device = "cpu",
        verbose: int = 0,
        solver: str = "auto",
        n_jobs: int | None = None,
        dual: bool | str = False,
        intercept_scaling: float | str = 1.0,
    ) -> None:
        self.C = C
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.tol = tol
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.random_state = random_state
        self.device = device
        self.verbose = verbose
        self.solver = solver
        self.n_jobs = n_jobs
        self.dual = dual
        self.intercept_scaling = intercept_scaling

    @with_callbacks
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """With metadata routing, `params` go to the callbacks that request them."""
        self._refuse_unrouted(params)
        matrix, rows, weights = self._prepare(X, y, sample_weight)
        step = partial(fit, rows, weights, self._C(), self.l1_ratio)
        stopping, start = self._stopping(), self._start()
        with self._naming_bad_values(matrix):
            if hasattr(self, "_skl_callbacks") or params:
                routed = self._for_callbacks(sample_weight, params)
                result = fit_watched(self, step, stopping, start, {"X": X, "y": y}, routed)
            else:
                result = step(stopping, start)
        self._keep(result)
        self._match_dtype(matrix, result.in_float32)
        return self

    def _C(self) -> float:
        C = 1.0 if isinstance(self.C, str) else float(self.C)
        if self.alpha != 1 and C != 1:
            raise ValueError("You must set either 'alpha' or 'C', but not both.")
        return C if self.alpha == 1 else float(reciprocal(self.alpha))

    def _start(self) -> tuple[np.ndarray, np.ndarray] | None:
        if not (self.warm_start and hasattr(self, "coef_")):
            return None
        coef: Any = self.coef_
        coef = np.asarray(coef.toarray() if sparse.issparse(coef) else coef, float)
        intercept = np.asarray(self.intercept_, float)
        if len(coef) == 1:
            coef, intercept = np.r_[-coef, coef] / 2, np.r_[-intercept, intercept] / 2
        fits = coef.shape == (len(self.classes_), self.n_features_in_)
        return (coef, intercept) if fits else None

    def _for_callbacks(self, sample_weight: Any, params: dict[str, Any]) -> Bunch:
        if get_config()["enable_metadata_routing"]:
            return process_routing(self, "fit", sample_weight=sample_weight, **params).callback
        return Bunch(**self._get_manual_callback_params(sample_weight))
