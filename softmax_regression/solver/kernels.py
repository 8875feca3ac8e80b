"""Matrix products, factorisations and memory, each by the fastest route that torch offers."""

import math
import warnings
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

# torch.mm calls MKL, which on thin float32 products is 2 to 4 times slower than the oneDNN
# kernel that torch also ships. Without AVX-512, one plain product for each thread beats both.
CAPABILITY = torch.backends.cpu.get_cpu_capability()
HAS_ONEDNN = CAPABILITY.startswith("AVX") and hasattr(torch.ops.mkldnn, "_linear_pointwise")
ONEDNN_FROM = 2**21  # multiplications; it compiles each new shape, which small products never repay
BY_THREAD_FROM = 2**19  # entries of X; fewer do not repay the extra calls
THIN = 128  # rows of the other factor; with more, the libraries share out the work well
PANEL = 128  # rows of a symmetric product at a time: enough to fill the kernel
HEAP_BYTES = 2**25 - 2**16  # the largest array whose memory glibc will recycle
JITTER = {torch.float32: 1e-6, torch.float64: 1e-13}  # a little over a Gram matrix's rounding


def as_tensor(array: np.ndarray) -> Tensor:
    """A view for reading only, or a copy where torch cannot express the array's layout."""
    viewable = all(stride >= 0 and stride % array.itemsize == 0 for stride in array.strides)
    if not (viewable and array.dtype.isnative and array.flags.aligned):
        array = array.astype(array.dtype.newbyteorder("="))
    if array.flags.writeable:
        return torch.from_numpy(array)
    with warnings.catch_warnings(action="ignore"):  # torch warns of read-only arrays
        return torch.from_numpy(array)


def recycle_memory() -> None:
    """Fresh pages cost more than the arithmetic on them.

    glibc hands large arrays straight back to the system, until it has seen a larger one freed.
    """
    np.empty(HEAP_BYTES, np.uint8)


def large_empty(like: Tensor, *shape: int) -> Tensor:
    """NumPy asks the system for huge pages, which are a third as dear to touch. torch does not."""
    if not like.is_cpu:
        return like.new_empty(shape)
    return torch.from_numpy(np.empty(shape, f"f{like.itemsize}"))


def product(left: Tensor, right: Tensor) -> Tensor:
    """left @ right, where `left` may have leading dimensions."""
    height, entries = math.prod(left.shape[:-1]), right.numel()
    if max(height, 16) * entries < ONEDNN_FROM or not left.is_cpu:
        return torch.matmul(left, right)
    by_row, by_column = right.is_contiguous(), right.T.is_contiguous()
    if CAPABILITY == "AVX2" and height <= THIN and entries >= BY_THREAD_FROM:
        tall = len(right) > right.shape[1]
        if by_row if tall else by_column:
            by_thread = _sum_by_thread if tall else _columns_by_thread
            return by_thread(left.reshape(height, -1), right).view(*left.shape[:-1], -1)
    if left.dtype == torch.float32 and HAS_ONEDNN and (by_row or by_column):
        return torch.ops.mkldnn._linear_pointwise(left, right.T, None, "none", [], "")
    return torch.matmul(left, right)


