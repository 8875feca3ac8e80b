"""Multinomial logistic regression in PyTorch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .estimator import SoftmaxClassifier, SoftmaxClassifierCV
    from .saved_model import load

__all__ = ["SoftmaxClassifier", "SoftmaxClassifierCV", "load"]


def __getattr__(name: str) -> Any:
    # Lazy, so that `load` never waits for torch or scikit-learn to import.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(
        import_module(".saved_model" if name == "load" else ".estimator", __name__), name
    )
