"""Apply a saved run to a new file, or export its model.

python predict.py outputs/customers-001 new.csv                    # CSV on standard output
python predict.py outputs/customers-001 new.csv --out scored.csv
python predict.py outputs/customers-001 new.csv --coverage 0.9 --explain
python predict.py outputs/customers-001 new.csv --priors estimate --costs costs.csv
python predict.py outputs/customers-001 --export model.sql         # or model.onnx
"""

import sys

from softmax_regression import load
from softmax_regression.cli.command import run_command
from softmax_regression.cli.request import read_request
from softmax_regression.cli.scoring import Scorer
from softmax_regression.saved.export.write import export_model
from softmax_regression.tables.write import write_csv, write_table


def main() -> None:
    request = read_request(usage=__doc__)
    model = load(request.run)
    if request.export:
        export_model(
            model, request.export, request.priors or None, request.costs, request.overwrite
        )
        print(f"Exported the model to {request.export}.", file=sys.stderr)
        return

    # Rows are read, scored and written a chunk at a time, so a file may be of any length.
    scorer = Scorer(model, request)
    if request.out:
        write_table(scorer.chunks(), request.out, request.overwrite)
    else:
        write_csv(scorer.chunks(), sys.stdout.buffer)
    print(scorer.summary(), file=sys.stderr)


if __name__ == "__main__":
    run_command(main)
