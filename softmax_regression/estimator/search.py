"""The search for the penalty, in place of `LogisticRegressionCV`."""

from collections.abc import Iterable
from dataclasses import replace
from numbers import Integral
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from sklearn import get_config
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.model_selection import check_cv
from sklearn.utils import check_array, check_random_state
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from ..solver import FOLD_TOL, MAX_ITER, TOL, Fold, Rows, SearchPath, fit, stratified_folds, trace
from .base import UNSET, SoftmaxBase, as_fitted, from_tensor, reciprocal
from .scoring import Scorer, held_out_scores, told_of

OWN_SCORING = ("auto", "warn")  # the second is what scikit-learn's get_params() holds
GRID_SIZE = 10  # scikit-learn's
TRACE = 1e-9  # of a row's weight: too little to learn from


class _Traced(NamedTuple):
    """The folds' fits at one l1_ratio. The arrays are folds x values of C, ascending."""

    path: SearchPath
    start: tuple[np.ndarray, np.ndarray] | None  # for a refit at the path's best C
    scores: np.ndarray
    coefs: np.ndarray  # x classes x features, with the intercept last
    iterations: np.ndarray


def _made_usable(fold: Fold, rows: Rows) -> Fold:
    """The solver skips a fold that lacks the classes to be scored. A trace of them keeps it."""
    seen = np.bincount(rows.all_labels, fold.train, rows.n_classes) > 0
    if seen.sum() > 1 and fold.held[seen[rows.all_labels]].any():
        return fold
    return Fold(fold.train + TRACE * fold.held * ~seen[rows.all_labels], fold.held)


