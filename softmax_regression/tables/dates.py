"""Dates and times as seconds since 1970, by the clock on the wall: a time zone is ignored."""

from typing import NamedTuple

import numpy as np
import polars as pl

DAY = 86_400
NO_YEAR = 2000  # for 5 Jan; a leap year
CENTURY_TURNS = 69  # 68 is 2068, and 69 is 1969, as in strptime

_MONTH = np.timedelta64(1, "M")
# English, German, French, Spanish, Italian, Portuguese and Dutch.
_MONTH_NAMES = [
    "jan january januar jän jänner janv janvier ene enero gen gennaio janeiro januari",
    "feb february februar févr fév février febrero febbraio fev fevereiro februari",
    "mar march mär märz mrz mars marzo março mrt maart",
    "apr april avr avril abr abril aprile",
    "may mai mayo mag maggio maio mei",
    "jun june juni juin junio giu giugno junho",
    "jul july juli juil juillet julio lug luglio julho",
    "aug august août ago agosto augustus",
    "sep sept september septembre septiembre set settembre setembro",
    "oct october okt oktober octobre octubre ott ottobre out outubro",
    "nov november novembre noviembre novembro",
    "dec december dez dezember déc décembre dic diciembre dicembre dezembro",
]
_MONTHS = {name: at for at, names in enumerate(_MONTH_NAMES, 1) for name in names.split()}
_ENGLISH = ["sept", "september", *(n for names in _MONTH_NAMES for n in names.split()[:2])]
_DAYS = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
DATE_WORDS = {*_MONTHS, *(day[:length] for day in _DAYS for length in (3, 4, 5, 9))}
_WEEKDAY = r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +"
_CLOCK = (
    r"(?:^|t|,? +(?:at )?|:)([0-9]{1,2}):([0-9]{2})(?::([0-9]{2}(?:\.[0-9]+)?))?"
    r" ?([ap])?(?:\.?m\.?)?"
    r"(?: ?(?:z|utc|gmt|[a-z]{1,3}[sde]t))?(?: ?[+-][0-9]{2}(?::?[0-9]{2})?)?( [0-9]{4})?$"
)
_Y, _N, _NAME, _GAP = "[0-9]{4}", "[0-9]{1,2}", r"\p{L}{3,10}", r"(?:[-/., ]+(?:of |de )?)"
_TH, _ANY_Y = "(?:st|nd|rd|th|er)?", "[0-9]{2}(?:[0-9]{2})?"
# y, m and d are year, month and day; q is a quarter; of a and b, either may be the day.
_SHAPES = [
    rf"(?<y>{_Y})[-/.年] ?(?<m>{_N})[-/.月] ?(?<d>{_N})日?",
    rf"(?<a>{_N})[-/](?<b>{_N})[-/](?<y>{_ANY_Y})",
    rf"(?<a>{_N})\. ?(?<b>{_N})\. ?(?<y>{_Y})",
    r"(?<a>[0-9]{2})\.(?<b>[0-9]{2})\.(?<y>[0-9]{2})",  # 1.2.10 is a version
    rf"(?<d>{_N}){_TH}{_GAP}?(?<m>{_NAME})(?:{_GAP}?(?<y>{_ANY_Y}))?",
    rf"(?<m>{_NAME})(?:{_GAP}(?<y>{_Y})|-(?<yy>[0-9]{{2}}))",
    rf"(?<m>{_NAME}){_GAP}(?<d>{_N}){_TH}(?:{_GAP}(?<y>{_ANY_Y}))?",
    rf"(?<y>{_Y}){_GAP}(?<m>{_NAME})(?:{_GAP}(?<d>{_N}))?",
    r"(?<y>(?:19|20)[0-9]{2})[-/](?<m>[0-9]{2})",
    r"(?<y>(?:19|20)[0-9]{2})[- ]?q(?<q>[1-4])",
    rf"(?<m>{_N})/(?<y>(?:19|20)[0-9]{{2}})",
]


