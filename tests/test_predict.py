import json
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from conftest import ROOT, mixed_frame
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from statsmodels.stats.proportion import proportion_confint

from softmax_regression import load
from softmax_regression.base.errors import UserError
from softmax_regression.saved.conformal import calibration, prediction_sets, thresholds
from softmax_regression.tables import text
from softmax_regression.tables.write import write_table

P = ["p_a", "p_b", "p_c"]


@pytest.fixture
def run(train_on):
    return train_on(mixed_frame(), "--C", 1)


@pytest.fixture
def score(run, predict, tmp_path):
    def go(frame, *flags, **saving):
        frame.to_csv(tmp_path / "new.csv", index=False, **saving)
        return predict(run.folder, "new.csv", *flags)

    return go


def test_a_row_scores_the_same_everywhere(run, score, monkeypatch):
    monkeypatch.setattr(text, "CHUNK_CHARACTERS", 1)
    frame, tested = pd.concat([mixed_frame()] * 20, ignore_index=True), run.table("predictions")
    out, said = score(frame)
    assert list(out) == [*frame, "predicted", *P, "warning"] and len(out) == 6000
    np.testing.assert_allclose(out[P].astype(float).iloc[tested.row - 1], tested[P], atol=1e-7)
    assert f"Accuracy: {(out.kind == out.predicted).mean():.2%}" in said
    assert score(frame[17:18])[0][P].to_numpy().tolist() == out[P][17:18].to_numpy().tolist()
    model = load(run.folder)
    for data in (
        frame,
        pl.from_pandas(frame),
        frame.convert_dtypes(),
        frame.astype(str),
        frame.astype({"colour": "category"}),
    ):
        np.testing.assert_allclose(model.predict_proba(data), out[P].astype(float), atol=1e-7)
        assert model.predict(data).tolist() == out.predicted.tolist()


def test_coefficients_in_own_units_give_the_predictions(run):
    frame = mixed_frame()
    X = (
        pd.get_dummies(frame.drop(columns="kind"), prefix_sep="=")
        .assign(**{"(intercept)": 1})
        .astype(float)
    )
    weights = run.table("coefficients").pivot(
        index="feature", columns="class", values="coefficient"
    )
    odds = np.exp(X @ weights.loc[X.columns])
    np.testing.assert_allclose(
        odds.div(odds.sum(axis=1), axis=0), load(run.folder).predict_proba(frame), atol=1e-12
    )


def test_columns_are_matched_by_name_and_carried_along(score):
    frame = mixed_frame(5)
    expected = score(frame)[0][P]
    other = (
        frame[["colour", "mass", "size"]]
        .rename(columns={"mass": "MASS"})
        .assign(id="007", predicted="mine", **{"^a.*$": "=1+1"})
    )
    out, said = score(other, sep=";", decimal=",")
    assert out[P].equals(expected) and "Accuracy" not in said
    assert (out.id[0], out.predicted[0], out["^a.*$"][0]) == (
        "007",
        "mine",
        "'=1+1",
    ) and "predicted_model" in out
    with pytest.raises(UserError, match="no column 'mass'"):
        score(frame.drop(columns="mass"))
    with pytest.raises(UserError, match="row 1 of column 'size' holds 'big'"):
        score(frame.assign(size="big"))


def test_files_without_a_header(score):
    frame = mixed_frame(5)
    for columns in (frame, frame.drop(columns="kind")):
        assert score(columns, "--header", "false", header=False)[0][P].equals(score(frame)[0][P])
    with pytest.raises(UserError, match="4 columns, or 3 without the label"):
        score(frame[["size", "mass"]], "--header", "false", header=False)


def test_a_model_trained_without_a_header_takes_frames_by_position(train, tmp_path):
    frame = mixed_frame()[["kind", "size", "mass"]]
    frame.to_csv(tmp_path / "t.csv", index=False, header=False)
    run = train("--data", "t.csv", "--header", "false", "--target", 1)
    tested, model = run.table("predictions"), load(run.folder)
    for data in (pd.read_csv("t.csv", header=None), pl.read_csv("t.csv", has_header=False)):
        np.testing.assert_allclose(model.predict_proba(data)[tested.row - 1], tested[P], atol=1e-7)


