"""What each column of a table is taken for. Each rule has a look-alike that it must leave alone."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from softmax_regression import fit
from softmax_regression.base.errors import UserError
from softmax_regression.datasets.table import Roles, read_table
from softmax_regression.tables.cells import as_dates
from softmax_regression.tables.columns import Kind
from softmax_regression.tables.options import Reading
from softmax_regression.tables.rules import Rule, origin_for, rule_of

N = 150
RANDOM = np.random.default_rng(5)
AGES = RANDOM.integers(18, 80, N).tolist()
INCOMES = RANDOM.choice(np.arange(15_000, 140_000), N, replace=False).tolist()
RISING = (7000 + RANDOM.integers(1, 60, N).cumsum()).tolist()
SHUFFLED = RANDOM.permutation(RISING).tolist()
BELL = sorted({*RANDOM.normal(50_000, 12_000, N).astype(int).tolist()})
NAN = float("nan")


@pytest.fixture
def read(tmp_path):
    """Writes the columns, and a label, to a CSV file."""

    def run(columns, roles=None, sep=",", **reading):
        frame = pd.DataFrame(columns, dtype=object)
        frame["kind"] = ["abc"[row % 3] for row in range(len(frame))]
        frame.to_csv(tmp_path / "t.csv", index=False, sep=sep)
        return read_table(tmp_path / "t.csv", Roles("kind", **roles or {}), Reading(**reading))

    return run


def with_cells(values, cells):
    """`cells` in place of every tenth value, from the eighth on."""
    values = list(values)
    for at, cell in enumerate(cells):
        values[7 + 10 * at] = cell
    return values


def cells_of(column):
    return [column.values.levels[code] for code in column.values.codes]


@pytest.mark.parametrize(
    ("name", "values", "is_identifier"),
    [
        ("", SHUFFLED, True),
        ("Unnamed: 0", [*range(90), *range(60)], True),
        *((name, SHUFFLED, True) for name in ("OrderID", "member_no", "userid", "Account Number")),
        ("OrderID", with_cells(SHUFFLED, [SHUFFLED[0], "", SHUFFLED[1]]), True),
        ("cust", RISING, True),
        ("cust", RISING[::-1], True),
        ("OrderID", SHUFFLED[:50] * 3, False),
        *((name, INCOMES, False) for name in ("income", "paid", "x", "number of views")),
        ("income", sorted(INCOMES), False),
        ("x", BELL, False),
        ("x", sorted(AGES), False),
        ("OrderID", [value + 0.5 for value in RISING], False),
    ],
)
def test_whole_numbers_that_name_the_row(read, name, values, is_identifier):
    column = next(iter(read({name: values}).columns.values()))
    assert (column.kind is Kind.IDENTIFIER) == bool(column.left_out) == is_identifier
    assert column.values[0] == values[0]
    if name:
        assert read({name: values}, {"features": (name,)}).columns[name].kind is Kind.NUMBER


def test_measurements_are_seldom_taken_for_identifiers():
    random, kinds = np.random.default_rng(0), []
    for rows in (30, 300, 3000):
        for spread in (5, 100, 3000, 100_000):
            for draw in (random.standard_normal, random.standard_exponential, random.random):
                values = np.sort((draw(rows) * spread).round())
                frame = pl.DataFrame({"kind": np.arange(rows) % 2, "x": values})
                kinds.append(read_table(frame, Roles("kind"), Reading()).columns["x"].kind)
    assert set(kinds) == {Kind.NUMBER}


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ([f"A/5 {n}" if n % 4 == 0 else n for n in INCOMES], Kind.IDENTIFIER),
        (with_cells(INCOMES, ["C5363", "C9120", "C7777"]), Kind.IDENTIFIER),
        ([f"{n % 40}{'ABCDEF'[n % 6]}" for n in INCOMES], Kind.IDENTIFIER),
        ([f"user{n}@example.org" for n in INCOMES], Kind.IDENTIFIER),
        ([f"{n % 5:05}" for n in INCOMES], Kind.CATEGORY),
        ([f"my card number {n} has not come" for n in INCOMES], Kind.TEXT),
        ([f"where is my parcel {n % 30} please" for n in INCOMES], Kind.TEXT),
        ([f"the lamp {n} came in pieces" for n in range(12)], Kind.TEXT),
        (["I do not agree at all", "I agree with all of it"] * 40, Kind.CATEGORY),
        (["3G", "4G", "5G"] * 20, Kind.CATEGORY),
        (["1st", "2nd", "3rd", "4th"] * 20, Kind.CATEGORY),
        (["set 1", "set 2", "set 3"] * 20, Kind.CATEGORY),
        (["May", "June", "July"] * 20, Kind.CATEGORY),
        (["1.2.10", "1.3.11", "2.1.12"] * 20, Kind.CATEGORY),
        (["Unknown", "missing", "-"] * 20, Kind.CATEGORY),
        (["09:15:00", "17:40:30"] * 20, Kind.DATE),
    ],
)
def test_codes_words_and_their_look_alikes(read, values, kind):
    assert read({"x": values}).columns["x"].kind is kind


def test_a_column_named_as_text_is_text(read):
    column = read({"x": with_cells(AGES, ["1O5"])}, {"text": ("x",)}).columns["x"]
    assert column.kind is Kind.TEXT and cells_of(column)[7] == "1O5"


def test_words_for_gaps_are_counted_by_spelling(read):
    spellings = [".", "-", "UNKNOWN", "Missing", "N.A.", "#div/0!", "-", "#REF!"]
    source = read({"x": with_cells(AGES, spellings)})
    np.testing.assert_array_equal(source.columns["x"].values, with_cells(AGES, [NAN] * 8))
    assert "x ('.': 1, '-': 2, 'UNKNOWN': 1" in source.notes[0]
    for typos in (["1O5"], ["1O5", "2l", "3O"], ["refused"]):
        with pytest.raises(UserError, match=f"row 8 of column 'x' holds '{typos[0]}'.*--na_values"):
            read({"x": with_cells(INCOMES, typos)})


def test_na_values_adds_words_and_numbers(read):
    columns = {"x": with_cells(AGES, ["Refused", "-1.0"]), "w": ["p", "q", "refused"] * 50}
    source = read(columns, na_values=("refused", "-1"))
    np.testing.assert_array_equal(source.columns["x"].values, with_cells(AGES, [NAN] * 2))
    assert source.columns["w"].values.levels == ["", "p", "q"]
    with pytest.raises(UserError, match="--na_labels"):
        read({"x": AGES}, na_values=("b",))


@pytest.mark.parametrize(
    ("values", "cells", "sentinels"),
    [
        (AGES, [-9999] * 3, (-9999,)),
        (AGES, [999, 999, 998, -99, -99], (-99, 998, 999)),
        (INCOMES, [-999] * 2, (-999,)),
        (INCOMES, [9999999] * 2, (9999999,)),
        ([age / 4 - 10 for age in AGES], [-999.9] * 2, (-999.9,)),
        ([age % 5 + 1 for age in AGES], [99] * 4, (99,)),
        (AGES, [9999], ()),
        (AGES, [99] * 4, ()),
        (AGES, [1000] * 4, ()),
        ([income % 990 for income in INCOMES], [999] * 4, ()),
        ([income % 1900 - 950 for income in INCOMES], [-999] * 4, ()),
        ([199, 299, 249, 399] * 30, [999] * 4, ()),
    ],
)
def test_numbers_that_stand_for_gaps(read, values, cells, sentinels):
    source = read({"x": with_cells(values, cells)})
    assert rule_of(source.origin, "x").sentinels == sentinels
    expected = with_cells(values, [NAN] * len(cells) if sentinels else cells)
    np.testing.assert_array_equal(source.columns["x"].values, expected)
    assert bool(source.notes) == ("rules" in source.origin) == bool(sentinels)


def test_a_doubtful_cap_loses_neither_its_rows_nor_its_flag(read):
    gains = {"x": with_cells([income // 4 for income in INCOMES], [99999] * 5)}
    assert np.isnan(read(gains).columns["x"].values).sum() == 5
    assert (read(gains, {"complete_rows": True}).columns["x"].values == 99999).sum() == 5


def test_na_among_words(read):
    regions, ages = ["NA", "EU", "APAC"] * 50, with_cells(AGES, ["NA"])
    columns = {"region": regions, "pool": ["NA", "None", "", "deep", "?"] * 30, "age": ages}
    source = read(columns | {"sex": ["male", "female", "NA"] * 50})
    assert cells_of(source.columns["region"]) == regions
    assert source.columns["pool"].values.levels == ["", "NA", "None", "deep"]
    # The ages show that this file writes its gaps so, and sex has no other.
    assert source.columns["sex"].values.levels == ["", "female", "male"]
    assert "NA" in read({"sex": ["male", "female", "NA"] * 50}).columns["sex"].values.levels
    assert read(columns, na_values=("NA",)).columns["region"].values.levels == ["", "APAC", "EU"]
    assert list(origin_for(source.origin, ["pool", "age"])["rules"]) == ["pool"]
    assert "rules" not in origin_for(source.origin, ["age", "sex"])


@pytest.mark.parametrize(
    ("cells", "values", "sep"),
    [
        (["42%", "7.5 %", "-3%", "0", ""], [42, 7.5, -3, 0, NAN], ","),
        (["$1,234", "-$5.50", "$-2", "$ 12,000.25", "-"], [1234, -5.5, -2, 12000.25, NAN], ","),
        (["12 €", "1.234,5 €", "0,25\u00a0€"], [12, 1234.5, 0.25], ";"),
        (["12 kg", "3.5kg", "80 kg"], [12, 3.5, 80], ","),
        (["EUR 12", "EUR 7.25"], [12, 7.25], ","),
        (["1 year", "2 years", "10 years"], [1, 2, 10], ","),
        (
            ["0 days 01:30:00", "2 days 00:00:01.5", "-1 days +23:00:00"],
            [5400, 172801.5, -3600],
            ",",
        ),
        (["1:30:00", "26:00:05", "-0:10:00"], [5400, 93605, -600], ","),
        (["PT1H30M", "P1DT2S"], [5400, 86402], ","),
    ],
)
def test_one_unit_throughout(read, cells, values, sep):
    source = read({"x": cells * 9}, sep=sep)
    np.testing.assert_array_equal(source.columns["x"].values, values * 9)
    assert any(note.startswith("Read as numbers: x") for note in source.notes)


@pytest.mark.parametrize("odd", ["0.42", "12 kg", "$12"])
def test_mixed_units_are_an_error(read, odd):
    with pytest.raises(UserError, match=r"row 8 of column 'x'.*not a number in %"):
        read({"x": with_cells([f"{age}%" for age in AGES], [odd])})


@pytest.mark.parametrize(
    "lists",
    [
        ["1,2", "2,3", "1"],
        ["2,1", "1,3", "3,2", "2"],
        ["1,2,4", "3", "2,11", "1,4"],
        [f"{a},{b}" for a in range(1, 7) for b in range(a + 1, 8)] + ["1,2,3"],
        ["1, 4", "2", "3, 4"],
    ],
)
def test_lists_neither_are_numbers_nor_decide_the_decimal_mark(read, lists):
    source = read({"pay": [f"{income:,}" for income in INCOMES], "ticked": (lists * N)[:N]})
    assert source.columns["pay"].values.tolist() == INCOMES
    assert source.columns["ticked"].kind is Kind.CATEGORY


def test_decimal_commas_in_a_comma_file_are_no_lists(read):
    masses = [f"{age / 10}".replace(".", ",") for age in AGES]
    assert read({"x": masses}).columns["x"].values.tolist() == [age / 10 for age in AGES]
    assert read({"x": ["0,5", "1,5", "2"] * 9}).columns["x"].values[1] == 1.5
    with pytest.raises(UserError, match="--decimal"):
        read({"pay": ["3,866", "12"] * 9, "doubtful": ["1,1", "4,2"] * 9})


FORMATS = [
    "%Y-%m-%d",
    "%Y/%m/%d %H:%M",
    "%Y-%m-%dT%H:%M:%S+02:00",
    "%d.%m.%Y",
    "%d/%m/%y %H:%M:%S",
    "%m/%d/%Y %I:%M %p",
    "%B %d, %Y",
    "%B %d,%Y",
    "%d %b %Y",
    "%d-%b-%y",
    "%d%b%Y:%H:%M:%S",
    "%A, %d %B %Y",
    "%a %b %d %H:%M:%S %Y",
    "%b %Y",
]


@given(
    moments=st.lists(st.datetimes(dt.datetime(1970, 1, 1), dt.datetime(2060, 1, 1)), max_size=6),
    shape=st.sampled_from(FORMATS),
)
def test_dates_are_read_as_strptime_reads_them(moments, shape):
    texts = [moment.strftime(shape) for moment in [dt.datetime(2021, 3, 25, 12, 5), *moments]]
    frame = pl.DataFrame({"day": [*texts, None], "kind": np.arange(len(texts) + 1) % 2})
    column = read_table(frame, Roles("kind"), Reading()).columns["day"]
    expected = [dt.datetime.strptime(text, shape).replace(tzinfo=dt.UTC) for text in texts]
    np.testing.assert_array_equal(column.values, [own.timestamp() for own in expected] + [NAN])
    assert column.kind is Kind.DATE and not column.doubt


def test_the_order_of_day_and_month_is_kept_or_doubted(read):
    assert (
        "day or the month first" in read({"x": ["01/02/2024", "03/04/2024"] * 3}).columns["x"].doubt
    )
    assert "row 8" in read({"x": with_cells(["2024-01-05"] * N, ["soon"])}).columns["x"].doubt
    rule = rule_of(read({"x": ["01/02/2024", "30/04/2024"] * 3}).origin, "x")
    new = pl.Series("x", ["02/01/1970"])
    assert as_dates(new, rule).tolist() == [86_400]
    assert as_dates(new, Rule(day_first=False)).tolist() == [31 * 86_400]
    with pytest.raises(UserError, match="day or the month first"):
        as_dates(new)


def test_typed_dates_keep_their_wall_time():
    moments = pd.to_datetime(["1970-01-02 03:00", None]).tz_localize("Asia/Tokyo")
    frame = pd.DataFrame({"x": moments, "kind": ["a", "b"]})
    for data in (frame, pl.from_pandas(frame)):
        values = read_table(data, Roles("kind"), Reading()).columns["x"].values
        np.testing.assert_array_equal(values, [27 * 3600, NAN])


@pytest.mark.parametrize("late", ["2.5", "1,234", "Unknown", " 7 ", "1e3"])
def test_cells_far_down_count_as_the_first_ones_do(read, late):
    first, last = (
        read({"x": values, "f": np.linspace(0, 1, N + 1)}).columns["x"].values
        for values in ([late, *AGES], [*AGES, late])
    )
    np.testing.assert_array_equal(first, np.roll(last, 1))


def test_a_level_is_pooled_below_five_rows():
    levels = [f"v{n}" for n in range(60) for _ in range(4 if n < 10 else 5)]
    frame = pd.DataFrame({"shop": levels, "kind": np.arange(len(levels)) % 2})
    features = set(fit(frame, "kind", C=1, test_size=0, group="none").coefficients.feature)
    assert features == {"(intercept)", "shop=(rare)", *(f"shop=v{n}" for n in range(10, 60))}
