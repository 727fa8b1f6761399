"""From the labels of words to spans of names, places and companies."""

import os
import re
import threading
from functools import lru_cache
from importlib.util import find_spec

import polars as pl

from tirai._base.errors import InvalidType, InvalidValue, MissingExtra
from tirai._base.files import FilePath
from tirai._columns.codes import factorize
from tirai.identity._recognizers.model.tagger import Tagger
from tirai.identity._recognizers.spans import SPANS

DEFAULT_MODEL = "dslim/distilbert-NER"
# As benches/test_text.py measures it, without the help of any other column.
_RECALL: dict[FilePath | None, float] = {}
_PACKAGES = ("huggingface_hub", "onnx", "onnxruntime", "safetensors", "tokenizers")
# What models call each kind, without the "B-" or "I-" in front.
_LABELS = {
    "name": "PER|PERSON|PATIENT|STAFF|(?:FIRST|LAST|MIDDLE|GIVEN|SUR|USER)?_?NAME",
    "place": "LOC|LOCATION|GPE|FAC|CITY|COUNTY|STATE",
    "address": "STREET|(?:STREET_?)?ADDRESS|BUILDING_?NUM(?:BER)?",
    "company": "ORG|ORGANI[SZ]ATION|COMPANY(?:_?NAME)?",
}
# A name that is left in costs more than a word that is taken out.
_LEAST_PROBABILITY = 0.2
# A word with the space before it. Each Chinese character is a word, and so is each mark.
_WORD = r"\s*(?:[\pL\pM\pN--\p{Han}]+|\S)"
_LOADING = threading.Lock()


def require_model(model: FilePath) -> str:
    """Checks that a model could be run, without loading it."""
    if not isinstance(model, str | os.PathLike):
        raise InvalidType("model takes a name on Hugging Face, a folder, or None for no model.")
    if not all(map(find_spec, _PACKAGES)):
        raise MissingExtra(
            'Names and places need a model. In tirai\'s folder, run: pip install ".[text]". '
            "To use patterns alone, which miss most names, pass model=None."
        )
    return os.fspath(model)


def measured_recall(model: FilePath | None) -> str | None:
    """What a report may say of the recall with this model. It is `None` if none was measured."""
    if model not in _RECALL:
        return None
    return (
        f"On 1,500 made-up English sentences, it removed {_RECALL[model]:.0%} of the words of "
        "names, addresses and personal numbers. On other text it may remove fewer."
    )


def load_model(model: str) -> Tagger:
    """Loads a model once for all threads."""
    with _LOADING:
        return _loaded(model)


@lru_cache(2)
def _loaded(model: str) -> Tagger:
    tagger = Tagger(model)
    if not any(_labels_of(tagger).values()):
        raise InvalidValue(f"The model {model!r} has no label for names or places, such as PER.")
    return tagger


def _labels_of(tagger: Tagger) -> dict[str, list[int]]:
    return {
        kind: [
            at
            for at, label in enumerate(tagger.labels)
            if re.fullmatch(f"(?:.-)?(?:{names})", label.upper())
        ]
        for kind, names in _LABELS.items()
    }


def find_entities(text: pl.Series, model: str, rank: int) -> pl.DataFrame:
    """The model reads each distinct text once."""
    tagger, distinct = load_model(model), factorize([text])
    words = _words(text.gather(distinct.first_rows), tagger)
    if words.is_empty():
        return pl.DataFrame(schema=SPANS)
    probabilities = tagger(words)
    by_kind = {kind: probabilities[:, at].sum(axis=1) for kind, at in _labels_of(tagger).items()}
    spans = _joined(words.with_columns(**by_kind)).rename({"row": "text"})
    rows = pl.DataFrame({"text": distinct.group_ids}).with_row_index("row")
    return rows.join(spans, on="text").with_columns(rank=rank).select(SPANS.names()).cast(SPANS)


