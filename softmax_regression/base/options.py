"""Options as dataclass fields that check themselves, whether given as text or as Python values."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import Field, dataclass, field, fields
from pathlib import Path
from typing import Any, Self

from .errors import UserError

Convert = Callable[[str], Any]  # raises a ValueError that says what it wanted


def option(default: Any, convert: Convert, help: str, many: bool = False) -> Any:
    return field(default=default, metadata={"convert": convert, "help": help, "many": many})


@dataclass(frozen=True)
class Options:
    def __post_init__(self) -> None:
        for spec in fields(self):
            if spec.metadata:
                self._set(spec.name, converted(spec, getattr(self, spec.name)))

    def _set(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, value)

    @classmethod
    def taken_from(cls, wider: "Options") -> Self:
        return cls(**{spec.name: getattr(wider, spec.name) for spec in fields(cls)})


def _is_single(value: Any) -> bool:
    return isinstance(value, str) or not isinstance(value, Iterable)


def converted(spec: Field[Any], value: Any) -> Any:
    """A field's value in its own type. Converting it again changes nothing."""
    convert, many = spec.metadata["convert"], spec.metadata["many"]
    if value is None and (many or spec.default is None):
        return spec.default
    try:
        if not many:
            if not _is_single(value):
                raise ValueError("a single value")
            return convert(str(value))
        if isinstance(value, Mapping):  # {"ses": "low"} is ses=low, and ("age", "sex") is age:sex
            return tuple(convert(f"{key}={_joined(item, ',')}") for key, item in value.items())
        items = [value] if _is_single(value) else value
        return tuple(convert(_joined(item, ":")) for item in items)
    except ValueError as wanted:
        raise UserError(f"{spec.name} must be {wanted}, not {value!r}.") from None


def _joined(value: Any, mark: str) -> str:
    return str(value) if _is_single(value) else mark.join(map(str, value))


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
