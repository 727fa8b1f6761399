"""Gathers the spans of patterns, lists, the row's own values and the model into one set."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import polars as pl

from tirai import _core
from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.files import FilePath
from tirai._base.validate import check_choice, check_range
from tirai.identity._recognizers.addresses import PARTS_OF_ADDRESSES, numbered, whole_addresses
from tirai.identity._recognizers.cues import ANNOUNCED, SUGGESTED
from tirai.identity._recognizers.model.entities import DEFAULT_MODEL, find_entities, require_model
from tirai.identity._recognizers.own_values import Known, find_own_values
from tirai.identity._recognizers.patterns import (
    CONFIRMABLE,
    DATE,
    DISTINCTIVE,
    HARMLESS,
    PART_OF_DATE,
    weak_numbers,
)
from tirai.identity._recognizers.phones import require_regions
from tirai.identity._recognizers.recognizer import (
    NUMBERS,
    SURE,
    Recognizer,
    compiled,
    confirm,
    find_candidates,
    unconfirmed_score,
)
from tirai.identity._recognizers.spans import (
    SPANS,
    by_source,
    excerpts,
    for_core,
    in_order,
    is_inside,
    merged,
    places,
    spans_from_core,
    text_from_core,
)

DEFAULT_KINDS = (
    *("name", "place", "address", "postcode", "email", "phone", "national_id", "card", "account"),
    *("ip", "url", "device", "vehicle", "coordinate", "key", "secret", "birth_date"),
)
SPAN_KINDS = (*DEFAULT_KINDS, "date", "company")
# The caller's lists and the row's own values say best what a span is, and the model least.
_LISTS, _PATTERNS, _MODEL = 0, 1, 2**20
# Chosen so that the score of every span is above it.
_ANY_SCORE = 1e-9

Texts = str | Iterable[str]


def several(name: str, texts: Texts) -> list[str]:
    listed = list(texts) if isinstance(texts, Iterable) and not isinstance(texts, str) else [texts]
    if not all(isinstance(text, str) for text in listed):
        raise InvalidType(f"{name} takes text, or a list of texts.")
    return listed


def _by_kind(name: str, given: Mapping[str, Texts] | None) -> list[tuple[str, str]]:
    if not isinstance(given, Mapping | None):
        raise InvalidType(f"{name} takes a dict, whose keys are kinds such as 'ticket'.")
    for kind in given or ():
        if not isinstance(kind, str) or not kind.isidentifier():
            raise InvalidValue(
                f"A kind in {name} must be one word, such as 'ticket', not {kind!r}."
            )
    return [(kind, text) for kind, texts in (given or {}).items() for text in several(name, texts)]


class Analyzer:
    """Finds spans in columns of text. `find_spans` describes its options.

    Each row alone decides its spans, so a table may be searched in any parts.
    """

    def __init__(
        self,
        *,
        model: FilePath | None = DEFAULT_MODEL,
        kinds: Texts | None = None,
        patterns: Mapping[str, Texts] | None = None,
        lists: Mapping[str, Texts] | None = None,
        allow: Texts = (),
        regions: Texts | None = None,
        min_score: float = 0,
    ) -> None:
        self._patterns, self._lists = _by_kind("patterns", patterns), _by_kind("lists", lists)
        own = dict.fromkeys(kind for kind, _ in (*self._patterns, *self._lists))
        wanted = DEFAULT_KINDS if kinds is None else several("kinds", kinds)
        self._kinds = {*own, *(check_choice("kinds", k, [*SPAN_KINDS, *own]) for k in wanted)}
        self._allowed = several("allow", allow)
        self._regions = None if regions is None else require_regions(several("regions", regions))
        self._least = max(float(check_range("min_score", min_score, 0, 1)), _ANY_SCORE)
        for kind, pattern in self._patterns:
            try:
                compiled(((pattern, "anywhere"),))
            except InvalidValue as error:
                raise InvalidValue(f"The pattern for {kind!r} cannot be used: {error}") from None
        self._model = None if model is None else require_model(model)

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if k not in ("_recognizers", "_dictionary")}

    @cached_property
    def _recognizers(self) -> list[Recognizer]:
        """Those with a pattern, in the order of their rank."""
        own = [Recognizer(kind, "", regex, 1.0, role="anywhere") for kind, regex in self._patterns]
        shapes = (each for each in DISTINCTIVE if each.pattern)
        every = (
            *(*own, *ANNOUNCED, *shapes, *CONFIRMABLE, *SUGGESTED, *weak_numbers(self._regions)),
            *(*PARTS_OF_ADDRESSES, DATE, PART_OF_DATE),
        )
        return [*(each for each in every if each.kind in self._kinds), *HARMLESS]

    @cached_property
    def _dictionary(self) -> _core.Dictionary:
        return _core.Dictionary([*(value for _, value in self._lists), *self._allowed])

    def spans(self, text: pl.Series, known: Known = ()) -> pl.DataFrame:
        """The `row`, `start`, `end`, `kind` and `score` of each span, counted in characters."""
        text = text.cast(pl.String).rechunk()
        found = self.search(readable(text), known, scores=True)
        located = spans_from_core(_core.locate_spans(for_core(text), places(found)))
        return (
            located.drop("source")
            .cast(pl.Int64)
            .with_columns(found["kind"].cast(pl.String), found["score"].round(3))
        )

    def search(
        self,
        text: pl.Series,
        known: Known = (),
        *,
        labels: pl.Series | None = None,
        scores: bool = False,
        is_prose: bool = True,
    ) -> pl.DataFrame:
        """The spans of `readable` text, in order and apart.

        Each cell's label, such as the name of its field, is read as a cue. Without `scores`,
        nothing is confirmed that would be a span anyway. The model reads only prose.
        """
        found = [self._matches(text, scores), find_own_values(text, known, _LISTS)]
        if labels is not None:
            found.append(self._labelled(text, labels, scores))
        if is_prose and self._model and self._kinds & {"name", "place", "address", "company"}:
            entities = find_entities(text, self._model, _MODEL)
            found += [entities, numbered(text, entities)]
        if self._lists or self._allowed:
            kinds = [*(kind for kind, _ in self._lists), *[None] * len(self._allowed)]
            listed = spans_from_core(self._dictionary.find(for_core(text)))
            found.append(
                listed.with_columns(kind=by_source(kinds, SPANS["kind"]), score=1, rank=_LISTS)
            )
        spans = pl.concat(each.select(SPANS.names()).cast(SPANS) for each in found)
        spans = self._without_allowed(text, spans.filter(pl.col("score") >= self._least))
        spans = spans.filter(pl.col("kind").is_in(list(self._kinds)))
        is_address = pl.col("kind") == "address"
        addresses = whole_addresses(text, spans.filter(is_address), spans)
        return merged(in_order(pl.concat([spans.filter(~is_address), addresses])))

    def identifying(self, values: pl.Series, known: Known, labels: pl.Series) -> pl.Series:
        """The rows of some numbers or dates that surely identify, or whose label says so."""
        cued = [at + _PATTERNS for at, each in enumerate(self._recognizers) if each in SUGGESTED]
        spans = self.search(values, known, labels=labels, scores=True, is_prose=False)
        spans = spans.filter((pl.col("score") >= SURE) | pl.col("rank").is_in(cued))
        return spans["row"].unique().sort()

    def _labelled(self, text: pl.Series, labels: pl.Series, scores: bool) -> pl.DataFrame:
        """The spans of patterns, if each cell is read as the value of its label in JSON."""
        leads = '"' + labels + '": "'
        skipped = pl.lit(leads.str.len_bytes()).gather(pl.col("row"))
        found = self._matches(leads + text, scores).filter(pl.col("start") >= skipped)
        return found.with_columns(pl.col("start", "end") - skipped)

    def _matches(self, text: pl.Series, scores: bool) -> pl.DataFrame:
        recognizers = [*self._recognizers, *NUMBERS]
        found = find_candidates(text, self._recognizers).with_columns(
            kind=by_source([each.kind for each in recognizers], SPANS["kind"]),
            score=unconfirmed_score(recognizers),
            best=by_source([each.best for each in recognizers], pl.Float64),
            rank=pl.col("source") + _PATTERNS,
        )
        found = found.filter(pl.col("best") >= self._least, pl.col("kind").is_in(list(self._kinds)))
        is_span = pl.col("score") >= self._least
        # What lies inside a span changes nothing, unless it alone can raise that span's score.
        can_confirm = by_source([each.confirm is not None for each in recognizers], pl.Boolean)
        is_moot = is_inside(is_span & can_confirm if scores else is_span)
        found = in_order(found)
        valid = confirm(found, recognizers, ~is_moot & (~is_span | scores))
        found = found.with_columns(score=pl.when(valid).then("best").otherwise("score"))
        return found.filter(is_span)

    def _without_allowed(self, text: pl.Series, spans: pl.DataFrame) -> pl.DataFrame:
        """Drops the spans that lie in an allowed value, which is a span of no kind."""
        if not self._allowed:
            return spans
        spelled = excerpts(text, spans).str.to_lowercase()
        is_allowed = (
            spelled.is_in([value.lower() for value in self._allowed]) | spans["kind"].is_null()
        )
        spans = spans.with_columns(allowed=is_allowed, rank=(pl.col("rank") + 1) * ~is_allowed)
        allowed = pl.col("allowed")
        return in_order(spans).filter(~allowed, ~is_inside(allowed)).drop("allowed")


def readable(text: pl.Series) -> pl.Series:
    """The text as it is searched, with JSON's escapes decoded and its numbers set apart."""
    rows = text.str.contains(r'^\s*[\[{"](?s:.)*(?:\\|[0-9],-?[0-9])').arg_true()
    if rows.is_empty():
        return text
    decoded = text_from_core(_core.unescape_json(for_core(text.gather(rows))))
    return text.clone().scatter(rows, decoded)
