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

DEFAULT_MODEL = "dslim/bert-base-NER"
# As benches/test_text.py measures it, without the help of any other column.
_RECALL: dict[FilePath | None, float] = {
    DEFAULT_MODEL: 0.97,
    "dslim/distilbert-NER": 0.98,
    None: 0.67,
}
_PACKAGES = ("huggingface_hub", "onnx", "onnxruntime", "safetensors", "tokenizers")
# What models call each kind, without the "B-" or "I-" in front.
_LABELS = {
    "name": "PER|PERSON|PATIENT|STAFF|(?:FIRST|LAST|MIDDLE|GIVEN|SUR|USER)?_?NAME",
    "place": "LOC|LOCATION|GPE|FAC|CITY|COUNTY|STATE",
    "address": "STREET|(?:STREET_?)?ADDRESS|BUILDING_?NUM(?:BER)?",
    "company": "ORG|ORGANI[SZ]ATION|COMPANY(?:_?NAME)?",
}
# The probability from which a word is a span. A name that is left in costs more than a word that
# is taken out, and a rare word with a capital is seldom anything else.
_LIKELY, _POSSIBLE = 0.4, 0.25
# Beside a name, a word with a capital needs no more than this.
_FAINT = 0.05
_EMAIL = r"[0-9A-Za-z._+-]{1,64}@[0-9A-Za-z-]+"
# A word with the space before it. Each Chinese character, mark and line break is a word too, and an
# e-mail address is one, so that a name before it does not run into it.
_WORD = rf"[^\S\n]*(?:{_EMAIL}|[\pL\pM\pN--\p{{Han}}]+|\n\s*|\S)"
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
    if not text.str.len_bytes().sum():
        return pl.DataFrame(schema=SPANS)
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
    words = _recased(words, tagger)
    return words.with_columns(tokens=_tokens(words["spelled"], tagger)).filter(
        pl.col("tokens").list.len() > 0
    )


def _tokens(words: pl.Series, tagger: Tagger) -> pl.Series:
    distinct = factorize([words])
    # To some tokenizers, the space before a word is part of it.
    spelled = (" " + words.gather(distinct.first_rows)).to_list()
    return pl.Series(tagger.tokens(spelled), dtype=pl.List(pl.Int64)).gather(distinct.group_ids)


def _recased(words: pl.DataFrame, tagger: Tagger) -> pl.DataFrame:
    """Adds each word as careful prose has it `spelled`, since capitals are a model's main sign.

    A word is `rare` unless the vocabulary has it whole in small letters.
    """
    word, small, title = pl.col("word"), pl.col("small"), pl.col("title")
    words = words.with_columns(small=word.str.to_lowercase(), title=word.str.to_titlecase())
    cases = ("word", "small", "title")
    words = words.with_columns(**{f"{c}_size": _tokens(words[c], tagger).list.len() for c in cases})
    is_rare, is_long = pl.col("small_size") > 1, word.str.contains(r"^\pL{3}")
    is_proper = pl.col("title_size") < pl.col("small_size")
    is_careless = ~((word != small) & (pl.col("start") > 0) & is_long).any().over("row")
    # A short word in capitals is an abbreviation, unless its neighbour is in capitals too.
    is_upper = word.str.contains(r"^\p{Lu}{2,}$")
    in_a_row = (is_upper.shift(1) | is_upper.shift(-1)).over("row")
    is_shouted = is_upper & (pl.col("word_size") > 1) & (in_a_row | (word.str.len_bytes() > 4))
    is_shouted |= (word == word.str.to_uppercase()).all().over("row") & (word != small)
    spelled = (
        # A tokenizer drops a line break, which would make one name of a signature's lines.
        pl.when(word == "")
        .then(pl.lit(","))
        .when(is_shouted)
        .then(pl.when(is_rare).then(title).otherwise(small))
        .when(word == small, is_long, is_rare, is_proper | is_careless)
        .then(title)
        .otherwise(word)
    )
    return words.select("row", "start", "end", "word", spelled=spelled, rare=is_rare)


def _joined(words: pl.DataFrame) -> pl.DataFrame:
    """One span for each run of words of one kind."""
    word, kind, personal = pl.col("word"), pl.col("kind"), pl.col("personal")
    # These marks are part of a span only between two of its words, as in "J. R. O'Neil".
    words = words.filter(~word.is_in([*".-'\u2019&"])).with_columns(
        personal=pl.sum_horizontal("name", "place", "address"),
        gap=(pl.col("start").cast(pl.Int64) - pl.col("end").shift()).over("row"),
    )
    is_word = word.str.contains(r"^[\pL\pN][^@]*$")
    is_capital = is_word & pl.col("spelled").str.contains(r"^\p{Lu}")
    is_odd = pl.col("rare") & is_capital & (word == pl.col("spelled"))
    least = pl.when(is_odd).then(_POSSIBLE).otherwise(_LIKELY)
    likeliest = pl.concat_list("name", "place", "address").list.arg_max()
    words = words.with_columns(
        touches=(pl.col("gap") <= 1) | ((pl.col("gap") <= 4) & (word.shift().str.len_chars() <= 2)),
        kind=pl.when(is_word, personal >= least).then(
            pl.lit(pl.Series(list(_LABELS))).gather(likeliest)
        ),
    )
    touches = pl.col("touches").fill_null(False)
    is_name = (kind == "name").fill_null(False)
    by_a_name = (touches & is_name.shift(1)) | (touches & is_name).shift(-1)
    is_repeated = is_name.any().over("row", word.str.to_lowercase()) & pl.col("rare")
    is_initial = (
        word.str.contains(r"^\pL$") & touches & is_name.shift(1) & (touches & is_name).shift(-1)
    )
    is_part = by_a_name & is_capital & ~word.str.contains(r"^\p{Lu}{2,4}$")
    is_part &= pl.col("rare") | (personal >= _FAINT)
    words = words.with_columns(
        kind=kind.fill_null(
            pl.when(is_part | is_initial | is_repeated)
            .then(pl.lit("name"))
            .when(pl.col("company") >= _LIKELY, is_word)
            .then(pl.lit("company"))
        )
    )
    goes_on = (touches & (kind == kind.shift())).fill_null(False)
    runs = words.with_columns(run=(~goes_on).cum_sum()).drop_nulls("kind")
    score = pl.when(kind == "company").then("company").otherwise(personal).clip(_POSSIBLE, 1)
    return runs.group_by("run").agg(
        pl.col("row", "start", "kind").first(), pl.max("end"), score=score.max()
    )
