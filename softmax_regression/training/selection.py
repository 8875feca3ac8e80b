"""Growing a model by dates, curves and pairs, and keeping the stages that validation supports.

The whole growth is repeated on each fold's training rows, so no held-out row helps to choose the
terms that it judges.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, cast

from ..base.wording import counted
from ..features.term import Term
from .candidates import Candidates
from .evidence import Block, Model
from .named import Named
from .study import Contest, Study

ROUNDS = 3  # updates of the variances in a stage
SUPPORT = 1.0  # standard errors by which a stage must lower the held-out loss

Stage = Callable[[Model], list[Block]]


@dataclass(frozen=True)
class Choice:
    terms: list[Term]  # curves, pairs and dates
    variance: float  # the C that suits the linear terms beside them
    notes: tuple[str, ...] = ()


def choose(study: Study, linear: Model, candidates: Candidates, named: Named, auto: bool) -> Choice:
    def by_name(model: Model) -> list[Block]:
        cases, log_p = model.cases, model.log_p
        found = [candidates.curve(cases, log_p, name) for name in named.curves]
        found += [candidates.pair(cases, log_p, names) for names in named.pairs]
        return [block for block in found if block]

    stages: dict[str, Stage] = {
        "date term": lambda model: candidates.dates(model.cases, model.log_p),
        "curve": lambda model: candidates.curves(model.cases, model.log_p, set(named.curves)),
        "pair": lambda model: candidates.pairs(
            model.cases, model.log_p, set(map(frozenset, named.pairs))
        ),
    }
    grown, useful = [_grown(linear, by_name)], {}
    for noun, stage in stages.items() if auto and study.folds else ():
        if (model := _grown(grown[-1], stage)) is not grown[-1]:
            grown.append(model)
            useful[noun] = stage
    if not useful:
        return _choice(grown[0])

    contest = Contest(study)
    for fold in study.folds:
        models = [_grown(study.refit(linear, fold), by_name)]
        for stage in useful.values():
            models.append(_grown(models[-1], stage))
        contest.add(models, fold)
        if contest.is_over([(after, before) for before, after in pairwise(range(len(grown)))]):
            break
    best = 0
    for at in range(1, len(grown)):
        best = at if contest.lead(at, best) > SUPPORT else best
    kinds = [block.term.kind for block in grown[best].blocks if block.rivals]
    added = [counted(count, noun) for noun in useful if (count := kinds.count(noun.split()[0]))]
    notes = [gain_note(", ".join(added), contest.loss(0), contest.loss(best))] if added else []
    return _choice(grown[best], *notes)


def gain_note(added: str, before: float, after: float) -> str:
    return (
        f"Added {added}: the validation log loss fell from {before:.3g} to {after:.3g}, by "
        f"{1 - after / before:.1%}."
    )


def _grown(model: Model, stage: Stage) -> Model:
    """The model itself, if none of the stage's blocks stays."""
    if not (blocks := stage(model)):
        return model
    grown = replace(model, blocks=(*model.blocks, *blocks)).settled(ROUNDS)
    new = {block.term.name for block in blocks}
    return grown if any(block.term.name in new for block in grown.blocks) else model


def _choice(model: Model, *notes: str) -> Choice:
    terms = [replace(cast(Any, block.term), size=model.size(block)) for block in model.blocks]
    return Choice(terms, model.variance, notes)
