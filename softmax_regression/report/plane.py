"""A plane to draw decision regions on: the two features, or the best 2-D view of the logits."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..features import Number
from ..results import Results
from ..scoring import spans

MOST_POINTS = 3_000


@dataclass
class Plane:
    points: np.ndarray  # rows x 2
    true: np.ndarray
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
    model, part = results.model, results.shown.part
    rng = np.random.default_rng(0)
    chosen = np.sort(rng.permutation(len(part))[:MOST_POINTS])
    features, true = model.features, part.y[chosen]
    if len(features.names) == len(features.columns) == 2 and all(
        isinstance(c, Number) for c in features.columns
    ):
        points = part.dense(chosen) * features.per_feature("scale") + features.per_feature("shift")
        own = features.in_own_units(model.weight, model.bias)
        names = results.lettering.drawable(features.names, "feature")
        at_origin = not own[:, -1].any()
        caption = "Without a bias, every boundary passes through the origin" if at_origin else ""
        plane = Plane(points, true, own[:, :2].T, own[:, 2], names, caption, at_origin)
    else:
        logits = np.concatenate(
            [model.logits(part.X[chosen[span]]) for span in model.spans(len(chosen))]
        )
        plane = _view_of_logits(logits, true, len(features.names), rng)
    low, high = plane.limits()
    if outside := ((plane.points < low) | (plane.points > high)).any(1).sum():
        plane.caption += f"\n{outside} far points lie outside the picture"
    if len(chosen) < len(part):
        plane.caption += f"\nA random {len(chosen):,} of the {len(part):,} rows"
    plane.caption = plane.caption.strip()
    return plane


def _view_of_logits(
    logits: np.ndarray, true: np.ndarray, n_features: int, rng: np.random.Generator
) -> Plane:
    logits = logits - logits.mean(1, keepdims=True)
    centre = logits.mean(0)
    centred = logits - centre
    # The two main directions, by subspace iteration: an SVD is slow with many classes.
    basis = rng.standard_normal((len(centre), min(len(centre), 10)))
    for _ in range(4):
        basis = np.linalg.qr(centred.T @ (centred @ basis))[0]
    sizes, directions = np.linalg.eigh((projected := centred @ basis).T @ projected)
    slopes = (basis @ directions[:, :-3:-1]).T
    points = centred @ slopes.T
    names = ["Main direction of the logits", "Second direction of the logits"]
    if sizes[-2] <= 1e-12 * sizes[-1]:  # with two classes or one feature, one direction is all
        points[:, 1], slopes[1] = rng.uniform(-1, 1, len(points)), 0
        names[1] = "Random spread (no meaning)"
    plane = Plane(points, true, slopes, centre, names)
    agreement = np.mean(plane.predict(points) == logits.argmax(1))
    fidelity = (
        "every point" if agreement == 1 else f"only {np.floor(100 * agreement):.0f}% of the points"
    )
    plane.caption = f"A 2-D view of {n_features:,} features; the region is the model's prediction for {fidelity}"
    return plane
