"""Scores that hold on new rows: counts, groups, copies, time and cross-validation."""

import numpy as np
import pandas as pd
import populations
import pytest
from conftest import mixed_frame, softmax_data
from sklearn.metrics import average_precision_score, brier_score_loss, roc_auc_score
from statsmodels.stats.proportion import proportion_confint

from softmax_regression import fit, load
from softmax_regression.datasets.read import read_source
from softmax_regression.datasets.structure import copies_in
from softmax_regression.saved.conformal import calibration, thresholds
from softmax_regression.settings import IN_MEMORY, Settings
from softmax_regression.training import exact
from softmax_regression.training.split import split_rows
from softmax_regression.training.splitter import folds_of

pytestmark = pytest.mark.filterwarnings("ignore:.*may be predicted badly")


def drawn(population, seed=0):
    return population(np.random.default_rng(seed))[0]


def read(frame, **keywords):
    settings = Settings(data=IN_MEMORY, target="kind", **keywords)
    return read_source(settings, frame), settings


def every_division(frame, **keywords):
    """(training rows, held rows) as frames: for the test, and for each fold that chooses C."""
    source, settings = read(frame, **keywords)
    split = split_rows(source, settings)
    for train, held in split.folds or [(split.train, split.test)]:
        yield frame.iloc[train.positions], frame.iloc[held.positions]
        for fold in folds_of(train, 0):
            yield tuple(frame.iloc[train.positions[side > 0]] for side in fold)


@pytest.mark.parametrize("population", populations.POPULATIONS)
def test_intervals_and_sets_hold_on_fresh_rows(population):
    trials = [populations.trial(population, seed, C=0.1) for seed in range(25)]
    printed, true, holds, *covered = np.mean(trials, axis=0)
    assert holds >= 0.84 and printed == pytest.approx(true, abs=0.02)
    assert min(covered) > 0.88 and max(covered) < 0.97


@pytest.mark.parametrize("population", [populations.copies, populations.panel])
def test_that_simulation_catches_a_free_split(population):
    trials = [populations.trial(population, seed, C=0.1, group="none") for seed in range(8)]
    assert np.mean(trials, axis=0)[2] < 0.5


@pytest.mark.parametrize("keywords", [{}, {"test_size": 0.3}, {"features": ["x0", "x21"]}])
def test_a_unit_is_never_on_both_sides(keywords):
    for train, held in every_division(drawn(populations.panel), **keywords):
        assert len(held) and not set(train.person_id) & set(held.person_id)


def test_copies_are_never_on_both_sides():
    source, _ = read(drawn(populations.copies))
    assert source.group is None and source.notes[0].startswith("Found 800 rows copying")
    for train, held in every_division(drawn(populations.copies)):
        assert len(held) and not set(train.x0) & set(held.x0)


@pytest.mark.parametrize("keywords", [{}, {"cv": 3}, {"group": "shop"}])
@pytest.mark.parametrize("written", [int, "week {}".format, lambda day: np.datetime64(day, "D")])
def test_training_rows_are_earlier(written, keywords):
    frame = drawn(populations.in_time).sample(frac=1, random_state=0)
    frame = frame.assign(when=frame.day.map(written), shop=np.arange(1500) % 40)
    for train, held in every_division(frame, time="when", drop="day", **keywords):
        assert train.day.max() < held.day.min()
        assert bool(set(train.shop) & set(held.shop)) == ("group" not in keywords)


def test_a_class_that_only_later_rows_have_is_named():
    frame = drawn(populations.in_time)
    frame.loc[1490:, "kind"] = "b2"
    run = fit(frame, "kind", time="day")
    assert run.metrics["classes"] == list("abc") and "10 rows of classes" in run.summary()
    assert run.metrics["test"]["rows"] == 440 and "day" not in set(run.coefficients.feature)


@pytest.mark.parametrize("name", ["person_id", "Subject", "v"])
def test_a_unit_is_found_by_name_or_by_its_traits(name):
    run = fit(drawn(populations.panel).rename(columns={"person_id": name}), "kind", C=1)
    assert run.metrics["evaluation"]["group"] == name and f"Grouped by {name}" in run.summary()
    assert name not in set(run.coefficients.feature)


