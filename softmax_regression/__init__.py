"""Multinomial logistic regression in PyTorch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .api import Run, fit
    from .estimator import SoftmaxClassifier, SoftmaxClassifierCV
    from .saved.file import load

__all__ = ["Run", "SoftmaxClassifier", "SoftmaxClassifierCV", "fit", "load"]


def __getattr__(name: str) -> Any:
    # `load` must not wait for torch. Python 3.12, where the solver also runs, has no lazy import.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    home = {"Run": ".api", "fit": ".api", "load": ".saved.file"}.get(name, ".estimator")
    return getattr(import_module(home, __name__), name)


def __dir__() -> list[str]:
    return __all__
