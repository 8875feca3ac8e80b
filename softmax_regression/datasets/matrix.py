"""A matrix and its labels. A .npy file is memory-mapped, and nothing here makes a copy of it."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..base.arrays import spans
from ..base.errors import UserError
from ..base.npy import as_csr, checked_matrix, is_sparse, is_svmlight, open_array, refuse_non_finite
from ..solver import as_tensor, current_team
from ..tables.columns import Coded
from ..tables.frames import label_type
from .classes import order_classes
from .source import Source
from .sparse import read_npz, read_svmlight, sparse_moments

DENSE_FROM = 0.2  # of a sparse matrix's cells; a fuller one only came in a sparse format


def _opened(given: Any, name: str) -> tuple[np.ndarray, str]:
    return (open_array(given), given.name) if isinstance(given, Path) else (np.asarray(given), name)


def _matrix(given: Any) -> Any:
    if is_sparse(given):
        return as_csr(given, "data")
    if isinstance(given, Path) and given.suffix.lower() == ".npz":
        return read_npz(given)
    return checked_matrix(*_opened(given, "data"))


def read_matrix(data: Any, label_data: Any) -> Source:
    """Each is a path or an array. An svmlight file holds its own labels."""
    name = data.name if isinstance(data, Path) else "data"
    if is_svmlight(data):
        matrix, labels, first = read_svmlight(data)
        matrix, labels_name = as_csr(matrix[:, first:], name), name
        known: dict[str, Any] = {"first_index": first}
    else:
        matrix, (labels, labels_name) = _matrix(data), _opened(label_data, "labels")
        known = {"label_type": label_type(labels)}
    count, width = matrix.shape
    rows = np.arange(1, count + 1)
    if is_sparse(matrix):
        refuse_non_finite(matrix, rows)
        if matrix.nnz >= DENSE_FROM * count * width:
            matrix = matrix.toarray()
    if labels.shape not in ((count,), (count, 1)):
        raise UserError(
            f"the matrix has {count:,} rows, but {labels_name} has shape "
            f"{labels.shape}: it needs one label a row."
        )
    if not matrix.dtype.isnative:
        raise UserError(
            f"{name} has a foreign byte order. Save it again with astype('{matrix.dtype.name}')."
        )
    distinct, codes = np.unique(
        labels.ravel().astype(str) if labels.dtype == object else labels.ravel(),
        return_inverse=True,
    )
    levels = distinct.astype(str).tolist()
    if distinct.dtype.kind == "f":
        refuse_non_finite(labels.reshape(-1, 1), rows)
        levels = [level.removesuffix(".0") for level in levels]
    classes, codes = order_classes(Coded(codes, levels), labels_name)
    origin = {"names": [str(number + 1) for number in range(width)], "header": False} | known
    return Source({}, codes, classes, rows, origin, matrix=matrix)


def column_moments(matrix: np.ndarray, rows: np.ndarray, device: str) -> list[list[float]]:
    """Each column's mean, deviation and extremes over `rows`. Other rows are checked for NaN.

    It takes one pass over this process's share of the matrix.
    """
    if is_sparse(matrix):
        return sparse_moments(matrix[rows])
    team, width = current_team(), matrix.shape[1]
    training = np.zeros(len(matrix), bool)
    training[rows] = True
    share = team.share(len(matrix))
    working = torch.float64 if matrix.itemsize > 2 and matrix.dtype != np.float32 else torch.float32
    # Sums are taken about a median, so that a large offset costs no digits.
    spaced = rows[:: max(1, len(rows) // 32)]
    origin = as_tensor(matrix[spaced]).to(working).nanmedian(0).values
    sums = torch.zeros(2, width, dtype=torch.float64)
    ends = torch.zeros(team.size, 2, width, dtype=torch.float64)
    low, high = ends[team.rank]
    for span in spans(share.stop - share.start, width):
        raw = matrix[share][span]
        block = as_tensor(raw).to(working) - origin
        if not block.sum().isfinite():
            refuse_non_finite(raw, np.arange(span.start, span.stop) + share.start + 1)
            refuse_non_finite(matrix[spaced], spaced + 1)
        block.mul_(as_tensor(training[share][span])[:, None])
        torch.minimum(low, block.amin(0), out=low)
        torch.maximum(high, block.amax(0), out=high)
        sums[0] += block.sum(0)
        sums[1] += block.square_().sum(0)
    sums, ends = (part.cpu() for part in team.add((sums.to(device), ends.to(device))))
    mean, squares = sums / len(rows)
    if not squares.isfinite().all():
        raise UserError(
            f"column {int(squares.argmax()) + 1} of the matrix holds numbers too large to square."
        )
    deviation = (squares - mean.square()).clamp_(min=0).sqrt_()
    table = torch.stack(
        [origin + mean, deviation, origin + ends[:, 0].amin(0), origin + ends[:, 1].amax(0)]
    )
    return table.T.tolist()
