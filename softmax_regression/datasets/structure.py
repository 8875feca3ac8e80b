"""What ties a table's rows together: what its weights mean, its units, its copies and its time."""

import math
import re
from dataclasses import replace

import numpy as np
lazy from scipy.sparse import coo_array
lazy from scipy.sparse.csgraph import connected_components

from ..base.errors import UserError
from ..base.npy import is_sparse
from ..base.wording import counted
from ..tables.columns import Coded, Kind, Values, gaps
from ..tables.names import Names
from .copies import LARGEST_SET, find_copies, fingerprints, matrix_fingerprints, sparse_fingerprints
from .source import Source
from .units import find_units, first_seen_codes, unit_codes, values_of

SURVEY_ROWS = 100  # whole weights look like a survey's from so many rows,
SURVEY_WEIGHT = 20  # with this mean


def _noted(source: Source, note: str) -> Source:
    return replace(source, notes=(*source.notes, note))


def _learnt_from(source: Source) -> dict[str, Values]:
    return {
        name: column.values
        for name, column in source.columns.items()
        if column.values is not None and (not column.left_out or column.kind is Kind.TEXT)
    }


def _leaving_out(source: Source, name: str, why: str, kind: Kind | None = None) -> Source:
    if name not in source.columns:
        return replace(source, dropped=source.dropped | {name: why})
    column = replace(source.columns[name], left_out=why, kind=kind or source.columns[name].kind)
    return replace(source, columns=source.columns | {name: column})


def with_weights(source: Source, weights_are: str | None) -> Source:
    if (weights := source.weights) is None:
        return source
    is_whole = bool((weights == weights.round()).all())
    if weights_are == "counts" and not is_whole:
        raise UserError(
            "counts must be whole numbers. For other weights, use --weights_are sampling."
        )
    standing = f"{counted(len(weights), 'row')} stand for {weights.sum():,.0f} cases"
    if weights_are is None and is_whole and _look_like_a_surveys(source, weights):
        weights_are = "sampling"
        source = _noted(
            source,
            f"The weights are whole numbers, but look like a survey's: {standing}. They are taken "
            "as sampling weights. If every case was observed, add --weights_are counts.",
        )
    elif weights_are is None and is_whole:
        weights_are = "counts"
        source = _noted(
            source,
            f"The weights are taken as counts: {standing}. If they come from a survey's design, "
            "add --weights_are sampling.",
        )
    origin = source.origin | {"weights_are": weights_are or "sampling"}
    return replace(source, counts=weights_are == "counts", origin=origin)


def _look_like_a_surveys(source: Source, weights: np.ndarray) -> bool:
    """Large weights, on rows that are not the cells of one cross-table."""
    if len(weights) < SURVEY_ROWS or weights.mean() < SURVEY_WEIGHT or np.mean(weights <= 2) > 0.05:
        return False
    columns = [*_learnt_from(source).values(), source.labels.astype(float)]
    cells = math.prod(len(np.unique(fingerprints([values]))) for values in columns)
    distinct = len(np.unique(fingerprints(columns).sum(0)))
    return distinct < len(weights) or cells > 4 * len(weights)


def with_time(source: Source, time: str, is_feature: bool) -> Source:
    if (name := Names(source.columns).get(time)) is None:
        raise UserError(
            f"--time needs a column of its own, and '{time}' is the label or the weights."
        )
    column = source.columns[name]
    if column.doubt:
        raise UserError(column.doubt)
    if column.values is None:
        raise UserError(f"the rows cannot be ordered by '{name}', which is {column.left_out}.")
    if (missing := gaps(column.values)).any():
        raise UserError(
            f"row {source.rows[missing.argmax()]:,} has no '{name}', so it is neither early nor "
            "late. Fill that in, or remove such rows."
        )
    times = (
        _in_text_order(column.values, name) if isinstance(column.values, Coded) else column.values
    )
    source = replace(source, time=name, times=np.unique(times, return_inverse=True)[1])
    return source if is_feature else _leaving_out(source, name, "the time that the split follows")


