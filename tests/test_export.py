"""Each export gives what `load` gives: in SQLite, DuckDB, ONNX's evaluator and PyTorch."""

import json
import sqlite3
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import duckdb
import numpy as np
import onnx
import pandas as pd
import pytest
import torch
from conftest import ROOT, mixed_frame, softmax_data
from onnx.reference import ReferenceEvaluator
from sklearn.datasets import load_wine

from softmax_regression import fit, load
from softmax_regression.base.errors import UserError
from softmax_regression.features.category import Category
from softmax_regression.features.layout import Features
from softmax_regression.features.number import Number
from softmax_regression.saved.model import SavedModel

pytestmark = pytest.mark.filterwarnings("ignore:.*may be predicted badly")


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def sqlite(sql, rows):
    with closing(sqlite3.connect(":memory:")) as database:
        database.setlimit(sqlite3.SQLITE_LIMIT_EXPR_DEPTH, 1000)  # the default; builds differ
        rows.to_sql("data", database, index=False)
        return pd.read_sql(sql, database)


def duck(sql, rows):
    with duckdb.connect(config={"threads": 1}) as database:
        database.register("data", rows)
        return database.sql(sql).df()


def as_query(model, **decision):
    return model.export("model.sql", overwrite=True, **decision).read_bytes().decode()


def run_onnx(model, rows, **decision):
    graph = onnx.load(model.export("model.onnx", overwrite=True, **decision))
    onnx.checker.check_model(graph, full_check=True)
    assert json.loads(graph.metadata_props[0].value) == model.class_names
    feeds = {"data": rows}
    if isinstance(rows, pd.DataFrame):
        feeds = {
            own.name: rows[own.name].to_numpy(float)
            if own.type.tensor_type.elem_type == onnx.TensorProto.DOUBLE
            else rows[own.name].astype(str).fillna("").str.strip().to_numpy(object)
            for own in graph.graph.input
        }
    return ReferenceEvaluator(graph).run(None, feeds)


def assert_matches(model, rows, engines=(sqlite, duck, run_onnx), **decision):
    for engine in engines:
        if engine is run_onnx:
            predicted, p = run_onnx(model, rows, **decision)
        else:
            out = engine(as_query(model, **decision), rows)
            assert list(out) == ["predicted", *(f"p_{name}" for name in model.class_names)]
            predicted, p = out.predicted, out.iloc[:, 1:]
        np.testing.assert_allclose(p, model.predict_proba(rows, **decision), atol=1e-9)
        assert predicted.tolist() == model.predict(rows, **decision).tolist()


def made_up(terms, classes="abc", **origin):
    features, rng = Features(terms), np.random.default_rng(0)
    weight, bias = (rng.normal(size=(len(classes), n)) for n in (len(features.names), 1))
    origin = {"names": list(features.inputs), "header": True, "target": "kind"} | origin
    priors = [1 / len(classes)] * len(classes)
    return SavedModel(weight, bias[:, 0], list(classes), features, origin, {"priors": priors})


def number(name, flags_gaps=False):
    return Number.of(name, [3.0, 2.0, -5.0, 9.0], True, flags_gaps)


@pytest.mark.parametrize(
    "flags",
    [
        ["--C", 1],
        ["--C", "inf"],
        ["--C", 0.05, "--l1_ratio", 1],
        ["--epochs", 3, "--bias", "false"],
    ],
)
def test_a_trained_model_with_gaps_rare_and_extreme_values(train_on, flags):
    frame = mixed_frame().assign(shop=[f"s{n}" for n in range(90)] + ["x", "y", ""] * 70)
    frame.loc[::7, "mass"] = np.nan
    model = load(train_on(frame, *flags, *["--solver", "adam"] * ("--epochs" in flags)).folder)
    frame.loc[:3, "size"] = [1e9, -1e9, np.nan, 1e-300]  # exp must not overflow
    frame.loc[4:9, "colour"] = frame.loc[14:19, "shop"] = np.array(
        ["pink", None, " red\t", "N/A", "RED", "x\r\n"]
    )
    assert_matches(model, frame)


def test_the_rules_of_reading_hold_in_every_export_and_for_dicts(train_on):
    frame = mixed_frame().assign(
        price=lambda own: [f"${value:,.2f}" for value in own.mass.sample(frac=1, random_state=0)],
        area=["NA", "EU", "ASIA"] * 100,
        answer=["yes", "no", "refused", "no", "NA"] * 60,
    )
    frame.loc[::9, "size"], frame.loc[::11, "mass"] = -9999, 3001
    model = load(train_on(frame, "--C", 1, "--na_values", "refused", "3001").folder)
    rules = model.origin["rules"]
    assert -9999 in rules["size"]["sentinels"] and rules["price"]["unit"] == "$"
    assert rules["area"]["gapless"] and rules["answer"]["levels"] == ["NA"]
    for rows in (frame, pd.read_csv("table.csv")):  # pandas makes a gap of NA
        assert_matches(model, rows, [sqlite, duck])
        plain = rows.assign(price=rows.price.str.replace("[$,]", "", regex=True).astype(float))
        assert_matches(model, plain)
        expected = model.predict_proba(rows[:20])
        for form in (rows[:20], plain[:20], plain[:20].astype(str)):
            singly = [model.predict_proba(row)[0] for row in form.to_dict("records")]
            np.testing.assert_allclose(singly, expected, atol=1e-12)

    numbers = load(train_on(frame[["size", "mass", "kind"]], "--C", 1).folder)
    x = torch.tensor(frame[["size", "mass"]].to_numpy())
    p = numbers.to_torch()(x).softmax(1).detach()
    np.testing.assert_allclose(p, numbers.predict_proba(frame), atol=1e-12)
    assert x.min() == -9999