def test_ordinary_categories_and_numbers_are_no_units():
    rng, frame = np.random.default_rng(0), mixed_frame(1500)
    postcode, age = rng.integers(150, size=1500), rng.integers(18, 90, 1500)
    frame = frame.assign(
        postcode=[f"N{code}" for code in postcode],
        district=[f"D{code * 7 % 11}" for code in postcode],
        rent=rng.normal(size=150)[postcode].round(1),
        job=[f"job {code}" for code in rng.integers(60, size=1500)],
        years=age,
        squared=age**2,
        decade=age // 10,
        retired=age > 65,
    )
    source, _ = read(frame)
    assert source.bonds is None and source.possible_group is None


def test_a_doubtful_unit_is_scored_both_ways():
    rng, site = np.random.default_rng(0), np.repeat(np.arange(80), 8)
    kind = np.where(rng.random(640) < 0.9, site % 2, 1 - site % 2)
    frame = pd.DataFrame({"site": [f"s{n}" for n in site], "x": rng.normal(size=640), "kind": kind})
    run, free = fit(frame, "kind"), fit(frame, "kind", group="none")
    assert run.metrics["test"]["accuracy"] < 0.6 < 0.8 < free.metrics["test"]["accuracy"]
    assert f"{free.metrics['test']['accuracy']:.1%} for known ones" in run.metrics["diagnoses"][0]
    assert run.coefficients.equals(free.coefficients)
    split = split_rows(*read(frame, solver="adam"))  # which trains once, so on the harder split
    assert not set(site[split.train.positions]) & set(site[split.test.positions])


def test_repeated_units_do_not_make_a_trait_give_the_label_away():
    frame = drawn(populations.panel)
    frame["kind"] = frame.groupby("person_id").kind.transform("first")
    frame = pd.concat([frame] * 8).assign(x23=np.arange(7680) % 17)
    assert "given away" in fit(frame, "kind", C=1, group="none").summary()
    assert "given away" not in fit(frame, "kind", C=1).summary()


def test_equal_rows_of_a_few_categories_are_natural():
    cells = pd.DataFrame(np.random.default_rng(0).integers(4, size=(1500, 4))).add_prefix("x")
    noisy = np.random.default_rng(1).integers(2, size=1500)
    for kind in (noisy, (cells.x0 > cells.x1).astype(int)):
        assert read(cells.assign(kind=kind))[0].bonds is None


def test_equal_rows_of_few_columns_are_copies_only_if_their_labels_agree():
    rng, which = np.random.default_rng(0), np.arange(600) % 200
    frame = pd.DataFrame(rng.normal(size=(200, 4))[which]).add_prefix("x")
    agreeing, random = (
        copies_in(read(frame.assign(kind=kind), group="none")[0])
        for kind in (which % 2, rng.integers(2, size=600))
    )
    assert agreeing.max() == 199 and random is None


def test_a_fold_in_which_nothing_varies_guesses_by_the_shares(train_on):
    frame = pd.DataFrame({"x": [5] + [0] * 19, "kind": list("aaab") * 5})
    assert train_on(frame, cv=True).table("predictions").p_a[0] == pytest.approx(0.75)


def test_copies_in_a_matrix_and_in_a_test_table():
    X, y = softmax_data(200, 30, 3)
    assert "400 rows copying" in fit(np.tile(X, (3, 1)), labels=np.tile(y, 3)).summary()
    frame = pd.DataFrame(X).add_prefix("x").assign(kind=y)
    run = fit(frame[:150], "kind", test=frame[130:])
    assert run.metrics["test"]["rows"] == 50 and "20 rows copied" in run.summary()


def test_counts_are_split_like_the_rows_they_stand_for():
    table = drawn(populations.counts)
    repeated = table.loc[table.index.repeat(table["count"])].drop(columns="count")
    short, long = fit(table, "kind", weights="count"), fit(repeated, "kind")
    assert abs(np.log10(short.metrics["C"] / long.metrics["C"])) <= 0.51
    for name, margin in (("accuracy_interval", 0.025), ("log_loss", 0.01)):
        assert short.metrics["test"][name] == pytest.approx(long.metrics["test"][name], abs=margin)
    source, settings = read(table, weights="count", test_size=0.3)
    split = split_rows(source, settings)
    totals = table.groupby("kind")["count"].sum()
    np.testing.assert_allclose(split.test.class_totals(), 0.3 * totals, atol=1)
    np.testing.assert_array_equal(split.train.class_totals() + split.test.class_totals(), totals)