def test_the_models_decimal_mark_settles_a_doubt(run, predict, tmp_path):
    (tmp_path / "new.csv").write_text("size;mass;colour\n50.125;3000;red\n")
    expected = load(run.folder).predict_proba(
        pd.DataFrame({"size": [50.125], "mass": [3000], "colour": ["red"]})
    )
    np.testing.assert_allclose(
        predict(run.folder, "new.csv")[0][P].astype(float), expected, atol=1e-7
    )


def test_categories_survive_what_pandas_makes_of_them(train_on):
    frame = mixed_frame().assign(code=["01", "02", ""] * 100, flag=["TRUE", "FALSE"] * 150)
    model = load(train_on(frame, "--categorical", "code").folder)
    np.testing.assert_allclose(
        model.predict_proba(pd.read_csv("table.csv")), model.predict_proba(frame), atol=1e-12
    )


def test_doubtful_rows_are_predicted_with_a_warning(run, score):
    frame = pd.DataFrame(
        {
            "size": [50, 500, 50, None],
            "mass": [3000, 3000, 3000, None],
            "colour": ["red", "red", "pink", None],
        }
    )
    out, said = score(frame)
    assert out.predicted.isin(["a", "b", "c"]).all() and "3 rows with a warning" in said
    assert out.warning[0] == "" and "size is far outside" in out.warning[1]
    assert out.warning[2:].tolist() == ["colour has an unseen category", "the row is empty"]
    with pytest.warns(UserWarning, match="3 of the rows"):
        load(run.folder).predict(frame)


def test_out_is_never_overwritten_unasked_and_parquet_is_exact(train_on, predict, tmp_path):
    frame = mixed_frame().replace({"a": "=1+1", "b": "@x", "c": "-1"})
    run = train_on(frame)
    assert set(run.table("predictions").true) == {"'=1+1", "'@x", "-1"}
    predict(run.folder, "table.csv", "--out", "o.parquet")
    written = pd.read_parquet("o.parquet")
    assert (
        set(written.predicted) == {"=1+1", "@x", "-1"}
        and written.kind.tolist() == frame.kind.tolist()
    )
    (tmp_path / "o.csv").write_text("mine")
    with pytest.raises(UserError, match="--overwrite"):
        predict(run.folder, "table.csv", "--out", "o.csv")
    predict(run.folder, "o.parquet", "--out", "o.csv", "--overwrite")
    assert pd.read_csv("o.csv").eval("predicted == predicted_model").all()


def test_damaged_and_newer_model_files(run, tmp_path):
    path = run.folder / "model.safetensors"
    (tmp_path / "cut").write_bytes(path.read_bytes()[:-9])
    with pytest.raises(UserError, match="truncated"):
        load(tmp_path / "cut")
    with safe_open(path, "numpy") as file:
        metadata = file.metadata()
    save_file(load_file(path), tmp_path / "newer", metadata | {"format_version": "3"})
    with pytest.raises(UserError, match="newer format version 3"):
        load(tmp_path / "newer")
    save_file(load_file(path), tmp_path / "extended", metadata | {"later": "anything"})
    assert load(tmp_path / "extended").classes == ["a", "b", "c"]


def test_a_model_saved_in_format_1_still_predicts(predict):
    stored = ROOT / "tests/format-1"
    expected = pd.read_csv(stored / "scored.csv", dtype=str, keep_default_na=False)
    out, _ = predict(stored, stored / "scored.csv", "--coverage", 0.9)
    assert out.predicted_model.equals(expected.predicted) and out.set_model.equals(expected.set)
    np.testing.assert_allclose(
        out.p_basic_model.astype(float), expected.p_basic.astype(float), atol=1e-7
    )


def test_predicting_imports_neither_torch_nor_scikit_learn(tmp_path):
    code = """
import sys, polars, predict
from softmax_regression import load
predict.main()
load(sys.argv[1]).predict(polars.read_csv(sys.argv[2]))
print(*sys.modules)
"""
    files = ["tests/format-1", "examples/new_customers.csv", "--out", tmp_path / "out.csv"]
    command = [sys.executable, "-c", code, *files, "--explain", "--coverage", "0.9"]
    modules = subprocess.check_output(command, cwd=ROOT, text=True).split()
    assert len(pd.read_csv(tmp_path / "out.csv").why) == 6
    assert "polars" in modules and not {"torch", "sklearn", "scipy", "matplotlib"} & set(modules)


