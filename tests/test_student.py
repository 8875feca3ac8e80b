"""A student's edits of model.py are scored through the module itself."""

import numpy as np
import pytest
import torch
from conftest import wine_split
from safetensors.torch import load_file
from sklearn.metrics import log_loss
from torch import nn

import train as train_script
from model import SoftmaxRegression
from softmax_regression import load
from softmax_regression.base.errors import UserError


class Sharper(SoftmaxRegression):
    def forward(self, x):
        return self.linear(x) * 10


class Residual(SoftmaxRegression):
    """Its last layer has the shape of the plain model's."""

    def __init__(self, n_features, n_classes, bias):
        super().__init__(n_features, n_classes, bias)
        self.hidden = nn.Linear(n_features, n_features)

    def forward(self, x):
        return self.linear(self.hidden(x).relu())


class Clamped(SoftmaxRegression):
    def forward(self, x):
        return self.linear(x.clamp(-20, 20))


def sequential(n_features, n_classes, bias):
    hidden = [nn.Linear(n_features, 32), nn.BatchNorm1d(32), nn.ReLU(), nn.Dropout(0.5)]
    return nn.Sequential(*hidden, nn.Linear(32, n_classes))


@pytest.mark.parametrize("edited", [Sharper, Residual, Clamped, sequential])
def test_an_edited_model_is_scored_by_its_forward(train, monkeypatch, capsys, edited):
    monkeypatch.setattr(train_script, "SoftmaxRegression", edited)
    run = train("--epochs", 40, "--C", 100, plots=edited is sequential)
    module = edited(13, 3, True).eval()
    module.load_state_dict(load_file(run.folder / "state_dict.safetensors"))
    _, X, _, y = wine_split()
    p = module(torch.tensor(X).float()).double().softmax(1).detach().numpy()
    assert run.metrics["test"]["accuracy"] == pytest.approx((p.argmax(1) == y).mean())
    assert run.metrics["test"]["log_loss"] == pytest.approx(log_loss(y, p), rel=1e-4)
    assert run.table("history").test_loss.iloc[-1] == pytest.approx(log_loss(y, p), rel=1e-4)
    assert "not one linear layer" in run.screen and "Warning" not in run.screen
    assert not capsys.readouterr().err and not list(run.folder.glob("coefficients.*"))
    with pytest.raises(UserError, match="not one linear layer"):
        load(run.folder)
    with pytest.raises(UserError, match="not one linear layer, and newton"):
        train("--solver", "newton")


def test_one_layer_under_another_name_is_still_the_linear_model(train, monkeypatch):
    expected = load(train("--epochs", 5).folder)
    monkeypatch.setattr(
        train_script, "SoftmaxRegression", lambda *shape: nn.Sequential(nn.Linear(*shape))
    )
    np.testing.assert_array_equal(load(train("--epochs", 5).folder).weight, expected.weight)
