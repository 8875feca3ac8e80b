"""A column of labels to classes, or the reason why it holds none."""

import numpy as np

from ..base import limits
from ..base.errors import UserError
from ..tables.columns import Coded, Positions, in_order


def order_classes(labels: Coded, where: str) -> tuple[list[str], np.ndarray]:
    """The classes that occur, in order, and each row's position among them."""
    codes, levels = labels.codes, labels.levels
    counts = np.bincount(codes, minlength=len(levels))
    classes = [level for level, count in zip(levels, counts, strict=True) if count]
    distinct, rows = len(classes), len(codes)
    if distinct < 2:
        raise UserError(
            f"{where} has only one class, '{classes[0]}'. A classifier needs two or more."
        )
    try:
        values = np.array([level.replace(",", ".") for level in classes], float)
    except ValueError:
        if rows >= 50 and 2 * distinct > rows:
            raise UserError(
                f"{where} has {distinct:,} different labels in {rows:,} rows, like an identifier. "
                "Is it the right one?"
            ) from None
    else:
        fractional, scattered = (values != values.round()).any(), 2 * distinct > rows
        many_once = (
            distinct > 100
            and np.mean(counts[counts > 0] == 1) > 0.3
            and np.ptp(values) > 2 * distinct
        )
        if (
            (fractional and (distinct > 20 or (scattered and distinct > 5)))
            or (scattered and distinct > 20)
            or many_once
        ):
            raise UserError(
                f"{where} looks continuous: {distinct:,} different numbers in {rows:,} rows. This "
                "model predicts classes: group the values into bands, or use regression."
            )
    if distinct > limits.CLASSES:
        raise UserError(f"{where} has {distinct:,} classes; the limit is {limits.CLASSES:,}.")
    classes = classes if labels.ordered else in_order(classes)
    return classes, labels.positions_in(Positions(classes)).astype(np.int64)
