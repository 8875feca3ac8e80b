"""Text and dates as terms, from the table to the prediction."""

import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT
from sklearn.feature_extraction.text import TfidfVectorizer
from test_search import HINT, added, labelled
from test_terms import bent_frame, columns_of, kinds

from softmax_regression import fit, load
from softmax_regression.features.date import Date
from softmax_regression.features.layout import Features
from softmax_regression.features.text import Text

# The telling word of each class, words that tell nothing, and what stands between words.
SCRIPTS = {
    "Latin": ("refund parcel", "please my the today about again kindly order help with", " "),
    "Cyrillic": ("возврат посылка", "пожалуйста мой это сегодня снова заказ помогите уже", " "),
    "Arabic": ("استرداد طرد", "من فضلك اليوم عن مرة أخرى طلب مساعدة مع", " "),
    "Devanagari": ("वापसी पार्सल", "कृपया मेरा आज फिर से आदेश मदद के साथ", " "),
    "Chinese": ("退款 包裹", "请 我的 今天 关于 再次 订单 帮助 谢谢", ""),
    "Thai": ("คืนเงิน พัสดุ", "กรุณา ของฉัน วันนี้ เกี่ยวกับ อีกครั้ง ช่วย ขอบคุณ", ""),
}


def messages(n=200, seed=0, script="Latin"):
    telling, idle, gap = SCRIPTS[script]
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=n)
    words = ([telling.split()[k], *rng.choice(idle.split(), 6)] for k in y)
    texts = [gap.join(rng.permutation(own)) for own in words]
    return pd.DataFrame({"message": texts, "kind": np.array(["money", "post"])[y]})


def test_words_and_phrases_match_scikit_learn():
    frame = messages()
    term = Text.fit("message", columns_of(frame)["message"], None)
    theirs = TfidfVectorizer(ngram_range=(1, 2), min_df=5, sublinear_tf=True, smooth_idf=False)
    expected = theirs.fit_transform(frame.message).toarray()
    assert term.words == theirs.get_feature_names_out().tolist()
    ((_, ours),) = term.encode(columns_of(frame))
    assert ours.toarray()[:, : len(term.words)] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("script", SCRIPTS)
def test_text_alone_needs_no_flag_in_any_script(script, train_on, predict, tmp_path):
    run = train_on(messages(script=script))
    assert run.metrics["test"]["accuracy"] == 1 and HINT not in run.screen
    assert not run.metrics["diagnoses"]
    new = messages(20, 1, script)
    new.to_csv(tmp_path / "new.csv", index=False)
    table, said = predict(run.folder, "new.csv", "--explain")
    assert table.predicted.tolist() == new.kind.tolist() and "no word" not in said
    telling = dict(zip(["money", "post"], SCRIPTS[script][0].split(), strict=True))
    for reason, kind in zip(table.why, new.kind, strict=True):
        assert re.match("message: '(.*?)'", reason)[1] in telling[kind]


def test_pieces_of_words_see_through_typing_errors():
    run = fit(messages(), "kind", test_size=0)
    typed = [{"message": "my REFUNDDS"}, {"message": "my ｐａｒｃｅｌｌ"}]
    assert run.predict(typed).tolist() == ["money", "post"]


def test_a_text_without_known_words_earns_a_caution():
    run = fit(messages(), "kind", test_size=0)
    with pytest.warns(UserWarning, match="message has no word that the model knows"):
        assert np.isfinite(run.predict_proba({"message": "zzz"})).all()


