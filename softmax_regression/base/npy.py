"""Opening .npy files without reading them into memory."""

from pathlib import Path

import numpy as np

from .errors import UserError

DTYPES = ("float16", "float32", "float64", "uint8", "int8", "int16", "int32", "int64")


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
    if matrix.ndim != 2 or matrix.dtype.name not in DTYPES or not matrix.size:
        raise UserError(
            f"{name} must be a matrix of numbers, rows x features; it is {matrix.dtype} of "
            f"shape {matrix.shape}."
        )
    return matrix


def refuse_non_finite(block: np.ndarray, row_numbers: np.ndarray) -> None:
    bad = ~np.isfinite(block)
    if bad.any():
        row, column = np.argwhere(bad)[0]
        raise UserError(
            f"row {row_numbers[row]:,}, column {column + 1} of the matrix is {block[row, column]}. "
            "Correct it, or leave the row out."
        )
