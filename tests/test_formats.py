"""One table in every format and layout gives one model, which reads new rows by the same rules."""

import bz2
import datetime as dt
import gzip
import io
import re
import zipfile
from dataclasses import replace

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyreadstat
import pytest
import scipy.sparse
from conftest import mixed_frame
from sklearn.datasets import dump_svmlight_file
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import MaxAbsScaler

from softmax_regression import fit, load
from softmax_regression.base import limits
from softmax_regression.base.errors import UserError
from softmax_regression.datasets.table import Roles, read_table
from softmax_regression.saved.file import save_model
from softmax_regression.tables import packed
from softmax_regression.tables.columns import Coded, Kind
from softmax_regression.tables.options import Reading
from softmax_regression.tables.typed import TypedTable

FRAME = mixed_frame(90)
FRAME.loc[::9, "size"] = np.nan
CSV = FRAME.to_csv(index=False)
HEADER, BODY = CSV.split("\n", 1)


def source_of(data, target="kind", roles=None, **reading):
    return read_table(data, Roles(target, **roles or {}), Reading(**reading))


def plain(source):
    """What a model would be fitted to."""
    used = {name: own.values for name, own in source.columns.items() if not own.left_out}
    return {
        name: [own.levels[code] for code in own.codes]
        if isinstance(own, Coded)
        else np.nan_to_num(own, nan=-1).round(9).tolist()
        for name, own in used.items()
    } | {"": [source.classes[label] for label in source.labels]}


EXPECTED = plain(source_of(FRAME))


