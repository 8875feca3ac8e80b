"""Arithmetic on blocks of rows, in NumPy alone: predicting must not wait for torch to import."""

import numpy as np


def softmax(logits: np.ndarray) -> np.ndarray:
    """In place, on classes x rows: that layout vectorises well with few classes."""
    logits -= logits.max(0)
    np.exp(logits, out=logits)
    logits /= logits.sum(0)
    return logits


def log_softmax(logits: np.ndarray) -> np.ndarray:
    """On rows x classes."""
    shifted = logits - logits.max(1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(1, keepdims=True))


def spans(count: int, row_entries: int, entries: int = 2**20) -> list[slice]:
    """Cut `count` rows into blocks of about `entries` numbers."""
    step = max(16, entries // max(1, row_entries))
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]


def standardised(
    values: np.ndarray, shift: np.ndarray | float, scale: np.ndarray | float
) -> np.ndarray:
    """(values - shift) / scale in float64, so that a large offset costs no digits."""
    result = np.subtract(values, shift, dtype=np.float64)
    result /= scale
    return result
