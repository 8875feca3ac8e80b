"""Sparse matrices: svmlight and .npz files, held in memory as CSR and never centred."""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np
lazy from scipy.sparse import csr_array, load_npz
lazy from sklearn.datasets import load_svmlight_file

from ..base.errors import UserError
from ..base.npy import as_csr, is_svmlight, open_matrix
from ..tables.packed import PACKED, Unpacked, refuse_large_archive


def _existing(path: Path) -> Path:
    if not path.is_file():
        raise UserError(f"there is no file {path}.")
    return path


def read_npz(path: Path) -> Any:
    refuse_large_archive(_existing(path))
    try:
        matrix = load_npz(path)
        if matrix.format in ("csr", "csc"):
            matrix.check_format()  # SciPy would follow a damaged index without looking
    except ValueError, KeyError, EOFError, TypeError, zipfile.BadZipFile:
        raise UserError(
            f"{path.name} is not a whole sparse matrix, as scipy.sparse.save_npz writes it. Save a "
            "dense one with numpy.save, as a .npy file."
        ) from None
    return as_csr(matrix, path.name)


def read_svmlight(path: Path) -> tuple[Any, np.ndarray, int]:
    """The matrix with a column for each index from 0, the labels, and the first index in use."""
    unpacked = Unpacked(_existing(path)) if path.suffix.lower() in PACKED else None
    try:
        matrix, labels = load_svmlight_file(
            unpacked.path if unpacked else _existing(path), zero_based=True
        )
    except UserError:
        raise
    except (ValueError, OverflowError) as error:
        raise UserError(f"{path.name} is not a readable svmlight file: {error}") from None
    return csr_array(matrix), labels, int(not (matrix.indices == 0).any())


def open_for_model(path: Path, origin: dict[str, Any]) -> tuple[Any, np.ndarray | None]:
    """A matrix of any format, and any labels. svmlight has no width, and so takes the model's."""
    if not is_svmlight(path):
        return read_npz(path) if path.suffix.lower() == ".npz" else open_matrix(path), None
    (matrix, labels, first), width = read_svmlight(path), len(origin["names"])
    if "first_index" not in origin and first and matrix.shape[1] <= width:
        raise UserError(
            f"the columns of {path.name} could be numbered from 0 or from 1, and the model was not "
            "trained on such a file. Save the matrix as .npz."
        )
    first = origin.get("first_index", first)
    matrix.resize(matrix.shape[0], first + width)  # further columns were all 0 in training
    return as_csr(matrix[:, first:], path.name), labels


def sparse_moments(matrix: Any) -> list[list[float]]:
    """Each column's mean, deviation and extremes."""
    count, width = matrix.shape
    mean = np.bincount(matrix.indices, matrix.data, width) / count
    zeros = count - np.bincount(matrix.indices, minlength=width)
    squares = np.bincount(matrix.indices, (matrix.data - mean[matrix.indices]) ** 2, width)
    low, high = matrix.min(0).toarray(), matrix.max(0).toarray()
    deviation = np.sqrt((squares + zeros * mean**2) / count) * (low < high)
    return np.column_stack([mean, deviation, low, high]).tolist()