@pytest.fixture
def saved(tmp_path):
    def run(content, name="t.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return run


def zipped(members):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return data.getvalue()


def write_spss(path):
    codes = FRAME.assign(
        size=FRAME["size"].fillna(-3),
        colour=FRAME.colour.map({"red": 1, "green": 2, "blue": 3}),
        kind=FRAME.kind.map({"a": 7, "b": 5, "c": 6}),
    )
    labels = {
        "size": {-3: "refused"},
        "colour": {1: "red", 2: "green", 3: "blue"},
        "kind": {7: "a", 5: "b", 6: "c"},
    }
    pyreadstat.write_sav(codes, path, variable_value_labels=labels, missing_ranges={"size": [-3]})


INDEXED = FRAME.set_index(np.arange(90)[::-1] // 2 * 3)
WRITERS = {
    "t.csv": lambda path: path.write_text(CSV),
    "t.csv.gz": lambda path: path.write_bytes(gzip.compress(CSV.encode())),
    "t.tsv.bz2": lambda path: path.write_bytes(bz2.compress(CSV.replace(",", "\t").encode())),
    "t.zip": lambda path: path.write_bytes(
        zipped({"d/t.csv": CSV, "__MACOSX/d/._t.csv": "", "README.txt": "About"})
    ),
    "t.jsonl": lambda path: FRAME.to_json(path, orient="records", lines=True),
    "t.jsonl.gz": lambda path: FRAME.to_json(path, orient="records", lines=True),
    "t.parquet": INDEXED.to_parquet,
    "named.parquet": INDEXED.rename_axis("batch").to_parquet,
    "t.feather": INDEXED.rename_axis("batch").to_feather,
    "t.xlsx": lambda path: FRAME.to_excel(path, index=False),
    "t.ods": lambda path: FRAME.to_excel(path, index=False, engine="odf"),
    "t.dta": lambda path: FRAME.astype({"colour": "category", "kind": "category"}).to_stata(path),
    "t.sav": write_spss,
    "t.xpt": lambda path: pyreadstat.write_xport(FRAME, path),
    "r.txt": lambda path: FRAME.rename(lambda row: f"car {row}").to_csv(
        path, sep=" ", index_label=False, na_rep="NA"
    ),
    "r.csv": lambda path: FRAME.to_csv(path, index_label=False),
}


@pytest.fixture(scope="module")
def model_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    save_model(fit(FRAME, "kind", C=1, test_size=0).model, folder)
    return folder


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_trains_and_predicts_alike(tmp_path, name, model_folder, predict):
    WRITERS[name](tmp_path / name)
    assert plain(source_of(tmp_path / name)) == EXPECTED
    table, said = predict(model_folder, tmp_path / name)
    expected = load(model_folder).predict_proba(FRAME)
    np.testing.assert_allclose(table.filter(like="p_").astype(float), expected, atol=1e-6)
    assert "Accuracy" in said and "leave out" not in said


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.pkl", bytes(range(256)), "none of the formats.*Stata"),
        ("t.json", '[{"kind": 1}]', "none of the formats.*jsonl"),
        ("t.csv.gz", gzip.compress(CSV.encode())[:-99], "could not be unpacked"),
        ("t.zip", zipped({"a.csv": CSV, "b.csv": CSV}), "one table, but holds 'a.csv', 'b.csv'"),
        *((f"t.{end}", CSV, "not a readable") for end in ("sav", "dta", "feather", "jsonl", "ods")),
        ("t.csv", CSV.replace("size,", "", 1), "3 names, but the rows below it have 4"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "",
)
def test_other_files_are_refused_by_their_cause(saved, name, content, message):
    with pytest.raises(UserError, match=message):
        source_of(saved(content, name))


def test_what_unpacks_past_the_limits_is_refused(saved, monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(scratch := tmp_path / "scratch"))
    scratch.mkdir()
    monkeypatch.setattr(packed, "BLOCK_BYTES", 1000)
    FRAME.to_excel(tmp_path / "t.xlsx")
    files = [saved(gzip.compress(CSV.encode()), "t.gz"), saved(zipped({"t.csv": CSV}), "t.zip")]
    assert plain(source_of(files[0])) == EXPECTED and not [*scratch.iterdir()]
    for limit, paths in (
        ("UNPACKED_CELLS", files),
        ("UNPACKED_BYTES", [*files, tmp_path / "t.xlsx"]),
    ):
        with monkeypatch.context() as patch:
            patch.setattr(limits, limit, 300)
            for path in paths:
                with pytest.raises(UserError, match="unpacks to more than the limit"):
                    source_of(path)


@pytest.mark.parametrize(
    "rows",
    [
        [
            "How big is it?,How heavy?,Which colour is it?,What kind is it?",
            '"{""ImportId"":""Q1""}",,,x',
        ],
        ["cm,g,,"],
        [HEADER],
        ["[cm],[g],-,-"],
        ["c,c,d,d", ",,,class"],
        ["continuous,continuous,red green blue,a b c", ",,meta,class"],
    ],
)
def test_further_header_rows_are_left_out_and_named(saved, rows):
    path = saved("\n".join([HEADER, *rows, BODY]))
    for data in (path, pd.read_csv(path)):
        source = source_of(data)
        assert plain(source) == EXPECTED and source.rows[0] == len(rows) + 1
        assert "further headers (row 1" in source.notes[0]


def test_questions_above_words_alone(saved):
    words = FRAME[["colour", "kind"]].to_csv(index=False, header=False)
    source = source_of(saved("colour,kind\nWhich colour?,Which kind?\n" + words))
    assert source.classes == ["a", "b", "c"] and source.rows[0] == 2
    assert source_of(saved("colour,kind\nmauve,rare\n" + words)).rows[0] == 1


@pytest.mark.parametrize(
    "row", ["51,3000,mauve,rare", "Unknown,-,red,a", ",,,rare", "51,3000,Total,a"]
)
def test_odd_first_and_last_rows_are_data(saved, row):
    assert len(source_of(saved(f"{HEADER}\n{row}\n{BODY}")).labels) == 91
    assert len(source_of(saved(f"{CSV}{row}\n")).labels) == 91


def test_a_first_row_of_gaps_or_typos_is_no_header(saved):
    path = saved(f"{HEADER}\nrefused,refused,,rare\n{BODY}")
    assert len(source_of(path, na_values=("refused",)).labels) == 91
    with pytest.raises(UserError, match="row 1 of column 'size'"):
        source_of(saved(f"{HEADER}\nbig,heavy,mauve,a\n{BODY}"))


def test_skip_rows_settles_it_by_hand(saved):
    path = saved(f"{HEADER}\n0,0,words,label\n{BODY}1,junk,red,a\n")
    assert plain(source_of(path, skip_rows=(1, 92))) == EXPECTED
    with pytest.raises(UserError, match="row 92 of column 'mass' holds 'junk'"):
        source_of(path, skip_rows=(1,))
    with pytest.raises(UserError, match="past the last one"):
        source_of(path, skip_rows=(93,))
    with pytest.raises(UserError, match="row 1 of column 'size' holds 'cm'"):
        source_of(saved(f"{HEADER}\ncm,g,x,y\n{BODY}"), skip_rows=(0,))


@pytest.mark.parametrize("rows", ["Total,9e5,,\n", "some note,,,\n", ",,,\nSum:,9,,90\nMean,1,,\n"])
def test_totals_and_unlabelled_rows_have_no_say(saved, rows):
    assert plain(source_of(saved(CSV + rows))) == EXPECTED


def test_total_as_a_label_or_a_name(saved):
    assert plain(source_of(saved(CSV + "4500,270000,,Total\n"))) == EXPECTED
    labels_first = FRAME[["kind", "mass"]].to_csv(index=False)
    assert source_of(saved(labels_first + "Total,270000\n")).classes == ["a", "b", "c"]
    assert (
        "Total" in source_of(saved(labels_first.replace("\nb,", "\nTotal,") + "Total,3\n")).classes
    )
    assert len(source_of(saved("firm,x,kind\nBP,1,a\nEni,2,b\nTotal,5,a\n")).labels) == 3


def test_repeated_names_are_told_apart(saved):
    path = saved(CSV.replace("mass", "size"))
    assert list(plain(source_of(path)).values()) == list(EXPECTED.values())
    assert list(source_of(path, roles={"drop": ("size (1)",)}).columns) == ["size (2)", "colour"]
    with pytest.raises(UserError, match=r"'size' stands twice.*'size \(1\)', 'size \(2\)'"):
        source_of(path, roles={"drop": ("size",)})
    run = fit(path, "kind", C=1, test_size=0)
    expected = fit(FRAME, "kind", C=1, test_size=0).predict_proba(FRAME)
    for frame in (pd.read_csv(path), pl.read_csv(path), FRAME.rename(columns={"mass": "size"})):
        np.testing.assert_allclose(run.predict_proba(frame), expected)


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_names_are_never_patterns(tmp_path, suffix, train, predict):
    frame = mixed_frame(150).assign(day=dt.datetime(2020, 1, 1), share=["1%", "5%", ""] * 50)
    frame.columns = ["^s.*$", "*", "^colour$", "^kind$", "^day$", "^share$"]
    path = tmp_path / f"t.{suffix}"
    getattr(frame, f"to_{suffix.replace('xlsx', 'excel')}")(path, index=False)
    run = train("--data", path, "--target", "^kind$", "--C", 1)
    assert list(load(run.folder).features.inputs) == ["^s.*$", "*", "^colour$", "^share$"]
    table, _ = predict(run.folder, path)
    assert list(table.columns[:6]) == list(frame.columns)
    assert (table.predicted == load(run.folder).predict(frame)).all()


def test_workbooks_as_people_keep_them(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["site", "kind"])
    book.active.append(["old", "copy"])
    book.active.sheet_state = "hidden"
    sheet = book.create_sheet("data")
    sheet.append([None, "Field notes"])
    sheet.append([None, "site", "rate", "took", "kind"])
    for row in range(6):
        rate = "#DIV/0!" if row == 1 else row / 2
        sheet.append([None, "pq"[row // 3], rate, dt.timedelta(hours=7 + row), "ab"[row % 2]])
    sheet.append([None, "Source: our own"])
    for cells in ("B1:E1", "B3:B5", "B6:B8", "B9:E9"):
        sheet.merge_cells(cells)
    book.active = sheet
    book.save(path := tmp_path / "t.xlsx")
    source = source_of(path)
    assert plain(source) == {
        "site": list("pppqqq"),
        "rate": [0, -1, 1, 1.5, 2, 2.5],
        "took": [3600 * hours for hours in range(7, 13)],
        "": list("ababab"),
    }
    assert any("'#DIV/0!': 1" in note for note in source.notes)

    def sites(origin):
        table = TypedTable.open(path, {"site": Kind.CATEGORY}, origin, Reading())
        values = table.columns(table.table.whole(), 1)["site"]
        return [values.levels[code] for code in values.codes[:3]]

    assert sites(source.origin) == ["p", "p", "p"]
    assert sites({"header": True}) == ["p", "", ""]  # as such a model was trained


def test_merged_cells_of_an_ods_file(tmp_path):
    expected = FRAME[:9].sort_values("colour")
    expected.set_index(["colour", "mass"]).to_excel(
        tmp_path / "t.ods", engine="odf", startrow=1, startcol=2
    )
    assert plain(source_of(tmp_path / "t.ods")) == plain(source_of(expected))


@pytest.mark.parametrize("form", ["frame", "parquet", "feather"])
def test_declared_types_hold(tmp_path, form, predict, model_folder):
    frame = FRAME.assign(
        shop=pd.Categorical([30, 4, 200] * 30),
        postcode=["80331", "10115", "20095"] * 30,
        year=["2019", "2021", "?"] * 30,
        count=["3", "12", "100"] * 30,
        month=pd.period_range("1970-02", periods=90, freq="M"),
        band=pd.interval_range(0, 3).repeat(30),
        took=pd.to_timedelta(np.arange(90), "min"),
        kind=pd.Categorical(FRAME.kind, ["c", "a", "b"], ordered=True),
    )
    data = frame if form == "frame" else tmp_path / f"t.{form}"
    if form != "frame":
        getattr(frame, f"to_{form}")(data)
        assert predict(model_folder, data)[0].month[0] == "1970-02"
    source = source_of(data)
    kinds = [source.columns[name].kind for name in frame.columns[4:]]
    assert kinds == ["category", "category", "number", "number", "date", "category", "number"]
    assert source.columns["month"].values[0] == 31 * 86_400
    assert source.columns["band"].values.levels[0] == "(0, 1]"
    assert source.columns["took"].values[2] == 120
    assert source.classes == ["c", "a", "b"]


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (pd.Series([1, 2]), "integer"),
        (pd.Series([1, 2], dtype=object), "integer"),
        (pd.Series([1, 2], dtype="category"), "integer"),
        (pd.Series([1.0, 2.0]), "float"),
        (pd.Series([True, False], dtype="boolean"), "boolean"),
        (pd.Series(["1", "2"]), "text"),
    ],
)
def test_the_type_of_the_labels_is_kept(saved, labels, expected):
    frame = pd.DataFrame({"x": [0.5, 1], "kind": labels})
    assert source_of(frame).origin["label_type"] == expected
    assert "label_type" not in source_of(saved(frame.to_csv(index=False))).origin


MESSY = FRAME.assign(
    size=FRAME["size"].fillna(-999),
    mass=["?" if row % 20 == 3 else f"{mass:,} g" for row, mass in enumerate(FRAME.mass)],
    colour=FRAME.colour.replace("red", "NA"),
    count=["?" if row % 20 == 5 else str(1000 + row % 7) for row in range(90)],
)
TIDY = MESSY.assign(
    size=FRAME["size"],
    mass=FRAME.mass.where(MESSY.mass != "?"),
    colour=FRAME.colour,
    count=pd.to_numeric(MESSY["count"], errors="coerce"),
)


def test_the_rules_are_stored_and_applied_to_new_rows(saved, train, predict):
    path = saved(MESSY.to_csv(index=False))
    flags = "--target", "kind", "--C", 1
    expected = fit(TIDY, "kind", C=1, test_size=0).predict_proba(TIDY)
    run = train("--data", path, *flags, "--test", path, "--group", "none")
    model, from_pandas = load(run.folder), fit(pd.read_csv(path), "kind", C=1, test_size=0)
    for found in (
        predict(run.folder, path)[0].filter(like="p_").astype(float),
        run.table("predictions").filter(like="p_"),
        model.predict_proba(MESSY),
        model.predict_proba(pd.read_csv(path)),
        model.predict_proba(MESSY.to_dict("records")),
        model.predict_proba(MESSY.assign(mass=TIDY.mass)),
        from_pandas.predict_proba(MESSY),
    ):
        np.testing.assert_allclose(found, expected, atol=1e-4)
    with pytest.raises(UserError, match="'3 kg', which is not a number in g"):
        model.predict_proba(MESSY.assign(mass="3 kg"))


@pytest.mark.filterwarnings("ignore:.*predicted badly")
def test_a_model_without_rules_reads_as_it_was_trained():
    model = fit(MESSY.drop(columns="mass"), "kind", C=1, test_size=0).model
    model = replace(model, origin={"names": model.origin["names"], "header": True})
    row = MESSY[:1]
    assert row["size"].item() == -999
    as_number, as_gap = (model.predict_proba(row.assign(size=size)) for size in (-999.001, np.nan))
    np.testing.assert_allclose(model.predict_proba(row), as_number, atol=1e-4)
    np.testing.assert_array_equal(model.predict_proba(row.assign(size="Unknown")), as_gap)
    np.testing.assert_array_equal(*(model.predict_proba(row.assign(colour=c)) for c in ("NA", "")))


def test_an_infinite_label_is_named(saved):
    with pytest.raises(UserError, match="row 3 of column 'kind' holds '-inf'"):
        source_of(saved("x,kind\n1,0\n2,1\n4,-inf\n"))
    assert source_of(saved("x,kind\n1,sup\n2,inf\n")).classes == ["inf", "sup"]


@pytest.mark.parametrize("twin", ["a.", "A", "ａ"])
def test_twin_labels_stay_apart_and_are_pointed_out(saved, twin):
    source = source_of(saved(f"{CSV}50,3000,red,{twin}\n"))
    assert len(source.classes) == 4 and f"'{twin}'" in source.notes[0] and "'a'" in source.notes[0]
    with pytest.raises(UserError, match=rf"'{twin}' \(the model has 'a'\)"):
        fit(FRAME, "kind", C=1, test=FRAME.assign(kind=twin))


def sparse_data(density):
    rng = np.random.default_rng(0)
    X = scipy.sparse.random_array((400, 60), density=density, format="csr", rng=rng) * 7
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    return X, (X @ rng.normal(size=(60, 3)) + rng.gumbel(size=(400, 3))).argmax(1)


@pytest.mark.parametrize("zero_based", [True, False])
def test_a_sparse_matrix_trains_and_predicts_in_each_format(train, predict, tmp_path, zero_based):
    X, y = sparse_data(0.08)
    scipy.sparse.save_npz(tmp_path / "X.npz", X)
    np.save(tmp_path / "y.npy", y)
    dump_svmlight_file(X, y, str(tmp_path / "all.svm"), zero_based=zero_based)
    flags = "--C", 1, "--test_size", 0, "--tol", 1e-12
    scaled = MaxAbsScaler().fit_transform(X)
    expected = LogisticRegression(solver="newton-cholesky", tol=1e-10).fit(scaled, y)
    expected = expected.predict_proba(scaled)
    for data in (["X.npz", "--labels", "y.npy"], ["all.svm"]):
        run = train("--data", *data, *flags)
        table, said = predict(run.folder, data[0], "--explain")
        np.testing.assert_allclose(table.filter(like="p_").astype(float), expected, atol=1e-5)
        for rows in (X, X.tocoo(), X.toarray()):
            np.testing.assert_allclose(load(run.folder).predict_proba(rows), expected, atol=1e-5)
    assert f"({(expected.argmax(1) == y).sum()} of 400;" in said

    # A few rows may lack the first column and the last, which must not move the others.
    few = np.flatnonzero(~X[:, [0, 59]].toarray().any(1))[:3]
    dump_svmlight_file(X[few], y[few], str(tmp_path / "few.svm"), zero_based=zero_based)
    table, _ = predict(run.folder, "few.svm")
    np.testing.assert_allclose(table.filter(like="p_").astype(float), expected[few], atol=1e-5)


def test_a_full_matrix_gives_one_model_in_a_sparse_format_too():
    X, y = sparse_data(0.5)
    dense, sparse = (fit(rows, labels=y, C=1) for rows in (X.toarray(), X))
    np.testing.assert_allclose(sparse.predict_proba(X), dense.predict_proba(X.toarray()))


def test_copies_in_a_sparse_matrix_stay_on_one_side():
    X, y = sparse_data(0.15)
    assert "copy others" not in fit(X, labels=y, C=1).summary()
    twice = fit(scipy.sparse.vstack([X, X]), labels=np.tile(y, 2), C=1)
    assert "Found 400 rows copying others" in twice.summary()


def test_predicting_leaves_out_further_headers_and_totals_and_shows_both_spellings(
    train_on, predict, tmp_path
):
    frame = mixed_frame()
    run = train_on(frame, "--C", 1)
    expected, _ = predict(run.folder, "table.csv")
    header, *lines = frame.assign(kind=frame.kind + ".").to_csv(index=False).splitlines()
    questions = "How large is it?,How heavy is it?,Which colour has it?,Of which kind is it?"
    (tmp_path / "new.csv").write_text("\n".join([header, questions, *lines, "Total,9e5,,\n"]))
    table, said = predict(run.folder, "new.csv")
    assert table.p_a.tolist() == expected.p_a.tolist()
    assert "further headers (row 1)" in said and "of totals (row 302)" in said
    assert "'a.' (the model has 'a')" in said
    assert len(predict(run.folder, "table.csv", "--skip_rows", 2, 3)[0]) == 298


def test_predicting_counts_sampling_weights_by_their_rows(train_on, predict):
    run = train_on(
        mixed_frame().assign(w=5000), "--C", 1, "--weights", "w", "--weights_are", "sampling"
    )
    low, high = re.search(
        r"interval (\S+)% to (\S+)%", predict(run.folder, "table.csv")[1]
    ).groups()
    assert 8 < float(high) - float(low) < 12
