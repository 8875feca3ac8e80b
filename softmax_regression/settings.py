"""Every setting: one name for its flag, its YAML key and fit's keyword."""

import math
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from .base.errors import UserError
from .base.npy import is_matrix_file, is_svmlight
from .base.options import boolean, choice, number, option, path
from .base.wording import nearest
from .tables.options import Reading

CV_BELOW = 5_000  # rows; one split of more is precise enough
BUILT_IN = ("wine", "gaussians")
IN_MEMORY = "<in memory>"  # stands for a frame or an array that was passed to fit()
TABLES_ONLY = (
    "target",
    "features",
    "drop",
    "categorical",
    "curves",
    "pairs",
    "text",
    "weights",
    "test",
    "time",
    "baseline",
)

_count = number(int, "a whole number of 1 or more", lambda value: value >= 1)
_strength = number(float, "a number above 0, inf or auto", lambda value: value > 1e-100)


def _data(text: str) -> str | Path:
    return text if text in (*BUILT_IN, IN_MEMORY) else path(text)


def _group(text: str) -> str:
    return "none" if text == "None" else text


def _folds(text: str) -> int | str:
    if text.lower() in ("none", "false", "0"):
        return "none"
    return number(int, "a number of folds from 2 to 100, or none", lambda n: 2 <= n <= 100)(text)


def _baseline(text: str) -> str:
    if "=" not in text:
        raise ValueError("a column and its level, such as ses=low")
    return text


def _pair(text: str) -> str:
    if ":" not in text:
        raise ValueError("two columns with a colon between them, such as age:sex")
    return text


def _C(text: str) -> float | str:
    return text if text == "auto" else _strength(text.replace(".inf", "inf"))


