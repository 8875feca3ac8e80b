"""The exact solver: row blocks in, a result record out. The method is in docs/solver.md.

These names are all that other packages use. The solver, and `base` below it, also run on
Python 3.12.
"""

from .devices import usable_device
from .fit import Solution, fit
from .folds import FOLDS, Fold, stratified_folds
from .kernels import as_tensor
from .newton import SEPARABLE
from .objective import penalty_strengths
from .path import FOLD_TOL, SearchPath, search, trace
from .rows import Rows
from .stopping import MAX_ITER, ROUGH, TOL, Stopping
from .team import Team, current_team, joined

__all__ = [
    "FOLDS",
    "FOLD_TOL",
    "MAX_ITER",
    "ROUGH",
    "SEPARABLE",
    "TOL",
    "Fold",
    "Rows",
    "SearchPath",
    "Solution",
    "Stopping",
    "Team",
    "as_tensor",
    "current_team",
    "fit",
    "joined",
    "penalty_strengths",
    "search",
    "stratified_folds",
    "trace",
    "usable_device",
]
