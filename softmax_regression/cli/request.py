"""predict.py's flags."""

from dataclasses import dataclass
from pathlib import Path

from ..base.errors import UserError
from ..base.files import exists_already
from ..base.options import boolean, number, option, path
from ..tables.options import Reading
from ..tables.read import WORKBOOKS
from .flags import Parser


@dataclass(frozen=True)
class Request(Reading):
    run: Path = Path()
    file: Path = Path()
    out: Path | None = option(None, path, "a .csv or .parquet file (default: standard output)")
    overwrite: bool = option(False, boolean, "let --out replace a file")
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


def read_request(usage: str | None = None, argv: list[str] | None = None) -> Request:
    parser = Parser(Request, usage)
    parser.usage = "%(prog)s run file [options]"
    parser.add_argument("run", type=path, help="a run's folder, or its model.safetensors")
    parser.add_argument("file", type=path, help="a table, or a .npy matrix")
    request = Request(**parser.given(argv))
    if request.out:
        if request.out.is_dir() or request.out.suffix.lower() in (
            *WORKBOOKS,
            ".tsv",
            ".npy",
            ".safetensors",
        ):
            raise UserError("--out must name a .csv or .parquet file.")
        if request.out.exists() and not request.overwrite:
            raise exists_already(request.out)
        if not request.out.parent.is_dir():
            raise UserError(f"there is no folder {request.out.parent}.")
    return request
