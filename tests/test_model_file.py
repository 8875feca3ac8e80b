import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT, mixed_frame
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from softmax_regression import fit, load
from softmax_regression.base.errors import UserError
from softmax_regression.saved import file as model_file
from softmax_regression.saved.file import save_model
from softmax_regression.saved.labels import typed_labels

RELEASED = ROOT / "tests/format-1/model.safetensors"  # it has no checksums


def opened(path):
    with safe_open(path, "numpy") as file:
        return load_file(path), file.metadata()


@pytest.fixture
def reloaded(tmp_path):
    def go(tensors, metadata):
        save_file(tensors, tmp_path / "changed", metadata)
        return load(tmp_path / "changed")

    return go


@pytest.fixture
def saved(tmp_path):
    save_model(load(RELEASED), tmp_path)
    return tmp_path / "model.safetensors"


def test_a_changed_byte_is_refused_or_changes_nothing(saved, tmp_path):
    content, rng = saved.read_bytes(), np.random.default_rng(0)
    rows = pd.read_csv(ROOT / "examples/new_customers.csv")[:2]
    expected, refused = load(saved).predict_proba(rows), 0
    for at in [*range(0, 900, 3), *rng.integers(len(content), size=200), *range(-300, 0, 3)]:
        damaged = bytearray(content)
        damaged[at] ^= 1
        (tmp_path / "damaged").write_bytes(damaged)
        try:
            np.testing.assert_array_equal(load(tmp_path / "damaged").predict_proba(rows), expected)
        except UserError:
            refused += 1
    assert refused > 550


@pytest.mark.parametrize("value", [0, np.nan, np.inf])
def test_wiped_weights_are_refused_with_or_without_checksums(saved, reloaded, value):
    for path, cause in [(saved, "checksum"), (RELEASED, "all zero|finite")]:
        tensors, metadata = opened(path)
        tensors["linear.weight"] = np.full_like(tensors["linear.weight"], value)
        with pytest.raises(UserError, match=cause):
            reloaded(tensors, metadata)


def test_a_lasso_that_kept_nothing_opens_with_or_without_checksums(tmp_path, reloaded):
    save_model(fit(mixed_frame(), "kind", C=1e-4, l1_ratio=1, test_size=0.3).model, tmp_path)
    tensors, metadata = opened(tmp_path / "model.safetensors")
    assert not load(tmp_path).weight.any()
    del metadata["checksums"]
    assert not reloaded(tensors, metadata).weight.any()


@pytest.mark.parametrize(
    ("key", "change"),
    [
        ("origin", lambda origin: {}),
        ("origin", lambda origin: []),
        ("origin", lambda origin: {"names": origin["names"]}),
        ("classes", lambda classes: [classes[0]] * len(classes)),
        ("classes", lambda classes: None),
        ("columns", lambda columns: columns[1:]),
        ("columns", lambda columns: [column | {"scale": 0} for column in columns]),
        ("columns", lambda columns: [column | {"mean": None} for column in columns]),
        ("columns", lambda columns: [column | {"baseline": [1]} for column in columns]),
        ("calibration", lambda by_class: by_class[1:]),
        ("calibration", lambda by_class: [{} for _ in by_class]),
    ],
)
def test_incomplete_metadata_is_refused(reloaded, key, change):
    tensors, metadata = opened(RELEASED)
    with pytest.raises(UserError, match="damaged"):
        reloaded(tensors, metadata | {key: json.dumps(change(json.loads(metadata[key])))})


def test_a_lost_bias_and_an_unknown_kind_are_named(saved, reloaded):
    tensors, metadata = opened(saved)
    with pytest.raises(UserError, match=r"lacks 'linear\.bias'"):
        reloaded({"linear.weight": tensors["linear.weight"]}, metadata)
    del metadata["checksums"]
    metadata["columns"] = metadata["columns"].replace('"category"', '"image"')
    with pytest.raises(UserError, match=r"unknown kind 'image'\. Upgrade"):
        reloaded(tensors, metadata)


