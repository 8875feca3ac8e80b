"""Numbers in dress: 42%, $1,234, 12 kg, and durations."""

import re
from collections import Counter

import numpy as np
import polars as pl

FEW_VALUES = 10
CLOCK_FROM_HOURS = 6  # times that all lie before this hour are durations

_CURRENCY = r"[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|JPY|CNY|CAD|AUD|INR|SEK|NOK|DKK|PLN|BRL|Rs\.?"
_SUFFIX = r"[%‰\p{Sc}]|°\s?[CF]?|[\p{L}/]{1,10}[²³.]?"
_DRESSED = rf"^[+\-−]?({_CURRENCY})?\s*[+\-−]?[.,]?[0-9](?:[0-9.,'’\s]*[0-9])?(\s*)({_SUFFIX})?$"
# Any such number, with or without one unit: also (1.5), <0.1 and 3.5-
QUANTITY = (
    r"^(?:[A-Z]{3} |[A-Z]{0,2}\p{Sc}|[(<>=~≈≤≥+\-−'\s])*"
    r"[.,]?\d[\d.,'’\s]*(?:[\p{L}\p{Sc}%°/)*²³. ]{0,12}|-)$"
)
# As Python, pandas and spreadsheets write them, and in ISO 8601.
_DURATIONS = [
    r"^(?:(?<d>-?[0-9]+) days?,? ?)?"
    r"(?:(?<sign>[+-])?(?<h>[0-9]+):(?<m>[0-5][0-9])(?::(?<s>[0-5][0-9](?:\.[0-9]+)?))?)?$",
    r"^(?<sign>-)?P(?:(?<d>[0-9]+)D)?(?:T(?:(?<h>[0-9]+)H)?(?:(?<m>[0-9]+)M)?(?:(?<s>[0-9.]+)S)?)?$",
]
_DURATION_NAME = re.compile(r"durat|elapsed|length|spent|taken|wait|run_? ?time|dauer", re.I)


def usual_unit(texts: pl.Series) -> str:
    """The unit that most of these distinct texts have, if most have one."""
    prefix, space, suffix = texts.str.extract_groups(_DRESSED).struct.unnest()
    units = Counter((prefix.fill_null("") + suffix.fill_null("")).to_list())
    for unit in [unit for unit in units if len(unit) > 3 and unit.endswith("s")]:
        units[unit[:-1]] += units.pop(unit)  # 1 year, 2 years
    units.pop("", None)
    unit, count = units.most_common(1)[0] if units else ("", 0)
    glued = unit.isalpha() and space.eq("").all() and not suffix.is_null().all()
    like_a_name = len(unit) == 1 or unit.isupper() or unit in ("st", "nd", "rd", "th")  # 4G, 5th
    if 2 * count < len(texts) or (glued and like_a_name and count <= FEW_VALUES):
        return ""
    return unit


def without_unit(texts: pl.Series, unit: str) -> pl.Series:
    unit = pl.escape_regex(unit)
    return texts.str.replace(rf"^([+\-−]?){unit}\s*|\s*{unit}s?$", "${1}")


def without_any_unit(texts: pl.Series) -> pl.Series:
    return texts.str.replace_all(rf"^(?:{_CURRENCY})\s*|\s*(?:{_SUFFIX})$", "")


def duration_seconds(texts: pl.Series) -> np.ndarray:
    """NaN where a text is no duration."""
    total = np.full(len(texts), np.nan)
    for shape in _DURATIONS:
        parts = texts.str.extract_groups(shape).struct.unnest()
        found = np.array([parts[key].cast(pl.Float64, strict=False).to_numpy() for key in "dhms"])
        seconds = np.nan_to_num(found) * np.array([[86_400], [3600], [60], [1]])
        sign = np.where(parts["sign"].eq_missing("-").to_numpy(), -1, 1)
        iso = "P" in shape  # its sign counts for the days too
        own = seconds[0] * (sign if iso else 1) + sign * seconds[1:].sum(0)
        total = np.where(np.isnan(found).all(0), total, own)
    return total


def are_durations(texts: pl.Series, name: str) -> bool:
    """As against times of day, which can look the same."""
    if not (texts.str.contains(":", literal=True).any() or texts.str.starts_with("P").all()):
        return False
    seconds = duration_seconds(texts)
    if np.isnan(seconds).mean() > 0.1:
        return False
    if _DURATION_NAME.search(name) or texts.str.contains("day|T").any():
        return True
    is_clock = CLOCK_FROM_HOURS * 3600 <= np.nanmax(seconds) <= 86_400
    return not is_clock and texts.str.contains(":.*:").any()
