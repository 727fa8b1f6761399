"""Redacts the text of a policy's columns, and searches what comes out again."""

from collections import Counter
from collections.abc import Collection, Sequence
from functools import cache
from typing import Self

import polars as pl

from tirai import _core
from tirai.identity import (
    KINDS_IN_TEXT,
    SPAN_KINDS,
    Analyzer,
    Redactor,
    find_identifiers,
    load_model,
)
from tirai.release._policy.columns import Column
from tirai.release._policy.model import Fake, Policy, Redact

# The kind of each column that has a row's own identifiers, and its cells.
Known = Sequence[tuple[str, pl.Series]]
# What stands for a text that is replaced whole.
FILLER = "Lorem ipsum dolor sit amet, consectetur adipiscing elit, sed do eiusmod tempor."
# The least score at which a search counts a span.
_LIKELY = 0.5


class Redaction:
    """Raises `MissingExtra` if one of `usings` needs the model, and that cannot be run."""

    def __init__(self, terms: Redact, fake: Fake, key: bytes, usings: Collection[str]) -> None:
        options = terms.given("kinds", "patterns", "lists", "allow", "regions")
        analyzer = Analyzer(model=(terms.model or None) if usings else None, **options)
        if usings and terms.model:
            load_model(terms.model)
        self._redactors = {"tag": Redactor(analyzer)}
        if "fake" in usings:
            self._redactors["fake"] = Redactor(analyzer, using="fake", key=key, **dict(fake))
        self._patterns = Redactor(Analyzer(model=None, **options))

    @classmethod
    def of(cls, policy: Policy, key: bytes) -> Self:
        columns = (column for table in policy.tables.values() for column in table.columns.values())
        terms = policy.redact
        if policy.uses("shift") and terms.kinds is None:
            # One true date in a text would undo the shift of all its person's dates.
            terms = terms.model_copy(update={"kinds": [k for k in SPAN_KINDS if k != "company"]})
        return cls(terms, policy.fake, key, {c.using for c in columns if c.is_redacted})

    def __call__(self, column: Column, cells: pl.Series, known: Known) -> pl.Series:
        if column.action == "blank":
            cells = blanked(cells, [*column.keep, *column.redact])
        if not column.is_redacted:
            return cells
        redacted = self._redactors[column.using](cells, known)
        if column.using == "tag":
            # With its neighbours gone, a number can look like an identifier that it did not before.
            redacted = self._patterns(redacted)
        if column.max_length and redacted.dtype == pl.String:
            return redacted.str.head(column.max_length)
        return redacted


def blanked(cells: pl.Series, kept: list[str]) -> pl.Series:
    """JSON in which only the fields `kept` have their texts and numbers."""
    texts = cells.cast(pl.String).cast(pl.Binary).to_frame("text")
    return pl.Series(_core.blank_json(texts, kept)).cast(pl.String).alias(cells.name)


def survivors(before: pl.Series, after: pl.Series, using: str = "tag") -> Counter[str]:
    """For each kind, the rows in which a search of `after` finds one.

    Fakes look like identifiers, so among those only what the same cell held `before` counts.
    """
    if using == "tag":
        found = find_identifiers(after.to_frame("text"))
        return Counter(dict(found.select("kind", "rows").iter_rows()))
    spans = _patterns().spans(after).filter(pl.col("score") >= _LIKELY)
    written = after.gather(spans["row"]).str.slice(spans["start"], spans["end"] - spans["start"])
    was_there = holds(before.cast(pl.String).gather(spans["row"]), written)
    return Counter(spans.filter(was_there).unique(["row", "kind"])["kind"].cast(pl.String))


def holds(texts: pl.Series, parts: pl.Series) -> pl.Series:
    """Whether each text has the part in its row."""
    return pl.select(pl.lit(texts).str.contains(pl.lit(parts), literal=True)).to_series()


@cache
def _patterns() -> Analyzer:
    return Analyzer(model=None, kinds=[kind for kind in KINDS_IN_TEXT if kind != "date"])
