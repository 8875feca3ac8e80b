"""The user's data, whichever form it has."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..base.errors import UserError
from ..base.wording import quoted
from ..settings import Settings
from ..tables.columns import Coded, Positions, in_order
from ..tables.names import Names, loose
from . import structure
from .matrix import read_matrix
from .source import Source
from .table import Roles, read_table


def read_source(settings: Settings, data: Any = None, labels: Any = None) -> Source:
    """`data` and `labels` stand in for the files, where they are already in memory."""
    data = settings.data if data is None else data
    if settings.kind == "matrix":
        source = read_matrix(data, settings.labels if labels is None else labels)
    else:
        source = read_table(data, _roles(settings), settings.reading)
    for choice in settings.baseline:
        source = _with_baseline(source, choice)
    insisted = Names(dict.fromkeys(settings.features))
    if settings.time:
        source = structure.with_time(source, settings.time, bool(insisted.get(settings.time)))
    if group := settings.named_group:
        source = structure.with_group(source, group, bool(insisted.get(group)))
    source = structure.with_weights(source, settings.weights_are)
    if settings.group == "none":
        return source
    copies = structure.copies_in(source)
    if not group:
        source = structure.with_found_group(source, insisted, copies)
    return structure.with_copies(source, copies)


def _with_baseline(source: Source, choice: str) -> Source:
    """Put the named level, or levels, first in their column. A name or a level may hold a '='."""
    names = Names(source.columns)
    cuts = [at for at, character in enumerate(choice) if character == "="]
    cut = next((at for at in cuts if names.get(choice[:at])), cuts[0])
    name, wanted = names.find(choice[:cut]), choice[cut + 1 :].strip()
    if not isinstance(values := source.columns[name].values, Coded):
        raise UserError(
            f"only a category has a baseline. To make it one, add --categorical '{name}'."
        )
    levels = [values.levels[code] for code in np.unique(values.codes)]
    known = Positions(levels)
    texts = [wanted] if known.of(wanted) >= 0 else wanted.split(",")
    if min(first := [known.of(text.strip()) for text in texts]) < 0:
        raise UserError(
            f"the baseline of '{name}' must be one of {quoted(levels)}, not '{wanted}'."
        )
    order = list(
        dict.fromkeys(
            [*(levels[at] for at in first), *(levels if values.ordered else in_order(levels))]
        )
    )
    column = replace(
        source.columns[name], values=Coded(values.positions_in(Positions(order)), order, True)
    )
    return replace(source, columns=source.columns | {name: column})


def _roles(settings: Settings) -> Roles:
    """The time is always typed. The group need not be, so any spelling of a unit will do."""
    features, drop = settings.features, settings.drop
    if time := settings.time:
        drop = tuple(name for name in drop if loose(name) != loose(time))
        features = features and (*features, time)
    if (group := settings.named_group) and loose(group) not in map(loose, (*features, time or "")):
        drop = (*drop, group)
    return Roles(
        str(settings.target),
        settings.weights,
        features,
        drop,
        settings.categorical,
        complete_rows=settings.inference,
        text=settings.text,
    )
