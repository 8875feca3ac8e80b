"""Dataclass fields as flags and YAML keys: both arrive as text, and the field decides the type."""

import argparse
import difflib
import math
import sys
from collections.abc import Callable, Iterable
from dataclasses import Field, field, fields
from pathlib import Path
from typing import Any, NoReturn

from .base.errors import UserError

Convert = Callable[[str], Any]


def option(default: Any, convert: Convert, help: str, many: bool = False) -> Any:
    return field(default=default, metadata={"convert": convert, "help": help, "many": many})


def number(kind: type, wanted: str, allowed: Callable[[float], bool]) -> Convert:
    def convert(text: str) -> Any:
        try:
            value = kind(text)
        except ValueError:
            value = math.nan
        if not allowed(value):
            raise ValueError(wanted)
        return value

    return convert


def choice(values: dict[str, Any] | Iterable[str]) -> Convert:
    meanings = values if isinstance(values, dict) else {value: value for value in values}

    def convert(text: str) -> Any:
        if text.lower() not in meanings:
            raise ValueError("one of " + ", ".join(f"'{name}'" for name in meanings))
        return meanings[text.lower()]

    return convert


def boolean(text: str) -> bool:
    if text.lower() not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        raise ValueError("true or false")
    return text.lower() in ("true", "yes", "on", "1")


def path(text: str) -> Path:
    return Path(text).expanduser()


def nearest(name: str, names: Iterable[str]) -> str:
    """' Did you mean ...?', if one of the names is close."""
    lower = {candidate.lower(): candidate for candidate in names}
    close = difflib.get_close_matches(name.lower(), lower, n=1)
    return f" Did you mean '{lower[close[0]]}'?" if close else ""


def converted(spec: Field[Any], value: Any) -> Any:
    """A field's value, from its text or list of texts."""
    many = spec.metadata["many"]
    texts = value if many and isinstance(value, list) else [value]
    try:
        if not all(isinstance(text, str) for text in texts):
            raise ValueError("a list of names" if many else "a single value")
        values = tuple(spec.metadata["convert"](text) for text in texts)
    except ValueError as wanted:
        raise UserError(f"{spec.name} must be {wanted}, not {value!r}.") from None
    return values if many else values[0]


class Parser(argparse.ArgumentParser):
    """A flag for each field of a dataclass."""

    def __init__(self, settings: type, description: str | None) -> None:
        super().__init__(
            description=description,
            allow_abbrev=False,
            argument_default=argparse.SUPPRESS,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            usage="%(prog)s [options]",
        )
        self.specs = {spec.name: spec for spec in fields(settings) if spec.metadata}
        for name, spec in self.specs.items():
            text = spec.metadata["help"]
            if spec.default not in (None, ()):
                text += f" (default: {str(spec.default).lower()})"
            extra: dict[str, Any] = {}
            if spec.metadata["many"]:
                extra = {"nargs": "+", "action": "extend"}
            elif spec.metadata["convert"] is boolean:
                extra = {"nargs": "?", "const": "true"}
            flags = dict.fromkeys([f"--{name}", f"--{name.replace('_', '-')}"])
            self.add_argument(*flags, dest=name, help=text, metavar="X", **extra)

    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}. See --help.")

    def given(self, argv: list[str] | None) -> dict[str, Any]:
        """The values on the command line, and no defaults."""
        namespace, unknown = self.parse_known_args(sys.argv[1:] if argv is None else argv)
        if unknown:
            hint = nearest(unknown[0].split("=")[0], [f"--{name}" for name in self.specs])
            raise UserError(f"unknown option '{unknown[0]}'.{hint} See --help.")
        return {
            name: converted(self.specs[name], value) if name in self.specs else value
            for name, value in vars(namespace).items()
        }
