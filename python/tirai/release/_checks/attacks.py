"""Holds some people out of a release, and then attacks both them and the others with it.

The results are for the approver. Nothing here raises or warns, whatever the cells.
"""

import secrets
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from tirai._base.errors import TiraiError
from tirai._base.progress import progress
from tirai._base.redaction import POLARS_ERRORS
from tirai._columns.frames import spare_name
from tirai._columns.text import to_text
from tirai._engine.table import PartitionedTable, partition_seed
from tirai._relational.links import Cascade
from tirai._relational.table import DROP_REASON, KEPT, PERSON, ROW_ID, pick
from tirai.anonymity import BLANKING
from tirai.release._policy.columns import COMPARABLE
from tirai.release._steps.products import DpOutput, Microdata, OutputTable, without_dictionary
from tirai.release._steps.read import apply_changes
from tirai.release._steps.rows import Rows

if TYPE_CHECKING:
    from tirai.audit import Exposure

_TRIALS = 2000
_MOST_ROWS = 100_000
# A larger release is searched in a sample, which has so many rows of each attacked person's class.
_MOST_SEARCHED, _OF_EACH_CLASS = 2_000_000, 20
_PARTLY_REAL = (
    "The release was searched in a sample, which holds the attacked people's own rows, and at "
    f"least {_OF_EACH_CLASS} rows or all of each one's class. They hide less well in it than in "
    "the whole."
)
_PARTLY_SYNTHETIC = (
    f"Only the first {_MOST_SEARCHED:,} synthetic rows were searched. The rest may show more."
)
_CONTROL = pl.col(DROP_REASON) == "control"


@dataclass(frozen=True)
class Finding:
    table: str
    attack: str
    finding: str
    leaks: bool | None = None


@progress("Holding people out")
def hold_out(tables: dict[str, Rows], cascade: Cascade, share: float) -> dict[str, pl.Expr]:
    """Drops the control group from each personal table, and gives the rows that are members.

    Those include the rows that are later suppressed, as some of the control group would be.
    """
    personal = [rows for rows in tables.values() if rows.table.personal]
    for rows in personal:
        rows.drop("control", _held_out(rows, share))
    cascade.settle()
    reasons = {rows.name: rows.add("attacks", rows.read({"": DROP_REASON})) for rows in personal}
    return {name: pl.col(stored[""]).is_null() for name, stored in reasons.items()}


def _held_out(rows: Rows, share: float) -> PartitionedTable:
    """A person's ID alone decides, or a row's own coin, so neighbouring exports stay neighbours.

    A control group of a fixed size would not do: one more person would displace another.
    """
    if rows.person:
        known = None if rows.table.person else pl.col(rows.person).is_not_null()
        people = rows.read({ROW_ID: ROW_ID, PERSON: rows.person}, known)
        return people.map(lambda part: part.filter(to_text(part[PERSON]).hash(0) / 2.0**64 < share))
    key = secrets.token_bytes(32)

    def toss_coins(number: int, part: pl.DataFrame) -> pl.DataFrame:
        rng = np.random.default_rng(int.from_bytes(partition_seed(key, number)))
        return part.filter(rng.random(part.height) < share)

    return rows.read({ROW_ID: ROW_ID}).map_numbered(toss_coins)


def attack(products: list[OutputTable], members: dict[str, pl.Expr]) -> Iterator[Finding]:
    for product in products:
        columns = [name for name in product.rows.table.named(*COMPARABLE) if name in product.schema]
        if product.name in members and columns:
            yield from _findings(product, columns, members[product.name])


