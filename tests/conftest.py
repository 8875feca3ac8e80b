import contextlib
import io
import json
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings
from sklearn.datasets import load_wine
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

import predict as predict_script
import train as train_script

ROOT = Path(__file__).parent.parent

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@dataclass
class Trained:
    folder: Path
    screen: str
    status: int

    @property
    def metrics(self):
        return json.loads((self.folder / "metrics.json").read_text("utf-8"))

    def table(self, name):
        text = dict.fromkeys(["class", "true", "predicted"], str)
        return pd.read_csv(
            self.folder / f"{name}.csv", dtype=text, keep_default_na=False, na_values=[""]
        )


@pytest.fixture
def train(tmp_path, monkeypatch):
    """Runs train.py in this process, in an empty folder: no plots, and one split, unless asked."""
    monkeypatch.chdir(tmp_path)

    def run(*flags, plots=False, cv=False):
        flags = flags if cv else ("--cv", "none", *flags)
        monkeypatch.setattr(sys, "argv", ["train.py", "--plots", str(plots), *map(str, flags)])
        with contextlib.redirect_stdout(io.StringIO()) as screen:
            status = train_script.main()
        folder = screen.getvalue().split("Saved in ")[1].split(". Open")[0]
        return Trained(tmp_path / folder, screen.getvalue(), status)

    return run


@pytest.fixture
def predict(monkeypatch, capfd):
    """Runs predict.py in this process. Returns its table, as text, and what it said."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["predict.py", *map(str, arguments)])
        capfd.readouterr()
        predict_script.main()
        sys.stdout.flush()
        out, err = capfd.readouterr()
        return (
            pd.read_csv(io.StringIO(out), dtype=str, keep_default_na=False) if out else None
        ), err

    return run


def softmax_data(n, d, k, seed=0, signal=1.0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, d))
    y = (X @ rng.standard_normal((d, k)) * signal * 2 / d**0.5 + rng.gumbel(size=(n, k))).argmax(1)
    y[:k] = np.arange(k)
    return X, y


def wine_split():
    X, X_test, y, y_test = train_test_split(
        *load_wine(return_X_y=True), test_size=0.3, random_state=42
    )
    scaler = StandardScaler().fit(X)
    return scaler.transform(X), scaler.transform(X_test), y, y_test


def mixed_frame(n=300, seed=0):
    rng = np.random.default_rng(seed)
    size, mass = rng.normal(50, 10, n).round(2), rng.normal(3000, 900, n).round(1)
    colour = rng.choice(["blue", "green", "red"], n)
    logits = np.column_stack(
        [np.zeros(n), (size - 50) / 6, (mass - 3000) / 700 + (colour == "red")]
    )
    kind = np.array(["a", "b", "c"])[(logits + rng.gumbel(size=(n, 3))).argmax(1)]
    return pd.DataFrame({"size": size, "mass": mass, "colour": colour, "kind": kind})


@pytest.fixture
def train_on(train, tmp_path):
    def run(frame, *flags, **keywords):
        frame.to_csv(tmp_path / "table.csv", index=False)
        return train("--data", "table.csv", "--target", "kind", *flags, **keywords)

    return run
