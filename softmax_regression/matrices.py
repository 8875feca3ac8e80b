"""Training on a memory-mapped matrix. Splitting and standardising make no copy of it."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch

from .base.arrays import spans
from .base.errors import UserError
from .config import Settings
from .dataset import Part, Source, order_classes
from .features import Features, Number
from .npy import open_array, open_matrix, refuse_non_finite
from .solver.rows import as_tensor
from .solver.team import current_team


@dataclass
class MappedRows:
    """The rows `index` of (matrix - shift) / scale, worked out when they are asked for."""

    matrix: np.ndarray
    index: np.ndarray
    shift: np.ndarray
    scale: np.ndarray

    def __getitem__(self, where: slice | np.ndarray) -> np.ndarray:
        block = as_tensor(self.matrix[self.index[where]]).double()
        return block.sub_(as_tensor(self.shift)).div_(as_tensor(self.scale)).numpy()


@dataclass
class MatrixSource(Source):
    matrix: np.ndarray = field(kw_only=True)

    def fit_features(self, rows: np.ndarray, settings: Settings) -> Features:
        """One pass over this process's share of the rows. Test rows are only checked for NaN."""
        team, width = current_team(), self.matrix.shape[1]
        training = np.zeros(len(self.matrix), bool)
        training[rows] = True
        share = team.share(len(self.matrix))
        working = (
            torch.float64
            if self.matrix.itemsize > 2 and self.matrix.dtype != np.float32
            else torch.float32
        )
        # Sums are taken about a median, so that a large offset costs no digits.
        spaced = rows[:: max(1, len(rows) // 32)]
        origin = as_tensor(self.matrix[spaced]).to(working).nanmedian(0).values
        sums = torch.zeros(2, width, dtype=torch.float64)
        ends = torch.zeros(team.size, 2, width, dtype=torch.float64)
        low, high = ends[team.rank]
        for span in spans(share.stop - share.start, width):
            raw = self.matrix[share][span]
            block = as_tensor(raw).to(working) - origin
            if not block.sum().isfinite():
                refuse_non_finite(raw, self.rows[share][span])
                refuse_non_finite(self.matrix[spaced], self.rows[spaced])
            block.mul_(as_tensor(training[share][span])[:, None])
            torch.minimum(low, block.amin(0), out=low)
            torch.maximum(high, block.amax(0), out=high)
            sums[0] += block.sum(0)
            sums[1] += block.square_().sum(0)
        sums, ends = (
            part.cpu() for part in team.add((sums.to(settings.device), ends.to(settings.device)))
        )
        mean, squares = sums / len(rows)
        if not squares.isfinite().all():
            raise UserError(
                f"column {int(squares.argmax()) + 1} of the matrix holds numbers too large to "
                "square."
            )
        deviation = (squares - mean.square()).clamp_(min=0).sqrt_()
        table = torch.stack(
            [origin + mean, deviation, origin + ends[:, 0].amin(0), origin + ends[:, 1].amax(0)]
        )
        features = Features(
            [
                Number.of(name, mean, deviation, low, high, settings.standardize)
                for name, (mean, deviation, low, high) in zip(
                    self.origin["names"], table.T.tolist(), strict=True
                )
            ]
        )
        features.check_size(0, len(self.classes))
        return features

    def part(self, rows: np.ndarray, features: Features, exact: bool = True) -> Part:
        X = MappedRows(
            self.matrix, rows, features.per_feature("shift"), features.per_feature("scale")
        )
        return Part(X, self.labels[rows], None, self.rows[rows])

    def sample(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        return dict(
            zip(self.origin["names"], self.matrix[rows].T.astype(float, order="C"), strict=True)
        )


def read_matrix(settings: Settings) -> MatrixSource:
    assert settings.labels is not None
    matrix, labels = open_matrix(Path(settings.data)), open_array(settings.labels)
    if labels.shape not in ((len(matrix),), (len(matrix), 1)):
        raise UserError(
            f"the matrix has {len(matrix):,} rows, but {settings.labels.name} has shape "
            f"{labels.shape}: it needs one label a row."
        )
    if not matrix.dtype.isnative:
        raise UserError(
            f"{Path(settings.data).name} has a foreign byte order. Save it again with "
            f"astype('{matrix.dtype.name}')."
        )
    distinct, codes = np.unique(labels.ravel(), return_inverse=True)
    levels = distinct.astype(str).tolist()
    if distinct.dtype.kind == "f":
        refuse_non_finite(labels.reshape(-1, 1), np.arange(1, len(labels) + 1))
        levels = [level.removesuffix(".0") for level in levels]
    classes, codes = order_classes(codes, levels, settings.labels.name)
    origin = {"names": [str(number + 1) for number in range(matrix.shape[1])], "header": False}
    return MatrixSource(
        {}, codes, classes, np.arange(1, len(matrix) + 1), origin=origin, matrix=matrix
    )
