"""The function from values to fakes, for one kind, key, domain and locale."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from tirai import _core
from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.validate import check_choice, check_int
from tirai._base.wording import how_many
from tirai._columns.codes import by_value
from tirai._columns.text import unwrapped
from tirai.identity._fake.keys import replace_keys
from tirai.identity._fake.kinds import ALWAYS_DISTINCT, FAKE_KINDS, FAKE_LOCALES, recipe
from tirai.identity._operators.keys import derive, require_domain
from tirai.identity._operators.tokens import core_frames, spell_ids

_NO_LIMIT = 2**31
_IPV6_LENGTH = 38


class Settings(NamedTuple):
    """All that decides a fake. Its key is that of one kind and domain, so it can go to workers."""

    kind: str
    own_key: bytes
    locale: str
    distinct: bool
    max_length: int

    def __repr__(self) -> str:
        return f"Settings({self.kind!r})"


class Fakes:
    """Gives each cell a fake that depends on that cell alone.

    It cannot be pickled, so no saved plan holds its key.
    """

    def __init__(
        self,
        kind: str,
        *,
        key: bytes,
        domain: str,
        locale: str = "en_US",
        distinct: bool = False,
        max_length: int | None = None,
    ) -> None:
        check_choice("kind", kind, FAKE_KINDS)
        check_choice("locale", locale, FAKE_LOCALES)
        if not isinstance(distinct, bool):
            raise InvalidType(f"distinct must be True or False, not {type(distinct).__name__}.")
        most = _NO_LIMIT if max_length is None else check_int("max_length", max_length, 1)
        own_key = derive(key, "fake", f"{kind}\0{require_domain(domain)}")
        self._set_up(Settings(kind, own_key, locale, distinct or kind in ALWAYS_DISTINCT, most))

    @classmethod
    def of(cls, settings: Settings) -> "Fakes":
        fakes = cls.__new__(cls)
        fakes._set_up(settings)
        return fakes

    def _set_up(self, settings: Settings) -> None:
        self.settings = settings
        self.kind, self.distinct = settings.kind, settings.distinct
        self._core = (
            _core.FakeKeys(settings.own_key, settings.max_length)
            if self.kind == "key"
            else self._form(self.kind)
        )

    def _form(self, kind: str) -> _core.FakeForm:
        _, own_key, locale, distinct, max_length = self.settings
        form, layout, tail = recipe(kind, locale, distinct, max_length)
        return _core.FakeForm(own_key, form, layout, distinct, max_length, tail)

    @cached_property
    def _ipv6(self) -> _core.FakeForm:
        return self._form("ipv6")

    def __call__(self, values: pl.Series) -> pl.Series:
        """Checks for no collision, so it can be given any batch of a column."""
        if values.dtype == pl.Object:
            return self._each(values)  # It is refused, and could not be searched for repeats.
        return by_value(values, self._each).alias(values.name)

    def _each(self, values: pl.Series) -> pl.Series:
        if isinstance(self._core, _core.FakeKeys):
            return replace_keys(values, self._core, self.settings.max_length)
        values = unwrapped(values)
        frames = core_frames(values)
        fakes = pl.Series(self._core.fakes(frames))
        if self.kind == "ip" and self.settings.max_length >= _IPV6_LENGTH:
            is_v6 = (
                spell_ids(values)
                .cast(pl.String, strict=False)
                .str.contains(":.*:")
                .fill_null(False)
            )
            if is_v6.any():
                fakes = pl.Series(self._ipv6.fakes(frames)).zip_with(is_v6, fakes)
        return fakes

    def may_collide(self, dtype: pl.DataType) -> bool:
        """Whether the fakes must be distinct, and are not so by their construction."""
        return self.distinct and not (self.kind == "key" and dtype.is_numeric())

    def checked(self, values: pl.Series) -> pl.Series:
        """The fakes of a whole column. Raises if they must be distinct and are not."""
        fakes = self(values)
        if self.may_collide(values.dtype):
            self.require_none(count_collisions(values, fakes), values.name)
        return fakes

    def in_own_type(self, keys: pl.Series) -> pl.Series:
        """As `checked`, for an expression, whose type must be known before it is run."""
        if isinstance(keys.dtype, pl.Enum):
            raise InvalidType(f"Column {keys.name!r} is an Enum. Cast it to String first.")
        return self.checked(keys).cast(keys.dtype)

    def require_none(self, collisions: int, column: str) -> None:
        if collisions:
            raise InvalidValue(
                f"The fakes of {column!r} must be distinct, but {how_many(collisions, 'value')} "
                f"would get the fake {self.kind} of another. If that is one or two, another domain "
                "may do. Otherwise use the kind 'key', which keeps each value's shape and gives "
                "no collisions, or raise max_length if you set one."
            )


def count_collisions(values: pl.Series, fakes: pl.Series) -> int:
    """How many fewer distinct fakes there are than distinct values."""
    # Hashes are quicker to count than text, and are never more.
    hashes = np.sort(unwrapped(fakes).drop_nulls().hash().to_numpy())
    if not (repeats := np.count_nonzero(hashes[1:] == hashes[:-1])):
        return 0
    wanted = unwrapped(values).drop_nulls().n_unique()
    if wanted == len(hashes) - repeats:
        return 0
    return wanted - unwrapped(fakes).drop_nulls().n_unique()
