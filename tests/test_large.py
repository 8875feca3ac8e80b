"""Memory-mapped matrices, several processes, and a GPU where there is one."""

import os
import socket
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import ROOT, softmax_data
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from softmax_regression import load
from softmax_regression.base.errors import UserError

MATRIX = ["--data", "X.npy", "--labels", "y.npy"]
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def save(folder, X, y):
    np.save(folder / "X.npy", X)
    np.save(folder / "y.npy", y)


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.uint8, np.int64])
def test_a_matrix_trains_and_predicts_like_scikit_learn(train, predict, tmp_path, dtype, bias):
    X, y = softmax_data(5000, 12, 3)
    X = (X * np.arange(12) + 50).astype(dtype)  # the first column is constant
    save(tmp_path, X, np.array(["a", "b", "c"])[y])
    run = train(*MATRIX, "--C", 0.01, "--bias", bias)
    tested = run.table("predictions")
    training = np.setdiff1d(np.arange(5000), tested.row - 1)
    theirs = make_pipeline(
        StandardScaler(), LogisticRegression(alpha=100, tol=1e-10, fit_intercept=bias)
    )
    expected = theirs.fit(X[training].astype(float), y[training]).predict_proba(X.astype(float))
    np.testing.assert_allclose(tested.filter(like="p_"), expected[tested.row - 1], atol=3e-4)
    np.testing.assert_allclose(load(run.folder).predict_proba(X), expected, atol=3e-4)
    out, _ = predict(run.folder, "X.npy")
    np.testing.assert_allclose(out.filter(like="p_").astype(float), expected, atol=3e-4)


def test_adam_on_a_matrix_that_is_read_a_batch_at_a_time(train, tmp_path, monkeypatch):
    save(tmp_path, *softmax_data(600, 5, 3))
    flags = [*MATRIX, "--epochs", 3, "--batch_size", 50]
    held = load(train(*flags).folder).weight
    monkeypatch.setattr("softmax_regression.training.tensors.HELD_CELLS", 0)
    np.testing.assert_array_equal(load(train(*flags).folder).weight, held)


def test_bad_matrices(train, tmp_path):
    X, y = softmax_data(100, 3, 2)
    spoilt = X.copy()
    spoilt[41, 2] = np.nan
    cases = [
        (spoilt, y, "row 42, column 3"),
        (X, y[1:], "one label a row"),
        (X[:, 0], y, "must be a matrix"),
        (X, y.astype(object), "not a whole .npy"),
    ]
    for matrix, labels, message in cases:
        save(tmp_path, matrix, labels)
        with pytest.raises(UserError, match=message):
            train(*MATRIX)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return str(probe.getsockname()[1])


def torchrun(folder, *flags):
    launcher = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node",
        "2",
        "--master-addr",
        "127.0.0.1",
        "--master-port",
        free_port(),
    ]
    command = [*launcher, ROOT / "train.py", "--plots", "false", *flags]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)


@pytest.mark.parametrize("flags", [[], ["--l1_ratio", "1", "--C", "0.01"], ["--C", "inf"]])
def test_two_processes_give_the_single_process_result(train, tmp_path, flags):
    X, y = softmax_data(9001, 20, 4)
    order = np.argsort(y)  # so that each process lacks a class
    save(tmp_path, X[order].astype(np.float32) + 3, y[order])
    done = torchrun(tmp_path, *MATRIX, *flags, "--test_size", "0.2221")
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Test accuracy") == 1 and len(list(tmp_path.glob("outputs/*"))) == 1
    alone = train(*MATRIX, *flags, "--test_size", 0.2221)
    assert alone.metrics["train"]["rows"] % 2 == 1
    together = load(tmp_path / "outputs/X-001")
    assert together.extras["training"]["C"] == alone.metrics["C"]
    np.testing.assert_allclose(together.weight, load(alone.folder).weight, atol=2e-3)
    assert list(pd.read_csv(tmp_path / "outputs/X-001/coefficients.csv")) == list(
        alone.table("coefficients")
    )


def test_adam_under_torchrun_is_an_error(train, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("RANK", "0")
    with pytest.raises(UserError, match="Under torchrun, use --solver newton"):
        train()


def test_a_process_that_dies_ends_the_job(tmp_path):
    save(tmp_path, *softmax_data(500, 5, 3))
    dying = "import os, train; train.fit_exactly = lambda *_: os._exit(9); train.main()"
    # Started without torchrun, which would otherwise stop the survivor itself.
    shared = os.environ | {
        "WORLD_SIZE": "2",
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": free_port(),
        "PYTHONPATH": str(ROOT),
    }
    with subprocess.Popen(
        [sys.executable, "-c", dying, *MATRIX], cwd=tmp_path, env=shared | {"RANK": "1"}
    ) as other:
        survivor = subprocess.run(
            [sys.executable, ROOT / "train.py", *MATRIX],
            cwd=tmp_path,
            env=shared | {"RANK": "0"},
            capture_output=True,
            timeout=200,
        )
    assert other.returncode == 9 and survivor.returncode != 0
    assert not list(tmp_path.glob("outputs/*"))


@needs_gpu
@pytest.mark.parametrize(
    "flags",
    [["--epochs", 20], ["--solver", "sgd", "--batch_size", 64, "--epochs", 2], [], ["--C", "inf"]],
)
def test_the_script_on_a_gpu(train, tmp_path, flags):
    save(tmp_path, *softmax_data(3000, 10, 3))
    on_cpu, on_gpu = (
        load(train(*MATRIX, *flags, "--device", device).folder) for device in ("cpu", "cuda")
    )
    np.testing.assert_allclose(on_gpu.weight, on_cpu.weight, atol=2e-3)
