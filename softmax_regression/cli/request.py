"""predict.py's flags."""

from dataclasses import dataclass
from pathlib import Path

from ..base.errors import UserError
from ..base.files import exists_already
from ..base.options import boolean, number, option, path
from ..tables.options import Reading
from ..tables.read import WORKBOOKS
from .flags import Parser

# Any other name gets CSV, but under one of these it would pass for what it is not.
_NOT_WRITTEN = (
    *WORKBOOKS,
    *(".tsv", ".npy", ".npz", ".safetensors", ".sql", ".onnx", ".gz", ".zip", ".json", ".jsonl"),
    *(".feather", ".arrow", ".dta", ".sav"),
)


@dataclass(frozen=True)
class Request(Reading):
    run: Path = Path()
    file: Path = Path()
    out: Path | None = option(None, path, "a .csv or .parquet file (default: standard output)")
    overwrite: bool = option(False, boolean, "let --out or --export replace a file")
    coverage: float | None = option(
        None,
        number(float, "between 0 and 1, such as 0.9", lambda value: 0 < value < 1),
        "add a set of classes that holds the true one this often",
    )
    explain: bool = option(False, boolean, "add the features that decided each prediction")
    priors: tuple[str, ...] = option(
        (), str, "the class shares to predict for: balanced, estimate, or a=0.1 b=0.9", many=True
    )
    costs: Path | None = option(
        None, path, "a table of costs, true class by decision: predict the cheapest decision"
    )
    export: Path | None = option(None, path, "write the model as a .sql or an .onnx file instead")


def read_request(usage: str | None = None, argv: list[str] | None = None) -> Request:
    parser = Parser(Request, usage)
    parser.usage = "%(prog)s run file [options]\n       %(prog)s run --export FILE [options]"
    parser.add_argument("run", type=path, help="a run's folder, or its model.safetensors")
    parser.add_argument("file", type=path, nargs="?", help="a table, or a matrix")
    given = parser.given(argv)
    if "export" in given:
        for name in given.keys() - {"run", "export", "priors", "costs", "overwrite"}:
            other = "file of rows" if name == "file" else f"--{name}"
            raise UserError(f"--export writes the model itself, so it takes no {other}.")
    elif "file" not in given:
        parser.error("name a run and a file to predict, before the options")
    request = Request(**given)
    if request.out and (request.out.is_dir() or request.out.suffix.lower() in _NOT_WRITTEN):
        raise UserError("--out must name a .csv or .parquet file.")
    if written := request.out or request.export:
        if written.exists() and not request.overwrite:
            raise exists_already(written)
        if not written.parent.is_dir():
            raise UserError(f"there is no folder {written.parent}.")
    return request
