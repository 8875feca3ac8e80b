"""What can be checked of the GPU path without a GPU: its branches, run on the CPU."""

import collections

import numpy as np
import pytest
import torch
from conftest import softmax_data
from scipy import sparse
from torch.overrides import TorchFunctionMode

from softmax_regression import SoftmaxClassifier, SoftmaxClassifierCV
from softmax_regression.base.errors import UserError
from softmax_regression.solver import Rows, layout, usable_device
from softmax_regression.solver.objective import Objective
from softmax_regression.solver.precision import in_float64

WAITS = ["item", "tolist", "numpy", "nonzero", "__bool__", "__int__", "__float__"]


class Calls(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.counts = collections.Counter()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        self.counts[function.__name__] += 1
        return function(*args, **(kwargs or {}))

    @property
    def waits(self):
        return sum(self.counts[name] for name in WAITS)


def pretend(monkeypatch, free_bytes=2**30):
    monkeypatch.setattr(torch.Tensor, "is_cpu", False, raising=False)
    monkeypatch.setattr(layout, "GPU_BLOCK_ENTRIES", 2**15)
    monkeypatch.setattr(layout, "_free_bytes", lambda device: free_bytes)


@pytest.mark.parametrize(
    "model",
    [SoftmaxClassifier(), SoftmaxClassifier(C=0.1, l1_ratio=1), SoftmaxClassifierCV()],
    ids=["ridge", "lasso", "search"],
)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_the_branches_for_a_gpu_give_the_same_model(form, model, monkeypatch):
    X, y = softmax_data(4000, 40, 4)
    X = form(X * (np.abs(X) > 1.5))
    expected = model.fit(X, y).predict_proba(X)
    pretend(monkeypatch, free_bytes=500_000)
    with Calls() as calls:
        model.fit(X, y)
    np.testing.assert_allclose(model.predict_proba(X), expected, atol=2e-3)
    # On a GPU, these add floats in an order that differs from run to run.
    assert not calls.counts.keys() & {"cumsum", "cumsum_", "put_", "index_add_", "scatter_add_"}


def test_an_iteration_waits_for_the_device_only_a_few_times(monkeypatch):
    pretend(monkeypatch)
    X, y = softmax_data(3000, 10, 3, signal=4)
    with Calls() as calls:
        iterations = SoftmaxClassifier().fit(X, y).n_iter_[0]
    assert iterations > 4 and iterations <= calls.waits <= 5 * iterations


def test_sparse_blocks_keep_to_the_devices_memory(monkeypatch):
    pretend(monkeypatch, free_bytes=3e6)
    X = sparse.random_array((20_000, 500), density=0.02, format="csr", rng=0)
    rows = Rows(X, np.arange(20_000) % 2, 2)
    Objective(rows, None, 1.0).at(rows.zeros())
    halves = [half for kept in rows._blocks.kept.values() for half in (kept.by_row, kept.by_column)]
    assert 0 < sum(half.values.nbytes + half.indices.nbytes for half in halves) <= 3e6 / 2


def test_old_blocks_are_freed_before_free_memory_is_measured(monkeypatch):
    pretend(monkeypatch)
    rows, held = Rows(*softmax_data(3000, 20, 3), 3).but(like=torch.empty(0)), []
    rows.block(rows.spans[0])
    monkeypatch.setattr(layout, "_free_bytes", lambda _: held.append("_blocks" in vars(rows)) or 1)
    assert in_float64(rows).layout.kept_rows == 0 and held == [False]


def test_under_torchrun_a_process_opens_only_its_own_gpu(monkeypatch):
    opened, one = [], torch.ones(1)
    monkeypatch.setenv("LOCAL_RANK", "3")
    monkeypatch.setattr(torch, "zeros", lambda *_, device, dtype: opened.append(device) or one)
    assert [usable_device("cuda")] == opened == [torch.device("cuda:3")]


def test_a_device_without_float64_serves_adam_only(monkeypatch):
    def zeros(*_, device, dtype):
        if dtype == torch.float64:
            raise TypeError("Cannot convert a MPS Tensor to float64 dtype")
        return torch.ones(1)

    monkeypatch.setattr(torch, "zeros", zeros)
    assert usable_device("mps", float64=False).type == "mps"
    with pytest.raises(UserError, match="float64"):
        usable_device("mps")


def test_adam_makes_no_float64_on_its_device(train, monkeypatch):
    """A float64 tensor may only come from one that was first brought to the CPU."""
    on_cpu, strays = [], []

    class Watch(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            result = function(*args, **(kwargs or {}))
            came_from_cpu = any(arg is known for arg in args for known in on_cpu)
            made_on_cpu = function is torch.tensor and "device" not in (kwargs or {})
            if function.__name__ == "cpu" or came_from_cpu or made_on_cpu:
                on_cpu.append(result)
            elif isinstance(result, torch.Tensor) and result.dtype == torch.float64:
                strays.append(function.__name__)
            return result

    monkeypatch.setattr("softmax_regression.training.epochs.shortfall", lambda *_: None)  # CPU only
    with Watch():
        train("--epochs", 2, "--class_weight", "balanced")
    assert on_cpu
    assert strays == []
