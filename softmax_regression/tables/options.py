"""How to read a table. Training and predicting share these options."""

from dataclasses import dataclass

from ..base.options import Options, boolean, choice, number, option


def _delimiter(text: str) -> str:
    text = {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text)
    if len(text) != 1 or not text.isascii() or text in '"\r\n':
        raise ValueError("one character, or 'tab' or 'space'")
    return text


def _encoding(text: str) -> str:
    try:
        "a".encode(text)
    except LookupError:
        raise ValueError("the name of a text encoding, such as cp1252 or utf-16") from None
    return text


@dataclass(frozen=True)
class Reading(Options):
    header: bool | None = option(
        None, boolean, "false: no header, the columns are 1, 2, ...; true: insist on one"
    )
    delimiter: str | None = option(
        None, _delimiter, "a character, tab or space (default: detected)"
    )
    decimal: str | None = option(None, choice([".", ","]), "the decimal mark (default: detected)")
    encoding: str = option("utf-8-sig", _encoding, "the encoding of a text file")
    sheet: str | None = option(None, str, "the sheet of a workbook (default: the one that fits)")
    na_values: tuple[str, ...] = option((), str, "further spellings of a gap", many=True)
    skip_rows: tuple[int, ...] = option(
        (),
        number(int, "numbers of rows, counted from 1 below the header", lambda row: row >= 0),
        "data rows to leave out, by number; with 0, no others are taken for headers or totals",
        many=True,
    )
    na_labels: str | None = option(
        None, choice(["keep", "drop"]), "keep or drop rows labelled NA, null, ? and the like"
    )
