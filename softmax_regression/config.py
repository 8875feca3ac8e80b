"""Every setting: its flag, its YAML key, its default and its help."""

import math
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import yaml

from .base.errors import UserError
from .options import Parser, boolean, choice, converted, nearest, number, option, path

BUILT_IN = ("wine", "gaussians")

_count = number(int, "a whole number of 1 or more", lambda value: value >= 1)
_strength = number(float, "a number above 0, inf or auto", lambda value: value > 1e-100)


def _data(text: str) -> str | Path:
    return text if text in BUILT_IN else path(text)


def _C(text: str) -> float | str:
    return text if text == "auto" else _strength(text.replace(".inf", "inf"))


def _delimiter(text: str) -> str:
    text = {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text)
    if len(text) != 1 or not text.isascii() or text in '"\r\n':
        raise ValueError("one character, or 'tab' or 'space'")
    return text


def _encoding(text: str) -> str:
    try:
        "a".encode(text)
    except LookupError:
        raise ValueError("the name of a text encoding, such as cp1252 or utf-16") from None
    return text


@dataclass(frozen=True)
class Reading:
    """How to read a table. Training and predicting share these."""

    header: bool | None = option(
        None, boolean, "false: no header, the columns are 1, 2, ...; true: insist on one"
    )
    delimiter: str | None = option(
        None, _delimiter, "a character, tab or space (default: detected)"
    )
    decimal: str | None = option(None, choice([".", ","]), "the decimal mark (default: detected)")
    encoding: str = option("utf-8-sig", _encoding, "the encoding of a text file")
    sheet: str | None = option(None, str, "the sheet of a workbook (default: the one that fits)")
    na_labels: str | None = option(
        None, choice(["keep", "drop"]), "keep or drop rows labelled NA, null, ? and the like"
    )


@dataclass(frozen=True)
class Settings(Reading):
    data: str | Path = option("wine", _data, "wine, gaussians, a table or a .npy matrix")
    target: str | None = option(None, str, "the label column of a table")
    labels: Path | None = option(None, path, "the .npy labels of a .npy matrix")
    features: tuple[str, ...] = option((), str, "the columns to use (default: all)", many=True)
    drop: tuple[str, ...] = option((), str, "columns to leave out", many=True)
    categorical: tuple[str, ...] = option((), str, "columns to treat as categories", many=True)
    weights: str | None = option(None, str, "a column of row counts")
    class_weight: str | None = option(
        None,
        choice({"balanced": "balanced", "none": None}),
        "balanced: every class counts the same",
    )
    test_size: float = option(
        0.3,
        number(float, "from 0 to below 1", lambda value: 0 <= value < 1),
        "the share of rows held out; 0 trains on all",
    )
    test: Path | None = option(None, path, "a separate test table, in place of a split")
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
    epochs: int = option(200, _count, "adam, sgd: passes over the rows")
    lr: float = option(
        0.01,
        number(float, "a learning rate above 0, such as 0.01", lambda value: 0 < value < 1e37),
        "adam, sgd: the learning rate",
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
    device: str = option("cpu", str, "a torch device, such as cuda")
    out: Path | None = option(
        None, path, "a new or empty folder (default: outputs/<name>-001, -002, ...)"
    )
    plots: bool = option(True, boolean, "draw the pictures")
    log_every: int = option(10, _count, "adam, sgd: print every n-th epoch")
    ignored: tuple[str, ...] = ()  # flags that were given, but have no use in this run

    @property
    def name(self) -> str:
        return Path(self.data).stem

    @property
    def kind(self) -> str:
        if not isinstance(self.data, Path):
            return "built-in"
        return "matrix" if self.data.suffix.lower() == ".npy" else "table"

    @property
    def fixed_C(self) -> float | None:
        """C, or None where cross-validation will choose it."""
        if self.C == "auto":
            return None if self.solver == "newton" else math.inf
        return float(self.C)

    @property
    def inference(self) -> bool:
        """Whether this is a plain maximum-likelihood fit, for which p-values are valid."""
        return self.solver == "newton" and math.inf == self.C and not self.class_weight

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
        skipped = self.unused() | {"out", "ignored"}
        names = [spec.name for spec in fields(self) if spec.name not in skipped]
        values = {
            name: getattr(self, name)
            for name in sorted(names, key=lambda name: hasattr(Reading, name))
        }
        plain: dict[type, Any] = {type(Path()): str, tuple: list}
        return {
            name: "inf" if value == math.inf else plain.get(type(value), lambda same: same)(value)
            for name, value in values.items()
            if value is not None and value != ()
        }


def read_settings(
    recipes: Path, usage: str | None = None, argv: list[str] | None = None
) -> Settings:
    """Flags beat the YAML file, and the file beats the defaults."""
    parser = Parser(Settings, usage)
    parser.add_argument("--config", type=path, metavar="X", help="a YAML file of these settings")
    flags = parser.given(argv)
    config = flags.pop("config", None)
    if config is None and flags.get("data", "wine") in BUILT_IN:
        config = recipes / f"{flags.get('data', 'wine')}.yaml"
    values = _read_yaml(config, parser) if config else {}
    if "test_size" in flags:
        values.pop("test", None)
    values |= {name: _anchored(value, Path()) for name, value in flags.items()}
    if values.get("solver", "auto") == "auto":
        values["solver"] = "adam" if values.keys() & {"epochs", "lr", "batch_size"} else "newton"
    settings = Settings(**values)
    _check_together(settings)
    return replace(settings, ignored=tuple(name for name in flags if name in settings.unused()))


def _anchored(value: Any, folder: Path) -> Any:
    return (folder / value).resolve() if isinstance(value, Path) else value


def _read_yaml(file: Path, parser: Parser) -> dict[str, Any]:
    try:
        # BaseLoader leaves every value as text: `lr: 1e-3` is then a number, `target: no` a name.
        content = yaml.load(file.read_bytes(), yaml.BaseLoader) or {}
    except OSError as error:
        raise UserError(f"cannot read the config {file}: {error.strerror}.") from None
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 1}" if mark else ""
        problem = getattr(error, "problem", None) or str(error).splitlines()[0]
        raise UserError(f"{file} is not valid YAML{where}: {problem}.") from None
    if not isinstance(content, dict):
        raise UserError(f"{file} must hold lines of the form 'setting: value'.")
    values = {}
    for key, value in content.items():
        if key not in parser.specs:
            raise UserError(f"unknown setting '{key}' in {file}.{nearest(key, parser.specs)}")
        if value not in ("", "null", "~"):
            values[key] = _anchored(converted(parser.specs[key], value), file.parent)
    return values


def _check_together(settings: Settings) -> None:
    if settings.l1_ratio and settings.solver != "newton":
        raise UserError(
            f"{settings.solver} cannot make the exact zeros of l1_ratio. Add --solver newton."
        )
    if settings.kind != "table":
        for name in ("target", "features", "drop", "categorical", "weights", "test"):
            if getattr(settings, name):
                raise UserError(
                    f"{name} needs a table, and data is {settings.data}. Give one with --data FILE."
                )
    elif not Path(settings.data).exists():
        raise UserError(f"there is no file {settings.data}.{nearest(settings.name, BUILT_IN)}")
    elif not settings.target:
        raise UserError("say which column holds the labels, with --target NAME.")
    if (settings.kind == "matrix") != bool(settings.labels):
        raise UserError("a .npy matrix and its labels go together: --data X.npy --labels y.npy.")
