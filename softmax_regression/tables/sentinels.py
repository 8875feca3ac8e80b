"""Numbers that stand for a gap, such as -9999."""

import numpy as np

FAR = 3  # ranges of the other values
MANY_VALUES = 20

_NINES = [10.0**digits - 1 for digits in range(2, 11)]
_HIGH = {*_NINES, 999.9, 9999.9, 99999.9, 999.99, 9999.99, 99999.99}
_LOW = {-value for value in _HIGH} | {-9.0, -99.9, -99.99, -999.25, -32768.0}
# These count only beside the others, as 'refused' does beside 'no answer', or below zero.
_NEIGHBOURS = {nines - less for nines in _NINES for less in (1, 2, 3)} | {-8.0, -7.0}
_REPEATED = {digit * nines / 9 for nines in _NINES[1:] for digit in (6, 7, 8)}
_LOW |= {-value for value in _REPEATED}
_CODES = _HIGH | _LOW | _NEIGHBOURS | _REPEATED | {-value for value in _NEIGHBOURS if value > 0}


def find_sentinels(values: np.ndarray, low: float, high: float, caps: bool) -> tuple[float, ...]:
    """`low` and `high` are the extremes. With `caps`, also a doubtful one that stands apart."""
    found: list[float] = []
    for sign, end, codes in ((-1, low, _LOW), (1, high, _HIGH)):
        if round(end, 2) not in codes:
            continue
        if sign > 0 and (np.abs(values[:200] / end - 0.58) < 0.08).any():
            continue  # others run up to it, which spares sorting them
        distinct, counts = np.unique(sign * values[~np.isnan(values)], return_counts=True)
        own = 1
        while own < len(distinct) and round(sign * distinct[-own - 1], 2) in _CODES:
            own += 1
        # The most codes that stand apart together: an age of 99 is no code beside 9999.
        for count in range(min(own, len(distinct) - 2), 0, -1):
            others = distinct[:-count]
            others = others[~np.isin(sign * others, found)]
            if counts[-count:].sum() > 1 and _apart(distinct[-count], others, sign, caps):
                found += [round(sign * value, 2) for value in distinct[-count:].tolist()]
                break
    return tuple(sorted(found))


def _apart(code: float, others: np.ndarray, sign: int, caps: bool) -> bool:
    """The values are turned so that the code lies above the others, which are sorted."""
    if len(others) < 2:
        return False
    distance, span = code - others[-1], others[-1] - others[0]
    if sign < 0:
        impossible = others[-1] <= 0 and code > 98  # nothing else is negative
        spread = others[-1] - np.median(others) if code > 9 else span / 2
        return bool(impossible or distance > FAR * spread)
    if 2 * distance < code or 2 * np.mean(others % 100 == 99) > 1:  # near, or prices
        return False
    return bool(distance > FAR * span or (caps and code > 99 and len(others) > MANY_VALUES))
