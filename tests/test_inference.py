"""Baselines, sandwich errors, term tests, marginal effects and Firth's fit."""

import numpy as np
import pandas as pd
import pytest
import samples
import statsmodels.api as sm
import torch
from conftest import mixed_frame
from scipy.stats import chi2, f

from softmax_regression import fit

PLAIN = {"C": np.inf, "test_size": 0}
FEATURES = ["size", "mass", "colour=green", "colour=red"]


def design(frame):
    X = pd.get_dummies(frame[["size", "mass", "colour"]], prefix_sep="=")[FEATURES]
    return X.assign(**{"(intercept)": 1}).astype(float)


def by_class(table, column, features):
    return table.pivot(index="feature", columns="class", values=column).loc[features].to_numpy()


def mnlogit(frame, X):
    return sm.MNLogit(frame.kind.map("abc".index), X).fit(disp=False, tol=1e-12)


@pytest.mark.parametrize(
    "settings", [{"C": 0.05}, {"C": 0.3, "l1_ratio": 1}, PLAIN, PLAIN | {"bias": False}]
)
@pytest.mark.parametrize("baseline", ["blue", "red"])
def test_a_levels_odds_ratio_is_what_changing_to_it_does(settings, baseline):
    run = fit(mixed_frame(), "kind", baseline={"colour": baseline}, reference="b", **settings)
    p = run.predict_proba(pd.DataFrame({"size": 50, "mass": 3000, "colour": [baseline, "green"]}))
    odds, rows = p / p[:, [1]], run.coefficients.query("feature == 'colour=green'")
    np.testing.assert_allclose(rows.odds_ratio, odds[1] / odds[0])
    assert set(rows.compared_with) == {baseline}
    assert run.coefficients.query("feature == 'size'").compared_with.isna().all()


def test_the_order_of_levels_is_the_users():
    frame, order = mixed_frame(), ["red", "green", "blue"]
    ordered = frame.assign(colour=pd.Categorical(frame.colour, order, ordered=True))
    for run in (fit(ordered, "kind", C=1), fit(frame, "kind", C=1, baseline="colour=red,green")):
        assert run.coefficients.feature[2:5].tolist() == [f"colour={level}" for level in order]
    for wrong, message in (("colour=pink", "one of 'blue'"), ("size=3", "only a category")):
        with pytest.raises(ValueError, match=message):
            fit(frame, "kind", baseline=wrong)


def test_term_tests_and_effects_match_statsmodels():
    frame = mixed_frame(600)
    run, X = fit(frame, "kind", **PLAIN), design(frame)
    full, terms = mnlogit(frame, X), run.terms.set_index("term")
    for term, columns in {"size": FEATURES[:1], "colour": FEATURES[2:]}.items():
        statistic = 2 * (full.llf - mnlogit(frame, X.drop(columns=columns)).llf)
        expected = [2 * len(columns), statistic, chi2.sf(statistic, 2 * len(columns))]
        assert terms.loc[term, ["df", "statistic", "p_value"]].tolist() == pytest.approx(
            expected, rel=1e-5
        )
    theirs = full.get_margeff()
    np.testing.assert_allclose(
        by_class(run.effects, "effect", FEATURES[:2]), theirs.margeff[:2], rtol=1e-5
    )
    np.testing.assert_allclose(
        by_class(run.effects, "std_error", FEATURES[:2]), theirs.margeff_se[:2], rtol=1e-5
    )

    def red_against_blue(parameters):
        def mean_p(red):
            rows = torch.tensor(X.assign(**{"colour=green": 0.0, "colour=red": red}).to_numpy())
            return torch.nn.functional.pad(rows @ parameters.T, (1, 0)).softmax(1).mean(0)

        return mean_p(1.0) - mean_p(0.0)

    parameters = torch.tensor(full.params.to_numpy().T)
    slopes = torch.autograd.functional.jacobian(red_against_blue, parameters).flatten(1).numpy()
    ours = run.effects.query("feature == 'colour=red'")
    np.testing.assert_allclose(ours.effect, red_against_blue(parameters), rtol=1e-5)
    np.testing.assert_allclose(
        ours.std_error**2, np.diag(slopes @ full.cov_params().to_numpy() @ slopes.T), rtol=1e-5
    )


def test_importance_of_two_classes_is_the_spread_of_the_terms_log_odds():
    frame = mixed_frame().replace("c", "b")
    run = fit(frame, "kind", C=1)
    slopes = run.coefficients.query("`class` == 'b'").set_index("feature").vs_reference
    expected = {name: abs(slopes[name]) * frame[name].std(ddof=0) for name in ("size", "mass")}
    expected["colour"] = slopes["colour=" + frame.colour].std(ddof=0)
    assert dict(zip(run.terms.term, run.terms.importance, strict=True)) == pytest.approx(expected)
    assert run.terms.importance.is_monotonic_decreasing
    assert dict(zip(run.terms.term, run.terms.df, strict=True)) == {
        "size": 1,
        "mass": 1,
        "colour": 2,
    }