def test_no_token_of_a_few_rows_or_of_one_person_is_stored(tmp_path):
    frame = messages().assign(person=np.arange(200) // 10)
    frame.loc[[0, 20, 40, 60], "message"] += " zqxjwv"
    frame.loc[100:109, "message"] += " vvkkzz"
    frame.loc[[1, 21, 41, 61, 81], "message"] += " jjwwqq"
    run = fit(frame, "kind", group="person", test_size=0)
    stored = (run.save(tmp_path / "run") / "model.safetensors").read_bytes()
    assert b"jjwwqq" in stored and b"zqx" not in stored and b"vvk" not in stored


def test_texts_that_mostly_repeat_are_a_category_without_the_rare_ones():
    usual = ["where is the parcel that I ordered", "I cannot log in to my account today"] * 60
    rare = [f"this is Mrs Secret of house {number}, please call me back" for number in range(40)]
    frame = pd.DataFrame({"x": np.sin(range(160)), "note": usual + rare, "kind": [0, 1] * 80})
    features = fit(frame, "kind", test_size=0).model.features
    assert "note=(rare)" in features.names and "Secret" not in str(features.to_json())


def test_text_that_is_used_without_a_flag_gets_no_p_values():
    rng = np.random.default_rng(0)
    notes = [" ".join(rng.choice([*"abcdefgh"], 8)) for _ in range(300)]
    run = fit(pd.DataFrame({"note": notes, "kind": [0, 1] * 150}), "kind", C="inf", test_size=0)
    assert kinds(run) == {"note": "text"} and "p_value" not in {*run.coefficients, *run.terms}


def test_the_test_rows_give_no_token():
    test = messages(50, 1).assign(message=lambda frame: frame.message + " novel")
    assert "novel" not in fit(messages(), "kind", test=test).model.features.terms[0].words


def test_text_beside_numbers_is_suggested_and_added_only_if_it_helps():
    frame = messages(400).assign(size=np.random.default_rng(5).normal(size=400))
    assert re.search(f"words of 'message' .*{HINT}", fit(frame, "kind", test_size=0).summary())
    run = fit(frame, "kind", terms="auto", test_size=0)
    assert added(run) == {"message"} and "Added the text of message" in run.summary()
    idle = labelled(frame, 2 * frame["size"], 7)
    assert not added(fit(idle, "kind", terms="auto", test_size=0))
    named = fit(idle, "kind", text=["message"], test_size=0)
    assert added(named) == {"message"} and HINT not in named.summary()


def test_text_works_with_the_lasso_and_with_adam(train_on):
    lasso = train_on(messages(), "--l1_ratio", 1)
    assert re.search("refund|parcel", lasso.metrics["kept_features"][0])
    adam = train_on(messages(), "--solver", "adam", "--epochs", 40, "--batch_size", 32)
    assert lasso.metrics["test"]["accuracy"] == adam.metrics["test"]["accuracy"] == 1


def dated(n=2500, seed=0):
    seconds = np.random.default_rng(seed).integers(0, 3 * 365 * 86_400, n)
    return pd.DataFrame({"sent": pd.Timestamp("2021-01-01") + pd.to_timedelta(seconds, "s")})


@pytest.mark.parametrize("aspect", ["month", "weekday", "hour"])
def test_a_cycle_matches_pandas_also_before_1970(aspect):
    dates = dated(300).sent - pd.DateOffset(years=52)
    seconds = (dates - pd.Timestamp(0)).dt.total_seconds().to_numpy()
    X = Features([Date.fit("sent", seconds, aspect)]).encode({"sent": np.append(seconds, np.nan)})
    assert (
        X[:-1].argmax(1).tolist()
        == (
            getattr(dates.dt, aspect.replace("weekday", "day_of_week")) - (aspect == "month")
        ).tolist()
    )
    assert not X[-1].any()


def test_only_the_cycles_that_help_are_added():
    frame = dated().assign(x=np.random.default_rng(3).normal(size=2500))
    when = frame.sent.dt
    frame = labelled(frame, frame.x + 2 * (when.day_of_week >= 5) - 2 * (when.hour < 7), 1)
    assert "date 'sent (weekday)'" in fit(frame, "kind", test_size=0).summary()
    run = fit(frame, "kind", terms="auto", test_size=0)
    assert added(run) == {"sent (weekday)", "sent (hour)"}
    rows = [{"sent": sent, "x": 0} for sent in ("2031-03-01 12:00", "2031-03-03 03:00")]
    assert run.predict(rows).tolist() == [True, False]  # a Saturday noon, and a Monday night


def test_a_table_of_dates_alone_points_to_the_flag():
    frame = pd.DataFrame({"sent": pd.date_range("2024-01-01", periods=40), "kind": [0, 1] * 20})
    with pytest.raises(ValueError, match="terms='auto' to learn from dates"):
        fit(frame, "kind")


def test_a_trend_needs_a_split_by_time():
    frame = dated().assign(x=np.random.default_rng(3).normal(size=2500))
    frame = labelled(frame, frame.x + 4 * frame.sent.rank(pct=True) - 2, 1)
    assert "sent (trend)" not in added(fit(frame, "kind", terms="auto", test_size=0))
    assert "sent (trend)" in added(fit(frame, "kind", terms="auto", time="sent"))


def every_kind(n, seed):
    """Each of four sources of evidence overrides the label of some rows."""
    frame, rng = bent_frame(n, seed).join(dated(n, seed)), np.random.default_rng(seed + 50)
    frame.loc[(frame.sent.dt.day_of_week == 6) & (rng.random(n) < 0.8), "kind"] = "a"
    texts = messages(n, seed + 9)
    frame.loc[(texts.kind == "post") & (rng.random(n) < 0.5), "kind"] = "b"
    return frame.assign(message=texts.message)


def test_every_kind_of_term_predicts_without_torch(train_on, predict, tmp_path):
    run = train_on(every_kind(2500, 0), "--terms", "auto")
    model, new = load(run.folder), every_kind(1000, 1)
    assert {"curve", "pair", "date", "text"} <= {term.kind for term in model.features.terms}
    new.to_csv(tmp_path / "new.csv", index=False)
    table, _ = predict(run.folder, "new.csv", "--explain", "--coverage", 0.9)
    assert table.predicted.tolist() == model.predict(new).tolist()
    covered = [kind in own for kind, own in zip(new.kind, table["set"], strict=True)]
    assert 0.87 < np.mean(covered) < 0.95
    reasons = {re.match(r"[^(=]+|", own)[0].strip() for own in table.why}
    assert {"age", "dose:sex", "sent"} <= reasons
    script = (
        "import sys; from softmax_regression import load;"
        f"import polars; new = polars.read_csv({str(tmp_path / 'new.csv')!r});"
        f"load({str(run.folder)!r}).predict(new);"
        "assert not {'torch', 'sklearn'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)