@pytest.mark.parametrize("penalty", [{"C": 1}, {"C": np.inf}, {"C": 0.3, "l1_ratio": 1}], ids=str)
def test_curves_and_pairs(penalty):
    frame = mixed_frame(600).assign(code=["1", "2", "3"] * 200)
    frame.loc[::7, "mass"] = np.nan
    new = frame[:60].assign(code=[1.0, 2.0, 3.0, 4.0] * 15)
    new.loc[:2, "size"], new.loc[3, "colour"] = [1e4, -1e4, np.nan], "pink"
    settings = {"curves": ["size", "mass"], "test_size": 0, **penalty}
    pairs = ["size:mass", "size:colour", "code:mass", "colour:code"]
    model = fit(frame, "kind", pairs=pairs, categorical="code", **settings).model
    assert [term.kind for term in model.features.terms].count("pair") == 4
    assert_matches(model, new)
    singly = [model.predict_proba(row)[0] for row in new.to_dict("records")]
    np.testing.assert_allclose(singly, model.predict_proba(new), atol=1e-12)

    model = fit(frame, "kind", pairs=pairs[0], drop=["colour", "code"], **settings).model
    module = model.to_torch()
    p = module(torch.tensor(new[module.columns].to_numpy())).softmax(1)
    np.testing.assert_allclose(p.detach(), model.predict_proba(new), atol=1e-12)


@pytest.mark.parametrize("kind", ["text", "date"])
def test_text_and_dates_are_refused(kind):
    terms = load(ROOT / "tests/format-2").features.terms
    model = made_up([number("x"), next(term for term in terms if term.kind == kind)])
    for name in ("model.sql", "model.onnx"):
        with pytest.raises(ValueError, match=f"cannot express the {kind} term"):
            model.export(name)
    with pytest.raises(ValueError, match=f"is a {kind} column"):
        model.to_torch()
    assert not list(Path().iterdir())


def test_names_and_levels_stay_text():
    odd = ["o'clock", 'say "x"', "a;b -- c", "/*", "back\\slash", "two\nlines", "é", "日本", "?1"]
    names = ["select", 'a"b', "_cells_1", "predicted", "data"]
    terms = [Category(names[0], odd), Category(names[1], odd), *map(number, names[2:])]
    cells = [*odd, "e\u0301", "other"]
    rows = pd.DataFrame(dict(zip(names, [cells, cells[::-1], *np.eye(11)[:3]], strict=True)))
    assert_matches(made_up(terms, odd), rows)


@pytest.mark.parametrize(
    ("levels", "cells"),
    [
        (["1", "2", "10", ""], [1.0, 2.0, 10.0, np.nan, 3.0]),
        (["1.0", "2.50", "1e-5", "-3"], [1.0, 2.5, 1e-5, -3.0, 1e20, np.nan]),
        (["01", "02", "0"], [1, 2, 0, 10]),
        (
            ["1", "2", "0", "5more"],
            ["01", "+2", "2.00", "5more", "5", "-", "--1", "1.2.3", "", "."],
        ),
        (["1", "01", "2"], ["1", "01", "1.0", "001", "02"]),
        (["12345678901234567", "12345678901234568"], [12345678901234567, 12345678901234568, 5]),
        (["FALSE", "TRUE"], [True, False]),
        (["false", "true", ""], ["True", "FALSE", "NULL", "maybe"]),
    ],
)
def test_levels_match_by_value(levels, cells):
    assert_matches(made_up([Category("code", levels)]), pd.DataFrame({"code": cells}))


def test_numbers_stored_as_text_and_stray_text():
    model = made_up([number("x", flags_gaps=True)])
    assert_matches(
        model, pd.DataFrame({"x": ["1.5", " 2 ", "", "NA", None, "1e2"]}), [sqlite, duck]
    )
    assert duckdb.sql(
        f"WITH data AS (SELECT 'nan'::DOUBLE AS x) SELECT p_a FROM ({as_query(model)})"
    ).fetchall()[0] == pytest.approx(model.predict_proba({"x": None})[0, :1])
    stray = pd.DataFrame({"x": ["12 apples", "big"]})
    assert sqlite(as_query(model), stray).isna().all(axis=None)
    with pytest.raises(duckdb.ConversionException):
        duck(as_query(model), stray)
    with pytest.raises(pd.errors.DatabaseError, match="no such column"):
        sqlite(as_query(model), pd.DataFrame({"y": [1]}))