@dataclass(frozen=True)
class Settings(Reading):
    data: str | Path = option("wine", _data, "wine, gaussians, a table or a matrix")
    target: str | None = option(None, str, "the label column of a table")
    labels: str | Path | None = option(None, _data, "the .npy labels of a .npy or .npz matrix")
    features: tuple[str, ...] = option((), str, "the columns to use (default: all)", many=True)
    drop: tuple[str, ...] = option((), str, "columns to leave out", many=True)
    categorical: tuple[str, ...] = option((), str, "columns to treat as categories", many=True)
    terms: str = option(
        "linear",
        choice(["linear", "auto"]),
        "auto adds the curves, pairs, text and dates that cross-validation supports",
    )
    curves: tuple[str, ...] = option((), str, "numbers that get a curve", many=True)
    pairs: tuple[str, ...] = option((), _pair, "columns that act together, as age:sex", many=True)
    text: tuple[str, ...] = option((), str, "columns of free text to learn from", many=True)
    weights: str | None = option(None, str, "a column of row counts or sampling weights")
    weights_are: str | None = option(
        None,
        choice(["counts", "sampling"]),
        "counts or sampling (default: counts, if all are whole and do not look like a survey's)",
    )
    group: str = option(
        "auto",
        _group,
        "a column whose rows stay on one side of every split; auto looks for one, and for copied "
        "rows; none splits rows freely",
    )
    time: str | None = option(None, str, "a column: train on earlier rows, test on later ones")
    cv: int | str | None = option(
        None,
        _folds,
        "score every row in so many folds, and save a model of all rows; or none (default: 5 for "
        f"newton on a table, under {CV_BELOW:,} rows or with C inf)",
    )
    class_weight: str | None = option(
        None,
        choice({"balanced": "balanced", "none": None}),
        "balanced: every class counts the same",
    )
    test_size: float | None = option(
        None,
        number(float, "from 0 to below 1", lambda value: 0 <= value < 1),
        "the share of rows held out; 0 trains on all (default: 0.3, unless cv applies)",
    )
    test: str | Path | None = option(None, _data, "a separate test table, in place of a split")
    stratify: bool = option(True, boolean, "keep the classes' shares in the split")
    standardize: bool = option(True, boolean, "centre and scale numbers on the training rows")
    bias: bool = option(True, boolean, "fit an intercept")
    seed: int = option(
        42,
        number(int, "a whole number from 0 to 4294967295", lambda value: 0 <= value < 2**32),
        "for the split, starting weights, shuffles and generated data",
    )
    solver: str = option(
        "auto",
        choice(["auto", "adam", "sgd", "newton"]),
        "adam, sgd or newton; auto is adam if epochs, lr or batch_size is set, else newton",
    )
    epochs: int = option(None, _count, "adam, sgd: passes over the rows (default: 200)")
    lr: float = option(
        None,
        number(float, "a learning rate above 0, such as 0.01", lambda value: 0 < value < 1e37),
        "adam, sgd: the learning rate (default: 0.01)",
    )
    batch_size: int | None = option(None, _count, "adam, sgd: rows in a step (default: all)")
    tol: float | None = option(
        None,
        number(float, "a number of 0 or more", lambda value: 0 <= value < math.inf),
        "newton: the relative gap to the optimum (default: 1e-6); adam, sgd: stop once the "
        "weights move less than this in an epoch",
    )
    C: float | str = option(
        "auto",
        _C,
        "the inverse of the penalty; inf is none; auto is cross-validated for newton, and none "
        "for adam and sgd",
    )
    l1_ratio: float = option(
        0.0,
        number(float, "from 0 to 1", lambda value: 0 <= value <= 1),
        "newton: 0 is ridge, 1 is lasso, between is elastic net",
    )
    reference: str | None = option(
        None, str, "the class that odds ratios compare with (default: the first)"
    )
    baseline: tuple[str, ...] = option(
        (),
        _baseline,
        "the level that a category's others compare with, as ses=low (default: the first); "
        "ses=low,middle,high orders them too",
        many=True,
    )
    errors: str | None = option(
        None,
        choice(["model", "robust"]),
        "model or robust standard errors (default: robust with a group or sampling weights)",
    )
    firth: bool = option(False, boolean, "bias-reduced estimates, finite under separation")
    device: str = option("cpu", str, "a torch device, such as cuda")
    out: Path | None = option(
        None, path, "a new or empty folder (default: outputs/<name>-001, -002, ...)"
    )
    plots: bool = option(True, boolean, "draw the pictures")
    log_every: int = option(10, _count, "adam, sgd: print every n-th epoch")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.solver == "auto":
            self._set("solver", "adam" if self.epochs or self.lr or self.batch_size else "newton")
        if (self.firth or self.errors) and self.C == "auto":
            self._set("C", math.inf)
        self._set("epochs", self.epochs or 200)
        self._set("lr", self.lr or 0.01)
        for name in ("data", "labels", "test", "out"):  # so that config.yaml serves anywhere
            if isinstance(value := getattr(self, name), Path):
                self._set(name, value.resolve())
        self._check_together()

    def _check_together(self) -> None:
        if self.l1_ratio and self.solver != "newton":
            raise UserError(
                f"{self.solver} cannot make the exact zeros of l1_ratio. Add --solver newton."
            )
        if isinstance(self.cv, int) and self.solver != "newton":
            raise UserError(
                f"{self.solver} trains one model, and cv needs several. Add --solver newton."
            )
        if isinstance(self.cv, int) and (self.test or self.test_size is not None):
            raise UserError("give either --cv, which scores every row, or --test_size or --test.")
        if (self.firth or self.errors) and not self.inference:
            raise UserError(
                f"{'firth' if self.firth else 'errors'} needs a plain likelihood: --solver newton "
                "and --C inf, with no class weights, text or automatic terms."
            )
        if self.weights_are and not self.weights:
            raise UserError("--weights_are needs a column of weights, named by --weights.")
        if self.kind != "table":
            for name in (*TABLES_ONLY, *["group"] * bool(self.named_group)):
                if getattr(self, name):
                    raise UserError(
                        f"{name} needs a table, and data is {self.name}. Give one with --data."
                    )
        elif isinstance(self.data, Path) and not self.data.exists():
            raise UserError(f"there is no file {self.data}.{nearest(self.name, BUILT_IN)}")
        elif not self.target:
            raise UserError("say which column holds the labels, with --target.")
        if is_svmlight(self.data):
            if self.labels:
                raise UserError("an svmlight file holds its own labels, so it takes no --labels.")
        elif (self.kind == "matrix") != bool(self.labels):
            raise UserError("a matrix and its labels go together: --data 'X.npy' --labels 'y.npy'.")

    @property
    def name(self) -> str:
        return self.kind if self.data == IN_MEMORY else Path(self.data).stem

    @property
    def kind(self) -> str:
        if isinstance(self.data, Path):
            return "matrix" if is_matrix_file(self.data) else "table"
        return "built-in" if self.data in BUILT_IN else "matrix" if self.labels else "table"

    @property
    def reading(self) -> Reading:
        return Reading.taken_from(self)

    @property
    def fixed_C(self) -> float | None:
        """C, or None where cross-validation will choose it."""
        if self.C == "auto":
            return None if self.solver == "newton" else math.inf
        return float(self.C)

    @property
    def inference(self) -> bool:
        """Whether this is a plain maximum-likelihood fit, for which p-values are valid."""
        unpenalised = self.solver == "newton" and math.inf == self.C
        return unpenalised and not (self.class_weight or self.terms == "auto" or self.text)

    @property
    def named_group(self) -> str | None:
        return None if self.group in ("auto", "none") else self.group

    def folds_for(self, rows: int) -> int | None:
        """The number of folds that score a table of this length, or None for one split."""
        if self.cv is not None:
            return self.cv if isinstance(self.cv, int) else None
        has_split = self.test_size is not None or self.test or self.time
        applies = self.kind == "table" and self.solver == "newton" and not has_split
        return 5 if applies and (rows < CV_BELOW or math.inf == self.C) else None

    def unused(self) -> set[str]:
        names = {"epochs", "lr", "batch_size", "log_every"} if self.solver == "newton" else set()
        if self.fixed_C == math.inf or self.solver != "newton":
            names |= {"l1_ratio"}
        if self.kind != "table":
            names |= {spec.name for spec in fields(Reading)}
        if self.test:
            names |= {"test_size", "stratify"}
        return names

    def to_dict(self) -> dict[str, Any]:
        """What repeats this run."""
        skipped = self.unused() | {"out"} | (set() if self.inference else {"firth"})
        names = [spec.name for spec in fields(self) if spec.name not in skipped]
        values = {
            name: getattr(self, name)
            for name in sorted(names, key=lambda name: hasattr(Reading, name))
        }
        plain: dict[type, Any] = {type(Path()): str, tuple: list}
        return {
            name: "inf" if value == math.inf else plain.get(type(value), lambda same: same)(value)
            for name, value in values.items()
            if value not in (None, (), IN_MEMORY)
        }
