"""The model for names and places. All but the last test use a tiny one that they build."""

import json
import math

import numpy as np
import polars as pl
import pytest
import tirai
from tirai.identity import load_model, measured_recall
from tirai.identity._recognizers.model.encoder import Encoder

pytest.importorskip("onnxruntime")
safetensors = pytest.importorskip("safetensors.numpy")

WIDTH, HEADS, WINDOW = 32, 4, 24
LABELS = ["O", "B-PER", "B-LOC", "B-ORG"]
WORDS = {
    "O": "[PAD] [UNK] [CLS] [SEP] met in at and the , . ' - a l o ##a ##i ##l ##m ##n ##o ##s",
    "B-PER": "Ana Lima Zoë O Neil",
}
WORDS |= {"B-LOC": "Oslo", "B-ORG": "Acme"}
CONFIG = {
    "model_type": "bert",
    "num_attention_heads": HEADS,
    "num_hidden_layers": 2,
    "id2label": dict(enumerate(LABELS)),
}
LINEAR = "attention.self.query attention.self.key attention.self.value attention.output.dense"


def weights(words, spread):
    rng = np.random.default_rng(0)
    found = {}

    def add(name, *shape, scale=spread, mean=0):
        found[f"{name}.weight"] = rng.normal(mean, scale, shape)
        found[f"{name}.bias"] = rng.normal(0, scale, shape[0])

    for name, rows in (("word", words), ("position", WINDOW), ("token_type", 2)):
        add(f"bert.embeddings.{name}_embeddings", rows, WIDTH)
    add("bert.embeddings.LayerNorm", WIDTH, mean=1)
    for layer in (f"bert.encoder.layer.{at}" for at in range(2)):
        for name in LINEAR.split():
            add(f"{layer}.{name}", WIDTH, WIDTH)
        add(f"{layer}.intermediate.dense", 2 * WIDTH, WIDTH)
        add(f"{layer}.output.dense", WIDTH, 2 * WIDTH)
        for name in ("attention.output", "output"):
            add(f"{layer}.{name}.LayerNorm", WIDTH, mean=1)
    add("classifier", len(LABELS), WIDTH)
    return {name: value.astype(np.float32) for name, value in found.items()}


