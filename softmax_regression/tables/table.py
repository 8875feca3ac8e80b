"""An opened table, whatever its format."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace

import polars as pl

from ..base.errors import UserError
from .cells import as_text


@dataclass
class Table:
    """Columns of text, unless the source is `typed`."""

    names: list[str]
    chunks: Iterator[pl.DataFrame]
    delimiter: str | None = None
    notes: tuple[str, ...] = ()
    typed: bool = False
    index: Collection[str] = ()  # columns that the source declares to name the rows
    categorical: Collection[str] = ()  # and to be categories, though their cells are numbers
    value_labels: dict[str, dict[float | str, str]] = field(default_factory=dict)
    from_pandas: bool = False
    # Reads all rows, and plain numbers in the given columns as numbers. None if it cannot.
    quickly: Callable[[Collection[str]], dict[str, pl.Series] | None] | None = None

    def whole(self) -> pl.DataFrame:
        frames = [frame for frame in self.chunks if frame.height]
        if not frames:
            raise UserError("the file has a header, but no rows.")
        return pl.concat(frames, rechunk=False)

    def columns(self, perhaps_numbers: Collection[str]) -> dict[str, pl.Series]:
        return (self.quickly and self.quickly(perhaps_numbers)) or self.whole().to_dict()

    def labelled(self, names: Collection[str | None]) -> Table:
        """With the value labels of these columns in place of their codes."""
        chosen = {name: own for name, own in self.value_labels.items() if name in names}

        def label(column: pl.Series) -> pl.Series:
            if not (labels := chosen.get(column.name)):
                return column
            codes = as_text(pl.Series(list(labels), strict=False))
            return as_text(column).replace(codes, list(labels.values())).alias(column.name)

        chunks = (pl.DataFrame(list(map(label, chunk))) for chunk in self.chunks)
        return replace(self, chunks=chunks) if chosen else self
