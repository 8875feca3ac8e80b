"""How rows are cut into blocks, how much is kept in memory, and what a pass costs."""

from dataclasses import dataclass

import torch
from torch import Tensor

from .source import Source

BLOCK_ENTRIES = 2**21  # a block and its logits stay in the processor's cache
SPARSE_BLOCK_ENTRIES = 2**23  # each sparse block costs a whole theta, so fewer are better
GPU_BLOCK_ENTRIES = 2**25  # a GPU has no such cache, and pays for each call
SPARE_SHARE = 0.33  # converted blocks and probabilities are kept up to this share of X's size,
SPARE_BYTES = (2**26, 2**29)  # but within these bounds
PROBABILITY_BYTES = 2**28  # always allowed: with many classes they cost most of a pass

# Costs are in flops of a large float32 product, and are never timed, so that runs repeat exactly.
CALL_FLOPS = 7e5  # one torch call, however small
ELEMENT_FLOPS = 15  # one elementwise operation on one number
MEMORY_BOUND = 20  # with fewer classes than this, a product waits for memory


def slowness(dtype: torch.dtype) -> int:
    """What a flop in a product costs in this dtype."""
    return 1 if dtype == torch.float32 else 4


def pass_flops(source: Source, count: int, outputs: int, dtype: torch.dtype) -> float:
    """One pass over all rows, for `outputs` = classes x fits."""
    per_entry = 4 * max(outputs * slowness(dtype), MEMORY_BOUND)
    per_entry *= 1 if source.filled is None else 4  # a sparse product always waits for memory
    per_row = source.row_entries * per_entry + 10 * ELEMENT_FLOPS * outputs
    return count * per_row + 30 * ELEMENT_FLOPS * outputs * source.features + 30 * CALL_FLOPS


@dataclass(frozen=True)
class Layout:
    """Of one process's rows."""

    spans: list[slice]
    kept_rows: int  # the first so many may stay converted
    probability_rows: int  # and so many may keep their probabilities

    @classmethod
    def of(cls, source: Source, count: int, outputs: int, like: Tensor) -> "Layout":
        sparse, row_entries = source.filled is not None, source.row_entries
        if like.is_cpu:
            entries = SPARSE_BLOCK_ENTRIES if sparse else BLOCK_ENTRIES
            x_bytes = count * row_entries * source.matrix.dtype.itemsize
            spare = min(max(SPARE_SHARE * x_bytes, SPARE_BYTES[0]), SPARE_BYTES[1])
        else:
            entries, spare = GPU_BLOCK_ENTRIES, _free_bytes(like.device) / 2
        size = max(256, int(entries // (row_entries + 2 * outputs)))
        size = -(-count // max(1, round(count / size))) or 1
        size += -size % 16  # threads then get equal parts
        spans = [slice(start, min(start + size, count)) for start in range(0, count or 1, size)]

        allowed = max(spare, PROBABILITY_BYTES) if like.is_cpu else spare / 2
        probability_rows = min(count, int(allowed / outputs / like.itemsize))
        spare = max(0, spare - probability_rows * outputs * like.itemsize)
        # A sparse entry is held twice, with its position. Converting it again is very slow.
        row_bytes = row_entries * (2 * (like.itemsize + 4) if sparse else like.itemsize)
        kept_rows = count if sparse and like.is_cpu else min(count, int(spare / row_bytes))
        return cls(spans, kept_rows, probability_rows)


def _free_bytes(device: torch.device) -> float:
    if device.type != "cuda":
        return SPARE_BYTES[1]
    reusable = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + reusable