def _words(text: pl.Series, tagger: Tagger) -> pl.DataFrame:
    """The `row`, `start`, `end`, spelling and `tokens` of each word."""
    words = text.str.extract_all(_WORD).to_frame("spaced").with_row_index("row")
    words = (
        words.explode("spaced")
        .drop_nulls()
        .with_columns(
            word=pl.col("spaced").str.strip_chars_start(),
            end=pl.col("spaced").str.len_bytes().cum_sum().over("row"),
        )
    )
    words = words.with_columns(start=pl.col("end") - pl.col("word").str.len_bytes())
    words = words.with_columns(spelled=_recased(words, tagger))
    return words.with_columns(tokens=_tokens(words["spelled"], tagger)).filter(
        pl.col("tokens").list.len() > 0
    )


def _tokens(words: pl.Series, tagger: Tagger) -> pl.Series:
    distinct = factorize([words])
    # To some tokenizers, the space before a word is part of it.
    spelled = (" " + words.gather(distinct.first_rows)).to_list()
    return pl.Series(tagger.tokens(spelled), dtype=pl.List(pl.Int64)).gather(distinct.group_ids)


def _recased(words: pl.DataFrame, tagger: Tagger) -> pl.Series:
    """Each word as careful prose would have it, since models take capitals as their main sign.

    A word that is all in one case gets a capital unless the vocabulary has it in small letters.
    """
    word, small, title = pl.col("word"), pl.col("small"), pl.col("title")
    words = words.with_columns(small=word.str.to_lowercase(), title=word.str.to_titlecase())
    words = words.with_columns(
        **{
            f"{case}_size": _tokens(words[case], tagger).list.len()
            for case in ("word", "small", "title")
        }
    )
    is_common = pl.col("small_size") == 1
    is_proper = pl.col("title_size") < pl.col("small_size")
    is_long = word.str.contains(r"^\pL{3}")
    # After the first word, careful prose has a capital somewhere, or has no name.
    is_careless = ~((word != small) & (pl.col("start") > 0) & is_long).any().over("row")
    is_shouted = word.str.contains(r"^\p{Lu}{4,}$") & (pl.col("word_size") > 1)
    is_shouted |= (word == word.str.to_uppercase()).all().over("row") & (word != small)
    spelled = (
        pl.when(is_shouted)
        .then(pl.when(is_common).then(small).otherwise(title))
        .when(word == small, is_long, ~is_common, is_proper | is_careless)
        .then(title)
        .otherwise(word)
    )
    return words.select(spelled).to_series()


def _joined(words: pl.DataFrame) -> pl.DataFrame:
    """One span for each run of words of one kind."""
    personal = pl.sum_horizontal("name", "place", "address")
    likeliest = pl.concat_list("name", "place", "address").list.arg_max()
    kind = (
        pl.when(personal >= _LEAST_PROBABILITY)
        .then(pl.lit(pl.Series(list(_LABELS))).gather(likeliest))
        .when(pl.col("company") >= _LEAST_PROBABILITY)
        .then(pl.lit("company"))
    )
    score = pl.when(personal >= _LEAST_PROBABILITY).then(personal).otherwise("company")
    words = words.with_columns(kind=kind, score=score.clip(0, 1)).with_row_index("at")
    # A mark is part of a span only between two of its words, as in "J. R. O'Neil".
    is_joint = pl.col("word").is_in([*".-'\u2019&"])
    words = words.filter(~is_joint).with_columns(
        kind=pl.when(pl.col("word").str.contains(r"^[\pL\pN]")).then("kind")
    )
    goes_on = (
        (pl.col("kind") == pl.col("kind").shift())
        & (pl.col("row") == pl.col("row").shift())
        & ~pl.col("spaced").str.contains("\n", literal=True)
        & (
            (pl.col("start") - pl.col("end").shift() <= 1)
            | (pl.col("word").shift().str.len_chars() <= 2)
        )
    )
    runs = words.with_columns(run=(~goes_on.fill_null(False)).cum_sum()).drop_nulls("kind")
    edges = pl.col("row", "start", "kind").first(), pl.col("end", "score").max()
    return runs.group_by("run").agg(*edges)
