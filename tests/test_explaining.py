"""Inference, diagnoses, pictures and the report."""

import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from conftest import mixed_frame, softmax_data
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import font_manager
from sklearn.datasets import load_iris
from statsmodels.stats.proportion import proportion_confint

from softmax_regression.base.tally import wilson
from softmax_regression.report.lettering import Lettering

UNPENALISED = ("--C", "inf", "--test_size", 0)


def assert_matches_statsmodels(run, y, X, reference):
    classes = [reference, *sorted(set(y) - {reference})]
    theirs = sm.MNLogit(y.map(classes.index), X.astype(float)).fit(disp=False, tol=1e-12)
    table = run.table("coefficients").set_index(["class", "feature"])
    assert (
        table.loc[reference].std_error.isna().all() and (table.loc[reference].odds_ratio == 1).all()
    )
    intervals = np.exp(theirs.conf_int().to_numpy()).reshape(len(classes) - 1, -1, 2)
    for at, name in enumerate(classes[1:]):
        ours = table.loc[name].loc[X.columns]
        np.testing.assert_allclose(ours.vs_reference, theirs.params[at], rtol=1e-6)
        np.testing.assert_allclose(ours.std_error, theirs.bse[at], rtol=1e-6)
        np.testing.assert_allclose(ours.p_value, theirs.pvalues[at], rtol=1e-4)
        np.testing.assert_allclose(ours[["ci_low", "ci_high"]], intervals[at], rtol=1e-5)
    statistics = [run.metrics[key] for key in ("log_likelihood", "aic", "bic", "mcfadden_r2")]
    np.testing.assert_allclose(
        statistics, [theirs.llf, theirs.aic, theirs.bic, theirs.prsquared], rtol=1e-6
    )


def design(frame):
    X = pd.get_dummies(frame.drop(columns="kind"), prefix_sep="=", drop_first=True)
    return X.assign(**{"(intercept)": 1})


@pytest.mark.parametrize(
    ("rows", "flags"), [(300, []), (300, ["--standardize", "false"]), (20_000, [])]
)
def test_inference_matches_statsmodels(train_on, rows, flags):
    frame = mixed_frame(rows)
    run = train_on(frame, *UNPENALISED, "--reference", "b", *flags)
    assert_matches_statsmodels(run, frame.kind, design(frame), "b")
    assert run.metrics["diagnoses"] == []


def test_inference_on_the_election_study_matches_its_published_likelihood(train_on):
    survey = sm.datasets.anes96.load_pandas()
    frame = survey.exog.assign(kind=survey.endog.astype(int).astype(str))
    run = train_on(frame, *UNPENALISED)
    assert_matches_statsmodels(run, frame.kind, design(frame), "0")
    assert run.metrics["log_likelihood"] == pytest.approx(-1461.922747, abs=1e-5)


def test_inference_counts_weights_and_uses_complete_rows(train_on):
    frame, counts = mixed_frame().replace("c", "b"), np.arange(300) % 3 + 1
    frame.loc[:6, "size"], frame.loc[7:9, "colour"] = np.nan, None
    run = train_on(frame.assign(n=counts), *UNPENALISED, "--weights", "n")
    assert "Left out 10 rows with gaps" in run.screen
    repeated = frame.loc[frame.index.repeat(counts)].dropna().reset_index(drop=True)
    assert_matches_statsmodels(run, repeated.kind, design(repeated), "a")


@pytest.mark.parametrize(
    "flags", [[], ["--C", "inf", "--class_weight", "balanced"], ["--C", "inf", "--epochs", 5]]
)
def test_other_fits_give_no_p_values(train_on, flags):
    run = train_on(mixed_frame(), *flags)
    assert list(run.table("coefficients")) == [
        "class",
        "feature",
        "coefficient",
        "vs_reference",
        "odds_ratio",
        "compared_with",
    ]
    assert "--solver newton --C inf" in (run.folder / "report.html").read_text("utf-8")


def iris():
    bunch = load_iris(as_frame=True)
    return bunch.data.assign(kind=bunch.target_names[bunch.target])


def only_diagnosis(run):
    (diagnosis,) = run.metrics["diagnoses"]
    assert diagnosis in run.screen
    return diagnosis


def test_separation_names_classes_and_columns(train_on):
    said = only_diagnosis(train_on(iris(), *UNPENALISED))
    assert said.startswith("Quasi-complete separation") and "'setosa'" in said and "petal" in said
    assert "virginica" not in said
    said = train_on(iris()[:100], *UNPENALISED).metrics["diagnoses"][0]
    assert said.startswith("Complete separation") and "'setosa', 'versicolor'" in said


