"""fit() and its Run, and settings made in Python."""

import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from conftest import mixed_frame, softmax_data

from softmax_regression import fit, load
from softmax_regression.base.errors import as_keywords
from softmax_regression.settings import Settings


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.from_pandas, "table.csv"])
@pytest.mark.parametrize("settings", [{}, {"C": np.inf, "reference": "b"}, {"l1_ratio": 1}])
def test_fit_gives_what_the_script_gives(train_on, tmp_path, capsys, kind, settings):
    frame = mixed_frame()
    frame.loc[::9, "size"], frame.loc[::14, "colour"] = np.nan, None
    script = train_on(
        frame, *(text for k, v in settings.items() for text in (f"--{k}", v)), cv=True
    )
    before = set(tmp_path.rglob("*"))
    run = fit(kind(frame) if callable(kind) else kind, target="kind", **settings)
    assert capsys.readouterr() == ("", "") and set(tmp_path.rglob("*")) == before
    assert run.metrics == script.metrics
    assert script.screen.startswith(run.summary() + "\nSaved in")
    assert isinstance(run.coefficients, pd.DataFrame if kind is pd.DataFrame else pl.DataFrame)
    np.testing.assert_allclose(
        run.coefficients["odds_ratio"], script.table("coefficients").odds_ratio
    )
    complete = frame.dropna()
    np.testing.assert_array_equal(
        run.predict_proba(complete), load(script.folder).predict_proba(complete)
    )


def test_a_saved_run_has_the_scripts_files_without_its_four_plots(train_on, tmp_path):
    frame = mixed_frame()
    script, run = train_on(frame, plots=True, cv=True), fit(frame, target="kind")
    folder = run.save(tmp_path / "new/place")
    missing = {path.name for path in script.folder.iterdir()} - {
        path.name for path in folder.iterdir()
    }
    assert missing == {"loss.png", "predictions.png", "boundary.png"}
    np.testing.assert_array_equal(load(folder).predict(frame), run.predict(frame))
    with pytest.raises(ValueError, match="not a new or empty folder"):
        run.save(folder)
    assert run._repr_html_().startswith('<iframe sandbox srcdoc="&lt;!doctype html&gt;')


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.from_pandas])
def test_a_frame_keeps_its_types(kind):
    frame = mixed_frame().assign(
        shop=pd.Categorical(["7", "8", "9"] * 100),
        flag=[True, False] * 150,
        count=pd.array([1, 2, None] * 100, "Int64"),
        when=pd.date_range("2024-01-01", periods=300, tz="UTC"),
    )
    if kind is pd.DataFrame:
        frame["shop"] = pd.Categorical([7, 8, 9] * 100)
    run = fit(kind(frame), target="kind", C=1)
    names = set(run.coefficients["feature"])
    assert {"shop=7", "shop=9", "flag=true", "count", "count (missing)"} <= names
    assert "dates or times: when" in run.summary()
    assert run.predict_proba(kind(frame)).shape == (300, 3)


def test_a_test_frame_and_a_matrix(train, tmp_path):
    run = fit(mixed_frame(), "kind", test=mixed_frame(40, seed=1))
    assert (run.metrics["train"]["rows"], run.metrics["test"]["rows"]) == (300, 40)
    X, y = softmax_data(400, 5, 3)
    np.save(tmp_path / "X.npy", X)
    np.save(tmp_path / "y.npy", y)
    assert fit(X, labels=y).metrics == train("--data", "X.npy", "--labels", "y.npy").metrics


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"target": None}, "with target=…"),
        ({"target": "kynd"}, "Did you mean 'kind'"),
        ({"test_sise": 0.2}, "Did you mean 'test_size'"),
        ({"test_size": 2}, "test_size must be from 0"),
        ({"C": [1, 2]}, "C must be a single value"),
        ({"epochs": 5}, "exact solver"),
        ({"solver": "adam"}, "exact solver"),
        ({"drop": ["size", "mass", "colour"]}, "no column is left.*drop="),
        ({"labels": [1, 2]}, "or a matrix with labels="),
        ({"target": "size"}, "continuous"),
    ],
)
def test_a_mistake_names_the_keyword(keywords, message):
    with pytest.raises(ValueError, match=message) as raised:
        fit(mixed_frame(), **{"target": "kind"} | keywords)
    assert not re.search(r"--\w", str(raised.value))


def test_flags_become_keywords_and_the_users_text_stays():
    said = as_keywords("'a --b' is odd: use --drop 'x', --header false or --solver newton.")
    assert said == "'a --b' is odd: use drop='x', header=False or solver='newton'."


def test_settings_check_themselves():
    assert (Settings().solver, Settings(lr=0.01).solver) == ("newton", "adam")
    assert Settings(C="inf") == Settings(C=np.inf) and Settings(bias="no").bias is False
    for wrong in ({"seed": -1}, {"epochs": 2.5}, {"l1_ratio": 1, "solver": "sgd"}, {"drop": "a"}):
        with pytest.raises(ValueError, match=next(iter(wrong))):
            Settings(**wrong)


def test_gaps_that_leave_one_class_are_named_as_the_cause():
    frame = mixed_frame()
    frame.loc[frame["kind"] != "a", "mass"] = np.nan
    with pytest.raises(ValueError, match=r"one class of 'kind'.*gaps in mass"):
        fit(frame, target="kind", C=np.inf)
