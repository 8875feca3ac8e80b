"""Samples from a known model, in which `idle` has no effect, for checking inference."""

import numpy as np
import pandas as pd
from scipy.special import softmax

from softmax_regression import fit

SLOPES = np.array([0, 0.7, -0.5])
_x = np.random.default_rng(0).normal(size=200_000)
_p = softmax(np.outer(_x, SLOPES), axis=1)
TRUE_EFFECT = np.mean(_p[:, 1] * (SLOPES[1] - _p @ SLOPES))


def _table(x, idle, noise, **more):
    kind = np.array(list("abc"))[(np.outer(x, SLOPES) + noise).argmax(1)]
    return pd.DataFrame({"x": x, "idle": np.array(list("pqr"))[idle], "kind": kind, **more})


def plain(rng):
    return _table(rng.normal(size=500), rng.integers(3, size=500), rng.gumbel(size=(500, 3))), {}


def clustered(rng):
    """Most of a unit's rows share their noise, which leaves each row's own model true."""
    unit = np.repeat(np.arange(100), 6)
    x = 0.8 * rng.normal(size=100)[unit] + 0.6 * rng.normal(size=600)
    noise = np.where(
        rng.random((600, 1)) < 0.7, rng.gumbel(size=(100, 3))[unit], rng.gumbel(size=(600, 3))
    )
    return _table(x, rng.integers(3, size=100)[unit], noise, unit=unit), {"group": "unit"}


def weighted(rng):
    """The chance of being sampled depends on the label."""
    people = _table(rng.normal(size=3000), rng.integers(3, size=3000), rng.gumbel(size=(3000, 3)))
    chance = np.where((people.kind == "b") == (people.x > 0), 0.1, 0.4)
    return people.assign(w=1234.5 / chance)[rng.random(3000) < chance], {"weights": "w"}


SAMPLES = [plain, clustered, weighted]


def trial(sample, seed, **settings):
    """Whether an odds ratio's and an effect's intervals hold, and a true null is rejected."""
    frame, needed = sample(np.random.default_rng(seed))
    run = fit(frame, "kind", C=np.inf, test_size=0, **needed, **settings)
    slope, effect = (
        own.query("`class` == 'b' and feature == 'x'").iloc[0]
        for own in (run.coefficients, run.effects)
    )
    return (
        slope.ci_low <= np.exp(SLOPES[1]) <= slope.ci_high,
        abs(effect.effect - TRUE_EFFECT) <= 1.96 * effect.std_error,
        run.terms.set_index("term").p_value["idle"] < 0.05,
    )
