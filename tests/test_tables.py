"""Reading and typing users' tables."""

import csv

import numpy as np
import pandas as pd
import polars as pl
import pytest
from conftest import ROOT, mixed_frame
from hypothesis import given
from hypothesis import strategies as st

from softmax_regression import load
from softmax_regression.base import limits
from softmax_regression.base.errors import UserError
from softmax_regression.cli.config import read_settings
from softmax_regression.datasets.read import read_source
from softmax_regression.tables import text as text_module
from softmax_regression.tables.cells import as_categories
from softmax_regression.tables.columns import Coded
from softmax_regression.tables.options import Reading
from softmax_regression.tables.read import open_table

CLEAN = "size,colour,kind\n1.5,red,a\n1234.25,blue,b\n-3,red,a\n0.5,green,b\n"


@pytest.fixture
def read(tmp_path):
    def run(content, *flags, target="kind", name="t.csv"):
        if content is not None:
            (tmp_path / name).write_bytes(
                content if isinstance(content, bytes) else content.encode()
            )
        return read_source(
            read_settings(ROOT, argv=["--data", str(tmp_path / name), "--target", target, *flags])
        )

    return run


def used(source):
    return {name: own.values for name, own in source.columns.items() if not own.left_out}


def plain(source):
    columns = [
        [v.levels[c] for c in v.codes] if isinstance(v, Coded) else v.tolist()
        for v in used(source).values()
    ]
    return [*columns, [source.classes[k] for k in source.labels]]


EXPECTED = [[1.5, 1234.25, -3, 0.5], ["red", "blue", "red", "green"], list("abab")]


def column_file(cells, labels="ab"):
    rows = (
        f'"{cell}",{row * row % 7},{labels[row % len(labels)]}\n' for row, cell in enumerate(cells)
    )
    return "x,other,kind\n" + "".join(rows)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        *(CLEAN.replace(",", mark) for mark in (";", "\t", "|", " , ", " ", "   ")),
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n"),
        CLEAN.replace("\n", ",\n"),
        CLEAN + ",,\n,,\n",
        CLEAN.rstrip(),
        "Survey of 2024\nBy kind, and size\n\n" + CLEAN,
        "kind,,\n,,\n" + CLEAN,
        CLEAN.replace("kind", " 'Kind' "),
        CLEAN.replace("red", ' "red" '),
        CLEAN.replace("1234.25", '"1,234.25"'),
        CLEAN.replace("-3", "−3"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
        CLEAN.replace(",", "\t").replace(".", ",").replace("1234", "1\u00a0234"),
    ],
)
def test_the_same_table_however_it_was_saved(read, content):
    assert plain(read(content)) == EXPECTED


@pytest.mark.parametrize("mark", [",", ";", "\t", " "])
def test_no_header(read, mark):
    body = CLEAN.split("\n", 1)[1].replace(",", mark)
    body = body.replace(".", ",") if mark == ";" else body
    assert plain(read(body, "--header", "false", target="3")) == EXPECTED


def test_other_encodings_are_named_not_guessed(read):
    for encoding in ("cp1252", "utf-16"):
        content = CLEAN.replace("size", "größe").encode(encoding)
        with pytest.raises(UserError, match="--encoding"):
            read(content)
        assert plain(read(content, "--encoding", encoding)) == EXPECTED


def test_workbooks_and_parquet(read, tmp_path):
    frame = pd.DataFrame(
        dict(zip(["size", "colour", "kind"], [*EXPECTED[:2], [1, 2, 1, 2]], strict=True))
    )
    expected = [*EXPECTED[:2], list("1212")]
    frame.astype({"colour": "category", "kind": float}).to_parquet(tmp_path / "t[1].parquet")
    assert plain(read(None, name="t[1].parquet")) == expected
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame({"About": ["a note"]}).to_excel(book, sheet_name="notes")
        frame.to_excel(book, sheet_name="data", index=False, startrow=2)
    assert plain(read(None, name="t.xlsx")) == expected
    with pd.ExcelWriter(tmp_path / "t.xlsx", mode="a") as book:
        frame[:2].to_excel(book, sheet_name="more", index=False)
    with pytest.raises(UserError, match="--sheet"):
        read(None, name="t.xlsx")
    assert len(read(None, "--sheet", "more", name="t.xlsx").labels) == 2
    for name in ("bad.xlsx", "bad.parquet"):
        with pytest.raises(UserError, match="not a readable"):
            read(CLEAN, name=name)


@given(
    rows=st.lists(st.tuples(*[st.text('ab,"\n;é', max_size=4)] * 2), min_size=1, max_size=12),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    padding=st.integers(0, 3000),
)
def test_whatever_the_csv_module_writes_is_read_back(tmp_path_factory, rows, quoting, padding):
    path = tmp_path_factory.mktemp("csv") / "t.csv"
    rows = [("p", "q")] * padding + rows * 1200  # so that chunks end inside quoted cells
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, quoting=quoting).writerows([("x", "kind"), *rows])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text_module, "CHUNK_CHARACTERS", 1)
        assert open_table(path, ["kind"], Reading()).whole().fill_null("").rows() == rows


