"""Chooses the quasi-identifiers of a table, by trying what k = 5 would leave of them."""

import warnings
from dataclasses import dataclass, field, replace

import polars as pl

from tirai._base.errors import OtherSpelling, OutOfReach
from tirai._columns.codes import factorize
from tirai._columns.frames import select_columns, spare_name
from tirai._columns.text import infer_dtype
from tirai.anonymity import anonymize
from tirai.release._starter._harmless import K
from tirai.release._starter._nouns import is_named_as_key
from tirai.release._starter._draft import ScannedTable

AGES = ("birth_date", "birth_year", "age")
# The kinds that can be chosen, the most wanted first.
_WANTED = (*AGES, "sex", "postcode", "demographic", "region", "place")
# So many are always taken, and more up to the limit while they cost no more than this loss.
_USUAL, _MOST, _LOSS = 5, 8, 0.3
_TRIED_ROWS = 50_000


@dataclass(frozen=True)
class Quasi:
    columns: tuple[str, ...] = ()
    weights: dict[str, int] = field(default_factory=dict)
    max_suppression: float = 0.05


def candidates(table: ScannedTable, has_person: bool) -> list[str]:
    """The columns that k can protect, the most wanted first."""

    def is_fit(name: str) -> bool:
        seen, kind = table.profiles[name], table.kinds[name]
        if not seen.size or seen.column.dtype == pl.Binary or misspelling(table, name):
            return False
        if has_person or kind in AGES or not seen.is_varied:
            return True
        # Five rows may be one person's, so nothing is taken that could be their name or number.
        is_coded = is_named_as_key(name) or seen.matching(r"[0-9]{6}") > 0.5
        return table.is_named_for_its_kind(name) and (kind == "postcode" or not is_coded)

    found = filter(is_fit, table.of_kind(*_WANTED))
    return sorted(found, key=lambda name: _WANTED.index(table.kinds[name]))


def misspelling(table: ScannedTable, name: str) -> str | None:
    """What would stop a release that uses the column as numbers or dates."""
    if table.kinds[name] not in (*AGES, "date"):
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            infer_dtype(table.frame.get_column(name))
    except OtherSpelling as error:
        return str(error).partition(" In a frame")[0]
    return None


def choose_quasi(table: ScannedTable, names: list[str], person: str | None) -> Quasi:
    sample = table.sample([*names, *filter(None, [person])], _TRIED_ROWS)
    names = [name for at, name in enumerate(names) if not _recodes(sample, name, names[:at])]
    chosen = Quasi(tuple(names[:_USUAL]))
    if not names or _trial(sample, chosen, person) is None:
        return chosen
    if table.kinds[names[0]] in AGES:
        chosen = _keeping(names[0], sample, chosen, person)
    for name in names[_USUAL : 2 * _MOST]:
        wider = replace(chosen, columns=(*chosen.columns, name))
        found = _trial(sample, wider, person) if len(wider.columns) <= _MOST else None
        if found and not found.hidden and found.loss <= _LOSS:
            chosen = wider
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
            terms = Quasi(usual.columns, {age: weight} if weight > 1 else {}, max_suppression)
            if (found := _trial(sample, terms, person)) and age not in found.hidden:
                return terms
    return usual


@dataclass(frozen=True)
class _Outcome:
    hidden: list[str]
    loss: float


def _trial(sample: pl.DataFrame, terms: Quasi, person: str | None) -> _Outcome | None:
    """`None` if the table is too small, or has cells that only the release itself will report."""
    rows = select_columns(sample, terms.columns)
    if person:
        numbers, person = factorize([sample.get_column(person)]).group_ids, spare_name(rows.columns)
        rows = rows.with_columns(pl.Series(person, numbers))
    try:
        with warnings.catch_warnings(action="ignore"):
            result = anonymize(
                rows,
                terms.columns,
                k=K,
                person=person,
                unit=None if person else "row",
                weights=terms.weights,
                max_suppression=terms.max_suppression,
                time_limit=2,
            )
    except (OutOfReach, OtherSpelling):
        return None
    hidden = [
        name
        for name in terms.columns
        if result.frame.get_column(name).n_unique() == 1 < rows.get_column(name).n_unique()
    ]
    return _Outcome(hidden, result.loss)