def test_whole_weights_of_a_survey_are_not_counts():
    frame = mixed_frame().assign(w=np.random.default_rng(0).integers(2000, 9000, 300))
    run = fit(frame, "kind", weights="w")
    assert "taken as sampling weights" in run.summary()
    assert np.ptp(run.metrics["test"]["accuracy_interval"]) > 0.08


def test_each_row_is_scored_by_a_model_that_never_saw_it(train_on):
    frame = mixed_frame()
    run = train_on(frame, cv=True)
    scored = run.table("predictions")
    assert scored.row.tolist() == list(range(1, 301)) and run.metrics["evaluation"]["folds"] == 5
    source, settings = read(frame)
    train, held = split_rows(source, settings).folds[0]
    alone = fit(frame.iloc[train.positions], "kind", test_size=0)
    expected = alone.predict_proba(frame.iloc[held.positions])
    np.testing.assert_allclose(scored.filter(like="p_").iloc[held.positions], expected, atol=1e-6)
    np.testing.assert_array_equal(
        load(run.folder).weight, fit(frame, "kind", test_size=0).model.weight
    )


def test_when_cross_validation_is_the_default():
    def folds(rows, **keywords):
        return Settings(data=IN_MEMORY, target="kind", **keywords).folds_for(rows)

    assert (folds(4999), folds(5000), folds(5000, C=np.inf), folds(9999, cv=3)) == (5, None, 5, 3)
    for keywords in ({"test_size": 0.3}, {"time": "t"}, {"epochs": 3}, {"cv": "none"}):
        assert folds(100, **keywords) is None
    with pytest.raises(ValueError, match="either"):
        folds(100, cv=5, test_size=0.2)


def test_tiny_tables_and_classes_of_one_row():
    frame = mixed_frame(60)
    frame.loc[5, "kind"] = "lonely"
    run = fit(frame, "kind")
    assert run.metrics["test"]["rows"] == 59 and "test rows: 'lonely'" in run.summary()
    tiny = fit(pd.DataFrame({"x": [0, 0, 0, 5], "kind": list("abab")}), "kind")
    assert tiny.metrics["test"]["rows"] == 4