@pytest.mark.parametrize(
    ("content", "target", "message"),
    [
        ("", "kind", "empty"),
        ("size,kind\n", "kind", "no rows"),
        (CLEAN + "1,red\n", "kind", "line 6 has 2 fields"),
        (CLEAN + "1,red,a,b\n2,red\n", "kind", "line 6 has 4 fields"),
        (CLEAN.replace("blue", '"blue'), "kind", "line 3 has a quote"),
        (CLEAN.replace("colour", "kind"), "kind", r"'kind' stands twice.*'kind \(2\)'"),
        (CLEAN.replace("-3", "inf"), "kind", "row 3 of column 'size' holds 'inf'"),
        (CLEAN, "kynd", "Did you mean 'kind'.*'size', 'colour'"),
        (CLEAN, "b", "no column 'b'"),
        (CLEAN.replace("size,", ""), "nothing", "2 names, but the rows below it have 3"),
        ("1,2.5,3\n2,1.5,4\n", "1", "mostly numbers.*--header false"),
        ("5,2.5,3\n1,1.5,4\n", "1", "no column '1'.*--header false"),
        ("x;kind\n1.065;a\n2.500;b\n", "kind", "--decimal"),
        ("x;kind\n1,065;a\n12;b\n", "kind", "--decimal"),
        (CLEAN.replace(",b\n", ",NA\n"), "kind", "--na_labels keep or --na_labels drop"),
        (CLEAN.replace(",b\n", ",a\n"), "kind", "only one class"),
        (column_file(np.arange(60) / 7), "x", "continuous"),
        (column_file(f"id{row}" for row in range(60)), "x", "identifier"),
        (
            column_file([*[1, 2, 3] * 10, "1O5"]),
            "kind",
            "row 31 of column 'x' holds '1O5'.*--categorical",
        ),
        (
            column_file(f"{row * 3} {'lb' if row == 7 else 'kg'}" for row in range(90)),
            "kind",
            "row 8 of column 'x' holds '21 lb'",
        ),
        (
            column_file(f"({row}.5)" if row % 3 else row for row in range(90)),
            "kind",
            r"holds '\(1.5\)'",
        ),
        (column_file(f"{'$€'[row % 2]}{row}.20" for row in range(90)), "kind", "--categorical"),
    ],
)
def test_refusals_name_the_cause(read, content, target, message):
    with pytest.raises(UserError, match=message):
        read(content, target=target)


def test_flags_settle_what_is_ambiguous(read):
    content = "x;kind\n1.065;a\n2.500;b\n"
    assert plain(read(content, "--decimal", "."))[0] == [1.065, 2.5]
    assert plain(read(content, "--decimal", ","))[0] == [1065, 2500]
    assert read("1,2\n5,a\n9,b\n", "--header", "true", target="2").classes == ["a", "b"]
    content = CLEAN + "7,red,NA\n8,red,\n"
    assert read(content, "--na_labels", "keep").classes == ["NA", "a", "b"]
    dropped = read(content, "--na_labels", "drop")
    assert plain(dropped) == EXPECTED and "1 row with no label (row 6)" in dropped.notes[0]


@pytest.mark.parametrize(
    ("cells", "reason"),
    [
        (np.random.default_rng(0).permutation(60) + 500, "row numbers"),
        ([f"name {row}x" for row in range(60)], "identifiers"),
        (["2024-01-05", "2023-11-30 10:15:00"] * 30, "dates"),
        (["5/1/2024", "30.11.2023", "3 Jan 2020"] * 20, "dates"),
        (["14.62"] * 1000, "constant"),
        (["", "NA"] * 30, "empty"),
    ],
)
def test_useless_columns_are_left_out_with_a_reason(read, cells, reason):
    source = read(column_file(cells))
    assert list(used(source)) == ["other"] and source.columns["x"].left_out.startswith(reason)


def test_column_kinds_and_flags(read):
    gaps = read(column_file(["1", "", "NA", "N/A", "NaN", "null", "?", "2.5"])).columns["x"].values
    np.testing.assert_array_equal(gaps, [1, *[np.nan] * 6, 2.5])
    assert read(column_file(["2", "3", "4", "5more"] * 20)).columns["x"].values.levels == [
        "2",
        "3",
        "4",
        "5more",
    ]
    assert list(used(read(column_file(range(60)), "--features", "X"))) == ["x"]
    assert read(column_file([1, 2] * 5), "--categorical", "x").columns["x"].values.levels == [
        "1",
        "2",
    ]
    assert read(CLEAN, "--drop", "size").dropped == {"size": "--drop"}


@pytest.mark.parametrize(
    "labels",
    [["-1", "0", "1"], ["2", "7", "10"], ["01", "1"], ["None", "true", "猫"], ["Red", "red"]],
)
def test_labels_stay_as_typed(read, labels):
    source = read(column_file(np.arange(12) / 3, [*labels, f" {labels[0]} "]))
    assert source.classes == labels
    assert any("differ only in case" in note for note in source.notes) == (labels[0] == "Red")


