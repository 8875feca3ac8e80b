"""Populations whose rows are tied together. Each draws a table, and fresh rows to judge by."""

import numpy as np
import pandas as pd

FRESH = 20_000


def _table(X, logits, rng, **more):
    kind = np.array(list("abc"))[(logits + rng.gumbel(size=logits.shape)).argmax(1)]
    return pd.DataFrame(X).add_prefix("x").assign(**more, kind=kind)


def _plain(rng, width, strength=1.5):
    slopes = rng.normal(size=(width, 3)) * strength / width**0.5

    def draw(count):
        X = rng.normal(size=(count, width))
        return _table(X, X @ slopes, rng)

    return draw


def small(rng):
    draw = _plain(rng, 8)
    return draw(200), draw(FRESH), {}


def rare(rng):
    slopes = rng.normal(size=(5, 3)) * 0.5
    X = rng.normal(size=(1500 + FRESH, 5))
    table = _table(X, X @ slopes + [3, 1, 0], rng)
    return table[:1500], table[1500:], {}


def copies(rng):
    draw = _plain(rng, 30, 3)
    return pd.concat([draw(200)] * 5).sample(frac=1, random_state=rng), draw(FRESH), {}


def counts(rng):
    codes = rng.integers([3, 4, 2], size=(1700 + FRESH, 3))
    logits = sum(rng.normal(size=(4, 3))[column] * 0.5 for column in codes.T)
    cases = _table(np.array(list("pqrs"))[codes], logits, rng)
    return cases[:1700].value_counts(sort=False).reset_index(), cases[1700:], {"weights": "count"}


def panel(rng):
    slopes = rng.normal(size=(24, 3)) * 0.4

    def draw(people):
        person = np.repeat(np.arange(people), 8)
        traits, leaning = rng.normal(size=(people, 20)), 2 * rng.normal(size=(people, 3))
        X = np.column_stack([traits[person], rng.normal(size=(len(person), 4))])
        return _table(X, X @ slopes + leaning[person], rng, person_id=7 * person + 100)

    return draw(120), draw(FRESH // 8), {}


def in_time(rng):
    """The slopes change once, in the middle of the training rows."""
    before, after = rng.normal(size=(2, 6, 3)) * 0.7
    day, X = np.arange(1500 + FRESH) // 5, rng.normal(size=(1500 + FRESH, 6))
    table = _table(X, np.where(day[:, None] < 100, X @ before, X @ after), rng, day=day)
    return table[:1500], table[1500:], {"time": "day"}


POPULATIONS = [small, rare, copies, counts, panel, in_time]


def trial(population, seed, **settings):
    """The printed accuracy, the true one, whether the interval holds it, and each class's cover."""
    from softmax_regression import fit
    from softmax_regression.saved.conformal import prediction_sets, thresholds

    table, fresh, needed = population(np.random.default_rng(seed))
    run = fit(table, "kind", seed=seed, **needed, **settings)
    p, true = run.predict_proba(fresh), fresh.kind.map("abc".index).to_numpy()
    scores, truth = run.metrics["test"], np.mean(p.argmax(1) == true)
    sets = prediction_sets(p, thresholds(run.model.extras["calibration"], 0.9))
    low, high = scores["accuracy_interval"]
    return (
        scores["accuracy"],
        truth,
        low <= truth <= high,
        *(sets[true == k, k].mean() for k in range(3)),
    )
