"""Cells that list ticked choices, such as 1,2, and could pass for numbers."""

import re

MOST_CHOICES = 30  # in a list that could be a number too

_LIST = re.compile(r"[0-9]+(?:(?:, ?|;)[0-9]+)*")
_NO_NUMBER = re.compile("[; ]|,.*,")
_THOUSANDS = re.compile(r"[1-9][0-9]{0,2}(?:,[0-9]{2,3})*,[0-9]{3}")


def are_lists(distinct: list[str]) -> bool:
    """Whether these are ticked choices, such as 1,2 and 2,3 and 1."""
    listed = [cell for cell in distinct if _LIST.fullmatch(cell) and not _THOUSANDS.fullmatch(cell)]
    if sum(bool(_NO_NUMBER.search(cell)) for cell in listed) > max(1, len(distinct) / 20):
        return True
    if len(listed) < len(distinct):
        return False
    cells = [re.split("[,;] ?", cell) for cell in listed]
    if any(item[0] == "0" for cell in cells for item in cell[1:]):
        return False
    lists = [list(map(int, cell)) for cell in cells]
    first, later = {own[0] for own in lists}, {item for own in lists for item in own[1:]}
    return (
        bool(later - {5})  # halves
        and max(first | later) <= MOST_CHOICES
        and all(len(set(own)) == len(own) for own in lists)
        and (later <= first or all(own == sorted(own) for own in lists))
    )


def could_be_lists(distinct: list[str]) -> bool:
    """With few different items, even where `are_lists` finds too little to say so."""
    items = {item for cell in distinct for item in cell.split(",")}
    return all(map(_LIST.fullmatch, distinct)) and len(items) <= MOST_CHOICES