@pytest.mark.parametrize("scale", [1e-3, 1e4])
@pytest.mark.parametrize("group", ["none", "site"])
def test_sandwich_errors_match_autograd(scale, group):
    frame = mixed_frame().assign(
        w=np.random.default_rng(1).uniform(0.2, 3, 300), site=np.arange(300) % 60
    )
    run = fit(
        frame.assign(w=frame.w * scale), "kind", weights="w", group=group, drop="site", **PLAIN
    )
    X, y = (
        torch.tensor(design(frame).to_numpy()),
        torch.tensor(frame.kind.map("abc".index).to_numpy()),
    )
    names = [*FEATURES, "(intercept)"]
    theta = torch.tensor(
        by_class(run.coefficients, "vs_reference", names)[:, 1:].T.copy()
    ).flatten()

    def losses(theta):
        logits = torch.nn.functional.pad(X @ theta.view(2, 5).T, (1, 0))
        return torch.nn.functional.cross_entropy(logits, y, reduction="none") * torch.tensor(
            frame.w
        )

    bread = (
        torch.autograd.functional.hessian(lambda theta: losses(theta).sum(), theta)
        .inverse()
        .numpy()
    )
    scores = pd.DataFrame(torch.autograd.functional.jacobian(losses, theta).numpy())
    scores = (scores if group == "none" else scores.groupby(frame.site).sum()).to_numpy()
    expected = bread @ scores.T @ scores @ bread * len(scores) / (len(scores) - 1)
    errors = by_class(run.coefficients, "std_error", names)[:, 1:].T.ravel()
    np.testing.assert_allclose(errors, np.sqrt(expected.diagonal()), rtol=1e-6)
    own = [2, 3, 7, 8]
    wald = theta[own].numpy() @ np.linalg.solve(expected[np.ix_(own, own)], theta[own].numpy())
    assert run.terms.set_index("term").statistic["colour"] == pytest.approx(wald, rel=1e-6)
    assert run.metrics["aic"] is None


def test_robust_errors_of_counts_are_those_of_repeated_rows():
    frame, counts = mixed_frame(), np.arange(300) % 3 + 1
    settings = PLAIN | {"errors": "robust", "group": "none"}
    short = fit(frame.assign(n=counts), "kind", weights="n", **settings)
    long = fit(frame.loc[frame.index.repeat(counts)], "kind", **settings)
    np.testing.assert_allclose(short.coefficients.std_error, long.coefficients.std_error, rtol=1e-6)


@pytest.mark.parametrize("sample", samples.SAMPLES)
def test_intervals_cover_and_tests_keep_their_level(sample):
    slope, effect, rejected = np.mean([samples.trial(sample, seed) for seed in range(80)], axis=0)
    assert min(slope, effect) > 0.87 and rejected < 0.13


def test_that_simulation_catches_the_models_own_errors():
    trials = [samples.trial(samples.clustered, seed, errors="model") for seed in range(25)]
    assert np.mean(trials, axis=0)[2] > 0.3


def test_only_the_errors_that_do_not_exist_are_withheld():
    frame = mixed_frame()
    expected = by_class(fit(frame, "kind", **PLAIN).coefficients, "std_error", FEATURES[1:])
    run = fit(frame.assign(twice=2 * frame["size"]), "kind", **PLAIN)
    assert np.isnan(by_class(run.coefficients, "std_error", ["size", "twice"])).all()
    np.testing.assert_allclose(
        by_class(run.coefficients, "std_error", FEATURES[1:]), expected, rtol=1e-5
    )
    assert run.terms.set_index("term").p_value.isna().to_dict() == {
        "size": True,
        "twice": True,
        "mass": False,
        "colour": False,
    }

    separated = frame.query("not (colour == 'red' and kind == 'b')")
    run = fit(separated, "kind", **PLAIN)
    errors = by_class(run.coefficients, "std_error", FEATURES)[:, 1:]
    assert np.argwhere(np.isnan(errors)).tolist() == [[3, 0]]
    theirs = sm.MNLogit(separated.kind.map("abc".index), design(separated))
    with pytest.warns(Warning, match="converge"):
        limit = theirs.fit(disp=False, maxiter=20).bse.to_numpy()[:4]
    np.testing.assert_allclose(errors[~np.isnan(errors)], limit[~np.isnan(errors)], rtol=1e-4)
    assert "not determined" in run.to_markdown()


