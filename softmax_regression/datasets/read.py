"""The user's data, whichever form it has."""

from typing import Any

from ..settings import Settings
from .matrix import read_matrix
from .source import Source
from .table import Roles, read_table


def read_source(settings: Settings, data: Any = None, labels: Any = None) -> Source:
    """`data` and `labels` stand in for the files, where they are already in memory."""
    data = settings.data if data is None else data
    if settings.kind == "matrix":
        labels = settings.labels if labels is None else labels
        return read_matrix(data, labels)
    roles = Roles(
        str(settings.target),
        settings.weights,
        settings.features,
        settings.drop,
        settings.categorical,
        complete_rows=settings.inference,
    )
    return read_table(data, roles, settings.reading)
