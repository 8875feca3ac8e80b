"""The user's data, whichever form it has."""

from typing import Any

from ..settings import Settings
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
        return source if settings.group == "none" else structure.with_copies(source)

    source = read_table(data, _roles(settings), settings.reading)
    insisted = Names(dict.fromkeys(settings.features))
    if settings.time:
        source = structure.with_time(source, settings.time, bool(insisted.get(settings.time)))
    if group := settings.named_group:
        source = structure.with_group(source, group, bool(insisted.get(group)))
    elif settings.group == "auto":
        source = structure.with_found_group(source, insisted)
    source = structure.with_weights(source, settings.weights_are)
    return source if settings.group == "none" else structure.with_copies(source)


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
