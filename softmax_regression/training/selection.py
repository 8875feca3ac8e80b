"""Growing a model by dates, curves and pairs, and keeping the stages that validation supports.

The whole growth is repeated on each fold's training rows, so no held-out row helps to choose the
terms that it judges.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from ..base.wording import counted
from ..features.term import Term
from .candidates import Candidates, Taken, stands_out
from .evidence import Block, Model
from .named import Named
from .screening import Residuals
from .study import Contest, Study

ROUNDS = 3  # updates of the variances in a stage
MARGIN = 1.0  # log evidence beyond chance that some candidate must show, for a stage to be fitted
SUPPORT = 1.0  # standard errors by which a stage must lower the held-out loss
# A quadratic pays where classes lie well apart, and there the evidence is far too low. So a little
# is enough for a trial, and validation sets the variance. So many terms must earn their place.
QUADRATIC_MARGIN, QUADRATIC_SUPPORT = 0.5, 1.5
QUADRATIC_VARIANCES = (3.0, 15.0, 75.0)
Stage = Callable[[Residuals, Taken], list[Block]]


@dataclass(frozen=True)
class Choice:
    terms: list[Term]  # curves, pairs and dates
    notes: tuple[str, ...] = ()


def choose(study: Study, linear: Model, candidates: Candidates, named: Named, auto: bool) -> Choice:
    def by_name(residuals: Residuals, _: Taken) -> list[Block]:
        found = [candidates.curve(residuals, name) for name in named.curves]
        found += [candidates.pair(residuals, names) for names in named.pairs]
        return [block for block in found if block]

    if not (auto and study.folds):
        return _choice(_grown(linear, by_name))
    # With rows to spare, the first fold's choice is the final one.
    grown = [_grown(study.refit(linear, study.folds[0]) if study.is_ample else linear, by_name)]
    # Pairs have a second turn, since the strongest ones hide others.
    stages: list[Stage] = [candidates.dates, candidates.curves, candidates.pairs, candidates.pairs]
    useful = []
    for stage in stages:
        if (model := _grown(grown[-1], stage)) is not grown[-1]:
            grown.append(model)
            useful.append(stage)
        elif stage == candidates.pairs:
            break
    variances = QUADRATIC_VARIANCES * _may_be_quadratic(grown[-1], candidates)
    if not useful and not variances:
        return _choice(grown[0])

    contest = Contest(study)
    for fold in study.folds:
        models = grown if study.is_ample else [_grown(study.refit(linear, fold), by_name)]
        for stage in () if study.is_ample else useful:
            models.append(_grown(models[-1], stage))
        contest.add(models + _quadratics(models[-1], candidates, variances), fold)
        best = _supported(contest, len(grown), len(variances))
        if contest.is_over(best or len(grown) + len(variances) - 1):
            break
    if best < len(grown):
        model = grown[best]
    else:
        model = _with(
            grown[-1], _offered(grown[-1], candidates.quadratic), variances[best - len(grown)]
        )
    kinds = Counter(block.term.kind for block in model.blocks if block.rivals)
    added = [counted(count, f"{kind} term") for kind, count in kinds.items()]
    notes = [gain_note(", ".join(added), contest.loss(0), contest.loss(best))] if added else []
    return _choice(model, *notes)


def _supported(contest: Contest, stages: int, quadratics: int) -> int:
    best = 0
    for at in range(1, stages):
        best = at if contest.lead(at, 0) > SUPPORT and contest.lead(at, best) > 0 else best
    fullest = min(range(stages, stages + quadratics), key=contest.loss, default=best)
    return fullest if contest.lead(fullest, best) > QUADRATIC_SUPPORT else best


def gain_note(added: str, before: float, after: float) -> str:
    return (
        f"Added {added}: the validation log loss fell from {before:.3g} to {after:.3g}, by "
        f"{1 - after / before:.1%}."
    )


def _offered(model: Model, stage: Stage) -> list[Block]:
    taken = {frozenset(block.term.inputs) for block in model.blocks}
    return stage(Residuals.of(model.cases, model.log_p), taken)


def _with(model: Model, blocks: list[Block], factor: float = 1.0) -> Model:
    scaled = (replace(block, variance=block.variance * factor) for block in blocks)
    return replace(model, blocks=(*model.blocks, *scaled))


def _grown(model: Model, stage: Stage) -> Model:
    """The model itself, if none of the stage's blocks stays."""
    blocks = _offered(model, stage)
    if not (any(not block.rivals for block in blocks) or stands_out(blocks, MARGIN)):
        return model
    grown, new = _with(model, blocks).settled(ROUNDS), {block.term.name for block in blocks}
    return grown if any(block.term.name in new for block in grown.blocks) else model


def _may_be_quadratic(model: Model, candidates: Candidates) -> bool:
    if len(blocks := _offered(model, candidates.quadratic)) < 2:
        return False
    x = np.vstack([block.x * block.variance**0.5 for block in blocks])
    held = model.scaled(model.is_narrow).T
    return Residuals.of(model.cases, model.log_p).joint_evidence(x, held) > QUADRATIC_MARGIN


def _quadratics(model: Model, candidates: Candidates, variances: tuple[float, ...]) -> list[Model]:
    """Each is fitted from the one before."""
    blocks, fitted, before = _offered(model, candidates.quadratic) if variances else [], [], 1.0
    own = len(model.blocks)
    for variance in variances:
        model = _with(replace(model, blocks=model.blocks[:own]), blocks, variance / before).fitted()
        blocks, before = list(model.blocks[own:]), variance
        fitted.append(model)
    return fitted


def _choice(model: Model, *notes: str) -> Choice:
    terms = [replace(cast(Any, block.term), size=model.size(block)) for block in model.blocks]
    return Choice(terms, notes)
