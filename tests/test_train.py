"""train.py: the recipes, the settings and the run's folder."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import yaml
from conftest import ROOT, mixed_frame, wine_split
from safetensors.torch import load_file
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, log_loss, precision_recall_fscore_support

import plots
from model import SoftmaxRegression
from softmax_regression import load
from softmax_regression.base.errors import UserError
from softmax_regression.base.files import run_folder, whole
from softmax_regression.cli.config import read_settings
from softmax_regression.training.epochs import EpochLog


def test_the_wine_command(tmp_path):
    command = [sys.executable, ROOT / "train.py", "--epochs", "200", "--lr", "0.01"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "98.15% (53 of 54; 95% interval 90.2% to 99.7%)" in done.stdout
    assert done.stdout.count("\nepoch") == 20 and "Warning" not in done.stdout and not done.stderr
    pictures = [
        "loss",
        "predictions",
        "confusion",
        "boundary",
        "coefficients",
        "effects",
        "calibration",
    ]
    others = [
        "config.yaml",
        "history.csv",
        "metrics.json",
        "predictions.csv",
        "coefficients.csv",
        "terms.csv",
        "effects.csv",
        "model.safetensors",
        "report.html",
    ]
    written = {path.name for path in (tmp_path / "outputs/wine-001").iterdir()}
    assert written == {*others, *(f"{name}.png" for name in pictures)}


def test_wine_matches_a_plain_script_and_loads_into_the_module(train):
    run = train()
    X, X_test, y, y_test = wine_split()
    torch.manual_seed(42)
    linear = torch.nn.Linear(13, 3)
    optimizer = torch.optim.Adam(linear.parameters(), lr=0.01)
    for _ in range(200):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(
            linear(torch.tensor(X).float()), torch.tensor(y)
        ).backward()
        optimizer.step()
    model = SoftmaxRegression(13, 3)
    model.load_state_dict(load_file(run.folder / "model.safetensors"))
    torch.testing.assert_close(model.linear.weight, linear.weight, atol=1e-4, rtol=0)

    p = model(torch.tensor(X_test).float()).softmax(1).detach().numpy()
    scores, history = run.metrics["test"], run.table("history")
    assert scores["log_loss"] == pytest.approx(log_loss(y_test, p), rel=1e-5)
    assert scores["balanced_accuracy"] == pytest.approx(
        balanced_accuracy_score(y_test, p.argmax(1))
    )
    per_class = [list(own.values())[:4] for own in scores["per_class"].values()]
    np.testing.assert_allclose(
        np.transpose(per_class), precision_recall_fscore_support(y_test, p.argmax(1), average=None)
    )
    assert list(history) == ["epoch", "train_loss", "test_loss", "train_accuracy", "test_accuracy"]
    assert len(history) == 200 and history.train_loss.iloc[-1] == pytest.approx(0.04, abs=0.01)
    assert history.test_loss.iloc[-1] == pytest.approx(scores["log_loss"], rel=1e-5)


def test_gaussians_need_the_bias(train):
    assert train("--data", "gaussians").metrics["test"]["accuracy"] >= 0.99
    assert (
        0.75
        < train("--config", ROOT / "configs/gaussians_no_bias.yaml").metrics["test"]["accuracy"]
        < 0.93
    )


def test_tol_stops_early(train):
    run = train("--tol", 0.02)
    assert 1 < len(run.table("history")) < 200 and "moved less than tol" in run.screen


@pytest.mark.parametrize(
    "flags",
    [
        ["--solver", "newton"],
        ["--epochs", 1500],
        ["--epochs", 1200, "--solver", "sgd", "--batch_size", 31],
    ],
)
def test_every_solver_minimises_the_same_objective(train, flags):
    X, _, y, _ = wine_split()
    expected = LogisticRegression(alpha=20, tol=1e-10).fit(X, y)
    np.testing.assert_allclose(
        load(train("--C", 0.05, *flags).folder).weight, expected.coef_, atol=5e-3
    )


def test_the_saved_config_repeats_the_run(train):
    first = train("--config", ROOT / "configs/table.yaml", "--seed", 3)
    saved = yaml.safe_load((first.folder / "config.yaml").read_text())
    assert (saved["solver"], saved["C"]) == ("newton", "auto") and not {
        "out",
        "epochs",
    } & saved.keys()
    second = train("--config", first.folder / "config.yaml")
    assert (first.folder.name, second.folder.name) == ("customers-001", "customers-002")
    assert first.metrics == second.metrics
    assert list(first.table("history")) == ["epoch", "train_loss"]


def test_flags_beat_the_file_wherever_they_stand(tmp_path):
    (tmp_path / "t.csv").touch()
    (tmp_path / "c.yaml").write_text(
        "data: t.csv\ntarget: no\nlr: 1e-3\nepochs: 5\ndrop: [1, on]\n"
    )
    settings = read_settings(
        ROOT / "configs", argv=["--epochs", "7", "--config", str(tmp_path / "c.yaml")]
    )
    assert (settings.epochs, settings.lr, settings.solver) == (7, 1e-3, "adam")
    assert (settings.data, settings.target, settings.drop) == (
        tmp_path / "t.csv",
        "no",
        ("1", "on"),
    )


def test_flags_without_a_use_are_named(train):
    assert "Not used in this run: --lr" in train("--solver", "newton", "--lr", 0.1, "--C", 1).screen


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--lr -1", "lr must be a learning rate above 0"),
        ("--lr nan", "lr must be"),
        ("--epochs 0", "epochs must be a whole number"),
        ("--epochs 2.5", "epochs must be a whole number"),
        ("--epoch 3", "Did you mean '--epochs'"),
        ("--C 0", "C must be"),
        ("--test_size 1", "test_size must be"),
        ("--target x", "target needs a table"),
        ("--data nowhere.csv --target x", "there is no file"),
        ("--l1_ratio 1", "--solver newton"),
        ("--device cuda:99", "not available"),
        ("--reference zebra", "class_0"),
        ("--config nowhere.yaml", "cannot read the config"),
        ("--solver sgd --lr 1e35 --standardize false", "diverged.*Lower --lr"),
    ],
)
def test_bad_flags_leave_nothing_behind(train, tmp_path, flags, message):
    with pytest.raises(UserError, match=message):
        train(*flags.split())
    assert not list(tmp_path.glob("outputs/*"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("epoks: 3", "unknown setting 'epoks'.*'epochs'"),
        ("lr: [1, 2]", "single value"),
        ("a: b: c", "not valid YAML at line 1"),
        ("- 1", "setting: value"),
    ],
)
def test_bad_yaml(train, tmp_path, text, message):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(UserError, match=message):
        train("--config", "c.yaml")


def test_a_mistake_ends_with_status_2_and_one_line(tmp_path):
    done = subprocess.run(
        [sys.executable, ROOT / "predict.py", tmp_path, "x.csv"], capture_output=True, text=True
    )
    assert (
        done.returncode == 2 and done.stderr.startswith("error: ") and done.stderr.count("\n") == 1
    )


def test_out_must_be_writable_and_empty(train, tmp_path):
    (tmp_path / "file").write_text("mine")
    with pytest.raises(UserError, match="cannot write"):
        train("--out", "file/below")
    with pytest.raises(UserError, match="not a new or empty folder"):
        train("--out", ".")
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


def test_runs_started_together_get_different_folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def claim(_):
        with run_folder(None, "wine") as folder:
            (folder / "result").touch()
            return folder

    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(claim, range(40)))) == 40


def test_a_failed_write_leaves_no_file(tmp_path):
    with pytest.raises(OSError, match="full"), whole(tmp_path / "a.csv") as partial:
        partial.write_text("half")
        raise OSError("full")
    assert not list(tmp_path.iterdir())


def test_ctrl_c_saves_the_finished_epochs(train, monkeypatch):
    expected, record = train("--epochs", 7), EpochLog.record

    def interrupted(self, epoch, *scores):
        if epoch == 8:  # after this epoch's step has changed the weights
            raise KeyboardInterrupt
        return record(self, epoch, *scores)

    monkeypatch.setattr(EpochLog, "record", interrupted)
    run = train()
    assert run.status == 130 and run.metrics["interrupted"] and len(run.table("history")) == 7
    np.testing.assert_array_equal(load(run.folder).weight, load(expected.folder).weight)


def test_a_failing_plot_costs_nothing_else(train, monkeypatch, capsys):
    def loss(results):
        raise RuntimeError("no ink")

    monkeypatch.setattr(plots, "loss", loss)
    run = train("--epochs", 5, plots=True)
    assert "Could not draw loss.png" in capsys.readouterr().err
    assert (run.folder / "confusion.png").exists() and len(load(run.folder).classes) == 3


def test_an_undertrained_run_on_a_users_data_says_so(train_on):
    assert "--solver newton" in train_on(mixed_frame(), "--epochs", 3).screen
    assert "--solver newton" not in train_on(mixed_frame(), "--epochs", 300, "--lr", 0.1).screen


def test_lasso_lists_the_features_kept(train_on):
    frame = mixed_frame().assign(noise=np.random.default_rng(5).normal(size=300))
    run = train_on(frame, "--l1_ratio", 1, "--C", 0.08)
    table = run.table("coefficients").query("feature != '(intercept)'")
    assert set(run.metrics["kept_features"]) == set(table.query("coefficient != 0").feature)
    assert "size" in run.metrics["kept_features"] and "noise" not in run.metrics["kept_features"]
    assert "Kept " in run.screen
