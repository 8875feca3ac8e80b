"""--terms auto: what it finds, what it leaves alone, and the linear run's hint at it."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from conftest import softmax_data
from scipy.special import expit
from scipy.stats import multivariate_normal
from test_terms import bent_frame, kinds

from softmax_regression import fit, load
from softmax_regression.base.errors import UserError
from softmax_regression.training import candidates, exact, selection, terms
from softmax_regression.training.evidence import Cases
from softmax_regression.training.screening import Residuals

HINT = "Try --terms auto"


def added(run):
    return {name for name, kind in kinds(run).items() if kind not in ("number", "category")}


def straight_frame(n, d, seed, signal):
    """Correlated and skewed numbers, and a category. With no signal, the label is noise."""
    X, y = softmax_data(n, d, 2 + seed % 3, seed, signal)
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(X @ (np.eye(d) + 0.4 * rng.normal(size=(d, d)))).add_prefix("x")
    return frame.assign(skewed=rng.lognormal(size=n), ward=rng.choice([*"abcd"], n), kind=y)


def labelled(frame, logit, seed=0):
    return frame.assign(kind=np.random.default_rng(seed).random(len(frame)) < expit(logit))


@pytest.fixture(scope="module")
def auto():
    return fit(bent_frame(1500, gaps=True), "kind", terms="auto", test_size=0.3)


def test_it_finds_the_curve_and_the_pair(auto):
    assert {"age", "dose:sex"} <= added(auto) and len(added(auto)) <= 4
    linear = fit(bent_frame(1500, gaps=True), "kind", test_size=0.3)
    assert auto.metrics["test"]["log_loss"] < 0.85 * linear.metrics["test"]["log_loss"]
    claim = re.search(r"Added \d curve terms?, \d pair terms?: .* (\S+) to (\S+),", auto.summary())
    losses = [run.metrics["test"]["log_loss"] for run in (linear, auto)]
    assert list(map(float, claim.groups())) == pytest.approx(losses, abs=0.08)
    assert HINT not in auto.summary()


@pytest.mark.parametrize("signal", [0, 1])
@pytest.mark.parametrize(("n", "d", "seed"), [(60, 4, 0), (300, 12, 1), (1000, 6, 2), (2500, 8, 3)])
def test_noise_and_straight_lines_get_no_term_and_no_hint(n, d, seed, signal):
    frame = straight_frame(n, d, seed, signal)
    run, linear = (fit(frame, "kind", terms=terms, test_size=0) for terms in ("auto", "linear"))
    assert not added(run) and "Added no term" in run.summary()
    assert np.array_equal(run.model.weight, linear.model.weight)
    assert HINT not in linear.summary()


@pytest.mark.parametrize("ample", [100, 10_000])
def test_validation_stops_what_screening_lets_through(monkeypatch, ample):
    monkeypatch.setattr("softmax_regression.training.study.AMPLE_ROWS", ample)
    monkeypatch.setattr(selection, "QUADRATIC_MARGIN", -100)
    monkeypatch.setattr(selection, "MARGIN", -100)
    monkeypatch.setattr("softmax_regression.training.evidence.least_evidence", lambda *_: -100)
    assert not added(fit(straight_frame(400, 10, 0, 0), "kind", terms="auto", test_size=0))


def test_many_columns_that_act_together_get_a_quadratic():
    rng = np.random.default_rng(1)
    hidden = rng.normal(size=(700, 10))
    frame = pd.DataFrame(hidden @ (np.eye(10) + rng.normal(size=(10, 10)))).add_prefix("x")
    frame = labelled(frame, hidden**2 @ np.resize([1.0, -1.0], 10))
    run = fit(frame, "kind", terms="auto", test_size=0.3)
    assert "45 pair terms" in run.summary() and run.metrics["test"]["log_loss"] < 0.5


def test_a_long_table_is_searched_once_and_gets_few_features(monkeypatch):
    monkeypatch.setattr("softmax_regression.training.study.AMPLE_ROWS", 1000)
    monkeypatch.setattr(candidates, "CURVE_FEATURES", 50)
    monkeypatch.setattr(candidates, "ROOMY_ROWS", 100)
    x = pd.DataFrame(np.random.default_rng(1).normal(size=(3000, 3))).add_prefix("x")
    run = fit(labelled(x, 2 * np.sin(3 * x).sum(axis=1)), "kind", terms="auto", test_size=0)
    assert added(run) == set(x) and len(run.model.features.names) <= 3 + 20


def test_the_test_rows_have_no_say():
    frame = bent_frame(700).assign(day=range(700))
    spoilt = frame.copy()
    spoilt.loc[500:, ["age", "kind"]] = frame.loc[500:, ["age", "kind"]].to_numpy()[::-1]
    spoilt.loc[500:, "dose"] *= 3
    first, second = (fit(own, "kind", terms="auto", time="day") for own in (frame, spoilt))
    assert added(first) and first.model.features.terms == second.model.features.terms
    assert first.metrics["test"] != second.metrics["test"]


def test_each_fold_of_cv_chooses_afresh_without_its_held_out_rows(monkeypatch):
    seen, choose = [], terms.choose

    def spy(study, *others):
        seen.append(set(study.sample.positions))
        return choose(study, *others)

    monkeypatch.setattr(terms, "choose", spy)
    fit(bent_frame(300), "kind", terms="auto", cv=3)
    every, *folds = seen
    assert len(every) == 300 and len(folds) == 3
    assert sorted(row for fold in folds for row in every - fold) == list(range(300))


def test_a_curve_that_only_recognises_people_is_not_added():
    rng = np.random.default_rng(0)
    people = labelled(pd.DataFrame(rng.normal(size=(60, 4))).add_prefix("x"), 0)
    frame = people.assign(person=range(60)).loc[np.arange(60).repeat(15)]
    frame = frame.assign(noise=rng.normal(size=len(frame)))
    free = {"drop": ["person"], "group": "none", "test_size": 0}
    assert added(fit(frame, "kind", terms="auto", **free))
    assert HINT in fit(frame, "kind", **free).summary()
    assert not added(fit(frame, "kind", terms="auto", group="person", test_size=0))
    assert HINT not in fit(frame, "kind", group="person", test_size=0).summary()


def test_a_true_curve_brings_none_along_that_recognise_people():
    rng = np.random.default_rng(0)
    people = pd.DataFrame(rng.normal(size=(60, 4))).add_prefix("x").assign(person=range(60))
    frame = people.loc[np.arange(60).repeat(25)].assign(dose=rng.normal(size=1500))
    frame = labelled(frame, 3 * (frame.dose**2 - 1) + 2 * rng.normal(size=60)[frame.person])
    assert added(fit(frame, "kind", terms="auto", group="person", test_size=0)) == {"dose"}


def test_a_curve_that_does_not_last_in_time_is_not_added():
    x, day = np.random.default_rng(1).normal(size=2000), np.arange(2000)
    frame = labelled(
        pd.DataFrame({"x": x, "day": day}), (x * x - 1) * np.where(day < 1200, 3, -0.5)
    )
    assert added(fit(frame, "kind", terms="auto", drop=["day"], test_size=0)) == {"x"}
    assert not added(fit(frame, "kind", terms="auto", time="day", test_size=0))


def test_weights_decide_which_rows_the_terms_suit():
    a, b = np.random.default_rng(1).normal(size=(2, 1200))
    early = np.arange(1200) < 600
    frame = labelled(pd.DataFrame({"a": a, "b": b}), 2 * np.where(early, a * a - 1, b * b - 1))
    for rows, bent, straight in ((early, "a", "b"), (~early, "b", "a")):
        weighted = frame.assign(w=np.where(rows, 100.5, 0.01))
        found = added(fit(weighted, "kind", terms="auto", weights="w", test_size=0))
        assert bent in found and straight not in found


def test_large_sampling_weights_are_no_evidence():
    frame = straight_frame(500, 6, 0, 0).assign(w=np.linspace(500.5, 2000, 500))
    assert HINT not in fit(frame, "kind", weights="w", test_size=0).summary()


def test_counts_are_evidence():
    cells = pd.DataFrame({"a": [*"xxyy"] * 2, "b": [*"uvuv"] * 2, "kind": [0] * 4 + [1] * 4})
    cells["n"] = [300, 100, 100, 300, 100, 300, 300, 100]
    assert added(fit(cells, "kind", terms="auto", weights="n", test_size=0)) == {"a:b"}


def test_a_wide_table_is_screened_within_bounds(monkeypatch):
    monkeypatch.setattr(candidates, "SEARCH", candidates.Effort(5, ((1, 30), (3, 30))))
    widths, pair_gains = [], Residuals.pair_gains
    monkeypatch.setattr(
        Residuals,
        "pair_gains",
        lambda self, bases: widths.append(sum(map(len, bases))) or pair_gains(self, bases),
    )
    x = pd.DataFrame(np.random.default_rng(1).normal(size=(1200, 150))).add_prefix("x")
    frame = labelled(x, 2 * (x.x140**2 - 1) + 3 * x.x90 * x.x120)
    assert {"x140", "x90:x120"} <= added(fit(frame, "kind", terms="auto", test_size=0))
    assert max(widths) <= 30


def test_a_pair_whose_columns_show_nothing_alone_is_found_among_a_thousand():
    x = pd.DataFrame(np.random.default_rng(2).normal(size=(800, 1000))).add_prefix("x")
    frame = labelled(x, 1.2 * x.x17 * x.x917)
    assert added(fit(frame, "kind", terms="auto", test_size=0)) == {"x17:x917"}
    assert "pair 'x17:x917'" in fit(frame, "kind", C=1e-4, test_size=0).summary()


def test_a_strong_column_among_a_thousand_gets_a_penalty_of_its_own():
    x = pd.DataFrame(np.random.default_rng(2).normal(size=(800, 1000))).add_prefix("x")
    run = fit(labelled(x, 2 * x.x500), "kind", terms="auto", test_size=0.3)
    assert added(run) == {"x500"} and run.metrics["test"]["log_loss"] < 0.55


def test_screening_gives_the_evidence_of_the_normal_approximation():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3, 200)).astype(np.float32)
    x -= x.mean(1, keepdims=True)
    y = (rng.random(200) < expit(x[0] / 2)).astype(int)
    residuals = Residuals.of(Cases.of(y, np.ones(200)), np.full((200, 2), np.log(0.5)))
    (evidence,), (variance,) = residuals.gains([x])
    working, noise = 4 * (y - 0.5), 4 * np.eye(200)
    with_x, without = (multivariate_normal(cov=own) for own in (noise + variance * x.T @ x, noise))
    assert evidence == pytest.approx(with_x.logpdf(working) - without.logpdf(working), rel=1e-4)


def test_automatic_terms_get_no_p_values():
    run = fit(bent_frame(500), "kind", terms="auto", C="inf", test_size=0)
    assert "dose:sex" in added(run)
    assert "p_value" not in {*run.coefficients, *run.terms}


def test_the_lasso_thins_automatic_terms():
    run = fit(bent_frame(600), "kind", terms="auto", l1_ratio=1, test_size=0.3)
    assert (run.model.weight == 0).mean() > 0.2 and run.metrics["test"]["log_loss"] < 0.9
    assert any(name.startswith("age from") for name in run.metrics["kept_features"])


def test_adam_learns_automatic_terms(train_on):
    flags = "--solver", "adam", "--epochs", 150, "--lr", 0.05
    linear, auto = (train_on(bent_frame(), *flags, "--terms", own) for own in ("linear", "auto"))
    assert auto.metrics["test"]["log_loss"] < 0.8 * linear.metrics["test"]["log_loss"]


def test_adam_gets_features_of_like_sizes(train_on):
    x = pd.DataFrame(np.random.default_rng(1).normal(size=(600, 4))).add_prefix("x")
    run = train_on(labelled(x, 4 * x.x0 * x.x1), "--terms", "auto", "--epochs", 1)
    assert max(getattr(term, "size", 0) for term in load(run.folder).features.terms) == 10


def test_a_linear_run_names_what_it_misses(train_on):
    run = train_on(bent_frame())
    assert f"(curve 'age', pair 'dose:sex'). {HINT}" in run.screen
    assert HINT in (run.folder / "report.html").read_text("utf-8")
    assert HINT not in json.dumps(run.metrics["diagnoses"])


def test_named_terms_are_not_suggested_again():
    partly = fit(bent_frame(), "kind", curves=["age"], test_size=0).summary()
    assert "pair 'dose:sex'" in partly and "curve 'age'" not in partly
    whole = fit(bent_frame(), "kind", curves=["age"], pairs=["dose:sex"], test_size=0)
    assert HINT not in whole.summary()


def test_a_slight_bend_is_not_worth_a_hint():
    x = np.random.default_rng(1).normal(size=5000)
    frame = labelled(pd.DataFrame({"x": x}), x + 0.17 * (x * x - 1))
    assert added(fit(frame, "kind", terms="auto", test_size=0)) == {"x"}
    assert HINT not in fit(frame, "kind", test_size=0).summary()


def test_a_sample_with_more_of_the_rare_class_gives_no_false_hint():
    x = pd.DataFrame(np.random.default_rng(1).normal(size=(40_000, 3))).add_prefix("x")
    assert HINT not in fit(labelled(x, 2 * x.x0 + x.x1 - 7), "kind", C=1, test_size=0).summary()


def test_a_sample_with_more_of_the_rare_class_gives_the_true_gain(monkeypatch):
    monkeypatch.setattr(terms, "SEARCH_ROWS", (2000, 2000))
    x = np.random.default_rng(1).normal(size=60_000)
    frame = labelled(pd.DataFrame({"x": x}), 2 * np.cos(2 * x) - 6.5)
    run = fit(frame, "kind", terms="auto", C=1, test_size=0.5)
    claimed = float(re.search(r"fell from \S+ to (\S+),", run.summary())[1])
    assert claimed == pytest.approx(run.metrics["test"]["log_loss"], rel=0.3)


def test_only_a_fold_with_nothing_to_learn_is_scored_by_the_shares(monkeypatch):
    frame = pd.DataFrame({"x": [1.0] + [0.0] * 29, "kind": [0, 1] * 15})
    assert fit(frame, "kind", cv=3, group="none").metrics["test"]["log_loss"] < 0.8

    def refuse(*_):
        raise UserError("too wide")

    monkeypatch.setattr(exact, "fit_features", refuse)
    with pytest.raises(ValueError, match="too wide"):
        fit(frame, "kind", cv=3, group="none")


def test_a_matrix_is_refused():
    X, y = softmax_data(50, 3, 2)
    with pytest.raises(ValueError, match="terms='auto' needs a table"):
        fit(X, labels=y, terms="auto")