@pytest.mark.parametrize("classes", ["ab", "abc"])
def test_ranking_scores_match_scikit_learn(train_on, classes):
    frame = mixed_frame(900).query(f"kind in {list(classes)}")
    frame = frame[["colour", "kind"]].assign(size=frame["size"] // 10, w=frame.mass / 1000)  # ties
    run = train_on(frame, "--weights", "w")
    rows, scores = run.table("predictions"), run.metrics["test"]
    for name, own in scores["per_class"].items():
        given = (rows.true == name, rows[f"p_{name}"])
        assert own["roc_auc"] == pytest.approx(roc_auc_score(*given, sample_weight=rows.weight))
        assert own["average_precision"] == pytest.approx(
            average_precision_score(*given, sample_weight=rows.weight)
        )
    assert scores["roc_auc"] == pytest.approx(
        np.mean([own["roc_auc"] for own in scores["per_class"].values()])
    )
    p = rows.filter(like="p_").to_numpy(np.float32)
    assert scores["brier"] == pytest.approx(
        brier_score_loss(rows.true, p, sample_weight=rows.weight), rel=1e-5
    )


def test_class_weights_say_what_the_probabilities_are_for():
    frame = drawn(populations.rare)
    plain, balanced = (fit(frame, "kind", C=1, class_weight=way) for way in (None, "balanced"))
    assert plain.model.extras["priors"] == pytest.approx(
        frame.kind.value_counts(normalize=True).tolist()
    )
    assert balanced.model.extras["priors"] == pytest.approx([1 / 3] * 3)
    assert "for equal classes" in balanced.summary() and "class_weight" not in plain.summary()


def width(run):
    low, high = run.metrics["test"]["accuracy_interval"]
    return high - low


def wilsons_width(run, cases):
    share = run.metrics["test"]["accuracy"]
    return np.ptp(proportion_confint(share * cases, cases, method="wilson"))


def test_only_cross_validation_widens_the_interval_of_independent_rows():
    folded, split = (fit(mixed_frame(), "kind", C=1, cv=cv) for cv in (5, "none"))
    assert width(folded) == pytest.approx(wilsons_width(folded, 300 / 1.3))
    assert width(split) == pytest.approx(wilsons_width(split, 90))


def test_good_and_bad_spells_in_time_widen_the_interval():
    day, x = np.arange(3000), np.random.default_rng(0).normal(size=3000)
    frame = pd.DataFrame({"day": day, "x": x, "kind": (x > 0) ^ (day // 90 % 4 == 0)})
    run = fit(frame, "kind", time="day", C=1)
    assert width(run) > 3 * wilsons_width(run, 900)


def test_the_baseline_guesses_the_commonest_class_of_training():
    frame = mixed_frame()
    train = frame.assign(kind=["a"] * 200 + ["b"] * 100)
    test = mixed_frame(100, 1).assign(kind=["a"] * 20 + ["b"] * 80)
    baseline = fit(train, "kind", test=test, C=1).metrics["test"]["baseline"]
    assert baseline == pytest.approx(
        {"accuracy": 0.2, "log_loss": -0.2 * np.log(2 / 3) - 0.8 * np.log(1 / 3)}
    )


def test_the_folds_that_choose_C_keep_units_together_and_weigh_classes(monkeypatch):
    seen, search = [], exact.search

    def spy(rows, weights, l1_ratio, folds, *rest, **keywords):
        seen.extend(folds)
        return search(rows, weights, l1_ratio, seen, *rest, **keywords)

    monkeypatch.setattr(exact, "search", spy)
    frame = mixed_frame().assign(unit=np.arange(300) // 5)
    fit(frame, "kind", group="unit", class_weight="balanced", test_size=0)
    assert len(seen) == 5
    for train, held in seen:
        assert not set(frame.unit[train > 0]) & set(frame.unit[held > 0])
        np.testing.assert_allclose(frame.assign(w=train + held).groupby("kind").w.sum(), 100)


def test_a_fold_learns_its_scaling_from_its_own_rows(train_on):
    frame = mixed_frame()
    frame.loc[0, "size"] = 1e6  # scaled by this, the other rows' sizes would count for nothing
    rows = train_on(frame, "--C", 1, cv=True).table("predictions").set_index("row")
    plain = train_on(mixed_frame(), "--C", 1, cv=True).table("predictions").set_index("row")
    assert np.isclose(rows.p_a, plain.p_a, atol=1e-4).sum() == 59  # the rest of its fold


def test_copies_bind_the_units_that_share_them():
    frame = drawn(populations.panel)
    frame = pd.concat([frame, frame[:8].assign(person_id=1)], ignore_index=True)
    bonds = read(frame, group="person_id")[0].bonds
    assert len({*bonds[:8], *bonds[-8:]}) == 1 and len(set(bonds)) == 120


def test_a_common_row_is_a_state_and_no_copy():
    frame = drawn(populations.copies)
    frame.iloc[:100, :-1] = 0.0
    bonds = read(frame)[0].bonds
    assert len(set(bonds[:100])) == 100 and len(set(bonds[100:])) <= 200


def test_large_counts_of_a_cross_table_stay_counts():
    cells = pd.MultiIndex.from_product(
        [[*"pqrstuvw"], [*"klmnop"], [*"abc"]], names=[*"uv", "kind"]
    )
    frame = cells.to_frame(index=False).assign(n=np.random.default_rng(0).integers(50, 900, 144))
    assert read(frame, weights="n")[0].counts


def test_sets_leave_room_for_a_whole_new_unit():
    true, p = np.zeros(100, int), np.linspace(1, 0.01, 100)
    alone, grouped = (
        thresholds(calibration(true, p, None, 1, units=units), 0.8)[0]
        for units in (None, np.arange(100) // 10)
    )
    assert (alone, grouped) == pytest.approx((p[80], p[87]))  # ranks 0.8 x 101 and 0.8 x 110