def test_firth_adds_a_half_to_each_cell_of_a_saturated_table():
    cells = pd.DataFrame({"dose": list("lllhh"), "kind": list("abcac"), "n": [6, 3, 2, 1, 7]})
    run = fit(cells, "kind", weights="n", firth=True, baseline="dose=l", test_size=0)
    ratios = run.coefficients.query("feature == 'dose=h'").odds_ratio
    np.testing.assert_allclose(
        ratios, [1, (0.5 / 1.5) / (3.5 / 6.5), (7.5 / 1.5) / (2.5 / 6.5)], rtol=1e-6
    )
    assert run.coefficients.query("`class` != 'a'").std_error.notna().all()


def test_firth_maximises_the_penalised_likelihood_under_complete_separation():
    frame = mixed_frame(40)
    frame["kind"] = pd.qcut(frame["size"], 3, list("abc")).astype(str)
    run, names = fit(frame, "kind", firth=True), [*FEATURES, "(intercept)"]
    X, y = (
        torch.tensor(design(frame).to_numpy()),
        torch.tensor(frame.kind.map("abc".index).to_numpy()),
    )
    theta = (
        torch.tensor(by_class(run.coefficients, "vs_reference", names)[:, 1:].T.copy())
        .flatten()
        .requires_grad_()
    )

    def loss(theta):
        logits = torch.nn.functional.pad(X @ theta.view(2, 5).T, (1, 0))
        return torch.nn.functional.cross_entropy(logits, y, reduction="sum")

    information = torch.autograd.functional.hessian(loss, theta, create_graph=True)
    (slope,) = torch.autograd.grad(loss(theta) - information.logdet() / 2, theta)
    assert slope @ information.detach().inverse() @ slope < 1e-10 and run.metrics["converged"]
    with pytest.raises(ValueError, match="firth needs a plain likelihood"):
        fit(frame, "kind", firth=True, C=1)


def test_the_table_to_paste():
    frame = mixed_frame().rename(columns={"size": "a|b_$"}).replace("c", "50% & up")
    run = fit(frame, "kind", reference="a", **PLAIN)
    own = run.coefficients.query("`class` == 'b' and feature == 'colour=red'").iloc[0]
    cell = f"{own.odds_ratio:.2f} ({own.ci_low:.2f} to {own.ci_high:.2f})"
    lines = run.to_markdown().splitlines()
    assert lines[0] == r"| Feature | 50% \& up | b |" and lines[2].startswith(r"| a\|b\_\$ |")
    assert lines[5].startswith("| colour=red (vs blue) |") and lines[5].endswith(f"| {cell} |")
    assert r"Feature & 50\% \& up & b \\" in run.to_latex() and rf"& {cell} \\" in run.to_latex()


@pytest.mark.parametrize("strength", [0.3, 6])
def test_likelihood_ratios_of_weak_and_overwhelming_terms_with_counts(strength):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(400, 3)), columns=list("uvw")).assign(one=1.0)
    logits = np.outer(X.u, [0, strength, -strength]) + np.outer(X.v, [0, 0.5, 0])
    y, counts = (logits + rng.gumbel(size=(400, 3))).argmax(1), rng.integers(1, 4, 400)
    run = fit(X.assign(kind=y, n=counts), "kind", weights="n", group="none", C=np.inf, test_size=0)
    X, y = X.loc[X.index.repeat(counts)], y.repeat(counts)
    best = {
        name: sm.MNLogit(y, X.drop(columns=[*name])).fit(disp=False).llf for name in [*"uvw", ""]
    }
    found = run.terms.set_index("term").statistic[list("uvw")]
    np.testing.assert_allclose(found, [2 * (best[""] - best[name]) for name in "uvw"], atol=1e-5)


def test_the_intercept_is_for_a_row_at_every_baseline():
    run = fit(mixed_frame(), "kind", C=0.05, test_size=0)
    p = run.predict_proba({"size": 0, "mass": 0, "colour": "blue"})[0]
    found = run.coefficients.query("feature == '(intercept)'").vs_reference
    np.testing.assert_allclose(found, np.log(p / p[0]), atol=1e-8)


def test_a_numbers_effect_is_averaged_over_the_rows_that_have_it():
    frame = mixed_frame().assign(size=lambda own: own["size"].mask(own.index % 2 == 0))
    run, rows = fit(frame, "kind", C=1, test_size=0), frame.dropna()
    above, below = (run.predict_proba(rows.assign(size=rows["size"] + by)) for by in (0.01, -0.01))
    found = run.effects.query("feature == 'size'").effect
    np.testing.assert_allclose(found, (above - below).mean(0) / 0.02, rtol=1e-4)


def test_a_wald_test_over_few_units_is_hotellings():
    run = fit(mixed_frame().assign(unit=np.arange(300) % 12), "kind", group="unit", **PLAIN)
    statistic, p_value = run.terms.set_index("term").loc["colour", ["statistic", "p_value"]]
    assert p_value == pytest.approx(f.sf(statistic * (12 - 4) / (4 * 11), 4, 12 - 4))
