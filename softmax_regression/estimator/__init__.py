"""The solver as scikit-learn estimators. Pickles of the first release look for them here."""

from .classifier import SoftmaxClassifier
from .search import SoftmaxClassifierCV

__all__ = ["SoftmaxClassifier", "SoftmaxClassifierCV"]
