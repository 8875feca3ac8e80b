"""What training decided about a column's cells. The model keeps it, and reads new rows by it."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

# Spellings are compared in lower case, without padding.
GAPS = ["", "na", "n/a", "nan", "null", "?", "#n/a", "<na>"]
CELL_ERRORS = ["#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!", "#calc!"]
CELL_ERRORS += ["#wert!", "#bezug!", "#zahl!", "#nv", "#valeur!", "#n/d", "#¡div/0!", "#error!"]
# Among words these are levels like any other.
GAPS_AMONG_NUMBERS = [
    *(".", "..", "...", "-", "--", "---", "–", "—", "\\n", "nat", "none", "nil", "missing"),
    *("unknown", "unk", "n.a.", "n.a", "n/d", "n.d.", "not available", "not applicable", "no data"),
    *CELL_ERRORS,
]
DURATION = "h:mm:ss"  # as a unit: the number is the seconds
_NUMBER = re.compile(r"[+-]?[0-9]+(?:[.,][0-9]+)?(?:e[+-]?[0-9]{1,2})?")


@dataclass(frozen=True)
class Rule:
    gaps: tuple[str, ...] = ()  # spellings of a gap, beyond GAPS
    sentinels: tuple[float, ...] = ()  # numbers that stand for a gap
    unit: str = ""  # may stand before or after each number
    day_first: bool | None = None  # in 01/02/2024
    levels: tuple[str, ...] = ()  # cells such as NA that are no gap here, in their exact case
    gapless: bool = False  # training had one such level and no gap, so pandas' NaN is that level

    def gap_spellings(self, numeric: bool) -> list[str]:
        """All of them, for numbers and dates or for words. `levels` are excepted from these."""
        return list(dict.fromkeys([*GAPS, *self.gaps, *(GAPS_AMONG_NUMBERS if numeric else ())]))


PLAIN = Rule()


def with_na_values(rule: Rule, na_values: Iterable[str]) -> Rule:
    """With the user's own spellings of a gap. Those that are numbers count by value too."""
    gaps = [text.strip().lower() for text in na_values]
    if not gaps:
        return rule
    numbers = [float(text.replace(",", ".")) for text in gaps if _NUMBER.fullmatch(text)]
    return replace(
        rule,
        gaps=tuple(sorted({*rule.gaps, *gaps})),
        sentinels=tuple(sorted({*rule.sentinels, *numbers})),
        levels=tuple(level for level in rule.levels if level.lower() not in gaps),
    )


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
