"""What training decided about a column's cells. The model keeps it, and reads new rows by it."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from typing import Any

# Spellings are compared in lower case, without padding.
GAPS = ["", "na", "n/a", "nan", "null", "?", "#n/a", "<na>"]
CELL_ERRORS = ["#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!", "#calc!"]
# Among words these are levels like any other.
GAPS_AMONG_NUMBERS = [
    *(".", "..", "...", "-", "--", "---", "–", "—", "\\n", "nat", "none", "nil", "missing"),
    *("unknown", "unk", "n.a.", "n.a", "n/d", "n.d.", "not available", "not applicable", "no data"),
    *CELL_ERRORS,
]
DURATION = "h:mm:ss"  # as a unit: the number is the seconds


@dataclass(frozen=True)
class Rule:
    gaps: tuple[str, ...] = ()  # spellings of a gap, beyond GAPS
    sentinels: tuple[float, ...] = ()  # numbers that stand for a gap
    unit: str = ""  # may stand before or after each number
    day_first: bool | None = None  # in 01/02/2024
    levels: tuple[str, ...] = ()  # cells such as NA that are no gap here, in their exact case

    def gap_spellings(self, numeric: bool) -> list[str]:
        """All of them, for numbers and dates or for words. `levels` are excepted from these."""
        return list(dict.fromkeys([*GAPS, *self.gaps, *(GAPS_AMONG_NUMBERS if numeric else ())]))


PLAIN = Rule()


def rule_of(origin: Mapping[str, Any], column: str) -> Rule:
    stored = origin.get("rules", {}).get(column)
    if not stored:
        return PLAIN
    own: dict[str, Any] = {
        key: tuple(value) if isinstance(value, list) else value for key, value in stored.items()
    }
    return Rule(**own)


def stored_rules(rules: Mapping[str, Rule]) -> dict[str, Any]:
    """Their part of `origin`, which is nothing if all columns are plain."""
    stored = {
        column: {
            key: list(value) if isinstance(value, tuple) else value
            for key, value in asdict(rule).items()
            if value != getattr(PLAIN, key)
        }
        for column, rule in rules.items()
        if rule != PLAIN
    }
    return {"rules": stored} if stored else {}


def origin_for(origin: Mapping[str, Any], inputs: Iterable[str]) -> dict[str, Any]:
    """`origin` as a model stores it: with the rules of the columns that it reads, and no others."""
    rules = stored_rules({column: rule_of(origin, column) for column in inputs})
    return {key: value for key, value in origin.items() if key != "rules"} | rules