class SoftmaxClassifierCV(SoftmaxBase):
    """`SoftmaxClassifier` with the penalty that cross-validates best.

    By default it minimises the log loss, and stops once that has clearly turned:

    Cs : None for a range that follows the data, a count of values from 1e-4 to 1e4, or values.
    cv : None for five stratified, shuffled folds (fewer of them on large data), a count of
        folds, any scikit-learn splitter, or pairs of row positions.
    random_state : seeds the default folds.

    Then `C_` is the chosen value, `Cs_` holds the values tried, and `scores_` their negative log
    losses, folds x values.

    With `alphas`, `l1_ratios`, `scoring`, `refit=False` or `use_legacy_attributes` it makes
    the search of `LogisticRegressionCV`: that one's default grid and folds, every value tried,
    and its shapes for `scores_` and `n_iter_`.
    """

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **SoftmaxBase._parameter_constraints,
        "Cs": [Interval(Integral, 1, None, closed="left"), "array-like", None, UNSET],
        "alphas": [Interval(Integral, 1, None, closed="left"), "array-like", None],
        "l1_ratios": ["array-like", None],
        "cv": ["cv_object"],
        "scoring": [StrOptions({*get_scorer_names(), *OWN_SCORING}), callable, None],
        "refit": ["boolean"],
        "use_legacy_attributes": ["boolean", UNSET],
    }

    def __init__(
        self,
        *,
        Cs: Any = None,
        alphas: Any = None,
        cv: Any = None,
        l1_ratio: float = 0.0,
        l1_ratios: Any = None,
        scoring: Any = "auto",
        refit: bool = True,
        fit_intercept: bool = True,
        class_weight: Any = None,
        tol: float = TOL,
        max_iter: int = MAX_ITER,
        random_state: Any = 0,
        device: str | torch.device = "cpu",
        verbose: int = 0,
        solver: str = "auto",
        n_jobs: int | None = None,
        dual: bool | str = False,
        intercept_scaling: float | str = 1.0,
        use_legacy_attributes: bool | str = "deprecated",
    ) -> None:
        self.Cs = Cs
        self.alphas = alphas
        self.cv = cv
        self.l1_ratio = l1_ratio
        self.l1_ratios = l1_ratios
        self.scoring = scoring
        self.refit = refit
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.device = device
        self.verbose = verbose
        self.solver = solver
        self.n_jobs = n_jobs
        self.dual = dual
        self.intercept_scaling = intercept_scaling
        self.use_legacy_attributes = use_legacy_attributes

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "C_" in state and "alpha_" not in state:
            self._keep_choice(state["C_"], state["Cs_"], self.l1_ratio, np.array([self.l1_ratio]))

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, **params: Any
    ) -> Self:
        """`groups` goes to the splitter. With metadata routing, `params` go where requested."""
        matrix, rows, weights = self._prepare(X, y, sample_weight)
        Cs, l1_ratios = self._grid(), self._l1_ratios()
        for_splitter, for_scorer = self._route(weights, sample_weight, groups, params)
        folds = self._folds(X, rows.all_labels, weights, for_splitter)
        if self._is_exhaustive:
            folds = [_made_usable(fold, rows) for fold in folds]
        with self._naming_bad_values(matrix):
            traces = [self._trace(rows, weights, ratio, folds, Cs) for ratio in l1_ratios.tolist()]
        if self._is_exhaustive and not traces[0].path.folds:
            raise ValueError("No fold has a row to score.")

        # The values of C return to the order in which they were given.
        tried = np.array(traces[0].path.Cs)
        order = np.arange(len(tried))
        if self._is_exhaustive and Cs is not None:
            order = np.searchsorted(tried, Cs)
        if scorer := self._scorer():
            for traced in traces:
                for number, fold in enumerate(traced.path.folds):
                    held = np.flatnonzero(list(folds)[fold].held)
                    fits = map(self._parted, traced.coefs[number, order])
                    traced.scores[number, order] = held_out_scores(
                        scorer, fits, self.classes_, (matrix, rows.all_labels), held, for_scorer
                    )
        scores, coefs, iterations = (
            np.stack([getattr(each, name)[:, order] for each in traces], 1)
            for name in ("scores", "coefs", "iterations")
        )
        Cs, by_C = tried[order], scores.swapaxes(1, 2)  # of equal scores the first C wins
        if self.refit:
            best = np.unravel_index(by_C.sum(0).argmax(), by_C.shape[1:])
            chosen, l1_ratio = traces[best[1]], float(l1_ratios[best[1]])
            C = float(Cs[best[0]]) if self._is_exhaustive else chosen.path.C
            start = None if self._is_exhaustive else chosen.start
            with self._naming_bad_values(matrix):
                result = fit(rows, weights, C, l1_ratio, self._stopping(), start)
            self._keep(result)
        else:
            best = np.unravel_index(by_C.reshape(len(by_C), -1).argmax(1), by_C.shape[1:])
            self.coef_, self.intercept_ = self._parted(
                coefs[np.arange(len(coefs)), best[1], best[0]].mean(0)
            )
            C, l1_ratio = Cs[best[0]].mean(), l1_ratios[best[1]].mean()
            if self.Cs is None or isinstance(self.Cs, str):
                C = float(reciprocal(reciprocal(Cs[best[0]]).mean()))
        self._match_dtype(matrix, self.refit and result.in_float32)
        self._keep_choice(C, Cs, l1_ratio, l1_ratios)
        self.coefs_paths_, self.scores_ = coefs, scores if self._is_exhaustive else scores[:, 0]
        if self._is_exhaustive:
            self.n_iter_ = iterations
        if self.use_legacy_attributes is True:
            self._arrange_by_class()
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> float:
        """By `scoring`, if that is set, and otherwise accuracy."""
        self._refuse_unrouted(params)
        if sample_weight is not None:
            params["sample_weight"] = from_tensor(sample_weight)
        if self.scoring in OWN_SCORING:
            return super().score(X, y, **params)
        if self._is_routing():
            params = process_routing(self, "score", **params).scorer.score
        return get_scorer(self.scoring or "accuracy")(self, X, from_tensor(y), **params)

    def get_metadata_routing(self) -> MetadataRouter:
        router = MetadataRouter(owner=self).add_self_request(self)
        router.add(
            splitter=self.cv, method_mapping=MethodMapping().add(caller="fit", callee="split")
        )
        if self.scoring not in OWN_SCORING:
            calls = MethodMapping().add(caller="fit", callee="score")
            calls.add(caller="score", callee="score")
            router.add(scorer=get_scorer(self.scoring or "accuracy"), method_mapping=calls)
        return router

    @property
    def _is_exhaustive(self) -> bool:
        return (
            self.alphas is not None
            or self.l1_ratios is not None
            or self.scoring not in OWN_SCORING
            or not self.refit
            or isinstance(self.use_legacy_attributes, bool)
        )

    def _is_routing(self) -> bool:
        return get_config()["enable_metadata_routing"] and self.scoring not in OWN_SCORING

    def _route(
        self, weights: np.ndarray | None, sample_weight: Any, groups: Any, params: dict[str, Any]
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """The keywords for the splitter and for the scorer."""
        self._refuse_unrouted(params)
        for_splitter = {} if groups is None else {"groups": from_tensor(groups)}
        for_scorer = {} if weights is None else {"sample_weight": weights}
        if get_config()["enable_metadata_routing"]:
            given = {} if sample_weight is None else for_scorer
            routed = process_routing(self, "fit", **given, **for_splitter, **params)
            for_splitter |= routed.splitter.split
            for_scorer = routed.scorer.score if self._is_routing() else for_scorer
        return for_splitter, for_scorer

    def _grid(self) -> np.ndarray | None:
        name, given = "Cs", None if isinstance(self.Cs, str) else self.Cs
        if self.alphas is not None:
            if given is None:
                name, given = "alphas", self.alphas
            elif not np.array_equal(self.alphas, GRID_SIZE):
                raise ValueError("You must set either 'alphas' or 'Cs', but not both.")
        if given is None and not self._is_exhaustive:
            return None
        if given is None or isinstance(given, Integral):
            return np.logspace(-4, 4, int(given or GRID_SIZE))
        Cs = reciprocal(given) if name == "alphas" else np.asarray(given, float)
        if not (Cs.ndim == 1 and len(Cs) and np.all(Cs > 0)):
            raise ValueError(f"{name} must hold one or more positive values; got {given!r}.")
        return Cs

    def _l1_ratios(self) -> np.ndarray:
        if self.l1_ratios is None:
            return np.array([self.l1_ratio], float)
        if self.l1_ratio:
            raise ValueError("You must set either 'l1_ratios' or 'l1_ratio', but not both.")
        ratios = check_array(self.l1_ratios, ensure_2d=False, input_name="l1_ratios").astype(float)
        if ratios.ndim > 1 or ratios.min() < 0 or ratios.max() > 1:
            raise ValueError(
                "l1_ratios must be an array-like of numbers between 0 and 1; got "
                f"l1_ratios={self.l1_ratios}"
            )
        return ratios

    def _folds(
        self, X: Any, labels: np.ndarray, weights: np.ndarray | None, keywords: dict[str, Any]
    ) -> Iterable[Fold]:
        if self.cv is None and "groups" in keywords:
            raise ValueError("groups needs a splitter that uses them, such as cv=GroupKFold().")
        if self.cv is None and not self._is_exhaustive:
            state = self.random_state
            seed = None if state is None else check_random_state(state).randint(2**31 - 1)
            return stratified_folds(labels, weights, seed)
        splitter = check_cv(self.cv, labels, classifier=True)
        each = np.ones(len(labels)) if weights is None else weights
        return (
            Fold(*(np.bincount(part, minlength=len(labels)) * each for part in split))
            for split in splitter.split(from_tensor(X), labels, **keywords)
        )

    def _trace(
        self,
        rows: Rows,
        weights: np.ndarray | None,
        l1_ratio: float,
        folds: Iterable[Fold],
        Cs: np.ndarray | None,
    ) -> _Traced:
        coefs, iterations = [], []

        def keep(fitted: tuple[np.ndarray, np.ndarray], taken: int) -> None:
            coef, intercept = as_fitted(fitted[0], fitted[1] - fitted[1].mean(1, keepdims=True))
            coefs.append(np.dstack([coef, intercept]) if self.fit_intercept else coef)
            iterations.append(np.full(len(coef), taken, np.int32))

        # Folds only have to rank the values of C, unless more than the usual precision is asked.
        tol = self.tol if self.tol < TOL else max(self.tol, FOLD_TOL)
        path, start = trace(
            rows,
            weights,
            l1_ratio,
            folds,
            replace(self._stopping(), tol=tol, report=None),
            Cs,
            announce=(lambda C: print(f"Cross-validating C = {C:.3g}")) if self.verbose else None,
            every_fold=self.cv is not None or self._is_exhaustive,
            every_C=self._is_exhaustive,
            keep=keep,
        )
        scores = -np.array(path.fold_losses).T
        if not coefs:  # too few rows to validate anything
            shape = rows.n_classes if rows.n_classes > 2 else 1, rows.width
            return _Traced(path, start, scores, np.empty((0, 1, *shape)), scores.astype(np.int32))
        return _Traced(path, start, scores, np.stack(coefs, 1), np.stack(iterations, 1))

    def _scorer(self) -> Scorer | None:
        """None where the solver's own log loss serves."""
        if self.scoring in (*OWN_SCORING, "neg_log_loss") and not self._is_routing():
            return None
        return told_of(self.classes_, get_scorer(self.scoring or "accuracy"))

    def _arrange_by_class(self) -> None:
        """The attributes' shapes before scikit-learn 1.10."""
        classes = self.classes_[-len(self.coef_) :]
        self.__dict__.update(
            coefs_paths_=dict(
                zip(classes, self.coefs_paths_.transpose(3, 0, 2, 1, 4), strict=True)
            ),
            scores_=dict.fromkeys(classes, self.scores_.swapaxes(1, 2)),
            n_iter_=self.n_iter_.swapaxes(1, 2)[None],
            C_=np.full(len(classes), self.C_),
            alpha_=np.full(len(classes), self.alpha_),
            l1_ratio_=np.full(len(classes), self.l1_ratio_),
        )

    def _parted(self, coef: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return (coef[:, :-1], coef[:, -1]) if self.fit_intercept else (coef, np.zeros(len(coef)))

    def _keep_choice(self, C: Any, Cs: np.ndarray, l1_ratio: float, l1_ratios: np.ndarray) -> None:
        self.C_, self.Cs_ = float(C), Cs
        self.alpha_, self.alphas_ = float(reciprocal(C)), reciprocal(Cs)
        if np.ndim(self.alphas) == 1:  # exactly as given, which 1 / (1 / alpha) is not
            self.alphas_ = np.array(self.alphas, float)
            self.alpha_ = float(next(iter(self.alphas_[Cs == C]), self.alpha_))
        self.l1_ratio_, self.l1_ratios_ = float(l1_ratio), l1_ratios
