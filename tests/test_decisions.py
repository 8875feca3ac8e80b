"""Priors and costs, on a model that is exactly right: three normal classes along one line."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from conftest import ROOT
from scipy.optimize import minimize
from scipy.special import softmax
from scipy.stats import norm

from softmax_regression import load
from softmax_regression.base.errors import UserError
from softmax_regression.features.layout import Features
from softmax_regression.features.number import Number
from softmax_regression.saved import priors
from softmax_regression.saved.conformal import calibration
from softmax_regression.saved.file import save_model
from softmax_regression.saved.model import SavedModel

NAMES, P = ["a", "b", "c"], ["p_a", "p_b", "p_c"]
CENTRES, TRAINED, NEW = np.array([[-1.5, 0, 2], [0.8, 0.15, 0.05], [0.2, 0.3, 0.5]])
COSTS = pd.DataFrame([[0, 1, 1], [2, 0, 1], [20, 5, 0]], NAMES, NAMES)


def draw(n, shares, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.choice(3, n, p=shares)
    return pd.DataFrame({"x": CENTRES[y] + rng.normal(size=n), "kind": np.array(NAMES)[y]})


def bayes(rows, shares):
    joint = norm.pdf(rows.x.to_numpy()[:, None] - CENTRES) * shares
    return joint / joint.sum(1, keepdims=True)


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    held_out = draw(20_000, TRAINED, seed=99)
    y = held_out.kind.map(NAMES.index).to_numpy()
    p_true = bayes(held_out, TRAINED)[np.arange(len(y)), y]
    made = SavedModel(
        CENTRES[:, None],
        np.log(TRAINED) - CENTRES**2 / 2,
        NAMES,
        Features([Number("x", 0, 1, 0, 2, -5, 5)]),
        {"names": ["x", "kind", "n"], "header": True, "target": "kind", "weights": "n"},
        {"priors": TRAINED.tolist(), "calibration": calibration(y, p_true, None, 3)},
    )
    save_model(made, tmp_path)
    return load(tmp_path)


@pytest.fixture
def score(model, predict):
    def go(rows, *flags):
        rows.to_csv("new.csv", index=False)
        return predict(".", "new.csv", *flags)

    return go


def figure(said, label):
    return float(re.search(rf"{label}\D*?([\d.]+)", said)[1])


@pytest.mark.parametrize(
    ("flags", "keyword", "shares"),
    [
        (["balanced"], "balanced", [1, 1, 1]),
        (["c=0.5", "a=0.2", "b=0.3"], pd.Series(NEW, NAMES)[::-1], NEW),
        (["a=0.33", "b=0.33", "c=0.33"], [0.33] * 3, [1, 1, 1]),
        (["c=0.81"], {"c": 0.81}, [0.16, 0.03, 0.81]),
        (["a=0"], {"a": 0}, [0, 3, 1]),
    ],
)
def test_priors_give_bayes_rule(model, score, flags, keyword, shares):
    rows = draw(50, NEW)
    expected, out = bayes(rows, shares), score(rows, "--priors", *flags)[0]
    np.testing.assert_allclose(model.predict_proba(rows, priors=keyword), expected, atol=1e-12)
    np.testing.assert_allclose(out[P].astype(float), expected, atol=1e-7)
    assert out.predicted.tolist() == model.predict(rows, priors=keyword).tolist()
    assert out.predicted.tolist() == [NAMES[at] for at in expected.argmax(1)]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"d": 0.5}, "priors=… names 'd'"),
        ({"a": 20, "b": 80}, "from 0 to 1"),
        ({"a": "some"}, "from 0 to 1"),
        ({"a": 0.1, "b": 0.1, "c": 0.1}, "add up to 0.3"),
        ({"a": 0.9, "b": 0.9}, "add up to 1.8"),
        (["a=0.1", "a=0.2"], "twice"),
        ([0.5, 0.5], "must be 'balanced'"),
        ("equal", "must be 'balanced'"),
    ],
)
def test_faulty_priors_are_refused(model, given, message):
    with pytest.raises(ValueError, match=message):
        model.predict({"x": 0}, priors=given)


def test_a_model_without_its_shares_refuses_priors_but_takes_costs():
    old, rows = load(ROOT / "tests/format-1"), pd.read_csv(ROOT / "examples/new_customers.csv")[:2]
    with pytest.raises(ValueError, match="Train it again"):
        old.predict(rows, priors="balanced")
    assert (old.predict(rows, costs=1 - np.eye(len(old.classes))) == old.predict(rows)).all()


def test_estimated_shares_are_right_in_simulation(model):
    found = [list(model.estimate_priors(draw(2000, NEW, seed)).values()) for seed in range(40)]
    np.testing.assert_allclose(np.mean(found, axis=0), NEW, atol=0.01)
    assert np.abs(found - NEW).max() < 0.08


@pytest.mark.parametrize(("strength", "shares"), [(1, NEW), (0.05, NEW), (1, [0.5, 0, 0.5])])
def test_the_estimate_maximises_the_likelihood_also_for_a_weak_model(model, strength, shares):
    centres, rng = CENTRES * strength, np.random.default_rng(0)
    weak = replace(model, weight=centres[:, None], bias=np.log(TRAINED) - centres**2 / 2)
    x = centres[rng.choice(3, 3000, p=shares)] + rng.normal(size=3000)
    density = norm.pdf(x[:, None] - centres)

    def loss(candidate):
        return -np.log(density @ candidate).sum()

    best = minimize(lambda free: loss(softmax(free)), np.zeros(3), tol=1e-12).fun
    assert loss(list(weak.estimate_priors({"x": x}).values())) < best + 1e-4


def test_the_estimate_is_printed_and_counts_weights(model, score):
    rows = draw(300, TRAINED).assign(n=lambda own: np.where(own.kind == "c", 9, 1))
    repeated = rows.loc[rows.index.repeat(rows.n), ["x"]]
    shares = list(model.estimate_priors(repeated).values())
    out, said = score(rows.drop(columns="kind"), "--priors", "estimate")
    assert "shares: a {:.2%}, b {:.2%}, c {:.2%}".format(*shares) in said and "far off" not in said
    for p in (out[P].astype(float), model.predict_proba(rows, priors="estimate")):
        np.testing.assert_allclose(p, bayes(rows, shares), atol=1e-6)
    assert "from 5 rows can be far off" in score(rows[:5], "--priors", "estimate")[1]
    with pytest.warns(UserWarning, match="far off"):
        model.predict({"x": 0}, priors="estimate")


def test_a_long_sorted_file_is_sampled_evenly_however_it_is_cut(monkeypatch):
    monkeypatch.setattr(priors, "KEPT_ROWS", 4000)
    p, found = bayes(draw(40_000, NEW).sort_values("kind"), TRAINED), []
    for blocks in (1, 37):
        estimate = priors.ShareEstimate(TRAINED)
        for block in np.array_split(p, blocks):
            estimate.add(block, None)
        found.append(estimate.shares())
    np.testing.assert_array_equal(*found)
    np.testing.assert_allclose(found[0], NEW, atol=0.04)


def test_sets_keep_their_coverage_under_new_shares(score):
    rows = draw(9000, NEW)
    COSTS.to_csv("costs.csv")
    out = score(rows, "--coverage", 0.9, "--priors", "estimate", "--costs", "costs.csv")[0]
    assert out.set.equals(score(rows, "--coverage", 0.9)[0].set)
    for name in NAMES:
        assert 0.87 < out.set[rows.kind == name].str.contains(name).mean() < 0.94


def test_decisions_cost_what_was_expected_and_less_than_the_likeliest_class(model, score):
    rows = draw(20_000, NEW)
    COSTS.iloc[::-1, [1, 2, 0]].to_csv("costs.csv")
    out, said = score(rows, "--costs", "costs.csv", "--priors", "estimate")

    def cost(decisions):
        return COSTS.stack()[list(zip(rows.kind, decisions, strict=True))].mean()

    assert figure(said, "Actual cost") == pytest.approx(cost(out.predicted), rel=1e-3)
    assert figure(said, "Expected cost") == pytest.approx(cost(out.predicted), rel=0.05)
    assert cost(out.predicted) < 0.8 * cost(model.predict(rows, priors=NEW))
    assert f"Accuracy: {(out.predicted == rows.kind).mean():.2%}" in said


def test_every_form_of_costs_gives_the_cheapest_decision(model):
    rows, named = draw(200, NEW), COSTS.rename_axis("true").reset_index()
    expected = (bayes(rows, TRAINED) @ COSTS).idxmin(axis=1).tolist()
    (COSTS / 8).to_csv("comma.csv", sep=";", decimal=",")
    named.to_parquet("costs.parquet")
    named.to_excel("costs.xlsx", index=False)
    forms = [COSTS, named, pl.from_pandas(named), COSTS.to_dict("index"), COSTS.to_numpy()]
    for costs in [*forms, "comma.csv", "costs.parquet", "costs.xlsx"]:
        assert model.predict(rows, costs=costs).tolist() == expected
    assert (model.predict_proba(rows, costs=COSTS) == model.predict_proba(rows)).all()

    numbered, table = replace(model, class_names=["0", "1", "2"]), pd.DataFrame(COSTS.to_numpy())
    table.to_csv("numbers.csv")
    for costs in (table, table[::-1].reset_index(), "numbers.csv"):
        assert numbered.predict(rows, costs=costs).tolist() == list(map(NAMES.index, expected))


def test_reasons_follow_the_decision_which_need_not_be_a_class(model, score):
    rows = pd.DataFrame({"x": [-3, 0.8, 4], "kind": NAMES})
    COSTS.to_csv("costs.csv")
    COSTS.assign(review=0.3).to_csv("review.csv")
    assert score(rows, "--explain")[0].predicted.tolist() == ["a", "b", "c"]
    out = score(rows, "--explain", "--costs", "costs.csv")[0]
    assert (out.predicted[1], out.why[1]) == ("c", "x (+1.60)")  # against b: (2 - 0) * 0.8
    out, said = score(rows, "--explain", "--costs", "review.csv")
    assert out.predicted.tolist() == ["a", "review", "c"] and "review 33.3%" in said
    assert model.predict(rows, costs="review.csv").tolist() == ["a", "review", "c"]
    assert out.why[0] == "likeliest is a: x (+4.50)" and "of the likeliest class: 100.00%" in said


@pytest.mark.parametrize(
    ("costs", "message"),
    [
        (COSTS[:2], "no row for 'c'"),
        (COSTS.assign(review=1).T, "a row for 'review'"),
        (COSTS.iloc[[0, 1, 2, 2]], "each class once"),
        (COSTS[["a"]], "two or more decisions"),
        (COSTS.replace(20, None), "deciding 'a' when the class is 'c'"),
        (COSTS.replace(20, "high"), "deciding 'a' when the class is 'c'"),
    ],
)
def test_faulty_costs_are_refused(score, costs, message):
    costs.to_csv("costs.csv")
    with pytest.raises(UserError, match=message):
        score(draw(3, NEW), "--costs", "costs.csv")
