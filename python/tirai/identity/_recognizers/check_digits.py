"""Confirms numbers with python-stdnum, which is imported only when there is one to confirm."""

from collections.abc import Callable
from importlib import import_module

import polars as pl

Confirm = Callable[[pl.Series], pl.Series]


def _bare(values: pl.Series) -> pl.Series:
    return values.str.replace_all("[^0-9A-Za-z]+", "").str.to_uppercase()


def _valid(scheme: str, bare: pl.Series) -> pl.Series:
    if bare.is_empty():
        return pl.Series(dtype=pl.Boolean)
    is_valid = import_module(f"stdnum.{scheme}").is_valid
    return pl.Series(list(map(is_valid, bare.to_list())), dtype=pl.Boolean)


def valid_as(scheme: str) -> Confirm:
    """Takes the name of a module of stdnum, such as "br.cpf"."""
    return lambda values: _valid(scheme, _bare(values))


luhn = valid_as("luhn")


def iban(values: pl.Series) -> pl.Series:
    """Only the check digits, since more countries use the format than the registry lists."""
    bare = _bare(values)
    return _valid("iso7064.mod_97_10", bare.str.slice(4) + bare.str.head(4))


def indonesian(values: pl.Series) -> pl.Series:
    """A NIK has no check digit, so a number that has a card's is more likely a card."""
    return valid_as("id.nik")(values) & ~luhn(values)


def iranian(values: pl.Series) -> pl.Series:
    """The national code of ten digits, which stdnum lacks."""
    digits = [pl.first().str.slice(at, 1).cast(pl.Int32, strict=False) for at in range(10)]
    rest = pl.sum_horizontal(digit * (10 - at) for at, digit in enumerate(digits[:9])) % 11
    holds = digits[9] == pl.when(rest < 2).then(rest).otherwise(11 - rest)
    varies = pl.first().cast(pl.Int64, strict=False) % 1_111_111_111 != 0
    return _bare(values).to_frame("code").select((holds & varies).fill_null(False)).to_series()


_BY_SHAPE: dict[str, list[Confirm]] = {
    "[0-9]{9}": [valid_as("us.ssn")],
    "[0-9]{10}": [iranian],
    "[0-9]{11}": [valid_as("br.cpf"), valid_as("de.idnr")],
    "[0-9]{12}": [valid_as("in_.aadhaar")],
    "[0-9]{16}": [valid_as("id.nik")],
    "[0-9]{17}[0-9X]": [valid_as("iso7064.mod_11_2")],
    "[0-9XYZ][0-9]{7}[A-Z]": [valid_as("es.nif")],
    "[A-Z]{5}[0-9]{4}[A-Z]": [valid_as("in_.pan")],
}


def national_id(values: pl.Series) -> pl.Series:
    """Whether each is valid in some country whose numbers have its length."""
    bare = _bare(values)
    valid = pl.repeat(False, len(bare), eager=True)
    for shape, confirms in _BY_SHAPE.items():
        rows = bare.str.contains(f"^{shape}$").arg_true()
        for confirm in confirms if len(rows) else ():
            valid = valid.scatter(rows.filter(confirm(bare.gather(rows))), True)
    return valid