class Dates(NamedTuple):
    """Both readings of each text, NaN where it is no date. Most forms have only one."""

    day_first: np.ndarray
    month_first: np.ndarray

    @property
    def found(self) -> np.ndarray:
        return ~(np.isnan(self.day_first) & np.isnan(self.month_first))

    @property
    def ambiguous(self) -> np.ndarray:
        return np.abs(self.day_first - self.month_first) > 0

    def order(self) -> bool | None:
        """Whether the day comes first, if the texts show it and agree."""
        day, month = ((np.isnan(other) & self.found).any() for other in self[::-1])
        return None if day == month else bool(day)

    def seconds(self, day_first: bool | None) -> np.ndarray:
        chosen, other = self if day_first else self[::-1]
        return np.where(np.isnan(chosen), other, chosen)


def typed_seconds(column: pl.Series) -> np.ndarray:
    """Of a Date, Datetime or Time column."""
    if column.dtype == pl.Time:
        return column.to_physical().to_numpy() / 1e9
    local = column.dt.replace_time_zone(None) if column.dtype == pl.Datetime else column
    return local.dt.epoch("us").to_numpy() / 1e6


def _floats(text: pl.Series) -> np.ndarray:
    return text.cast(pl.Float64, strict=False).to_numpy()


def _midnight(year: np.ndarray, month: np.ndarray, day: np.ndarray) -> np.ndarray:
    months = np.nan_to_num((year - 1970) * 12 + month - 1).astype(int).astype("M8[M]")
    first, following = (start.astype("M8[D]").astype(float) for start in (months, months + _MONTH))
    valid = (year >= 1000) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= following - first)
    return np.where(valid, (first + day - 1) * DAY, np.nan)


def _days(texts: pl.Series) -> np.ndarray:
    """2 x texts: midnight with the day first, and with the month first."""
    days = np.full((2, len(texts)), np.nan)
    for shape in _SHAPES:
        open_ = np.flatnonzero(np.isnan(days).all(0))
        rows = open_[texts.gather(open_).str.contains(f"^{shape}$").to_numpy()]
        if not len(rows):
            continue
        parts = texts.gather(rows).str.extract_groups(f"^{shape}$").struct.unnest().to_dict()
        found = {key: _floats(part) for key, part in parts.items()}
        year = np.fmax(found["y"], found.get("yy", np.nan))
        year = np.where(year < 100, year + np.where(year < CENTURY_TURNS, 2000, 1900), year)
        year = np.nan_to_num(year, nan=NO_YEAR)
        if "a" in found:
            a, b = found["a"], found["b"]
            days[:, rows] = _midnight(year, b, a), _midnight(year, a, b)
        elif "q" in found:
            days[:, rows] = _midnight(year, 3 * found["q"] - 2, np.ones(len(rows)))
        else:
            named = parts["m"].replace_strict(_MONTHS, default=None, return_dtype=pl.Float64)
            month = np.fmax(found["m"], named.to_numpy())
            # Without a year, 'set 2' and 'gen 3' are no dates.
            month[np.isnan(found["y"]) & ~parts["m"].is_in(_ENGLISH).to_numpy()] = np.nan
            days[:, rows] = _midnight(year, month, np.nan_to_num(found.get("d", 1), nan=1))
    return days


def parse_dates(texts: pl.Series) -> Dates:
    """`texts` have no nulls or padding. A time alone is one of 1 January 1970."""
    texts = texts.str.to_lowercase().str.replace(_WEEKDAY, "")
    clock = np.zeros(len(texts))
    timed = texts.str.contains(":", literal=True).to_numpy()
    if timed.any():
        *digits, half, year = texts.str.extract_groups(_CLOCK).struct.unnest()
        hour, minute, second = (np.nan_to_num(_floats(part)) for part in digits)
        afternoon = half.eq_missing("p").to_numpy()
        hour = np.where(half.is_null().to_numpy(), hour, hour % 12 + 12 * afternoon)
        clock = np.where((hour < 24) & (minute < 60), hour * 3600 + minute * 60 + second, np.nan)
        texts = texts.str.replace(_CLOCK, "") + year.fill_null("")
    distinct = texts.unique()
    days = _days(distinct)[:, texts.cast(pl.Enum(distinct)).to_physical().to_numpy()]
    days[:, timed & (texts == "").to_numpy()] = 0
    return Dates(*(days + clock))
