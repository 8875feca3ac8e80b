"""Train softmax regression, and save the model, its scores and its plots in a new folder.

python train.py --epochs 200 --lr 0.01                # the Wine data
python train.py --config configs/gaussians.yaml       # three clouds of points
python train.py --data customers.csv --target plan    # your own table, converged and tuned
"""

from pathlib import Path

import torch
from torch import nn

import plots
from data import batches, load_data
from model import SoftmaxRegression
from softmax_regression.base.errors import run_command
from softmax_regression.config import Settings, read_settings
from softmax_regression.dataset import Dataset
from softmax_regression.epochs import EpochLog
from softmax_regression.exact import fit_exactly
from softmax_regression.results import Training, evaluate
from softmax_regression.run import start_run
from softmax_regression.tensors import training_tensors

RECIPES = Path(__file__).parent / "configs"


def gradient_descent(model: SoftmaxRegression, data: Dataset, settings: Settings) -> Training:
    """Adam or SGD on the mean cross-entropy, plus a ridge penalty if C is set."""
    rows, ridge = training_tensors(data, settings)
    criterion = nn.CrossEntropyLoss(reduction="none")
    method = torch.optim.Adam if settings.solver == "adam" else torch.optim.SGD
    optimizer = method(model.parameters(), lr=settings.lr)

    with EpochLog(model.linear, rows, data, settings) as log:  # keeps the finished epochs on Ctrl-C
        for epoch in range(1, settings.epochs + 1):
            for x, y, row_weights in batches(rows, settings.batch_size):
                logits = model(x)
                loss = (criterion(logits, y) * row_weights).mean()
                if ridge:
                    loss = loss + ridge / 2 * model.linear.weight.square().sum()

                optimizer.zero_grad()
                loss.backward()
                optimizer.step()

            weights_moved = log.record(epoch)
            if settings.tol is not None and weights_moved < settings.tol:
                break
    return log.training()


def main() -> int:
    settings = read_settings(RECIPES, usage=__doc__)
    with start_run(settings) as run:
        data = load_data(settings)
        run.describe(data)

        torch.manual_seed(settings.seed)
        model = SoftmaxRegression(len(data.features.names), len(data.classes), settings.bias)
        model.to(settings.device)
        if settings.solver == "newton":
            training = fit_exactly(model.linear, data, settings)
        else:
            training = gradient_descent(model, data, settings)

        if run.writes:  # under torchrun, only the first process does
            results = evaluate(model.linear, data, training, settings)
            run.save(results)
            run.report(results, [plots.loss, plots.predictions, plots.confusion, plots.boundary])
    return 130 if training.interrupted else 0


if __name__ == "__main__":
    run_command(main)
