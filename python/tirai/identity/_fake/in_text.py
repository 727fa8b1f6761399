"""The fakes of spans, which agree with those of the columns beside the text."""

from functools import partial

import polars as pl

from tirai.identity._fake.fakes import Fakes
from tirai.identity._recognizers.own_values import Known
from tirai.identity._scan.fake_kinds import fake_kind

# The kind of fake value for each kind of span. The other spans get a tag.
_FAKE_KINDS = {
    **{kind: kind for kind in ("name", "email", "phone", "national_id", "card", "ip", "url")},
    **{"place": "city", "address": "street", "postcode": "postcode", "company": "company"},
    **{"account": "iban", "secret": "token", "key": "key", "device": "key", "vehicle": "key"},
}
_FIRST_WORD, _LAST_WORD = r"^([^\s,]+)", r"([^\s,]+)$"


class SpanFakes:
    """It cannot be pickled, so no saved plan holds its key."""

    def __init__(self, *, key: bytes, domain: str, locale: str) -> None:
        self._make = partial(Fakes, key=key, domain=domain, locale=locale)
        # This checks the arguments.
        self._fakes = {"key": self._make("key")}

    def __call__(
        self, values: pl.Series, spans: pl.DataFrame, known: Known, tags: pl.Series
    ) -> pl.Series:
        """A fake for the value of each span, or else its tag."""
        kinds = spans["kind"].cast(pl.String).replace_strict(_FAKE_KINDS, default=None)
        is_no_iban = (kinds == "iban").fill_null(False) & ~values.str.contains(r"^\pL{2}\d\d")
        kinds = kinds.set(is_no_iban, "key")
        for kind in kinds.drop_nulls().unique():
            at = (kinds == kind).arg_true()
            some = values.gather(at)
            fakes = self._of(kind, some)
            if kind == "name" and (names := [cells for of, cells in known if of == "name"]):
                rows = spans["row"].gather(at)
                fakes = self._own_names(some, [n.gather(rows) for n in names]).fill_null(fakes)
            tags = tags.scatter(at, fakes)
        return tags

    def _of(self, kind: str, values: pl.Series) -> pl.Series:
        if kind not in self._fakes:
            self._fakes[kind] = self._make(kind)
        return self._fakes[kind](values)

    def _own_names(self, values: pl.Series, columns: list[pl.Series]) -> pl.Series:
        """For a value that is the row's own name or an end of it, the fake that its column gets."""
        pairs = []
        for cells in columns:
            # The heading alone tells a first name from a last, so no other row has a say.
            kind = fake_kind(cells.clear(), "name") or "name"
            text = cells.alias("").cast(pl.String)
            pairs.append((pl.lit(text).str.to_lowercase(), pl.lit(self._of(kind, text))))
        pairs += [
            (real.str.extract(word), fake.str.extract(word))
            for word in (_FIRST_WORD, _LAST_WORD)
            for real, fake in pairs
        ]

        def own(part: pl.Expr) -> pl.Expr:
            return pl.coalesce(pl.when(part == real).then(fake) for real, fake in pairs)

        value = pl.lit(values).str.to_lowercase()
        first, last = (own(value.str.extract(word)) for word in (_FIRST_WORD, _LAST_WORD))
        fake = pl.coalesce(own(value), first + value.str.extract("(,? )") + last)
        return pl.select(pl.when(fake.str.to_lowercase() != value).then(fake)).to_series()
