"""Curves and pairs: their features, their arithmetic, and their use when named."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st

from softmax_regression import fit, load
from softmax_regression.features import arithmetic as nodes
from softmax_regression.features.basis import knots_of
from softmax_regression.features.layout import Features
from softmax_regression.tables.columns import Coded


def bent_frame(n=900, seed=0, gaps=False):
    """Risk is U-shaped in age, and dose acts in opposite ways by sex. The rest is straight."""
    rng = np.random.default_rng(seed)
    age, dose, other = rng.uniform(20, 80, n).round(1), rng.normal(5, 2, n), rng.normal(size=n)
    sex, ward = rng.choice(["f", "m"], n), rng.choice(["east", "north", "west"], n)
    bend, opposite = ((age - 50) / 15) ** 2 - 1.3, (dose - 5) * np.where(sex == "m", 0.7, -0.7)
    logits = np.column_stack([0.7 * other, bend, opposite]) + rng.gumbel(size=(n, 3))
    frame = pd.DataFrame({"age": age, "dose": dose, "other": other, "sex": sex, "ward": ward})
    if gaps:
        frame = frame.mask(rng.random(frame.shape) < 0.05)
    return frame.assign(kind=np.array(["a", "b", "c"])[logits.argmax(1)])


def kinds(run):
    return {term.name: term.kind for term in run.model.features.terms}


def columns_of(frame):
    def values(column):
        if column.dtype.kind == "f":
            return column.to_numpy()
        levels, codes = np.unique(column.fillna("").to_numpy(str), return_inverse=True)
        return Coded(codes, levels.tolist())

    return {name: values(frame[name]) for name in frame}


def evaluate(node, frame):
    match node:
        case float():
            return np.full(len(frame), node)
        case nodes.Value(column, fill):
            return frame[column].fillna(fill).to_numpy()
        case nodes.Gap(column):
            return frame[column].isna().to_numpy(float)
        case nodes.Lookup(column, table, otherwise):
            return np.array([table.get(level, otherwise) for level in frame[column].fillna("")])
        case nodes.Clip(inner, low, high):
            return evaluate(inner, frame).clip(low, high)
        case nodes.Sum(parts):
            return np.sum([evaluate(part, frame) for part in parts], 0)
        case nodes.Product(parts):
            return np.prod([evaluate(part, frame) for part in parts], 0)


NAMED = {"curves": ["age"], "pairs": ["dose:sex", "ward:age", "age:dose", "ward:sex"]}


@pytest.fixture(scope="module", params=["auto", "inf"])
def named(request):
    return fit(bent_frame(gaps=True), "kind", C=request.param, test_size=0.3, **NAMED)


@pytest.fixture(scope="module")
def odd_rows():
    frame = bent_frame(200, seed=1, gaps=True)
    frame.loc[:3, "age"], frame.loc[2:5, "ward"] = [-1e9, 1e20, 0, 81], "unseen"
    return frame


def test_named_terms_beat_the_straight_lines(named):
    linear = fit(bent_frame(gaps=True), "kind", C=named.metrics["C"], test_size=0.3)
    assert named.metrics["test"]["log_loss"] < 0.85 * linear.metrics["test"]["log_loss"]
    assert kinds(named)["age"] == "curve" and list(kinds(named).values()).count("pair") == 4
    assert len(set(named.model.features.names)) == len(named.model.features.names)


def test_arithmetic_is_the_encoding(named, odd_rows):
    rng = np.random.default_rng(0)
    for term in named.model.features.terms:
        weights = rng.normal(size=len(term.features))
        encoded = Features([term]).encode(columns_of(odd_rows)) @ weights
        assert evaluate(term.arithmetic(weights), odd_rows) == pytest.approx(encoded, abs=1e-10)


@pytest.mark.filterwarnings("ignore:.*predicted badly")
def test_a_saved_model_predicts_the_same(named, odd_rows, tmp_path):
    loaded = load(named.save(tmp_path / "run"))
    assert loaded.features.terms == named.model.features.terms
    assert np.array_equal(loaded.predict_proba(odd_rows), named.predict_proba(odd_rows))


def test_curves_and_pairs_are_level_beyond_the_training_range(named):
    rows = bent_frame(2).assign(dose=7.0, other=0.0, sex="m", ward="east")
    with pytest.warns(UserWarning, match="age is far outside the training range"):
        far = named.predict_proba(rows.assign(age=[-1e12, 1e12]))
    assert far == pytest.approx(named.predict_proba(rows.assign(age=[20.0, 80.0])))


@pytest.mark.parametrize(
    ("path", "value"),
    [(("size",), 0), (("ramps", "knots"), [1.0, 1.0, 2.0]), (("ramps", "centres"), [0.5])],
)
def test_a_damaged_curve_is_refused(named, path, value):
    stored = json.loads(json.dumps(named.model.features.to_json()))
    owner = stored[0] if len(path) == 1 else stored[0][path[0]]
    owner[path[-1]] = value
    with pytest.raises(ValueError):
        Features.from_json(stored)


def test_inference_on_named_terms_matches_statsmodels():
    frame = bent_frame().assign(kind=lambda frame: (frame.kind == "c").astype(int))
    run = fit(frame, "kind", C="inf", test_size=0, curves=["age"], pairs=["dose:sex", "ward:sex"])
    knots = run.model.features.terms[0].ramps.knots
    stretches = {f"age{at}": frame.age.clip(*knots[at : at + 2]) for at in range(3)}
    formula = "kind ~ age + age0 + age1 + age2 + other + dose * sex + ward * sex"
    expected = smf.logit(formula, frame.assign(**stretches)).fit(disp=0)
    ours = run.coefficients[run.coefficients["class"].astype(str) == "1"].set_index("feature")
    for name, theirs in {
        "age": "age",
        f"age from {knots[1]:g} to {knots[2]:g}": "age1",
        "dose:sex=m": "dose:sex[T.m]",
        "ward=west:sex=m": "ward[T.west]:sex[T.m]",
    }.items():
        assert ours.vs_reference[name] == pytest.approx(expected.params[theirs], rel=1e-6)
        assert ours.std_error[name] == pytest.approx(expected.bse[theirs], rel=1e-6)


@pytest.mark.parametrize("absent", ["east", "west"])
def test_an_empty_cell_leaves_a_pair_of_full_rank(absent):
    frame = bent_frame().query("not (ward == @absent and sex == 'm')")
    run = fit(frame, "kind", C="inf", test_size=0, pairs=["ward:sex"])
    X = run.model.features.encode(columns_of(frame))
    assert run.model.features.terms[-1].slots == 1
    assert np.linalg.matrix_rank(np.column_stack([X, np.ones(len(X))])) == X.shape[1] + 1


def test_names_may_hold_a_colon_and_differ_in_case():
    frame = bent_frame(300).rename(columns={"dose": "dose: mg"})
    run = fit(frame, "kind", test_size=0, pairs=["Dose: mg:SEX", "sex:dose: mg"])
    assert [name for name, kind in kinds(run).items() if kind == "pair"] == ["dose: mg:sex"]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"curves": ["sex"]}, "column 'sex', which holds categories"),
        ({"curves": ["agee"]}, "Did you mean 'age'"),
        ({"curves": ["kind"]}, "holds the labels"),
        ({"curves": ["age"], "drop": ["age"]}, "'age', which is left out"),
        ({"pairs": ["age:age"]}, "needs two columns"),
        ({"pairs": ["age:sexx"]}, "no column 'sexx'"),
        ({"pairs": ["age:sex"], "text": ["sex"]}, "holds free text"),
        ({"curves": ["age"] * 101}, "the limit is 100"),
    ],
)
def test_what_cannot_be_named_is_refused(keywords, message):
    with pytest.raises(ValueError, match=message):
        fit(bent_frame(100), "kind", **keywords)


@pytest.mark.parametrize("C", ["auto", "inf"])
def test_two_values_make_no_curve(C):
    frame = bent_frame(300).assign(other=lambda frame: (frame.other > 0) * 1.0)
    run = fit(frame, "kind", test_size=0, C=C, curves=["other"])
    assert kinds(run)["other"] == "number" and "Too few distinct values" in run.summary()


@given(
    st.lists(st.sampled_from([0.0]) | st.floats(-1e6, 1e6), min_size=1, max_size=200),
    st.integers(1, 24),
)
def test_knots_are_rising_values_that_span_the_rows(values, ramps):
    knots = knots_of(np.array(values), None, ramps)
    assert len(knots) <= ramps + 1 and set(knots) <= set(values) and (np.diff(knots) > 0).all()
    assert (knots[0], knots[-1]) == (min(values), max(values))


def test_a_column_of_mostly_zeros_keeps_its_knots():
    values = np.append(np.zeros(900), np.arange(1.0, 101))
    assert len(knots_of(values, None, 8)) >= 8