@pytest.mark.parametrize("standardize", [True, False])
def test_reasons_are_exact(train_on, predict, tmp_path, standardize):
    run = train_on(mixed_frame(), "--C", 1, "--standardize", standardize)
    frame = mixed_frame(20, seed=2)
    frame.to_csv(tmp_path / "new.csv", index=False)
    out, table = (
        predict(run.folder, "new.csv", "--explain")[0],
        run.table("coefficients").set_index(["class", "feature"]).coefficient,
    )
    means = mixed_frame().drop(run.table("predictions").row - 1).mean(numeric_only=True)
    for row, own in out.iterrows():
        first, second = own[P].astype(float).nlargest(2).index.str[2:]
        values = {**(frame.loc[row, means.index] - means), f"colour={own.colour}": 1}
        parts = {
            name: (table[first, name] - table[second, name]) * value
            for name, value in values.items()
        }
        expected = [
            f"{name} (+{parts[name]:.2f})"
            for name in sorted(parts, key=parts.get, reverse=True)
            if parts[name] > 0.005
        ]
        assert own.why == "; ".join(expected) or (not expected and own.why.startswith("no feature"))


def test_sets_cover_every_class_in_simulation():
    rng, shares, centres = (
        np.random.default_rng(0),
        np.array([0.9, 0.08, 0.02]),
        np.array([0, 1, 2]),
    )

    def draw(n):
        y = rng.choice(3, n, p=shares)
        p = shares * np.exp(-(((centres[y] + rng.normal(size=n))[:, None] - centres) ** 2) / 2)
        return y, p / p.sum(1, keepdims=True)

    covered = []
    for _ in range(200):
        (y, p), (new_y, new_p) = draw(1500), draw(1500)
        least = thresholds(calibration(y, p[np.arange(1500), y], None, 3), 0.9)
        covered.append([prediction_sets(new_p, least)[new_y == k, k].mean() for k in range(3)])
    assert np.all(np.mean(covered, axis=0) > 0.89) and np.all(np.mean(covered, axis=0) < 0.95)


def test_a_class_with_too_few_held_out_rows_is_in_every_set(train_on, predict):
    frame = mixed_frame()
    frame.loc[:9, "kind"] = 'ra"re'
    out, said = predict(train_on(frame).folder, "table.csv", "--coverage", 0.9)
    sets = [json.loads(cell) for cell in out.set]
    assert all('ra"re' in members for members in sets) and "In every set" in said
    assert min(map(len, sets)) < 4
    assert thresholds(
        [{"probabilities": [0.5] * 8}, {"probabilities": [0.5] * 9}], 0.9
    ) == pytest.approx([0, 0.5])


def test_numbers_in_a_frame_have_no_decimal_mark(train, tmp_path):
    mixed_frame().to_csv(tmp_path / "t.csv", index=False, sep=";", decimal=",")
    model = load(train("--data", "t.csv", "--target", "kind").folder)
    frame = pd.DataFrame({"size": [50.125], "mass": [3000], "colour": ["red"]})
    np.testing.assert_array_equal(
        model.predict_proba(frame.astype(object)), model.predict_proba(frame)
    )


def test_a_few_rows_are_predicted_as_they_are_among_many(run):
    model, frame = load(run.folder), mixed_frame()
    many = pd.concat([frame] * 2)
    assert len(many) > 100  # short columns take a quicker route
    np.testing.assert_allclose(model.predict_proba(many[:60]), model.predict_proba(many)[:60])


@pytest.mark.parametrize("numbers", [0, 9])
@pytest.mark.parametrize("number", [-1.5, "-1.5"])
def test_a_formula_stays_text_among_few_numbers_or_many(tmp_path, numbers, number):
    columns = {"text": ["=1+1", "-3", "-a"]} | {f"n{at}": [number] * 3 for at in range(numbers)}
    write_table([pl.DataFrame(columns)], tmp_path / "out.csv")
    rows = (tmp_path / "out.csv").read_text().splitlines()[1:]
    assert rows == [cell + ",-1.5" * numbers for cell in ("'=1+1", "-3", "'-a")]


def test_whole_sampling_weights_do_not_count_as_cases_in_new_rows(train_on, predict):
    run = train_on(mixed_frame().assign(w=1000), "--weights", "w", "--weights_are", "sampling")
    out, said = predict(run.folder, "table.csv")
    low, high = proportion_confint((out.kind == out.predicted).sum(), 300, method="wilson")
    assert f"interval {low:.1%} to {high:.1%}" in said
