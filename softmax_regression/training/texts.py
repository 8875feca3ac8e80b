"""How much say a column of text gets beside the other terms, and whether it gets any."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array, hstack

from ..features.layout import Features
from ..features.text import Text
from .study import Contest, Study

TEXT_VARIANCES = (0.3, 3.0, 30.0)  # the C of its features
SIZES = (0.1, 30.0)
SUPPORT = 2.0  # standard errors by which a text that was not named must lower the held-out loss


def weigh_text(
    study: Study, present: Features, others: Features, text: Text
) -> tuple[Text, float, float, float]:
    """The text at its best size beside the `others`, against the `present` features.

    Also gives the held-out loss before and after, and the lead in standard errors.
    """
    before = study.start(present)
    beside = before if others == present else study.start(others)
    own = csr_array(Features([text]).encode(study.sample.columns(text.inputs), np.float32))
    sizes = np.unique(np.sqrt(np.divide(TEXT_VARIANCES, beside.variance)).clip(*SIZES)).tolist()
    wide = [hstack([csr_array(beside.linear), own * size], format="csr") for size in sizes]
    contest, best = Contest(study), 1
    for fold in study.folds:
        models, model = [study.refit(before, fold)], study.refit(beside, fold)
        model = replace(model, weights=np.pad(model.weights, ((0, 0), (0, own.shape[1]))))
        for X in wide:
            models.append(model := replace(model, linear=X).fitted())
        contest.add(models, fold)
        best = min(range(1, len(models)), key=contest.loss)
        if contest.is_over(best):
            break
    sized = replace(text, size=float(f"{sizes[best - 1]:.3g}"))
    return sized, contest.loss(0), contest.loss(best), contest.lead(best, 0)
