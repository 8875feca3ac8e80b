"""The data behind each picture."""

import numpy as np
import pandas as pd
import pytest
from conftest import mixed_frame
from matplotlib.colors import to_rgba
from sklearn.metrics import confusion_matrix, log_loss
from torch import nn

import plots
import train as train_script
from softmax_regression import load
from softmax_regression.cli import session
from softmax_regression.report import drivers, figures, style
from softmax_regression.report.view import View


@pytest.fixture
def viewed(train_on, monkeypatch):
    """A run, and what its pictures are drawn from."""
    seen, document = [], session.document
    monkeypatch.setattr(
        session, "document", lambda *given: seen.append(given[0]) or document(*given)
    )
    return lambda *given: (train_on(*given, "--test_size", 0.3), View(seen[-1]))


def test_confusion_has_true_classes_down_and_predicted_across(viewed):
    run, view = viewed(mixed_frame())
    rows = run.table("predictions")
    expected = confusion_matrix(rows.true, rows.predicted)
    assert (expected != expected.T).any()
    axes = figures.confusion(view).axes[0]
    np.testing.assert_allclose(axes.images[0].get_array(), expected / expected.sum(1)[:, None])
    written = {text.get_position()[::-1]: int(text.get_text()) for text in axes.texts}
    assert written == dict(np.ndenumerate(expected))


def test_loss_and_predictions_show_the_runs_files(viewed):
    run, view = viewed(mixed_frame(), "--epochs", 20)
    drawn = [line.get_ydata() for line in plots.loss(view).axes[0].lines]
    np.testing.assert_allclose(drawn, run.table("history")[["train_loss", "test_loss"]].T)
    wrong = run.table("predictions").sort_values("true", kind="stable").query("true != predicted")
    crosses = plots.predictions(view).axes[0].collections[-1].get_offsets()[:, 1]
    assert crosses.tolist() == wrong.predicted.map("abc".index).tolist()


def region_at(figure, points):
    image = figure.axes[0].images[0]
    pixels, corners = np.asarray(image.get_array()), np.reshape(image.get_extent(), (2, 2))
    across, up = ((points - corners[:, 0]) / np.ptp(corners, axis=1) * 399).round().astype(int).T
    tints = np.array([to_rgba(style.tint(style.colour(k))) for k in range(3)]) * 255
    return np.abs(pixels[up, across, None] - tints).sum(2).argmin(1)


@pytest.mark.parametrize("columns", [["size", "mass"], ["size", "mass", "colour"]])
def test_each_point_lies_in_the_region_of_its_prediction(viewed, columns):
    run, view = viewed(mixed_frame()[[*columns, "kind"]])
    figure, rows = plots.boundary(view), run.table("predictions")
    for name, scatter in zip("abc", figure.axes[0].collections, strict=True):
        expected = rows.predicted[rows.true == name].map("abc".index)
        assert (region_at(figure, np.asarray(scatter.get_offsets())) == expected).mean() > 0.95


def test_the_regions_of_a_hidden_layer_bend(viewed, monkeypatch):
    def network(n_features, n_classes, bias):
        return nn.Sequential(nn.Linear(n_features, 16), nn.ReLU(), nn.Linear(16, n_classes))

    monkeypatch.setattr(train_script, "SoftmaxRegression", network)
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 2)), columns=["u", "v"])
    _, view = viewed(frame.assign(kind=np.where(frame.u * frame.v > 0, "a", "b")), "--lr", 0.05)
    corners = np.array([[1, 1], [-1, -1], [1, -1], [-1, 1]])
    assert region_at(plots.boundary(view), corners).tolist() == [0, 0, 1, 1]


def test_calibration_shows_the_share_right_against_confidence(viewed):
    run, view = viewed(mixed_frame(1000))
    rows = run.table("predictions")
    rows = rows.assign(sure=rows.filter(like="p_").max(axis=1), right=rows.true == rows.predicted)
    expected = rows.groupby(pd.qcut(rows.sure, 10))[["sure", "right"]].mean()
    drawn = figures.calibration(view).axes[0].containers[0][0].get_xydata()
    np.testing.assert_allclose(drawn, expected, atol=1e-6)


def test_the_search_for_C_marks_its_lowest_loss(viewed):
    run, view = viewed(mixed_frame())
    curve, chosen = figures.path(view).axes[0].lines
    assert (
        curve.get_xdata()[np.argmin(curve.get_ydata())] == chosen.get_xdata()[0] == run.metrics["C"]
    )


