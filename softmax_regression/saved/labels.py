"""Classes are stored as text, and given back in the type that compares equal to the user's."""

import re

import numpy as np

type Label = str | int | float | bool

_INTEGER = re.compile(r"[+-]?(?:0|[1-9][0-9]{0,17})")  # 007 is a code, and stays text


def typed_labels(names: list[str], label_type: str | None) -> np.ndarray:
    """`label_type` is that of a typed source. A file of text has none."""
    labels: list[Label] = list(names)
    if label_type == "boolean":
        labels = [name.lower() in ("true", "1") for name in names]
    elif label_type == "float":
        labels = [float(name) for name in names]
    elif label_type == "integer" or (label_type is None and all(map(_INTEGER.fullmatch, names))):
        labels = [int(name) for name in names]
    if len(set(labels)) < len(names):  # such as 1 and +1
        labels = list(names)
    past_int64 = any(isinstance(label, int) and abs(label) >= 2**63 for label in labels)
    return np.array(labels, object if past_int64 or isinstance(labels[0], str) else None)
