"""A plane to draw decision regions on: the two features, or the best 2-D view of the logits."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..base.arrays import spans
from ..base.wording import counted
from ..tables.columns import Kind
from .view import View

MOST_POINTS = 3_000
FAITHFUL = 0.85  # the share of points whose region must be their prediction


@dataclass
class Plane:
    points: np.ndarray  # rows x 2
    true: np.ndarray  # positions in `labels`
    labels: list[str]
    logits: Callable[[np.ndarray], np.ndarray]  # of points on the plane
    names: list[str]
    caption: str = ""
    with_origin: bool = False

    def predict(self, points: np.ndarray) -> np.ndarray:
        blocks = spans(len(points), max(len(self.labels), 16), 2**17)
        return np.concatenate([self.logits(points[span]).argmax(1) for span in blocks])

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


def plane_of(view: View) -> Plane:
    if list(view.results.data.features.inputs.values()) == [Kind.NUMBER] * 2:
        plane = _two_features(view)
    else:
        # A plane shows three classes exactly, and more only roughly: take as many as it can.
        for count in (8, 5, 3):
            plane, agreement = _view_of_logits(view, count)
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


def _two_features(view: View) -> Plane:
    features, linear = view.results.data.features, view.results.model
    names = list(features.inputs)
    sample = view.scores.sample.subset(_some(np.arange(len(view.scores.true))))
    points = np.array(list(sample.columns(names).values())).T
    whole = ~np.isnan(points).any(1)  # a row with a gap has no place
    if not whole.any():
        return _view_of_logits(view, 3)[0]

    def logits(points: np.ndarray) -> np.ndarray:
        columns = dict(zip(names, points.T, strict=True))
        return view.results.training.model.logits(features.encode(columns))

    shown = view.lettering.drawable(names, "column")
    plane = Plane(points[whole], sample.y[whole], view.labels, logits, shown)
    if (
        linear
        and linear.bias is None
        and len(features.names) == 2
        and not features.units.shift.any()
    ):
        plane.caption = "Without a bias, every boundary passes through the origin"
        plane.with_origin = True
    return plane


def _view_of_logits(view: View, count: int) -> tuple[Plane, float]:
    """The principal components of the commonest classes' logits, and how faithful they are."""
    scores = view.scores
    sizes = np.bincount(scores.true, minlength=len(view.labels))
    classes = np.sort(np.argsort(-sizes, kind="stable")[:count])
    rows = _some(np.flatnonzero(np.isin(scores.true, classes)))
    logits = np.concatenate(
        [scores.logits(rows[span])[:, classes] for span in spans(len(rows), len(view.labels))]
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
    labels = [view.labels[k] for k in classes]
    plane = Plane(
        points,
        np.searchsorted(classes, scores.true[rows]),
        labels,
        lambda points: points @ slopes + centre,
        names,
    )
    agreement = float(np.mean(plane.predict(points) == logits.argmax(1)))
    share = "every point" if agreement == 1 else f"{np.floor(100 * agreement):.0f}% of the points"
    plane.caption = (
        f"A 2-D view of {counted(len(view.results.data.features.names), 'feature')}; "
        f"the region is the model's choice for {share}"
    )
    if len(classes) < len(sizes):
        plane.caption += (
            f"\nOnly the {len(classes)} commonest of the {len(sizes):,} classes take part"
        )
    return plane, agreement
