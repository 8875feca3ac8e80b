"""A dict, a list of dicts and a Series are predicted as the same rows in a frame are."""

import warnings
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from conftest import mixed_frame, softmax_data
from hypothesis import given
from hypothesis import strategies as st

from softmax_regression import fit
from softmax_regression.saved import model as saved_model


@pytest.fixture(scope="module")
def frame():
    frame = mixed_frame().assign(code=["01", "2", "", "3.5"] * 75, flag=["TRUE", "FALSE"] * 150)
    frame.loc[::7, "mass"] = np.nan
    return frame


@pytest.fixture(scope="module", params=[1, np.inf])  # without a penalty, levels have a baseline
def model(frame, request):
    return fit(frame, "kind", C=request.param, categorical="code", test_size=0).model


def outcome(model, data):
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            return model.predict_proba(data).round(9).tolist(), [str(w.message) for w in caught]
        except ValueError as error:
            return str(error).partition("holds")[0]


@given(
    size=st.sampled_from([50, 41.5, np.float32(60), np.int64(45), 1e6, np.inf, "52.5", "x", None]),
    mass=st.sampled_from([3000.5, None, np.nan, pd.NA, "", "NA", Decimal("2500.5"), -9999]),
    colour=st.sampled_from(["red", "blue", " red ", np.str_("green"), "pink", "n/a", None]),
    code=st.sampled_from(["01", "1", 1, 2.0, 3.5, 4, None, np.nan, "null"]),
    flag=st.sampled_from([True, np.False_, "true", "FALSE", 1]),
)
def test_a_dict_gets_the_probabilities_warnings_and_errors_of_a_frame(model, **row):
    assert outcome(model, row) == outcome(model, pd.DataFrame([row]))


def test_ordinary_rows_need_no_frame(model, frame, monkeypatch):
    rows = frame.dropna()[:150] if model.extras["training"]["C"] == "inf" else frame[:150]
    rows = rows[rows.code != ""].assign(flag=lambda own: own.flag == "TRUE")
    expected = model.predict_proba(rows)
    monkeypatch.setattr(saved_model, "as_frame", None)
    np.testing.assert_allclose(model.predict_proba(rows.to_dict("records")), expected)
    as_text = rows.astype(str).fillna("").to_dict("records")
    np.testing.assert_allclose(model.predict_proba(as_text), expected)
    np.testing.assert_allclose(model.predict_proba(rows.iloc[3]), expected[3:4])
    assert model.predict(rows.iloc[3].to_dict()).tolist() == [model.predict(rows)[3]]
    assert model.predict([]).shape == (0,)


def test_many_rows_in_each_form(model, frame):
    sparse = [
        {key: cell for key, cell in row.items() if cell == cell} for _, row in frame.iterrows()
    ]
    shouted = frame.rename(columns=str.upper).assign(notes=[{"any": [1]}] * len(frame))
    for data in (
        sparse,
        shouted.to_dict("records"),
        frame.to_dict("list"),
        pl.from_pandas(frame).to_struct(),
    ):
        assert outcome(model, data) == outcome(model, frame)


def test_mistakes_are_named_at_the_callers_line(model, frame):
    row = frame.iloc[1].to_dict()
    with pytest.warns(UserWarning, match="colour has an unseen") as caught:
        model.predict(row | {"colour": "pink"})
    assert caught[0].filename == __file__
    with pytest.raises(ValueError, match=r"no column 'colour'\. Did you mean 'color'"):
        model.predict({key.replace("colour", "color"): cell for key, cell in row.items()})
    with pytest.raises(ValueError, match="differ in length"):
        model.predict({"size": [1, 2], "mass": [1]})
    with pytest.raises(ValueError, match="name of each column"):
        model.predict({})


def test_a_series_is_a_row_by_position_or_a_models_only_column(frame):
    X, y = softmax_data(100, 3, 2)
    of_matrix = fit(X, labels=y, C=1).model
    for row in (pd.DataFrame(X).iloc[4], pl.Series(X[4])):
        np.testing.assert_allclose(of_matrix.predict_proba(row), of_matrix.predict_proba(X[4:5]))
    of_one = fit(frame[["size", "kind"]], "kind", C=1).model
    np.testing.assert_allclose(of_one.predict_proba(frame["size"]), of_one.predict_proba(frame))
    np.testing.assert_allclose(
        of_one.predict_proba(frame.iloc[4]), of_one.predict_proba(frame[4:5])
    )
    with pytest.raises(ValueError, match="no column 'size'"):
        of_one.predict(frame["mass"])