def test_the_baseline_guesses_by_the_training_shares(viewed):
    frame = mixed_frame()
    run, _ = viewed(frame)
    rows = run.table("predictions")
    shares = frame.kind.drop(rows.row - 1).value_counts(normalize=True).sort_index()
    assert run.metrics["test"]["baseline"] == pytest.approx(
        {
            "accuracy": (rows.true == shares.idxmax()).mean(),
            "log_loss": log_loss(rows.true, np.tile(shares, (len(rows), 1))),
        }
    )


def test_each_classes_calibration_averages_to_its_share(viewed):
    run, view = viewed(mixed_frame(1000))
    rows = run.table("predictions")
    for name, line in zip("abc", figures.calibration(view).axes[1].lines, strict=False):
        groups = (rows.true == name).groupby(pd.qcut(rows[f"p_{name}"], 10))
        np.testing.assert_allclose(line.get_ydata(), groups.mean(), atol=1e-6)


@pytest.mark.parametrize("reference", ["a", "b"])
def test_the_forest_of_two_classes_shows_whole_log_odds_once(viewed, reference):
    frame = mixed_frame().replace("c", "b")
    run, view = viewed(frame, "--reference", reference, "--C", "inf")
    axes = drivers.coefficients(view).axes[0]
    points, _ = axes.lines
    drawn = dict(
        zip((label.get_text() for label in axes.get_yticklabels()), points.get_xdata(), strict=True)
    )
    table = run.table("coefficients").query("`class` != @reference").set_index("feature")
    deviation = frame["size"].drop(run.table("predictions").row - 1).std(ddof=0)
    assert drawn["size"] == pytest.approx(table.vs_reference["size"] * deviation)
    assert drawn["colour=red\n(vs blue)"] == pytest.approx(table.vs_reference["colour=red"])
    ends = axes.collections[0].get_segments()[list(drawn).index("colour=red\n(vs blue)")][:, 0]
    np.testing.assert_allclose(
        np.exp(ends), table.loc["colour=red", ["ci_low", "ci_high"]].tolist()
    )


def test_the_effects_are_mean_predictions(viewed):
    frame = mixed_frame()
    run, view = viewed(frame)
    model, training = load(run.folder), frame.drop(run.table("predictions").row - 1)
    panels = {axes.get_xlabel(): axes for axes in drivers.effects(view).axes}
    size, p = panels["size"].lines[1].get_xydata()[7]
    assert p == pytest.approx(model.predict_proba(training.assign(size=size))[:, 1].mean())
    expected = model.predict_proba(training.assign(colour="red"))[:, 2].mean()
    assert panels["colour"].lines[2].get_ydata()[2] == pytest.approx(expected)


def test_a_date_is_drawn_though_other_terms_lead(viewed):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(2000, 5))).add_prefix("x")
    sent = pd.Timestamp("2024") + pd.to_timedelta(rng.integers(700, size=2000), "D")
    odds = frame.sum(axis=1) + 1.5 * (sent.day_of_week > 4) + rng.logistic(size=2000)
    _, view = viewed(frame.assign(sent=sent, kind=odds > 0), "--terms", "auto", "--cv", "none")
    assert drivers.effects(view).axes[4].get_xlabel() == "sent (weekday)"


def test_a_curve_and_a_pair_are_drawn_as_they_act(viewed):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.uniform(-2, 2, (2000, 3)), columns=["u", "v", "w"])
    odds = 2 * frame.u * frame.v + 2 - 2 * frame.w**2 + rng.logistic(size=2000)
    run, view = viewed(
        frame.assign(kind=np.where(odds > 0, "b", "a")), "--curves", "w", "--pairs", "u:v"
    )
    panels = {axes.get_xlabel(): axes for axes in drivers.effects(view).axes}
    w, p = panels["w"].lines[0].get_xydata().T
    assert abs(w[p.argmax()]) < 0.6 and max(p[0], p[-1]) < p.max() / 3
    added = drivers.pairs(view).axes[0].collections[0].get_array()
    assert min(added[0, 0], added[-1, -1]) > 2 and max(added[0, -1], added[-1, 0]) < -2
    assert set(run.table("effects").feature) == {"u", "v", "w"}
