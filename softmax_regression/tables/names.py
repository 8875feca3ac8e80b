"""Matching the names that users type to the names that files hold."""

from collections import defaultdict
from collections.abc import Iterable
from unicodedata import normalize

from ..base.errors import UserError
from ..base.wording import nearest, quoted


def tidy(name: str) -> str:
    """Without padding or enclosing quotes."""
    name = name.strip()
    return (
        name[1:-1].strip() if len(name) > 1 and name[0] == name[-1] and name[0] in "'\"" else name
    )


def loose(name: str) -> str:
    return normalize("NFC", tidy(name)).casefold()


class Names:
    def __init__(self, names: Iterable[str]) -> None:
        self.names = list(names)
        self._fitting = defaultdict(list)
        for name in self.names:
            self._fitting[loose(name)].append(name)

    def get(self, wanted: str) -> str | None:
        fitting = self._fitting.get(loose(wanted), [])
        exact = [name for name in fitting if tidy(name) == tidy(wanted)]
        if len(exact or fitting) > 1:
            raise UserError(f"'{wanted}' could mean any of the columns {quoted(fitting)}.")
        return (exact or fitting)[0] if fitting else None

    def find(self, wanted: str) -> str:
        name = self.get(wanted)
        if name is None:
            raise UserError(self.missing([wanted]))
        return name

    def missing(self, wanted: list[str]) -> str:
        hint = nearest(wanted[0], self.names)
        return (
            f"there is no column {quoted(wanted)}.{hint} The columns are {quoted(self.names, 30)}."
        )
