"""One fit, in place of `LogisticRegression`."""

from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
import torch
from scipy import sparse
from sklearn.utils._param_validation import Interval

from ..solver import MAX_ITER, TOL, fit
from .base import UNSET, SoftmaxBase, reciprocal


class SoftmaxClassifier(SoftmaxBase):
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

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        rows, weights = self._prepare(X, y, sample_weight)
        C = 1.0 if isinstance(self.C, str) else float(self.C)
        if self.alpha != 1:
            if C != 1:
                raise ValueError("You must set either 'alpha' or 'C', but not both.")
            C = float(reciprocal(self.alpha))
        start = None
        if self.warm_start and hasattr(self, "coef_"):
            coef: Any = self.coef_
            coef = coef.toarray() if sparse.issparse(coef) else coef
            intercept = self.intercept_
            if len(coef) == 1:
                coef, intercept = np.r_[-coef, coef] / 2, np.r_[-intercept, intercept] / 2
            if coef.shape == (rows.n_classes, self.n_features_in_):
                start = coef, intercept
        with self._naming_bad_values(X):
            result = fit(rows, weights, C, self.l1_ratio, self._stopping(), start)
        return self._keep(result)
