"""A plane to draw decision regions on: the two features, or the best 2-D view of the logits."""

from dataclasses import dataclass

import numpy as np

from ..base.arrays import spans
from ..base.wording import counted
from ..features import Number
from ..results import Results

MOST_POINTS = 3_000
FAITHFUL = 0.85  # the share of points whose region must be their prediction


@dataclass
class Plane:
    points: np.ndarray  # rows x 2
    true: np.ndarray  # positions in `labels`
    labels: list[str]
    slopes: np.ndarray  # on the plane, logits = points @ slopes + offsets
    offsets: np.ndarray
    names: list[str]
    caption: str = ""
    with_origin: bool = False

    def predict(self, points: np.ndarray) -> np.ndarray:
        blocks = spans(len(points), len(self.offsets), 2**17)
        return np.concatenate(
            [(points[span] @ self.slopes + self.offsets).argmax(1) for span in blocks]
        )

    def limits(self) -> tuple[np.ndarray, np.ndarray]:
        """The corners of the picture. Far outliers fall outside it."""
        inner = np.quantile(self.points, [0.02, 0.98], axis=0)
        reach = np.ptp(inner, axis=0)
        low = np.maximum(self.points.min(0), inner[0] - reach)
        high = np.minimum(self.points.max(0), inner[1] + reach)
        if self.with_origin:
            low, high = np.minimum(low, 0), np.maximum(high, 0)
        margin = np.where(high > low, 0.06 * (high - low), 1.0)
        return low - margin, high + margin


def plane_of(results: Results) -> Plane:
    features = results.model.features
    numbers = all(isinstance(column, Number) for column in features.columns)
    if numbers and len(features.names) == len(features.columns) == 2:
        plane = _two_features(results)
    else:
        # A plane shows three classes exactly, and more only roughly: take as many as it can.
        for count in (8, 5, 3):
            plane, agreement = _view_of_logits(results, count)
            if agreement >= FAITHFUL:
                break
    low, high = plane.limits()
    if outside := int(((plane.points < low) | (plane.points > high)).any(1).sum()):
        plane.caption += f"\n{counted(outside, 'far point')} outside the picture"
    if len(plane.points) == MOST_POINTS:
        plane.caption += f"\nA random {MOST_POINTS:,} of the rows"
    plane.caption = plane.caption.strip()
    return plane


def _some(rows: np.ndarray) -> np.ndarray:
    return np.sort(np.random.default_rng(0).permutation(rows)[:MOST_POINTS])


def _two_features(results: Results) -> Plane:
    model, part, features = results.model, results.shown.part, results.model.features
    rows = _some(np.arange(len(part)))
    points = part.dense(rows) * features.per_feature("scale") + features.per_feature("shift")
    own = features.in_own_units(model.weight, model.bias)
    names = results.lettering.drawable(features.names, "feature")
    plane = Plane(points, part.y[rows], results.labels, own[:, :2].T, own[:, 2], names)
    if not own[:, 2].any():
        plane.caption = "Without a bias, every boundary passes through the origin"
        plane.with_origin = True
    return plane


def _view_of_logits(results: Results, count: int) -> tuple[Plane, float]:
    """The principal components of the commonest classes' logits, and how faithful they are."""
    model, part = results.model, results.shown.part
    sizes = np.bincount(part.y, minlength=len(model.classes))
    classes = np.sort(np.argsort(-sizes, kind="stable")[:count])
    rows = _some(np.flatnonzero(np.isin(part.y, classes)))
    logits = np.concatenate(
        [model.logits(part.X[rows[span]])[:, classes] for span in model.spans(len(rows))]
    )
    logits -= logits.mean(1, keepdims=True)
    centre = logits.mean(0)
    centred = logits - centre
    variances, directions = np.linalg.eigh(centred.T @ centred)
    slopes = directions[:, :-3:-1].T
    points = centred @ slopes.T
    names = ["Main direction of the logits", "Second direction of the logits"]
    if variances[-2] <= 1e-12 * variances[-1]:  # two classes, or one feature
        points[:, 1], slopes[1] = np.random.default_rng(0).uniform(-1, 1, len(points)), 0
        names[1] = "Random spread (no meaning)"
    labels = [results.labels[k] for k in classes]
    plane = Plane(points, np.searchsorted(classes, part.y[rows]), labels, slopes, centre, names)
    agreement = float(np.mean(plane.predict(points) == logits.argmax(1)))
    share = "every point" if agreement == 1 else f"{np.floor(100 * agreement):.0f}% of the points"
    plane.caption = (
        f"A 2-D view of {counted(len(model.features.names), 'feature')}; "
        f"the region is the model's choice for {share}"
    )
    if len(classes) < len(sizes):
        plane.caption += (
            f"\nOnly the {len(classes)} commonest of the {len(sizes):,} classes take part"
        )
    return plane, agreement
