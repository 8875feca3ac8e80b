"""Odds ratios as a table to paste: features down, classes across."""

import math
import re
from dataclasses import dataclass

import numpy as np

from ..analysis.results import Results
from ..features.term import Term

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
_LATEX |= {character: f"\\{character}" for character in "&%$#_{}"}


@dataclass(frozen=True)
class OddsTable:
    header: list[str]
    rows: list[list[str]]
    caption: str

    def to_markdown(self) -> str:
        def text(cell: str) -> str:
            return re.sub(r"[\\`*_\[\]<>|$&~]", r"\\\g<0>", " ".join(cell.split()))

        lines = [f"| {' | '.join(map(text, row))} |" for row in [self.header, *self.rows]]
        lines.insert(1, "|:---|" + "---:|" * (len(self.header) - 1))
        return "\n".join([*lines, "", text(self.caption), ""])

    def to_latex(self) -> str:
        def text(cell: str) -> str:
            return " ".join(cell.split()).translate(str.maketrans(_LATEX))

        header, *rows = (" & ".join(map(text, row)) + r" \\" for row in [self.header, *self.rows])
        opening = [r"\begin{table}", r"\centering", rf"\caption{{{text(self.caption)}}}"]
        tabular = rf"\begin{{tabular}}{{l{'r' * (len(self.header) - 1)}}}"
        body = [tabular, r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}"]
        return "\n".join([*opening, *body, r"\end{table}", ""])


def _ratios(values: list[float]) -> list[str]:
    """Those for one small unit lie close to 1, and get more decimals, all alike."""
    farthest = max(abs(value - 1) for value in values)
    decimals = min(1 - math.floor(math.log10(farthest)), 8) if 0 < farthest < 0.1 else 2
    return [
        f"{value:.{decimals}f}"
        if 0.05 <= value < 100
        else f"{value:,.0f}"
        if 100 <= value < 1e6
        else f"{value:.2g}"
        for value in values
    ]


def _has_odds_ratio(term: Term) -> np.ndarray:
    """For each feature: whether it is a reason alone or a word, unlike a piece of a curve."""
    return (np.arange(len(term.features)) < len(term.quotes)) | (term.reasons == term.features)


def readable_features(results: Results) -> tuple[np.ndarray, list[str]]:
    """The features whose odds ratio means something alone, and each one's baseline, or ''."""
    features = results.data.features
    readable = np.concatenate([_has_odds_ratio(term) for term in features.terms])
    levels = [""] * len(readable)
    for baseline in results.baselines:
        levels[baseline.where] = [baseline.level] * len(levels[baseline.where])
        if baseline.feature is not None:
            readable[baseline.feature] = False
    return np.flatnonzero(readable), levels


def coefficient_column(results: Results, name: str) -> np.ndarray:
    """Classes x features."""
    by_class = results.coefficients[name].to_numpy().reshape(len(results.data.classes), -1)
    return by_class[:, : len(results.data.features.names)]


def comparable_scales(results: Results) -> np.ndarray:
    """For each feature, one standard deviation of a number, or the whole of a level."""
    units = results.data.features.units
    return units.spread * units.scale


def strongest(
    results: Results, most_features: int | None, most_classes: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Readable features, strongest first, and the commonest classes other than the reference."""
    order = np.argsort(-results.data.train.class_totals(), kind="stable")
    classes = np.sort(order[order != results.data.reference][:most_classes])
    features = readable_features(results)[0]
    sizes = np.abs(
        coefficient_column(results, "vs_reference")[classes] * comparable_scales(results)
    )
    if results.inference.covariance:  # one without an error is arbitrary, and comes last
        sizes *= ~np.isnan(coefficient_column(results, "std_error")[classes])
    return features[np.argsort(-sizes.max(0)[features], kind="stable")[:most_features]], classes


def odds_table(
    results: Results, most_features: int | None = None, most_classes: int | None = None
) -> OddsTable:
    features, classes = strongest(results, most_features, most_classes)
    readable, levels = readable_features(results)
    has_errors, labels = bool(results.inference.covariance), results.data.classes
    columns = [
        coefficient_column(results, name)
        for name in ("odds_ratio", "ci_low", "ci_high")[: 1 + 2 * has_errors]
    ]

    def cell(k: int, at: int) -> str:
        values = [float(column[k, at]) for column in columns]
        if np.isnan(values).any() or results.inference.complete:
            return "not determined"
        return ("{} ({} to {})" if has_errors else "{}").format(*_ratios(values))

    def name(at: int) -> str:
        return results.data.features.names[at] + f" (vs {levels[at]})" * bool(levels[at])

    caption = (
        f"Odds ratios against {labels[results.data.reference]}"
        f"{', with 95% intervals' * has_errors}, for one unit of a number or for a level."
    )
    if len(features) < len(readable):
        caption += f" These are the {len(features)} strongest of {len(readable):,} features."
    if len(classes) < len(labels) - 1:
        caption += f" Only the {len(classes)} commonest other classes are shown."
    rows = [[name(at), *(cell(k, at) for k in classes)] for at in np.sort(features)]
    return OddsTable(["Feature", *(labels[k] for k in classes)], rows, caption)