def test_only_training_rows_are_fitted(train_on):
    frame = mixed_frame()
    frame.loc[::10, "size"] = np.nan
    first = train_on(frame)
    assert "Gaps, filled with the mean: size (30)" in first.screen
    tested = first.table("predictions").row - 1
    frame.loc[tested, ["size", "mass"]] *= 100
    frame.loc[tested, "colour"] = "mauve"
    before, after = load(first.folder), load(train_on(frame).folder)
    assert before.features == after.features and "size (missing)" in before.features.names
    np.testing.assert_array_equal(before.weight, after.weight)


def test_offsets_and_copied_columns_do_no_harm(train_on):
    frame = mixed_frame()
    expected = train_on(frame, "--C", 1).metrics["test"]["log_loss"]
    shifted = frame.assign(size=frame["size"] + 1.7e9)
    assert train_on(shifted, "--C", 1).metrics["test"]["log_loss"] == pytest.approx(
        expected, rel=1e-6
    )
    copied = frame.assign(again=frame.mass, total=frame.mass + frame["size"])
    assert train_on(copied, "--C", 1).metrics["test"]["log_loss"] == pytest.approx(
        expected, rel=0.02
    )


@pytest.mark.parametrize("flags", [[], ["--class_weight", "balanced"], ["--epochs", 50]])
def test_weights_are_repeated_rows(train_on, flags):
    frame, counts = mixed_frame(), np.arange(300) % 5
    weighted = train_on(
        frame.assign(n=counts), "--weights", "n", "--test_size", 0, "--C", 1, *flags
    )
    repeated = train_on(frame.loc[frame.index.repeat(counts)], "--test_size", 0, "--C", 1, *flags)
    np.testing.assert_allclose(
        *(run.table("coefficients").coefficient for run in (weighted, repeated)), atol=1e-4
    )
    for score in ("accuracy", "accuracy_interval", "log_loss"):
        assert weighted.metrics["train"][score] == pytest.approx(
            repeated.metrics["train"][score], rel=1e-5
        )
    with pytest.raises(UserError, match="row 1 of column 'n' holds '-1'"):
        train_on(frame.assign(n=counts - 1), "--weights", "n")


@pytest.mark.parametrize("stratify", [True, False])
def test_a_class_of_one_row_is_trained_on(train_on, stratify):
    frame = mixed_frame()
    frame.loc[5, "kind"] = "lonely"
    run = train_on(frame, "--stratify", stratify)
    assert "not evaluated, for want of test rows: 'lonely'" in run.screen
    scores = run.metrics["test"]["per_class"]["lonely"]
    assert scores.pop("support") == 0 and set(scores.values()) == {None}


def test_a_separate_test_file(train_on, tmp_path):
    other = mixed_frame(50, seed=1)
    other.loc[0, "kind"] = "new"
    other[other.columns[::-1]].to_csv(tmp_path / "test.csv", index=False, sep=";")
    run = train_on(mixed_frame(), "--test", "test.csv")
    assert (run.metrics["train"]["rows"], run.metrics["test"]["rows"]) == (
        300,
        49,
    ) and "'new'" in run.screen
    np.testing.assert_allclose(
        run.table("predictions").filter(like="p_"),
        load(run.folder).predict_proba(other[1:]),
        atol=1e-6,
    )


@pytest.mark.filterwarnings("ignore:.*unseen category")
def test_a_long_list_of_categories_is_pooled_and_sparse(train_on, monkeypatch):
    rng = np.random.default_rng(0)
    shop = np.r_[rng.integers(400, size=7900), np.arange(400, 500)]
    frame = pd.DataFrame(
        {
            "shop": [f"s{code}" for code in shop],
            "x": rng.normal(size=8000),
            "kind": (shop + (rng.random(8000) < 0.1)) % 2,
        }
    )
    run = train_on(frame)
    model = load(run.folder)
    assert "shop=(rare)" in model.features.names and "shop=s450" not in model.features.names
    assert model.features.row_entries == 2 and run.metrics["test"]["accuracy"] > 0.85
    tested = run.table("predictions")
    np.testing.assert_allclose(
        model.predict_proba(pl.from_pandas(frame))[tested.row - 1],
        tested.filter(like="p_"),
        atol=1e-6,
    )
    monkeypatch.setattr(limits, "FEATURES", 100)
    with pytest.raises(UserError, match=r"the limit is 100. The widest column is 'shop'"):
        train_on(frame)


def test_both_spellings_of_an_accent_are_one_class(read):
    assert read(column_file(np.arange(12) / 3, ["caf\u00e9", "cafe\u0301", "tea"])).classes == [
        "café",
        "tea",
    ]


@given(
    st.lists(
        st.sampled_from([None, "", " a", "a", "NA", "é", "e\u0301", "1"]), min_size=1, max_size=9
    )
)
def test_short_and_long_columns_get_the_same_categories(cells):
    short, long = (as_categories(pl.Series(cells * n, dtype=pl.String)) for n in (1, 101))
    assert short.levels == long.levels
    np.testing.assert_array_equal(np.tile(short.codes, 101), long.codes)
