"""Draws all tables of a batch of people, and gives their rows keys that join."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl

from tirai._columns.codes import factorize, index_of
from tirai._columns.frames import frame_from_series, select_columns
from tirai._relational.tables import Link
from tirai.synth._column import Mask
from tirai.synth._linked.bounds import points_of
from tirai.synth._linked.features import Families, Level, Rows
from tirai.synth._linked.key_types import as_type
from tirai.synth._linked.keys import Keys, LookUp, make_key
from tirai.synth._linked.node import Node, draw_children, draw_people


def children_of(parents: Level, count: str) -> Rows:
    return parents.frame[count].fill_null(0).to_numpy()


class _Drawn(NamedTuple):
    """The rows of a node, of which those that are `kept` are in the copy."""

    node: Node
    level: Level
    kept: Mask
    # The least depth that each row's keys lead up to. It is 0 for all but the rows of nobody.
    tops: Rows


@dataclass(eq=False)
class Generator:
    """Draws batch after batch, and numbers the keys of each on from those before it."""

    nodes: Sequence[Node]
    keys: Mapping[str, Keys]
    dtypes: Mapping[str, pl.Schema]
    public: Mapping[str, pl.DataFrame]
    # For some tables, the rows of nobody that there are for each person.
    keyless: Mapping[str, float]
    random: np.random.Generator
    _people: int = 0
    _rows: Counter[str] = field(default_factory=Counter)

    def batch(self, people: int) -> dict[str, pl.DataFrame]:
        """The private tables."""
        drawn: list[_Drawn] = []
        for node in self.nodes:
            if node.parent is None:
                level = draw_people(node, people, self._people, self.random)
                tops: Rows = np.zeros(people, np.uint8)
            else:
                level, tops = self._children(node, drawn, people)
            rows = _Drawn(node, level, np.ones(len(level.people), bool), tops)
            # Where a person has many rows of their own table, the root is in no table.
            if node.link or not self.keys[node.table].links:
                self._add_keys(rows, drawn)
            drawn.append(rows)
        self._people += people
        return {name: self._table(name, drawn) for name in self.keys}

    def _of_table(self, name: str, drawn: Sequence[_Drawn]) -> list[_Drawn]:
        is_root = not self.keys[name].links
        return [each for each in drawn if each.node.table == name and (each.node.link or is_root)]

    def _children(self, node: Node, drawn: list[_Drawn], people: int) -> tuple[Level, Rows]:
        assert node.parent is not None
        parent = drawn[node.parent]
        families = Families.of(parent.level, children_of(parent.level, node.count) * parent.kept)
        if node.table in self.keyless and not self._of_table(node.table, drawn):
            wanted = int(people * self.keyless[node.table] + self.random.random())
            families = self._with_keyless(families, wanted)
        level = draw_children(node, families, self.random)
        assert level.families
        tops = parent.tops[level.families.owners]
        tops[len(tops) - level.families.keyless :] = level.depth
        return level, level.families.spread(tops)

    def _with_keyless(self, families: Families, rows: int) -> Families:
        """Adds families like the others, with about so many `rows` in all."""
        if not families.height:
            return families
        like = self.random.choice(
            len(families.sizes), rows * len(families.sizes) // families.height
        )
        owners, sizes = (np.append(x, x[like]) for x in (families.owners, families.sizes))
        return Families(families.parent, owners, sizes, len(like))

    def _add_keys(self, rows: _Drawn, drawn: Sequence[_Drawn]) -> None:
        node, level = rows.node, rows.level
        keys, dtypes, height = self.keys[node.table], self.dtypes[node.table], len(level.people)
        cells = {each.name: each for each in level.frame}
        people = pl.Series(level.people + self._people + 1)
        per_person = node.link is not None and node.link.parent == node.table
        if per_person:
            cells |= {name: level.cells(0, name) for name in drawn[0].level.frame.columns}
        for link in keys.links:
            if link.parent == node.table:
                made = make_key(keys, link.columns[0], dtypes[link.columns[0]], people)
                found = [made.set(pl.Series(rows.tops > 0), None)]
            else:
                found = self._referred(link, rows, drawn)
            for name, each in zip(link.columns, found, strict=True):
                # Keys may share a column, which is filled if any of them is.
                own = as_type(each, dtypes[name])
                cells[name] = cells[name].fill_null(own) if name in cells else own
        first = self._rows[node.table] + 1
        for name, kind in (each for each in keys.made.items() if each[0] not in cells):
            numbers = pl.int_range(first, first + height, eager=True)
            if name in keys.numbered and level.families:
                numbers = pl.Series(level.families.positions + 1)
            cells[name] = make_key(
                keys, name, dtypes[name], people if per_person and kind != "key" else numbers
            )
        self._rows[node.table] += height
        for look_up in keys.look_ups:
            rows.kept[:] &= self._look_up(look_up, cells, dtypes, keys.order)
        level.frame = frame_from_series(each.alias(name) for name, each in cells.items())
        self._drop_excess(rows, self._of_table(node.table, drawn))

    def _referred(self, link: Link, rows: _Drawn, drawn: Sequence[_Drawn]) -> list[pl.Series]:
        """The keys of the rows that `link` refers to: above these, beside them, or none."""
        node, at = rows.node, rows.node.parent
        links = self.keys[node.table].links
        assert node.link
        if links.index(link) < links.index(node.link):
            return [pl.repeat(None, len(rows.kept), eager=True) for _ in link.keys]
        while at is not None and drawn[at].node.table != link.parent:
            at = drawn[at].node.parent
        if at is None:
            return self._pick(link, rows, self._of_table(link.parent, drawn))
        depth = drawn[at].level.depth
        found, cut = [rows.level.cells(depth, key) for key in link.keys], rows.tops > depth
        return [each.set(pl.Series(cut), None) for each in found] if cut.any() else found

    def _pick(self, link: Link, rows: _Drawn, others: Sequence[_Drawn]) -> list[pl.Series]:
        """Each row refers to a random one of its person's `others`. Without any it is left out."""
        usable = [each.kept & (each.tops == 0) for each in others]
        pairs = list(zip(others, usable, strict=True))
        keys = pl.concat(select_columns(e.level.frame, link.keys).filter(u) for e, u in pairs)
        owners = np.concatenate([each.level.people[own] for each, own in pairs])
        order, people = np.argsort(owners, kind="stable"), rows.level.people
        starts, ends = (np.searchsorted(owners[order], people, side) for side in ("left", "right"))
        wanted = rows.level.frame[dict(rows.node.picks)[link]].fill_null(False).to_numpy()
        wanted = wanted & (rows.tops == 0)
        rows.kept[:] &= ~wanted | (ends > starts)
        places = starts + (self.random.random(len(people)) * (ends - starts)).astype(np.int64)
        taken = pl.Series(places).set(pl.Series(~wanted | (ends == starts)), None)
        return [each.gather(order).gather(taken) for each in keys]

    def _look_up(
        self, look_up: LookUp, cells: dict[str, pl.Series], dtypes: pl.Schema, order: str | None
    ) -> Mask | bool:
        """Puts the public values in `cells`. Gives the rows that refer to a public one, or none."""
        link, free = look_up
        if free:
            options, numbers = look_up.options(self.public), cells[free[0]]
            for name in free:
                cells[name] = as_type(options[name], dtypes[name]).gather(numbers)
        if not (fixed := [name for name in link.columns if name not in free]):
            return True
        table, pairs = self.public[link.parent], zip(link.columns, link.keys, strict=True)
        known = frame_from_series(as_type(table[k], dtypes[c]).alias(c) for c, k in pairs)
        if (known := known.drop_nulls().unique(maintain_order=True).sort(fixed)).is_empty():
            return False
        if order in fixed:
            times = known[order].unique().sort()
            before = np.searchsorted(points_of(times), points_of(cells[order]), "right") - 1
            cells[order] = times.gather(before.clip(0)).set(cells[order].is_null(), None)
        own = frame_from_series(cells[name].alias(name) for name in link.columns)
        is_blank = own.select(pl.any_horizontal(pl.all().is_null())).to_series().to_numpy()
        astray = (index_of(known, own) == known.height) & ~is_blank
        # A row that refers to nothing gets other free values, of a row that has its fixed ones.
        _, starts, sizes = factorize(select_columns(known, fixed))
        group = index_of(select_columns(known, fixed)[starts], select_columns(own, fixed))
        found = group < len(starts)
        group = group.clip(max=len(starts) - 1)
        places = starts[group] + (self.random.random(own.height) * sizes[group]).astype(np.int64)
        for name in free:
            cells[name] = known[name].gather(places).zip_with(pl.Series(astray), cells[name])
        kept: Mask = found | ~astray
        return kept

    def _drop_excess(self, rows: _Drawn, earlier: Sequence[_Drawn]) -> None:
        """Leaves out the rows that repeat a unique key, or are more than a person may have."""
        keys, height = self.keys[rows.node.table], len(rows.kept)
        for key in keys.distinct:
            frames = [select_columns(each.level.frame, key) for each in (*earlier, rows)]
            new = factorize(pl.concat(frames)).firsts()
            rows.kept[:] &= new[len(new) - height :] | (rows.tops > 0)
        if keys.max_rows and (rows.level.depth > 1 or earlier):
            own = [
                pl.Series(e.level.people).set(pl.Series(~e.kept | (e.tops > 0)), None)
                for e in (*earlier, rows)
            ]
            people = pl.concat(each.cast(pl.Int64) for each in own).to_frame("person")
            turns = people.select(pl.col("person").cum_count().over("person")).to_series()
            rows.kept[:] &= turns.tail(height).to_numpy() <= keys.max_rows

    def _table(self, name: str, drawn: Sequence[_Drawn]) -> pl.DataFrame:
        own = self._of_table(name, drawn)
        order, links = self.keys[name].order, self.keys[name].links
        table = pl.concat(select_columns(each.level.frame, self.dtypes[name]) for each in own)
        kept = np.concatenate([each.kept for each in own])
        if order and (len(links) > 1 or len(own) > 1 or table[order].has_nulls()):
            # Rows that have several parents are in order under each of them.
            by = pl.DataFrame(
                {
                    "nobody": np.concatenate([each.tops > 0 for each in own]),
                    "person": np.concatenate([each.level.people for each in own]),
                    "time": table[order],
                }
            )
            places = by.select(
                pl.arg_sort_by(by.columns, nulls_last=True, maintain_order=True)
            ).to_series()
            table, kept = table[places], kept[places.to_numpy()]
        return table if kept.all() else table.filter(kept)