def test_the_oldest_sufficient_version_is_written(saved, tmp_path):
    model = load(saved)
    assert opened(saved)[1]["format_version"] == "1"
    for column, version in [("unused", "1"), ("age", "2")]:
        rules = {"rules": {column: {"sentinels": [-9999]}}}
        save_model(replace(model, origin=model.origin | rules), tmp_path)
        assert opened(saved)[1]["format_version"] == version
        assert ("rules" in load(saved).origin) == (version == "2")


@pytest.mark.filterwarnings("ignore:.*may be predicted badly")
def test_a_model_saved_in_format_2_still_predicts(predict):
    stored = ROOT / "tests/format-2"
    model, scored = load(stored), pd.read_csv(stored / "scored.csv", dtype=str, na_filter=False)
    kinds = {term.kind for term in model.features.terms}
    assert kinds == {"number", "category", "curve", "pair", "text", "date"}
    assert (
        model.origin["rules"] and opened(stored / "model.safetensors")[1]["format_version"] == "2"
    )
    out, _ = predict(stored, stored / "scored.csv", "--coverage", 0.9, "--priors", "balanced")
    assert out.predicted_model.equals(scored.predicted) and out.set_model.equals(scored.set)
    expected = scored.filter(like="p_").astype(float)
    np.testing.assert_allclose(out.filter(regex="p_.*_model").astype(float), expected, atol=1e-7)
    for row, p in zip(scored.to_dict("records"), expected.to_numpy(), strict=True):
        np.testing.assert_allclose(model.predict_proba(row, priors="balanced")[0], p, atol=1e-7)


def test_too_much_metadata_names_the_column(tmp_path, monkeypatch):
    monkeypatch.setattr(model_file, "HEADER_BYTES", 50_000)
    frame = mixed_frame().replace({"red": "r" * 60_000})
    with pytest.raises(UserError, match="largest column is 'colour'"):
        save_model(fit(frame, "kind", C=1).model, tmp_path)
    assert not list(tmp_path.iterdir())


def test_pooled_levels_are_not_stored_but_listed_ones_are_read(train_on, reloaded):
    private = [f"person{n}@example.com" for n in range(100)]
    frame = mixed_frame().assign(mail=private + ["info@example.com", "help@example.com"] * 100)
    run = train_on(frame, "--C", 1)
    assert b"person" not in (run.folder / "model.safetensors").read_bytes()
    with pytest.warns(UserWarning, match="100 of the rows.*mail has a rare or unseen category"):
        expected = load(run.folder).predict_proba(frame)

    tensors, metadata = opened(run.folder / "model.safetensors")
    del metadata["checksums"]
    columns = json.loads(metadata["columns"])
    assert columns[-1]["pooled"]  # which is how every reader of version 1 knows of the feature
    columns[-1]["pooled"] = private
    listing = reloaded(tensors, metadata | {"columns": json.dumps(columns)})
    with np.testing.assert_no_warnings():
        np.testing.assert_array_equal(listing.predict_proba(frame), expected)


@pytest.mark.parametrize(
    ("names", "label_type", "expected"),
    [
        (["-1", "0", "12"], None, [-1, 0, 12]),
        (["-1", "+1"], None, [-1, 1]),
        (["01", "02"], None, ["01", "02"]),
        (["1", "+1"], None, ["1", "+1"]),
        (["1", "2", "5more"], None, ["1", "2", "5more"]),
        (["0", "1"], "text", ["0", "1"]),
        (["0.5", "1"], "float", [0.5, 1.0]),
        (["false", "true"], "boolean", [False, True]),
        (["1", str(2**63 + 1)], "integer", [1, 2**63 + 1]),
    ],
)
def test_labels_have_the_type_that_they_came_in(names, label_type, expected):
    assert repr(typed_labels(names, label_type).tolist()) == repr(expected)


def test_whole_numbers_compare_equal_to_the_files_own(train_on):
    frame = mixed_frame().replace({"a": "0", "b": "1", "c": "10"})
    model, frame = load(train_on(frame, "--C", 1).folder), pd.read_csv("table.csv")
    assert model.classes == [0, 1, 10] and model.predict(frame).dtype == np.int64
    assert (model.predict(frame) == frame.kind).mean() > 0.6
