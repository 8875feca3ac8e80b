"""Matrices: .npy files, opened without reading them into memory, and what sparse ones share."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from . import limits
from .arrays import standardised
from .errors import UserError

DTYPES = ("float16", "float32", "float64", "uint8", "int8", "int16", "int32", "int64")
SVMLIGHT = {".svmlight", ".libsvm", ".svm"}


def is_svmlight(path: Any) -> bool:
    """Compressed or not."""
    if not isinstance(path, Path):
        return False
    is_packed = path.suffix.lower() in (".gz", ".bz2", ".xz", ".zst", ".zip")
    return Path(path.stem if is_packed else path).suffix.lower() in SVMLIGHT


def is_matrix_file(path: Path) -> bool:
    return path.suffix.lower() in (".npy", ".npz") or is_svmlight(path)


def is_sparse(matrix: Any) -> bool:
    return hasattr(type(matrix), "tocsr")


def open_array(path: Path) -> np.ndarray:
    try:
        return np.asarray(np.lib.format.open_memmap(path, mode="r"))
    except FileNotFoundError:
        raise UserError(f"there is no file {path}.") from None
    except (ValueError, EOFError) as error:
        raise UserError(
            f"{path.name} is not a whole .npy array of numbers or text: {error}"
        ) from None


def open_matrix(path: Path) -> np.ndarray:
    return checked_matrix(open_array(path), path.name)


def checked_matrix(matrix: np.ndarray, name: str) -> np.ndarray:
    if matrix.ndim != 2 or matrix.dtype.name not in DTYPES or 0 in matrix.shape:
        raise UserError(
            f"{name} must be a matrix of numbers, rows x features; it is {matrix.dtype} of "
            f"shape {matrix.shape}."
        )
    return matrix


def as_csr(matrix: Any, name: str) -> Any:
    if matrix.ndim == 2 and matrix.shape[1] > limits.FEATURES:
        raise UserError(
            f"{name} has {matrix.shape[1]:,} columns; the limit is {limits.FEATURES:,}."
        )
    from scipy.sparse import csr_array  # slow to import, and most runs have no sparse matrix

    matrix = csr_array(matrix.astype(float) if matrix.dtype.kind in "bu" else matrix)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return checked_matrix(matrix, name)


def refuse_non_finite(block: Any, row_numbers: np.ndarray) -> None:
    sparse = is_sparse(block)
    bad = ~np.isfinite(block.data if sparse else block)
    if bad.any():
        at = bad.argmax()
        row, column = (axis[at] for axis in block.tocoo().coords) if sparse else np.argwhere(bad)[0]
        raise UserError(
            f"row {row_numbers[row]:,}, column {column + 1} of the matrix is {block[row, column]}. "
            "Correct it, or leave the row out."
        )


def scaled_sparse(block: Any, shift: np.ndarray, scale: np.ndarray) -> Any:
    """(block - shift) / scale for CSR rows. They stay sparse if there is no shift."""
    if shift.any():
        return standardised(block.toarray(), shift, scale)
    return type(block)(
        (block.data / scale[block.indices], block.indices, block.indptr), block.shape
    )


class SparseColumns(Mapping[str, np.ndarray]):
    """Columns, named 1, 2, ..., that are made dense one at a time."""

    def __init__(self, matrix: Any, names: Iterable[str]) -> None:
        self._matrix, self._names = matrix.tocsc(), list(names)

    def __getitem__(self, name: str) -> np.ndarray:
        matrix, column = self._matrix, np.zeros(self._matrix.shape[0])
        stored = slice(matrix.indptr[int(name) - 1], matrix.indptr[int(name)])
        column[matrix.indices[stored]] = matrix.data[stored]
        return column

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)
