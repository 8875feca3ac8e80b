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
from softmax_regression.cli.command import run_command
from softmax_regression.cli.config import read_settings
from softmax_regression.cli.session import start_run
from softmax_regression.settings import Settings
from softmax_regression.training.dataset import Dataset
from softmax_regression.training.epochs import EpochLog, Score
from softmax_regression.training.exact import fit_exactly
from softmax_regression.training.network import require_one_layer
from softmax_regression.training.record import Training
from softmax_regression.training.tensors import Tensors, as_tensors, ridge_for

RECIPES = Path(__file__).parent / "configs"


@torch.no_grad()
def evaluate(model: nn.Module, rows: Tensors) -> Score:
    """The mean loss and the accuracy. Unless the data has row weights, every weight is 1."""
    model.eval()
    loss = right = 0.0
    for x, y, weights in rows.chunks():
        logits = model(x)
        loss += (nn.functional.cross_entropy(logits, y, reduction="none") * weights).sum().item()
        right += weights[logits.argmax(dim=1) == y].sum().item()
    return Score(loss / len(rows), right / len(rows))


def gradient_descent(model: nn.Module, data: Dataset, settings: Settings) -> Training:
    """Adam or SGD on the mean cross-entropy, plus a ridge penalty if C is set."""
    train, test = as_tensors(data, settings)
    ridge = ridge_for(settings.fixed_C, data.train)
    criterion = nn.CrossEntropyLoss()
    method = torch.optim.Adam if settings.solver == "adam" else torch.optim.SGD
    optimizer = method(model.parameters(), lr=settings.lr)

    with EpochLog(model) as log:  # Ctrl-C keeps the finished epochs
        for epoch in range(1, settings.epochs + 1):
            model.train()
            for x, y in batches(train, settings.batch_size):
                logits = model(x)
                loss = criterion(logits, y)
                if ridge:  # on the weight matrices, not the biases
                    loss += (
                        ridge / 2 * sum(w.square().sum() for w in model.parameters() if w.ndim > 1)
                    )

                optimizer.zero_grad()
                loss.backward()
                optimizer.step()

            on_train = evaluate(model, train)
            on_test = evaluate(model, test) if test else None
            log.record(epoch, on_train, on_test)
            if epoch % settings.log_every == 0 or epoch == settings.epochs:
                tested = f"  test loss {on_test.loss:.4f}" if on_test else ""
                print(f"epoch {epoch:3}  train loss {on_train.loss:.4f}{tested}", flush=True)
            if settings.tol is not None and log.moved < settings.tol:
                break
    return log.training(data, settings)


def main() -> int:
    settings = read_settings(RECIPES, usage=__doc__)
    with start_run(settings) as run:
        data = load_data(settings)
        run.describe(data)

        torch.manual_seed(settings.seed)
        model = SoftmaxRegression(len(data.features.names), len(data.classes), settings.bias)
        model.to(settings.device)
        if settings.solver == "newton":
            require_one_layer(model, data)
            training = fit_exactly(data, settings, run.progress)
        else:
            training = gradient_descent(model, data, settings)

        run.finish(data, training, [plots.loss, plots.predictions, plots.boundary])
    return 130 if training.interrupted else 0


if __name__ == "__main__":
    run_command(main)