def by_definition(stored, ids):
    def linear(name, rows):
        return rows @ stored[f"{name}.weight"].T + stored[f"{name}.bias"]

    def norm(name, rows):
        rows = (rows - rows.mean(1, keepdims=True)) / rows.std(1, keepdims=True)
        return rows * stored[f"{name}.LayerNorm.weight"] + stored[f"{name}.LayerNorm.bias"]

    def softmax(rows):
        return np.exp(rows) / np.exp(rows).sum(-1, keepdims=True)

    tables = (
        stored[f"bert.embeddings.{n}_embeddings.weight"] for n in ("word", "position", "token_type")
    )
    rows = norm("bert.embeddings", next(tables)[ids] + next(tables)[: len(ids)] + next(tables)[0])
    for layer in (f"bert.encoder.layer.{at}" for at in range(2)):
        query, key, value = (
            linear(f"{layer}.{name}", rows).reshape(len(ids), HEADS, -1).swapaxes(0, 1)
            for name in LINEAR.split()[:3]
        )
        mixed = softmax(query @ key.swapaxes(1, 2) / math.sqrt(WIDTH / HEADS)) @ value
        mixed = linear(f"{layer}.attention.output.dense", mixed.swapaxes(0, 1).reshape(rows.shape))
        rows = norm(f"{layer}.attention.output", rows + mixed)
        wide = linear(f"{layer}.intermediate.dense", rows)
        wide = wide * (1 + np.vectorize(math.erf)(wide / math.sqrt(2))) / 2
        rows = norm(f"{layer}.output", rows + linear(f"{layer}.output.dense", wide))
    return softmax(linear("classifier", rows))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A model that gives each word of its vocabulary one label, wherever it stands."""
    path = tmp_path_factory.mktemp("model")
    labels = {word: LABELS.index(label) for label in WORDS for word in WORDS[label].split()}
    stored = weights(len(labels), 0.001)
    stored["bert.embeddings.word_embeddings.weight"] = np.eye(WIDTH, dtype=np.float32)[
        list(labels.values())
    ]
    stored["classifier.weight"] = 2 * np.eye(len(LABELS), WIDTH, dtype=np.float32)
    safetensors.save_file(stored, path / "model.safetensors")
    (path / "vocab.txt").write_text("\n".join(labels), encoding="utf-8")
    (path / "config.json").write_text(json.dumps(CONFIG))
    (path / "tokenizer_config.json").write_text('{"do_lower_case": false}')
    return path


def redacted(model, *cells, **options):
    return tirai.redact(pl.DataFrame({"c": cells}), "c", model=model, **options)["c"].to_list()


def test_the_encoder_agrees_with_the_definition_whatever_shares_its_batch():
    stored, ids = weights(50, 0.2), np.random.default_rng(1).integers(50, size=(6, 9))
    encoder = Encoder(CONFIG, stored)
    expected = np.array([by_definition(stored, row) for row in ids])
    assert expected.std() > 0.1
    np.testing.assert_allclose(encoder(ids), expected, atol=0.03)
    np.testing.assert_allclose(encoder(ids[:1]), encoder(ids)[:1], atol=1e-6)


def test_names_and_places_are_replaced(folder):
    cells = (
        "😀 Zoë O'Neil met Ana in Oslo.",
        None,
        "",
        " ",
        "\u200b",
        "Ana\nLima at Acme",
        "met at 12 Oslo",
    )
    after = [
        "😀 <NAME> met <NAME> in <PLACE>.",
        *cells[1:5],
        "<NAME>\n<NAME> at Acme",
        "met at <ADDRESS>",
    ]
    assert redacted(folder, *cells) == after
    assert redacted(folder, "Ana at Acme", kinds="company") == ["Ana at <COMPANY>"]
    assert redacted(folder, "Ana in Oslo", allow="oslo") == ["<NAME> in Oslo"]
    assert redacted(folder, "ANA LIMA MET IN OSLO") == ["<NAME> MET IN <PLACE>"]


def test_a_name_is_found_at_every_place_of_a_text_longer_than_the_window(folder):
    cells = ["met " * at + "%s" + " in" * (3 * WINDOW - at) for at in range(3 * WINDOW)]
    assert redacted(folder, *(c % "Ana Lima" for c in cells)) == [c % "<NAME>" for c in cells]


def test_each_distinct_text_is_read_once_and_in_batches(folder, monkeypatch):
    tagger, batches = load_model(str(folder)), []
    encode = Encoder.__call__
    monkeypatch.setattr(Encoder, "__call__", lambda *both: batches.append(both[1]) or encode(*both))
    assert redacted(folder, *["met Ana", "in Oslo"] * 50) == ["met <NAME>", "in <PLACE>"] * 50
    assert [len(batch) for batch in batches] == [2]
    assert load_model(str(folder)) is tagger


def test_recall_is_reported_only_for_what_was_measured(folder):
    assert measured_recall(folder) is None
    assert "%" in measured_recall(None)


def test_a_folder_without_a_usable_model_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"cannot be loaded.*config\.json"):
        redacted(tmp_path, "Ana")
    (tmp_path / "config.json").write_text('{"model_type": "t5"}')
    with pytest.raises(ValueError, match="cannot be loaded"):
        redacted(tmp_path, "Ana")


@pytest.mark.slow
def test_the_default_model_finds_names_and_places():
    cells = [
        "Priya Raman flew to Lisbon on Monday.",
        "spoke to maria about her knee",
        "All is well.",
    ]
    after = ["<NAME> flew to <PLACE> on Monday.", "spoke to <NAME> about her knee", "All is well."]
    assert tirai.redact(pl.DataFrame({"c": cells}), "c")["c"].to_list() == after