def _findings(product: OutputTable, columns: list[str], members: pl.Expr) -> list[Finding]:
    def note(text: str) -> Finding:
        return Finding(product.name, "note", text)

    sizes = [product.rows.count(group) for group in (members, _CONTROL)]
    if not (all(sizes) and product.height):
        return [note("Not attacked: nobody was held out of this table, or nobody is in it.")]
    try:
        with warnings.catch_warnings(action="ignore"):
            found = _exposure(product, columns, members)
    except (TiraiError, *POLARS_ERRORS):
        return [note("Not attacked: its cells could not be compared. `tirai audit` says why.")]
    findings = [Finding(product.name, a.name, a.summary, a.leaks) for a in found.attacks]
    if (k := product.rows.table.required_k()) > 1:
        findings.append(note(f"k = {k:,} allows linkage to succeed for up to 1 in {k:,} people."))
    if max(sizes) > _MOST_ROWS:
        sampled = "The people come from a sample, in which it is easier to single one out."
        findings.append(note(sampled))
    if product.height > _MOST_SEARCHED:
        findings.append(note(_PARTLY_REAL if isinstance(product, Microdata) else _PARTLY_SYNTHETIC))
    # The last note is true of every attack, and the page has it once.
    return findings + [note(text) for text in found.notes[:-1]]


def _exposure(product: OutputTable, columns: list[str], members: pl.Expr) -> "Exposure":
    from tirai.audit import exposure
    from tirai.release._private import declared_types

    rows, table = product.rows, product.rows.table
    person = PERSON if rows.is_linked else rows.repeated_person
    key, whose = spare_name(columns, "k"), spare_name(columns, "w")

    def known(group: pl.Expr) -> pl.DataFrame:
        cells = pick(rows.listed, columns) | {whose: person or ROW_ID}
        sample = rows.take(cells, rows.sample(group, _MOST_ROWS, by_person=bool(person)), key)
        # The rows without a person count as one person's, since an attack takes no null there.
        sample = sample.with_columns(("#" + to_text(sample[whose])).fill_null("").alias(whose))
        return apply_changes(declared_types(table), sample) if table.private else sample

    inside, outside = known(members), known(_CONTROL)
    run = partial(exposure, columns=columns, person=whose, trials=_TRIALS, strict=False)
    if isinstance(product, DpOutput):
        # No row is anyone's own, so there is no linkage. No scan picks a column from private cells.
        target = [table.synthesize.target] if table.synthesize and table.synthesize.target else []
        released = product.head(columns, _MOST_SEARCHED)
        return run(inside, released, outside, quasi=[], sensitive=target, delta=product.delta)
    searched = rows.take(pick(product.columns, columns), _searched(product, inside[key]), key)
    released, quasi = pl.DataFrame(map(without_dictionary, searched)), table.named("quasi")
    levels = {name: table.columns[name].levels() for name in quasi if table.columns[name].hierarchy}
    if table.anonymize and table.anonymize.method == "cells":
        levels = dict.fromkeys(quasi, BLANKING)
    run = partial(run, quasi=quasi or None, sensitive=table.named("sensitive"), hierarchies=levels)
    return run(inside, released, outside, key=key)


def _searched(product: Microdata, members: pl.Series) -> pl.Expr:
    """All released rows or, of too many, a sample in which no small class has become smaller."""
    rows, quasi = product.rows, product.rows.table.named("quasi")
    if product.height <= _MOST_SEARCHED:
        return KEPT
    searched = KEPT & pl.col(ROW_ID).is_in(members.implode())
    if quasi:
        labels = {str(at): product.columns[name] for at, name in enumerate(quasi)}
        classes = rows.take(labels, searched, ROW_ID).drop(ROW_ID).unique()

        def first_of_each(part: pl.DataFrame) -> pl.DataFrame:
            found = part.join(classes, list(labels), "semi", nulls_equal=True)
            return found.filter(pl.col(ROW_ID).rank().over(list(labels)) <= _OF_EACH_CLASS)

        classmates = rows.read(labels | {ROW_ID: ROW_ID}, KEPT).fold(
            first_of_each, lambda ours, theirs: first_of_each(pl.concat([ours, theirs]))
        )
        searched |= pl.col(ROW_ID).is_in(classmates[ROW_ID].implode())
    return searched | rows.sample(KEPT, _MOST_SEARCHED // 2)
