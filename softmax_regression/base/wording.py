"""Small helpers for messages."""

import difflib
from collections.abc import Iterable
from typing import SupportsFloat


def counted(count: SupportsFloat, noun: str) -> str:
    plural = noun + ("es" if noun.endswith("s") else "s")
    return f"{count:,.0f} {noun if count == 1 else plural}"


def listed(items: Iterable[str], most: int | None = 8) -> str:
    items = list(items)
    if most is None or len(items) <= most:
        return ", ".join(items)
    return f"{', '.join(items[:most])} and {len(items) - most:,} more"


def quoted(items: Iterable[str], most: int | None = 8) -> str:
    return listed((f"'{item}'" for item in items), most)


def nearest(name: str, names: Iterable[str]) -> str:
    """' Did you mean ...?', if one of the names is close."""
    lower = {candidate.lower(): candidate for candidate in names}
    close = difflib.get_close_matches(name.lower(), lower, n=1)
    return f" Did you mean '{lower[close[0]]}'?" if close else ""
