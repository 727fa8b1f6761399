"""How a file is written. Each field is a flag of every command, and a key of a policy."""

from dataclasses import dataclass
from typing import ClassVar

from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.validate import check_choice, check_int
from tirai._io.spelling import check_date_formats, has_short_year


@dataclass(frozen=True)
class Options:
    separator: str | None = None
    quote: str = '"'
    encoding: str = "utf-8"
    skip_lines: int = 0
    header: bool = False
    sheet: str | None = None
    null: tuple[str, ...] = ()
    decimal: str | None = None
    thousands: str | None = None
    date_format: tuple[str, ...] = ()
    first_year: int | None = None
    private: ClassVar[bool] = False

    def __post_init__(self) -> None:
        for name in ("null", "date_format"):
            given = getattr(self, name)
            listed = tuple(given) if isinstance(given, list | tuple) else (given,)
            if not all(isinstance(each, str) for each in listed):
                raise InvalidType(f"{name} must be text, or a list of texts.")
            object.__setattr__(self, name, listed)
        if self.separator == "\\t":
            object.__setattr__(self, "separator", "\t")
        if self.separator is not None and not _is_mark(self.separator):
            raise InvalidValue(f"--separator must be one character, not {self.separator!r}.")
        if self.quote == self.separator or not (self.quote == "" or _is_mark(self.quote)):
            raise InvalidValue("--quote must be one character other than the separator, or ''.")
        try:
            "".encode(self.encoding)
        except (LookupError, TypeError, ValueError):
            raise InvalidValue(
                f"--encoding must be a name such as cp1252 or utf-16, not {self.encoding!r}."
            ) from None
        check_int("--skip-lines", self.skip_lines, 0)
        if self.decimal is not None:
            check_choice("--decimal", self.decimal, (".", ","))
        if self.thousands is not None:
            check_choice("--thousands", self.thousands, (",", ".", " ", "'"))
            if self.thousands == (self.decimal or "."):
                raise InvalidValue("--thousands must differ from --decimal, whose default is '.'.")
        check_date_formats(self.date_format)
        if self.first_year is not None:
            check_int("--first-year", self.first_year, 1000, 9900)

    @property
    def leaves_century_open(self) -> bool:
        """Whether a date format has a two-digit year, and `first_year` does not say its century."""
        return self.first_year is None and any(map(has_short_year, self.date_format))


class PrivateOptions(Options):
    """Those of a file that is read under DP, where no row may decide on an error or a warning."""

    private = True


def _is_mark(text: object) -> bool:
    return isinstance(text, str) and len(text) == 1 and text.isascii() and text not in "\r\n"
