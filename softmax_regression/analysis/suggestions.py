"""What --terms auto would add to a run, judged from its residuals without a refit."""

from collections.abc import Iterator

import numpy as np

from ..base.arrays import log_softmax
from ..base.wording import listed, quoted
from ..datasets.encoded import encode
from ..datasets.source import Sample
from ..features.curve import Curve
from ..features.layout import Features
from ..features.pair import Pair
from ..saved.model import SavedModel
from ..tables.columns import Kind
from ..training.candidates import Candidates, Effort, stands_out
from ..training.evidence import Cases
from ..training.screening import Residuals
from ..training.study import Study

GLANCE = Effort(curve_columns=32, pair_functions=((1, 64), (3, 48)), products=2**30)
ROWS, CELLS = (1_000, 5_000), 2**22  # of more, a sample is checked: fewer rows of a wide table
BEYOND_CHANCE = 5.0  # log evidence: odds of 150 to 1
WORTHWHILE = 0.02  # the share of the log loss that the evidence must amount to


def unread_text(train: Sample, features: Features) -> Iterator[str]:
    columns = train.source.columns.items()
    texts = [name for name, column in columns if column.kind is Kind.TEXT]
    if unread := [name for name in texts if features.inputs.get(name) is not Kind.TEXT]:
        yield (
            f"The words of {quoted(unread)} were not used. Try --terms auto, which learns from "
            "text where that helps."
        )


def missed_shapes(model: SavedModel, train: Sample, class_weight: str | None) -> Iterator[str]:
    """`model` must be at its optimum, or what it has yet to learn would count as well."""
    features = model.features
    study = Study.of(train, int(np.clip(CELLS // features.row_entries, *ROWS)), class_weight)
    cases = Cases.of(study.sample.y, study.weights)
    if len(cases.classes) < 2:
        return
    logits = model.logits(encode(study.sample, features).X) + np.log(study.chances)
    log_p = log_softmax(logits[:, cases.classes])
    cases = Cases.of(study.sample.y, study.weights / study.redundancy(cases, log_p))
    residuals, loss = Residuals.of(cases, log_p), cases.loss(log_p)
    candidates = Candidates.of(study.sample, features, GLANCE)
    shaped = (term for term in features.terms if term.kind in (Curve.kind, Pair.kind))
    taken = {frozenset(term.inputs) for term in shaped}
    stages = (candidates.dates, candidates.curves, candidates.pairs)
    clear = [stands_out(stage(residuals, taken), BEYOND_CHANCE) for stage in stages]
    if sum(block.promise for blocks in clear for block in blocks) > WORTHWHILE * loss:
        # One of each kind, since pairs of correlated columns stand in for a missing curve.
        best = [blocks[0] for blocks in clear if blocks]
        names = listed(f"{block.term.kind} '{block.term.name}'" for block in best)
        yield f"The residuals show patterns that this model misses ({names}). Try --terms auto."
