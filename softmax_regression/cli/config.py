"""Flags and a YAML file to Settings."""

from pathlib import Path
from typing import Any

import yaml

from ..base.errors import UserError
from ..base.options import converted, path
from ..base.wording import listed, nearest
from ..settings import BUILT_IN, Settings
from .flags import Parser

WAYS_TO_TEST = ("test_size", "test", "cv")  # a flag for one replaces the file's choice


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
    if flags.keys() & {"test_size", "test"} or isinstance(flags.get("cv"), int):
        values = {name: value for name, value in values.items() if name not in WAYS_TO_TEST}
    values |= flags
    settings = Settings(**values)
    if unused := [f"--{name}" for name in flags if name in settings.unused()]:
        print(f"Not used in this run: {listed(unused, None)}")
    return settings


def _anchored(value: Any, folder: Path) -> Any:
    return folder / value if isinstance(value, Path) else value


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
