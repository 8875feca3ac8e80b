"""A flag for each option of a dataclass."""

import argparse
import sys
from dataclasses import fields
from typing import Any, NoReturn

from ..base.errors import UserError
from ..base.options import boolean, converted
from ..base.wording import nearest


class Parser(argparse.ArgumentParser):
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
