"""Holds some people out of a release, and then attacks both them and the others with it.

The results are for the approver. Nothing here raises or warns, whatever the cells.
"""

import itertools
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from tirai._base.errors import TiraiError
from tirai._columns.codes import index_of, within_class
from tirai._columns.frames import select_columns
from tirai._columns.text import to_text
from tirai.audit import Exposure, exposure
from tirai.release._columns import COMPARABLE
from tirai.release._grid import Grid, Mask
from tirai.release._links import Links
from tirai.release._products import DpOutput, Microdata, OutputTable
from tirai.release._samples import some_rows
from tirai.release._selection import Rows
from tirai.release._shuffle import plain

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


@dataclass(frozen=True)
class Groups:
    """Rows of a source. `members` has those that are later suppressed, as `control` would."""

    members: Mask
    control: Mask


@dataclass(frozen=True)
class Finding:
    table: str
    attack: str
    finding: str
    leaks: bool | None = None


def hold_out(tables: dict[str, Rows], links: Links, share: float) -> dict[str, Groups]:
    """A person's ID alone decides, or a row's own coin, so neighbouring exports stay neighbours.

    A control group of a fixed size would not do: one more person would displace another.
    """
    control: dict[str, Mask] = {}
    chosen = np.zeros(
        max(rows.people.count if rows.people else 0 for rows in tables.values()), bool
    )
    for name, rows in tables.items():
        if not rows.table.personal:
            continue
        if rows.table.person:
            ids = rows.source.select([rows.table.person])
            held = ids.mask(lambda part: to_text(part.to_series()).hash(0) / 2.0**64 < share)
        elif rows.people:
            held = rows.people.rows(chosen)
        else:
            random, spans = np.random.default_rng(), itertools.pairwise(rows.source.starts)
            held = np.concatenate([random.random(end - start) < share for start, end in spans])
        if rows.people:
            chosen |= rows.people.known(held)
        control[name] = rows.kept & held
        rows.keep(~held, "control")
    links.settle()
    return {name: Groups(tables[name].kept.copy(), each) for name, each in control.items()}


def attack(products: list[OutputTable], groups: dict[str, Groups]) -> Iterator[Finding]:
    for product in products:
        if product.name in groups and _columns(product):
            yield from _findings(product, groups[product.name])


def _columns(product: OutputTable) -> list[str]:
    return [name for name in product.rows.table.named(*COMPARABLE) if name in product.schema]


def _findings(product: OutputTable, groups: Groups) -> list[Finding]:
    def note(text: str) -> Finding:
        return Finding(product.name, "note", text)

    if not (groups.members.any() and groups.control.any() and product.height):
        return [note("Not attacked: nobody was held out of this table, or nobody is in it.")]
    try:
        with warnings.catch_warnings(action="ignore"):
            found = _exposure(product, groups)
    except (TiraiError, pl.exceptions.PolarsError):
        return [note("Not attacked: its cells could not be compared. `tirai audit` says why.")]
    findings = [Finding(product.name, a.name, a.summary, a.leaks) for a in found.attacks]
    if (k := product.rows.table.required_k()) > 1:
        findings.append(note(f"k = {k:,} allows linkage to succeed for up to 1 in {k:,} people."))
    if max(np.count_nonzero(groups.members), np.count_nonzero(groups.control)) > _MOST_ROWS:
        sampled = "The people come from a sample, in which it is easier to single one out."
        findings.append(note(sampled))
    if product.height > _MOST_SEARCHED:
        findings.append(note(_PARTLY_REAL if isinstance(product, Microdata) else _PARTLY_SYNTHETIC))
    # The last note is true of every attack, and the page has it once.
    return findings + [note(text) for text in found.notes[:-1]]


def _exposure(product: OutputTable, groups: Groups) -> Exposure:
    rows, table, columns = product.rows, product.rows.table, _columns(product)
    real, people = rows.listed.select(columns), rows.people or rows.repeated_person
    key, person = real.spare("k"), real.spare("w")

    def known(group: Mask) -> pl.DataFrame:
        cells = real | people.named(person) if people else real
        sample = cells.take(some_rows(group, _MOST_ROWS, people), key)
        return sample if people else sample.with_columns(sample[key].alias(person))

    members, control = known(groups.members), known(groups.control)
    terms: dict[str, Any]
    if isinstance(product, Microdata):
        cells = product.unshuffled.select(columns)
        searched = _searched(product, cells, members[key])
        released = pl.DataFrame(map(plain, cells.take(searched, key)))
        quasi = {name: table.columns[name] for name in table.named("quasi")}
        terms = {
            "key": key,
            "quasi": list(quasi) or None,
            "sensitive": table.named("sensitive"),
            "hierarchies": {name: each.levels() for name, each in quasi.items() if each.hierarchy},
        }
    else:
        released, terms = product.head(columns, _MOST_SEARCHED), _of_synthetic(product)
    return exposure(
        members,
        released,
        control,
        columns=columns,
        person=person,
        trials=_TRIALS,
        strict=False,
        **terms,
    )


def _searched(product: Microdata, cells: Grid, members: pl.Series) -> Mask:
    """All released rows or, of too many, a sample in which no small class has become smaller."""
    kept, quasi = product.rows.kept, product.rows.table.named("quasi")
    if product.height <= _MOST_SEARCHED:
        return kept
    searched = np.zeros(len(kept), bool)
    searched[members.to_numpy()] = True
    searched &= kept
    if quasi:
        labels = cells.named({str(at): name for at, name in enumerate(quasi)})
        own = labels.take(searched).unique(maintain_order=True)
        seen = np.zeros(own.height + 1, np.uint32)
        for part in labels.read(kept, "row"):
            found = index_of(own, select_columns(part, own.columns))
            wanted = np.flatnonzero((found < own.height) & (seen[found] < _OF_EACH_CLASS))
            earlier = seen[found[wanted]] + within_class(found[wanted])
            searched[part["row"].to_numpy()[wanted[earlier < _OF_EACH_CLASS]]] = True
            np.add.at(seen, found[wanted], 1)
    return searched | some_rows(kept, _MOST_SEARCHED // 2)


def _of_synthetic(product: DpOutput) -> dict[str, Any]:
    """No row is anyone's own, so there is no linkage. No scan picks a column from private cells."""
    terms = product.rows.table.synthesize
    target = [terms.target] if terms and terms.target else []
    return {"quasi": [], "sensitive": target, "delta": product.delta}
