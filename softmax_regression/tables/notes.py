"""What was decided about the columns' cells, in words."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from ..base.wording import listed, quoted
from .columns import Coded, Column, Kind
from .labels import near_twins
from .rules import DURATION, GAPS

MOST_NAMED = 30


def _decisions(column: Column) -> Iterator[tuple[str, str]]:
    rule, counts = column.rule, column.gap_counts
    codes = {f"{sentinel:.12g}" for sentinel in rule.sentinels}.intersection(counts)
    if codes:
        far = ", ".join(f"{code}: {counts[code]:,}" for code in sorted(codes))
        yield "Numbers read as gaps, being codes for one or far from all other values", far
    spelled = {cell: count for cell, count in counts.items() if cell not in codes}
    if any(cell.lower() not in GAPS or cell[0] == "#" for cell in spelled):
        yield "Read as gaps", listed(f"'{cell}': {count:,}" for cell, count in spelled.items())
    if rule.unit:
        yield "Read as numbers", "seconds" if rule.unit == DURATION else f"in {rule.unit}"
    if rule.levels:
        yield "Read as a level, not as a gap (--na_values says otherwise)", quoted(rule.levels)


def column_notes(columns: Mapping[str, Column]) -> list[str]:
    decided, twins = defaultdict(list), []
    for name, column in columns.items():
        if not column.left_out:
            for heading, detail in _decisions(column):
                decided[heading].append(f"{name} ({detail})")
        if column.kind is Kind.CATEGORY and isinstance(column.values, Coded):
            twins += near_twins(column.values.levels, name)
    return [f"{heading}: {listed(own, MOST_NAMED)}" for heading, own in decided.items()] + twins
