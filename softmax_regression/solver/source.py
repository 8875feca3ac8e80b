"""Reading rows of X in the solver's coordinates, and translating its answer back."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .blocks import Compressed, DenseBlock, RunBlock, SparseBlock
from .kernels import as_tensor

ORIGIN_ROWS = 32  # the origin only has to lie among the data
FAR = 4  # a median this many ranges from zero would cost float32 too many digits
FILLED = 0.2  # the share of a sparse column from which dense products are faster
DENSE_UP_TO = 2**17  # entries; a sparse matrix this small is faster as a dense one
RUN_SHARE = 0.75  # of a run of X's rows; fewer are quicker to gather than to read in place
RUN_STEP = 256  # rows; runs of few lengths reuse compiled kernels
MILD_SCALE = 1e6  # within this factor of 1, float32 can square a column before it is scaled

Positions = slice | np.ndarray


def spaced(count: int, size: int) -> np.ndarray:
    """At least `size` evenly spaced positions, or all."""
    return np.arange(0, count, max(1, count // size))


def _far_median(sample: np.ndarray, scaled: bool) -> np.ndarray | None:
    """The columns' medians, if some column needs centring."""
    ordered = np.sort(np.array(sample.T, float, order="C"))
    median, trimmed = ordered[:, len(sample) // 2], min(1, len(sample) // 4)
    with np.errstate(invalid="ignore"):  # non-finite values are reported by the first pass
        room = FAR * (ordered[:, -1 - trimmed] - ordered[:, trimmed])
        # Centring would cost a copy on every pass, so narrow columns are judged by the typical one.
        if sample.dtype == np.float32 and len(room) and not scaled:
            room = np.maximum(room, np.median(room) / 16)
    return median.copy() if (np.abs(median) > room).any() else None


@dataclass(frozen=True)
class Source:
    """((matrix[index][:, columns] - origin) * scale) @ basis, where each part may be absent.

    The caller's model is for `shift` in place of `origin`; the intercept makes up the difference.
    """

    matrix: Any  # a tensor, or a SciPy CSR matrix
    intercept: bool
    index: np.ndarray | None = None
    columns: np.ndarray | None = None
    shift: np.ndarray | None = None
    origin: np.ndarray | None = None
    scale: np.ndarray | None = None
    basis: np.ndarray | None = None
    filled: np.ndarray | None = None  # in sparse blocks, a mask of the columns held densely

    @classmethod
    def of(
        cls,
        X: Any,
        intercept: bool,
        index: np.ndarray | None,
        shift: np.ndarray | None,
        scale: np.ndarray | None,
    ) -> "Source":
        """With an intercept, columns far from zero are centred on a median, before any cast."""
        count, features = X.shape[0] if index is None else len(index), X.shape[1]

        def sample(size: int) -> Any:
            return X[spaced(count, size) if index is None else index[spaced(count, size)]]

        if not isinstance(X, np.ndarray) and X.shape[0] * features <= DENSE_UP_TO:
            X = X.toarray()
        if isinstance(X, np.ndarray):
            origin = _far_median(sample(ORIGIN_ROWS), scale is not None) if intercept else shift
            return cls(as_tensor(X), intercept, index, None, shift, origin, scale)
        some = sample(8 * ORIGIN_ROWS)
        shares = np.bincount(some.indices, minlength=features) / some.shape[0]
        filled, origin = shares > FILLED, None if intercept else shift
        if intercept:  # a column with a large offset is always a filled one
            medians = _far_median(sample(ORIGIN_ROWS)[:, filled].toarray(), False)
            if medians is not None:
                origin = np.zeros(features)
                origin[filled] = medians
        if shares[filled].sum() < shares.sum() / 3:  # too few to repay taking the matrix apart
            filled[:] = False
        if origin is not None:
            filled |= origin != 0
        return cls(X, intercept, index, None, shift, origin, scale, None, filled)

    @property
    def features(self) -> int:
        if self.basis is not None:
            return self.basis.shape[1]
        return self.matrix.shape[1] if self.columns is None else len(self.columns)

    @property
    def row_entries(self) -> float:
        """The numbers that a block holds for each row."""
        if self.filled is None:
            return self.features + self.intercept
        return 1 + self.matrix.nnz * self.features / self.matrix.shape[0] / self.matrix.shape[1]

    def only_rows(self, positions: np.ndarray) -> "Source":
        return replace(self, index=positions if self.index is None else self.index[positions])

    def only_columns(self, features: np.ndarray) -> "Source":
        assert self.basis is None
        parts = {name: getattr(self, name) for name in ("shift", "origin", "scale", "filled")}
        parts = {name: part[features] for name, part in parts.items() if part is not None}
        columns = features if self.columns is None else self.columns[features]
        return replace(self, columns=columns, **parts)

    def is_ready(self, like: Tensor) -> bool:
        """Whether a kept copy of the dense rows would be no better than X itself."""
        steps = self.index, self.columns, self.origin, self.basis
        return (
            all(step is None for step in steps)
            and (self.matrix.dtype, self.matrix.device) == (like.dtype, like.device)
            and self.matrix.is_contiguous()
        )

    def run(self, span: slice, like: Tensor) -> RunBlock | None:
        """These dense rows as X holds them, unless they need centring or a drastic scale."""
        if any(step is not None for step in (self.columns, self.origin, self.basis)):
            return None
        if not (like.is_cpu and self.matrix.is_contiguous()):
            return None
        chosen = scale = None
        if self.scale is not None:
            if not ((self.scale > 1 / MILD_SCALE) & (self.scale < MILD_SCALE)).all():
                return None
            scale = as_tensor(np.append(self.scale, [1.0] * self.intercept)).to(like)
        if self.index is not None:
            index = self.index[span]
            length = index[-1] + 1 - index[0]
            if len(index) >= RUN_SHARE * length and (np.diff(index) > 0).all():
                span = slice(index[0], index[0] + length + -length % RUN_STEP)
                chosen = as_tensor(index - span.start).long()
        x = self._read(span) if chosen is None else self.matrix[span]
        return RunBlock(DenseBlock(x.to(like.dtype), self.intercept), chosen, scale)

    def dense(self, where: Positions, like: Tensor) -> Tensor:
        """Rows x features, with the dtype and device of `like`. It may be a view of X."""
        x = self._read(where)
        is_copy = not (isinstance(x, Tensor) and isinstance(where, slice) and self.index is None)
        return self._convert(x if isinstance(x, Tensor) else as_tensor(x.toarray()), like, is_copy)

    def sparse(self, where: Positions, like: Tensor) -> SparseBlock:
        assert self.filled is not None
        read, columns = self._read(where), np.flatnonzero(self.filled)
        values = read.data if self.scale is None else read.data * self.scale[read.indices]
        with np.errstate(over="ignore"):  # infinities send the fit to float64
            values = values.astype(f"f{like.itemsize}")
        shape, indices, offsets = read.shape, read.indices, read.indptr
        x = like.new_empty(shape[0], 0)
        if len(columns):
            x = as_tensor(read[:, columns].toarray())
            x = self.only_columns(columns)._convert(x, like, overwrite=True)
            rest = ~self.filled[indices]
            offsets = np.concatenate([[0], rest.cumsum()])[offsets].astype(offsets.dtype)
            values, indices = values[rest], indices[rest]
        csr = type(read)((values, indices, offsets), (shape[0], shape[1] + self.intercept))
        by_row, by_column = Compressed.of(csr, like), Compressed.of(csr.tocsc(), like)
        dense_columns = as_tensor(columns).to(like.device)
        return SparseBlock(by_row, by_column, DenseBlock(x), dense_columns, self.intercept)

    def _read(self, where: Positions) -> Any:
        x = self.matrix
        if self.index is not None:
            where = self.index[where]
        if not isinstance(x, Tensor):
            whole = isinstance(where, slice) and where.stop - where.start == x.shape[0]
            x = x if whole else x[where]
            return x if self.columns is None else x[:, self.columns]
        if self.columns is None:
            return x[where] if isinstance(where, slice) else x.index_select(0, as_tensor(where))
        rows = where if isinstance(where, slice) else as_tensor(where)[:, None]
        return x[rows, as_tensor(self.columns)]

    def _convert(self, x: Tensor, like: Tensor, overwrite: bool) -> Tensor:
        given, x = x, x.to(like.device)

        def out() -> Tensor | None:  # a second array of this size costs more than the arithmetic
            return x if overwrite or x is not given else None

        if self.origin is not None:
            # A median is a value from X, so in float32 too the difference is rounded only once.
            narrow = self.intercept and x.is_floating_point()
            x = x.to(torch.promote_types(x.dtype, like.dtype) if narrow else torch.float64)
            x = torch.sub(x, as_tensor(self.origin).to(x), out=out())
        x = x.to(like.dtype)
        if self.scale is not None:
            x = torch.mul(x, as_tensor(self.scale).to(x), out=out())
        if self.basis is not None:
            x = x @ as_tensor(self.basis).to(x)
        return x if x.is_contiguous() or x.T.is_contiguous() else x.clone()

    def coefficients(self, theta: Tensor) -> tuple[np.ndarray, np.ndarray]:
        """Weights and intercepts for (X - shift) * scale, in float64."""
        array = theta.numpy(force=True)
        weights = np.array(array[..., : self.features], float, order="C")
        if self.basis is not None:
            weights = weights @ self.basis.T
        if not self.intercept:
            return weights, np.zeros(weights.shape[:-1])
        return weights, array[..., -1] - self._logits_at_origin(weights)

    def logit_rounding(self, weights: np.ndarray) -> float:
        """How far the weights' own rounding moves logits, where they cancel a large offset."""
        if self.origin is None:
            return 0.0
        uncentred = replace(self, origin=self.shift, basis=None)
        row = uncentred.dense(slice(0, 1), torch.empty(0, dtype=torch.float64)).numpy()
        return float(np.abs(weights * row).sum(-1).max() * np.finfo(float).epsneg)

    def parameters(self, weights: np.ndarray, intercepts: np.ndarray) -> np.ndarray:
        """The inverse of `coefficients`."""
        assert self.basis is None
        if not self.intercept:
            return weights
        return np.column_stack([weights, intercepts + self._logits_at_origin(weights)])

    def _logits_at_origin(self, weights: np.ndarray) -> np.ndarray:
        if self.origin is None and self.shift is None:
            return np.zeros(weights.shape[:-1])
        offset: Any = 0 if self.origin is None else self.origin
        offset = offset if self.shift is None else offset - self.shift
        # Not a BLAS product: NumPy's threads would go on spinning beside torch's.
        return (weights * (offset if self.scale is None else offset * self.scale)).sum(-1)
