"""Mistakes of the user's. Messages name flags; for a caller in Python these become keywords."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

_WORDS = "auto|balanced|counts|drop|estimate|inf|keep|linear|newton|none|sampling|utf-16"
_FLAG = re.compile(
    r"(?<!\w)'[^']*'"  # the user's own text, which stays as it is
    rf"|(?<![\w-])--(?P<name>[A-Za-z]\w*)(?: (?:(?P<literal>'[^']*'|\d+(?:\.\d+)?)"
    rf"|(?P<truth>true|false)\b|(?P<word>(?:{_WORDS})\b|[.,])))?"
)


class UserError(ValueError):
    """Its message names the cause and the remedy, and needs no traceback."""


def as_keywords(message: str) -> str:
    """--solver newton becomes solver='newton'."""

    def keyword(flag: re.Match[str]) -> str:
        if not flag["name"]:
            return flag[0]
        value = flag["literal"] or (flag["truth"] or "").title() or flag["word"]
        return f"{flag['name']}={repr(value) if flag['word'] else value or '…'}"

    return _FLAG.sub(keyword, message)


@contextmanager
def naming_keywords() -> Iterator[None]:
    """Wraps each function that users call from Python."""
    try:
        yield
    except UserError as error:
        raise UserError(as_keywords(str(error))) from None
