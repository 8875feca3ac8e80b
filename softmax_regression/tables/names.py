"""Matching the names that users type to the names that files hold."""

import re
from collections import Counter, defaultdict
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


def told_apart(names: list[str]) -> list[str]:
    """A name that stands twice becomes 'name (1)' and 'name (2)'."""
    counts, seen, taken = Counter(names), Counter[str](), set(names)

    def numbered(name: str) -> str:
        while (own := f"{name} ({seen[name] + 1})") in taken:
            seen[name] += 1
        taken.add(own)
        return own

    return [numbered(name) if counts[name] > 1 else name for name in names]


def as_frames_name_it(name: str) -> list[str]:
    """What pandas and polars call a column that has no name in its file, or a repeated one."""
    if unnamed := re.fullmatch(r"column (\d+)", name):
        return [f"Unnamed: {int(unnamed[1]) - 1}", ""]
    if not (repeated := re.fullmatch(r"(.+) \((\d+)\)", name)):
        return []
    stem, at = repeated[1], int(repeated[2]) - 1
    return [f"{stem}.{at}", f"{stem}_duplicated_{at - 1}"] if at else [stem]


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
        twins = [f"{wanted[0]} ({at})" for at in (1, 2)]
        if all(loose(twin) in self._fitting for twin in twins):
            return (
                f"the column name '{wanted[0]}' stands twice or more. Say which you mean, as "
                f"{quoted(twins)} and so on."
            )
        hint = nearest(wanted[0], self.names)
        return (
            f"there is no column {quoted(wanted)}.{hint} The columns are {quoted(self.names, 30)}."
        )
