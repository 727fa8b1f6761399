"""Chooses the quasi-identifiers of a table, by trying what k = 5 would leave of them."""

import math
import warnings

import polars as pl

from tirai._base.errors import OtherSpelling, OutOfReach
from tirai._columns.codes import factorize
from tirai._columns.frames import select_columns, spare_name
from tirai._columns.text import infer_dtype
from tirai.anonymity import anonymize
from tirai.release._starter._draft import Column, Draft, K, Quasi

AGES = ("birth_date", "birth_year", "age")
# The kinds that can be chosen, the most wanted first.
_WANTED = (*AGES, "sex", "postcode", "demographic", "region", "place")
# So many are always taken, and more up to the limit while they cost no more than this loss.
_USUAL, _MOST, _LOSS = 5, 8, 0.3
_TRIED_ROWS = 50_000


def candidates(table: Draft) -> list[Column]:
    """The columns that k can protect, the most wanted first."""
    return [column for kind in _WANTED for column in table.of_kind(kind) if _is_fit(column)]


def _is_fit(column: Column) -> bool:
    if not column.size or column.dtype == pl.Binary or misspelling(column):
        return False
    has_person = column.table.person or column.table.candidates
    if has_person or column.kind in AGES or not column.is_varied:
        return True
    # Five rows may be one person's, so nothing is taken that could be their name or number.
    is_coded = column.is_named_as_key or column.matching(r"[0-9]{6}") > 0.5
    return column.is_named_for_its_kind and (column.kind == "postcode" or not is_coded)


def misspelling(column: Column) -> str | None:
    """What would stop a release that uses the column as numbers or dates."""
    if column.kind not in (*AGES, "date"):
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            infer_dtype(column.table.frame.get_column(column.name))
    except OtherSpelling as error:
        return str(error).partition(" In a frame")[0]
    return None


def choose_quasi(table: Draft, columns: list[Column]) -> Quasi:
    sample = table.sample([*columns, *filter(None, [table.person])], _TRIED_ROWS)
    person, names = table.person.name if table.person else None, [each.name for each in columns]
    names = [name for at, name in enumerate(names) if not _recodes(sample, name, names[:at])]
    chosen = Quasi(dict.fromkeys(names[:_USUAL], 1))
    if not names or _trial(sample, chosen, person)[1] == math.inf:
        return chosen
    if columns[0].kind in AGES:
        chosen = _keeping(names[0], sample, chosen, person)
    for name in names[_USUAL : 2 * _MOST]:
        if len(chosen.weights) < _MOST:
            wider = Quasi(chosen.weights | {name: 1}, chosen.max_suppression)
            hidden, loss = _trial(sample, wider, person)
            chosen = wider if not hidden and loss <= _LOSS else chosen
    return chosen


def _recodes(sample: pl.DataFrame, name: str, others: list[str]) -> bool:
    """Whether it says the same as one of the others, as `education_num` does of `education`."""

    def count(*names: str) -> int:
        return len(factorize(map(sample.get_column, names)).sizes)

    own = count(name)
    return 2 < own <= sample.height / K and any(
        own == count(other) == count(name, other) for other in others
    )


def _keeping(age: str, sample: pl.DataFrame, usual: Quasi, person: str | None) -> Quasi:
    """The mildest terms under which some of the age is left, as in a small table it may not be."""
    for max_suppression in (usual.max_suppression, 2 * usual.max_suppression):
        for weight in (1, 2, 4, 8):
            terms = Quasi(usual.weights | {age: weight}, max_suppression)
            if age not in _trial(sample, terms, person)[0]:
                return terms
    return usual


def _trial(sample: pl.DataFrame, terms: Quasi, person: str | None) -> tuple[list[str], float]:
    """The columns of which nothing is left, and the loss.

    That is infinite if the table is too small, or has cells that only the release will report.
    """
    rows = select_columns(sample, names := list(terms.weights))
    if person:
        numbers, person = factorize([sample.get_column(person)]).group_ids, spare_name(names)
        rows = rows.with_columns(pl.Series(person, numbers))
    try:
        with warnings.catch_warnings(action="ignore"):
            found = anonymize(
                rows,
                names,
                k=K,
                person=person,
                unit=None if person else "row",
                weights=terms.weights,
                max_suppression=terms.max_suppression,
                time_limit=2,
            )
    except (OutOfReach, OtherSpelling):
        return names, math.inf
    hidden = [name for name in names if found.frame[name].n_unique() == 1 < rows[name].n_unique()]
    return hidden, found.loss
