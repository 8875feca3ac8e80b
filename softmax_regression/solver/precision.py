"""Which dtype a fit starts in, and shielding it from the caller's settings of torch.

A fit in float32 that raises `NeedsFloat64` goes on in float64: see `fit.solve`.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from .kernels import recycle_memory
from .rows import Rows

FLOAT32_FROM = 2**17  # rows x width x classes x fits; below it float64 costs no more
FLOAT32_TOL = 1e-7  # the finest tolerance that float32 can be asked for
NOISE = {torch.float32: 1e-5, torch.float64: 1e-12}  # a bound on the value's relative rounding


def at_first_precision(rows: Rows, tol: float, fits: int = 1) -> Rows:
    narrow = rows.count * rows.width * rows.n_classes * fits >= FLOAT32_FROM and tol >= FLOAT32_TOL
    return rows.but(like=rows.like.float() if narrow else rows.like.double(), fits=fits)


def in_float64(rows: Rows) -> Rows:
    rows.release()
    return rows.but(like=rows.like.double())


@contextmanager
def plain_torch(rows: Rows) -> Iterator[None]:
    """No autograd, no autocast, and no TF32 or bfloat16 in float32 products: NOISE needs it."""
    recycle_memory()
    matmul = (torch.backends.mkldnn if rows.like.is_cpu else torch.backends.cuda).matmul
    asked = matmul.fp32_precision
    lowered = asked not in ("none", "ieee")
    try:
        if lowered:
            matmul.fp32_precision = "ieee"
        with (
            torch.inference_mode(),
            torch.autocast(rows.like.device.type, enabled=False, cache_enabled=False),
        ):
            yield
    finally:
        if lowered:
            matmul.fp32_precision = asked