def test_a_key_can_be_added_to_the_query():
    rows = pd.DataFrame({"id": [7, 8], "x": [0.0, 1.0]})
    sql = as_query(made_up([number("x")])).replace("\nSELECT\n", "\nSELECT id,\n")
    assert sqlite(sql, rows).id.tolist() == duck(sql, rows).id.tolist() == [7, 8]


def test_duckdbs_threads_keep_the_rows_in_order():
    model = made_up([number("x")])
    rows = pd.DataFrame({"x": np.sin(np.arange(300_000))})
    rows.to_parquet("rows.parquet", row_group_size=4096)
    with duckdb.connect(config={"threads": 8}) as database:
        database.sql("CREATE VIEW data AS FROM 'rows.parquet'")
        out = database.sql(as_query(model)).pl()
    np.testing.assert_allclose(out.drop("predicted"), model.predict_proba(rows), atol=1e-9)


def test_priors_costs_and_whole_number_labels():
    model, rows = made_up([number("x")], "012"), pd.DataFrame({"x": np.linspace(-9, 9, 60)})
    costs = pd.DataFrame([[0, 1, 1], [2, 0, 1], [9, 5, 0]])
    assert_matches(model, rows, priors={0: 0.9}, costs=costs)
    assert_matches(replace(model, class_names=list("abc")), rows, priors={"a": 0})
    costs = costs.set_axis(list("abc")).set_axis(list("abc"), axis=1).assign(review=0.5)
    assert_matches(replace(model, class_names=list("abc")), rows, costs=costs)


def test_many_columns_and_many_classes_fit_sqlites_limits():
    rng = np.random.default_rng(0)
    wide = made_up([*(number(f"x{at}") for at in range(1500)), Category("code", ["1", "u"])], "ab")
    rows = pd.DataFrame(rng.normal(3, 0.1, (3, 1500))).add_prefix("x").assign(code=["1.0", "u", ""])
    assert_matches(wide, rows, [sqlite])
    many = made_up([number("x0"), number("x1")], [f"c{at}" for at in range(700)])
    assert_matches(many, rows[["x0", "x1"]].mul([1, 9, -9], axis=0), [sqlite, run_onnx])
    with pytest.raises(UserError, match="needs 2,002 columns in SQL"):
        as_query(made_up([number(f"x{at}", flags_gaps=True) for at in range(1001)], "ab"))


def test_a_matrixs_model_takes_one_input():
    X, y = softmax_data(100, 4, 3)
    assert_matches(fit(X, labels=y, C=1).model, X, [run_onnx])


def test_the_command_and_its_refusals(train_on, predict, monkeypatch):
    folder = train_on(mixed_frame(), "--C", 1).folder
    assert "Exported" in predict(folder, "--export", "own.sql")[1]
    assert Path("own.sql").read_bytes().decode() == as_query(load(folder))
    monkeypatch.setitem(sys.modules, "onnx", None)
    for arguments, message in [
        (["--export", "own.sql"], "--overwrite"),
        (["--export", "own.pmml"], r"\.sql or \.onnx"),
        (["--export", "own.onnx"], "pip install onnx"),
        (["--export", "new.sql", "--priors", "estimate"], "no rows"),
        (["--export", "new.sql", "--explain"], "takes no --explain"),
        (["table.csv", "--export", "new.sql"], "takes no file"),
        ([], "a file to predict"),
    ]:
        with pytest.raises(UserError, match=message):
            predict(folder, *arguments)
    with pytest.raises(ValueError, match="exists"):
        load(folder).export("own.sql")
    with pytest.raises(ValueError, match="only in case"):
        as_query(made_up([number("x"), number("X")]))


def test_the_torch_module_takes_raw_wine(train):
    model, (X, y) = load(train("--epochs", 30).folder), load_wine(return_X_y=True)
    module, x = model.to_torch(), torch.tensor(X, requires_grad=True)
    p = module(x).softmax(1)
    np.testing.assert_allclose(p.detach(), model.predict_proba(X), atol=1e-12)
    assert (module(x.float()).argmax(1).numpy() == y).mean() > 0.9
    assert torch.autograd.grad(p[0, 0], x)[0][0].all() and module.float()(x).dtype == torch.float32
    with pytest.raises(ValueError, match="takes 13 columns"):
        module(x[:, :1])


@pytest.mark.parametrize("flags_gaps", [False, True])
def test_the_torch_module_fills_gaps_and_refuses_categories(flags_gaps):
    model = made_up([number("x", flags_gaps), number("y")])
    rows = pd.DataFrame({"x": [1, np.nan, 3], "y": [np.nan, 2, 8]})
    p = model.to_torch()(torch.tensor(rows.to_numpy())).softmax(1)
    np.testing.assert_allclose(p.detach(), model.predict_proba(rows), atol=1e-12)
    with pytest.raises(ValueError, match="'code' is a category"):
        made_up([Category("code", ["1", "2"])]).to_torch()