def _dealt(matrix: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    """A batch of equal parts along `dim`, one for each thread, and what is left over."""
    threads = torch.get_num_threads()
    size, spare = divmod(matrix.shape[dim], threads)
    even, rest = matrix.split([size * threads, spare], dim)
    return even.unflatten(dim, (threads, size)).movedim(dim, 0), rest


def _sum_by_thread(left: Tensor, right: Tensor) -> Tensor:
    (lefts, left_over), (rights, right_over) = _dealt(left, 1), _dealt(right, 0)
    total = torch.bmm(lefts, rights).sum(0)
    return total.addmm_(left_over, right_over) if right_over.numel() else total


def _columns_by_thread(left: Tensor, right: Tensor) -> Tensor:
    rights, rest = _dealt(right, 1)
    parts = torch.bmm(left.expand(len(rights), -1, -1), rights).unbind()
    return torch.cat([*parts, left @ rest] if rest.numel() else parts, 1)


def symmetric_product(left: Tensor, right: Tensor) -> Tensor:
    """left @ right.T where that is symmetric, for little over half the work."""
    size = len(left)
    if size < 1.5 * PANEL or not left.is_cpu:
        return product(left, right.T)
    result = left.new_empty(size, size)
    step = -(-size // round(size / PANEL) // 16) * 16
    for first in range(0, size, step):
        panel = product(left[first:], right[first : first + step].T)
        result[first : first + step, first:] = panel.T
        result[first:, first : first + step] = panel
    return result


def transposed(matrix: Tensor) -> Tensor:
    """A contiguous transpose. torch copies on one thread in two dimensions, on all in three."""
    return matrix.T[None].contiguous()[0]


def inner(a: Tensor, b: Tensor) -> Tensor:
    """The dot product of two arrays shaped like theta. It stays on the device."""
    if not a.is_contiguous():  # feature by feature in memory, as sparse rows have them
        a, b = a.permute(2, 0, 1), b.permute(2, 0, 1)
    return torch.dot(a.reshape(-1), b.reshape(-1))


def dot(a: Tensor, b: Tensor) -> float:
    return inner(a, b).item()


def fetch(*numbers: Tensor) -> list[float]:
    """Several numbers from the device, for one wait."""
    if numbers[0].is_cpu:
        return [number.item() for number in numbers]
    return torch.stack([number.double() for number in numbers]).tolist()


class NeedsFloat64(Exception):
    """float32 cannot resolve this problem, or not to the tolerance `aim`."""

    def __init__(self, aim: float = math.inf) -> None:
        self.aim = aim


@dataclass(frozen=True)
class Factor:
    """The Cholesky factor of a matrix, or a batch, that is positive definite but for rounding."""

    lower: Tensor
    diagonal: Tensor  # of the matrix
    singular: bool = False  # as far as float32 can tell

    @classmethod
    def of(cls, matrix: Tensor, may_be_singular: bool = False) -> "Factor":
        """Overwrites the matrix's diagonal."""
        diagonal, jitter = matrix.diagonal(dim1=-2, dim2=-1), JITTER[matrix.dtype]
        diagonal.masked_fill_(diagonal == 0, 1.0)
        while jitter < 1:
            diagonal.mul_(1 + jitter)
            lower, failed = torch.linalg.cholesky_ex(matrix.mT)  # LAPACK's own layout
            if matrix.dtype == torch.float32 and not may_be_singular:
                strong = lower.diagonal(dim1=-2, dim2=-1).square() > 4 * jitter * diagonal
                if not (strong.all(-1) & (failed == 0)).all():
                    raise NeedsFloat64
            elif failed.any():
                jitter *= 10
                continue
            return cls(lower, diagonal.clone(), jitter > JITTER[torch.float32])
        if matrix.dtype == torch.float32:
            raise NeedsFloat64
        raise FloatingPointError("the features are too large to square in float64")

    def solve(self, columns: Tensor) -> Tensor:
        half = torch.linalg.solve_triangular(self.lower, columns, upper=False)
        return torch.linalg.solve_triangular(self.lower.mT, half, upper=True)

    def softest(self) -> Tensor:
        """About the least eigenvalue of the matrix scaled to a unit diagonal.

        Pivots miss a soft direction if many columns share it. Inverse iteration does not.
        """
        if self.singular:
            return self.diagonal.new_zeros(())
        roots = self.diagonal.sqrt().unsqueeze(-1)
        probe = torch.arange(1, roots.shape[-2] + 1).to(roots).square_().sin_()[:, None]
        once = self.solve(probe * roots).mul_(roots)
        twice = self.solve(once * roots).mul_(roots)
        return once.norm(dim=-2).div_(twice.norm(dim=-2)).nan_to_num_(1.0).min()