def _in_text_order(values: Coded, name: str) -> np.ndarray:
    """Texts such as 2021Q3 or 'wave 12' go by their numbers, where only those differ."""
    if values.ordered:
        return values.codes
    levels = [level for level in values.levels if level]
    numbers = {level: tuple(map(int, re.findall(r"\d+", level))) for level in values.levels}
    leads_with_year = all(len(numbers[text]) == 1 or numbers[text][:1] > (999,) for text in levels)
    if len({re.sub(r"\d+", "0", level) for level in levels}) > 1 or not leads_with_year:
        raise UserError(f"--time needs dates or numbers, and '{name}' holds '{levels[0]}'.")
    ranks = {key: rank for rank, key in enumerate(sorted(set(numbers.values())))}
    return np.array([ranks[numbers[level]] for level in values.levels])[values.codes]


def with_group(source: Source, group: str, is_feature: bool) -> Source:
    name = Names([*source.columns, *source.untyped]).get(group)
    values = None if name is None else values_of(source, name)
    if name is None or values is None or (units := unit_codes(values)).max() < 1:
        raise UserError(
            f"--group needs a column of its own with two values or more, unlike '{group}'."
        )
    source = _noted(
        replace(source, group=name, units=units, bonds=units),
        f"Grouped by {name}: the rows of each of its {units.max() + 1:,} units stay together.",
    )
    return source if is_feature else _leaving_out(source, name, "the group", Kind.IDENTIFIER)


def with_found_group(source: Source, insisted: Names, copies: np.ndarray | None) -> Source:
    if (found := find_units(source)) is None:
        return source
    name, units = found.name, found.units
    if found.is_measurement and copies is not None:
        uncommon = np.bincount(units)[units] <= LARGEST_SET
        if len(np.unique(units[uncommon])) > 0.9 * len(np.unique(copies[uncommon])):
            return source  # it repeats only because whole rows do
    if not found.is_certain:
        is_settled = source.time or source.counts  # a cross-table repeats every level by design
        return source if is_settled else replace(source, possible_group=(name, units))
    if not (found.is_measurement or insisted.get(name)):
        source = _leaving_out(source, name, "the group", Kind.IDENTIFIER)
    seen = f"{name} seems to name {units.max() + 1:,} units with several rows each"
    if source.time:  # later rows of known units are what such a model will meet
        note = f"{seen}, so intervals count units. To test on new units only, add --group '{name}'."
        return _noted(replace(source, group=name, units=units), note)
    note = (
        f"Grouped by {name}: it{seen.removeprefix(name)}, so their rows stay together and the "
        "scores are for new units. To split rows freely, add --group none."
    )
    return _noted(replace(source, group=name, units=units, bonds=units), note)


def copies_among(sources: list[Source], names: list[str]) -> np.ndarray | None:
    """For the rows of these tables, one after another."""
    if not names:
        return None
    prints = np.hstack([fingerprints(map(own.sample().values, names)) for own in sources])
    has_text = any(
        own.kind is Kind.TEXT and own.left_out for own in map(sources[0].columns.__getitem__, names)
    )
    counts = np.concatenate([own.sample().each for own in sources]) if sources[0].counts else None
    labels = np.concatenate([own.labels for own in sources])
    return find_copies(prints, labels, counts, math.inf if has_text else len(names))


def copies_in(source: Source) -> np.ndarray | None:
    if (matrix := source.matrix) is None:
        return copies_among([source], list(_learnt_from(source)))
    prints = sparse_fingerprints(matrix) if is_sparse(matrix) else matrix_fingerprints(matrix)
    return None if prints is None else find_copies(prints, source.labels, None, matrix.shape[1])


def with_copies(source: Source, copies: np.ndarray | None) -> Source:
    if copies is None:
        return source
    bonds = joined(copies, source.bonds)
    if (
        source.bonds is not None
        and not 0.9 * source.bonds.max() <= bonds.max() < source.bonds.max()
    ):
        return source  # they lie inside the units, or are so common that they would fuse them
    cases = source.sample().each.sum() if source.counts else len(copies)
    note = (
        f"Found {counted(cases - copies.max() - 1, 'row')} copying others more exactly than by "
        "chance. Copies stay on one side of every split."
    )
    units = copies if source.units is None else source.units
    return _noted(replace(source, units=units, bonds=bonds), note)


def joined(first: np.ndarray, second: np.ndarray | None) -> np.ndarray:
    """Rows are together if either numbering has them so."""
    if second is None:
        return first
    size = first.max() + second.max() + 2
    links = coo_array((np.ones(len(first)), (first, second + first.max() + 1)), (size, size))
    return first_seen_codes(connected_components(links, directed=False)[1][first])
