"""Redaction: what it removes from labelled sentences, and its speed with and without the model."""

import json
import re

import polars as pl
import pytest
import tables
import tirai
from timing import best
from tirai.identity import DEFAULT_MODEL, Fakes, load_model, measured_recall

NOTES = 1_000_000
FAKE = {"key": bytes(32), "domain": "notes"}
PERSONAL = {"PERSON", "STREET_ADDRESS", "PHONE_NUMBER", "EMAIL_ADDRESS", "IP_ADDRESS"}
PERSONAL |= {"CREDIT_CARD", "IBAN_CODE", "US_SSN", "US_DRIVER_LICENSE"}
TEMPLATES = [
    "{name} rang about the late delivery, and asks us to call back on {phone} after five.",
    "Refund of $42.50 to card {card} was approved on 2024-03-05. Receipt sent to {email}.",
    "Customer has moved to {street}. Please update the record before the next statement.",
    "Verified identity with SSN {national_id}, then reset the login, last used from {ip}.",
    "The monthly payment from {iban} bounced twice, so {name} was told by letter.",
    "Left a message. No answer yet about case {number}, and will try again in 3 days.",
    "The replacement part arrived damaged, and the warehouse is sending another one.",
    "Wrote to {email} and left word at {phone}; order {number} is on hold until then.",
]


@pytest.fixture(scope="module")
def sentences():
    """Microsoft's presidio-research has them, as data/synth_dataset_v2.json."""
    return json.loads(tables.path("text/synth_dataset_v2.json").read_text(encoding="utf-8"))


def notes(rows):
    """Notes of about 90 characters, in which nearly every identifier is valid and distinct."""
    kinds = ["name", "phone", "card", "email", "street", "national_id", "ip", "iban"]
    row = pl.int_range(rows)
    values = pl.select(**dict.fromkeys(kinds, row), number=10**7 + row * 37, which=row % 8)
    each = []
    for (which,), some in values.group_by("which", maintain_order=True):
        cells = [
            some[kind]
            if kind == "number"
            else Fakes(kind, **FAKE, distinct=kind != "name")(some[kind])
            for kind in re.findall(r"\{(\w+)\}", TEMPLATES[which])
        ]
        wording = re.sub(r"\{\w+\}", "{}", TEMPLATES[which]) + " #{}"
        each.append(pl.select(note=pl.format(wording, *cells, some["name"])))
    return pl.concat(each).sample(fraction=1, shuffle=True, seed=0)


def shares(sentences, model):
    """Of the personal words, those removed whole. Of the removed words, those with any label."""
    frame = pl.DataFrame({"text": [each["full_text"] for each in sentences]})
    spans = tirai.find_spans(frame, "text", model=model).rows_by_key("row")
    words = [
        (
            each["template_id"] % 2 == 1,
            any(
                start <= word.start() and word.end() <= end for start, end, *_ in spans.get(row, [])
            ),
            not PERSONAL.isdisjoint(labels),
            bool(labels),
        )
        for row, each in enumerate(sentences)
        for word in re.finditer(r"\w+", each["full_text"])
        for labels in [
            [
                s["entity_type"]
                for s in each["spans"]
                if s["start_position"] < word.end() and word.start() < s["end_position"]
            ]
        ]
    ]
    return pl.DataFrame(words, schema=["unseen", "removed", "personal", "labelled"], orient="row")


@pytest.mark.parametrize("model", [DEFAULT_MODEL, "dslim/distilbert-NER", None])
def test_the_share_of_words_that_is_removed(sentences, figure, model):
    words = shares(sentences, model)
    # The rules were tuned on the templates with even numbers.
    for name, some in (("all", words), ("unseen templates", words.filter("unseen"))):
        recall = some.filter("personal")["removed"].mean()
        figure(f"recall, {name}", recall, at_least=0.9 if model else 0)
        figure(f"precision, {name}", some.filter("removed")["labelled"].mean(), at_least=0.87)
    assert f" {words.filter('personal')['removed'].mean():.0%} " in measured_recall(model)


def test_patterns_on_1m_notes(peer, figure, tmp_path):
    frame, sample = notes(NOTES), 2000
    (tmp_path / "texts.json").write_text(json.dumps(frame["note"].head(sample).to_list()))
    theirs = (
        peer("text", "run_text.py", "presidio", tmp_path / "texts.json")["Presidio"]
        * NOTES
        / sample
    )
    for job in (tirai.redact, tirai.find_spans):
        ours = best(lambda job=job: job(frame, "note", model=None), 2)
        note = f"tirai {ours:.3g} s, Presidio {theirs:.3g} s as timed on {sample:,} notes"
        figure(f"{job.__name__}, times as fast", theirs / ours, at_least=100, note=note)


def test_the_model_against_a_pipeline(sentences, peer, figure, tmp_path):
    texts = list(dict.fromkeys(each["full_text"] for each in sentences))[:150]
    (tmp_path / "texts.json").write_text(json.dumps(texts))
    theirs = peer("text", "run_text.py", "transformers", tmp_path / "texts.json", DEFAULT_MODEL)
    # Neither time includes loading the model.
    load_model(DEFAULT_MODEL)
    ours = best(lambda: tirai.redact(pl.DataFrame({"text": texts}), "text"), 2)
    for name, seconds in theirs.items():
        note = f"tirai {ours:.3g} s, the pipeline {seconds:.3g} s"
        figure(
            f"times as fast as {name}",
            seconds / ours,
            at_least=0 if "sorted" in name else 2,
            note=note,
        )


@pytest.mark.parametrize(
    "piece", ["a.", "1 ", "a@b.co ", "Aa 1 ", "4111 ", "1 Elm St, ", '{"a":[', "请"]
)
def test_a_long_cell_takes_linear_time(figure, piece):
    def seconds(size):
        cell = piece * (size // len(piece)) + "]}" * (size // 6) * piece.startswith("{")
        frame = pl.DataFrame({"name": ["Aa 1"], "c": [cell]})
        return best(
            lambda: (tirai.redact(frame, "c", model=None), tirai.find_identifiers(frame)), 2
        )

    small, large = seconds(250_000), seconds(1_000_000)
    figure("times as long for 4 times the text", large / small, at_most=6, note=f"{large:.3g} s")