@pytest.mark.parametrize("level", ["blue", "red"])
def test_a_category_that_never_meets_a_class(train_on, level):
    frame = mixed_frame().query("not (colour == @level and kind == 'b')")
    said = only_diagnosis(train_on(frame, *UNPENALISED))
    assert f"colour={level} never occurs with 'b'" in said and "mass" not in said


def test_a_far_outlier_is_not_separation(train_on):
    frame = mixed_frame()
    frame.loc[(frame.kind == "b").idxmax(), "size"] = 1e7
    run = train_on(frame, *UNPENALISED)
    assert run.metrics["diagnoses"] == [] and "std_error" in run.table("coefficients")


def test_collinear_columns_are_named(train_on):
    said = only_diagnosis(train_on(mixed_frame().eval("total = size + mass"), *UNPENALISED))
    assert "'size', 'mass', 'total'" in said and "colour" not in said


@pytest.mark.parametrize(
    "leak",
    [
        lambda k: k.str.upper(),
        lambda k: k.map({"a": 7, "b": 1, "c": 4}) + np.linspace(0, 1, len(k)),
    ],
)
def test_a_column_that_gives_the_label_away(train_on, leak):
    frame = mixed_frame()
    assert "'hint' alone" in only_diagnosis(train_on(frame.assign(hint=leak(frame.kind))))


def test_never_predicted_guessing_and_clean_runs(train_on):
    frame = mixed_frame()
    assert train_on(frame).metrics["diagnoses"] == train_on(iris()).metrics["diagnoses"] == []
    shuffled = frame.assign(kind=np.random.default_rng(1).permutation(frame.kind))
    assert only_diagnosis(train_on(shuffled)).startswith("No better than guessing")
    frame.loc[:7, "kind"] = "rare"
    assert only_diagnosis(train_on(frame)).startswith("Never predicted: 'rare'")


@given(st.integers(1, 10**6), st.floats(0, 1))
def test_wilson_matches_statsmodels(count, share):
    right = round(share * count)
    assert wilson(right / count, count) == pytest.approx(
        proportion_confint(right, count, method="wilson"), abs=1e-12
    )


def test_users_text_stays_text(train_on, capsys):
    frame = (
        mixed_frame()
        .replace({"a": "$5_$10", "b": "<script>猫", "c": "_other Việt"})
        .rename(columns={"size": r"$\oops<b>$"})
    )
    run = train_on(frame, "--l1_ratio", 1, plots=True)
    page = (run.folder / "report.html").read_text("utf-8")
    assert (
        not capsys.readouterr().err
        and page.count("<img") == len(list(run.folder.glob("*.png"))) == 8
    )
    assert "&lt;script&gt;猫" in page and not re.search(
        r"<script|<b>|https?://|src=\"(?!data:)", page
    )
    sections = [
        "Test accuracy",
        "worry about",
        "What drives",
        "Where does it fail",
        "The loss plot",
    ]
    assert "table.csv" in page and str(run.folder.parents[1]) not in page
    assert sorted(sections, key=page.index) == sections


@pytest.mark.parametrize(
    ("d", "k", "flags"),
    [(1, 2, ["--test_size", 0]), (2, 3, ["--bias", "false"]), (8, 120, ["--C", 1])],
)
def test_every_picture_is_drawn_for_unusual_shapes(train_on, capsys, d, k, flags):
    X, y = softmax_data(1500, d, k)
    run = train_on(pd.DataFrame(X).add_prefix("x").assign(kind=y), *flags, plots=True)
    assert not capsys.readouterr().err and len(list(run.folder.glob("*.png"))) >= 6


def test_names_without_a_font_are_numbered(monkeypatch):
    bundled = [font for font in font_manager.fontManager.ttflist if "mpl-data" in font.fname]
    monkeypatch.setattr(font_manager.fontManager, "ttflist", bundled)
    lettering = Lettering()
    assert lettering.drawable(["Việt", "猫"], "class") == ["Việt", "class #2"]
    assert lettering.key == {"class #2": "猫"}


def test_the_report_names_the_commonest_mistake(train_on):
    run = train_on(mixed_frame())
    rows = run.table("predictions")
    counts = rows[rows.true != rows.predicted].value_counts(["true", "predicted"])
    page = (run.folder / "report.html").read_text("utf-8")
    for (true, predicted), count in counts[:2].items():
        share = count / (rows.true == true).sum()
        assert f"{share:.1%} of <strong>{true}</strong> is taken for <strong>{predicted}<" in page
