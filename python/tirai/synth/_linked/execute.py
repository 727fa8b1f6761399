"""Runs a plan: reads the tables, charges the budget, and fits each branch under its parent's."""

import secrets
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from tirai._base.arrays import Floats
from tirai._base.validate import listing
from tirai._base.warn import warn
from tirai._columns.frames import select_columns
from tirai._columns.text import is_text
from tirai._dp.randomness import rng_seeds
from tirai._dp.share import BudgetShare
from tirai._engine.create import from_frame
from tirai._relational.ownership import is_blank, key_types, person_column
from tirai._relational.tables import Link, declaration_of
from tirai.accounting import Budget, spend
from tirai.synth import _points
from tirai.synth._execute import report_text
from tirai.synth._linked.bounds import points_of
from tirai.synth._linked.features import Families, Level
from tirai.synth._linked.fit_node import (
    CHILD_COLUMN,
    TIMELINE,
    Fitting,
    Source,
    fit_children,
    fit_root,
)
from tirai.synth._linked.generate import children_of
from tirai.synth._linked.model import LinkedModel
from tirai.synth._linked.node import Node, draw_children, draw_people
from tirai.synth._linked.plan import LinkedPlan
from tirai.synth._linked.private import (
    Branch,
    arrange,
    luck_of,
    prune,
    repeats,
    sample_people,
    store,
)
from tirai.synth._linked.weights import PERSON
from tirai.synth._schema import Categories, Range
from tirai.synth._text_types.reading import TypedTable, read_types

_FOR_SAMPLING, _FOR_CONSTANTS = 0.01, 0.03
# The regressions are fitted on about so many synthetic people, and on fewer if they have many rows.
_FEWEST_PEOPLE, _MOST_PEOPLE, _USUAL_ROWS, _MOST_ROWS = 2000, 40_000, 90_000, 1_000_000
# By default no more people are sampled than this, where their count is lost in the noise.
_UNKNOWN_PEOPLE = 1000
# A table with fewer rows for each person has probably lost them to its keys.
_HARDLY_ANY = 0.005


def execute_linked(plan: LinkedPlan, budget: Budget | None, seed: int | None = None) -> LinkedModel:
    """Reads each table once, charges `plan.charge` to the budget, and only then draws noise."""
    share = BudgetShare.of(plan.charge, 1, rng_seeds(seed, budget))
    stored = store(plan)
    spend(budget, plan.charge, "person")
    # No cell may decide whether NumPy warns.
    with np.errstate(all="ignore"):
        least_noise = share.sigma()
        sample = sample_people(plan, stored, share.take(_FOR_SAMPLING), least_noise)
        del stored
        typed = _read_types(plan, sample.frames, share, budget)
        branches = prune(arrange(plan, sample.frames), share)
        sample.frames.clear()
        key = next(share.seeds)
        random = np.random.default_rng(int.from_bytes(key or secrets.token_bytes(32)))
        luck = luck_of(branches[0].frame[person_column(plan.tables)], share)
        tree = _Tree(plan, branches, typed, luck, random)
        tree.fit(share, least_noise)

    people = tree.people / sample.rate
    if tree.people < 3 * tree.sigma:
        people = min(people, _UNKNOWN_PEOPLE)
    _warn_of_little_learned(plan, tree, people)
    return LinkedModel(
        float(plan.charge.epsilon),
        float(plan.charge.delta),
        round(people),
        tuple(tree.sparse),
        declaration_of(plan.tables),
        _types_of_copy(plan, typed),
        plan.public,
        {name: table.keys for name, table in plan.private.items()},
        tree.nodes,
        {name: min(count / people, PERSON) for name, count in sample.keyless.items() if count},
        tree.cells,
        _seeded=random if key else None,
    )


def _read_types(
    plan: LinkedPlan, frames: dict[str, pl.DataFrame], share: BudgetShare, budget: Budget | None
) -> dict[str, TypedTable]:
    """Gives the `frames` that are text their types, by the vote of one row of each person."""
    person, typed = person_column(plan.tables), {}
    columns = sum(len(table.dtypes) for table in plan.private.values())
    for name, table in plan.private.items():
        if table.text and table.text.parsed:
            frame = frames[name]
            luck = pl.lit(pl.Series(luck_of(frame[person], share)))
            turn = (luck * pl.len().over(person)).floor()
            voters = frame.filter(pl.int_range(pl.len()).over(person) == turn)
            voters = select_columns(voters, table.dtypes)
            typed[name] = found = read_types(table.text, from_frame(voters), columns, share)
            frames[name] = found.read(frame)
            if share.pure and (
                text := [n for n in table.text.parsed if found.dtypes[n] == pl.String]
            ):
                report_text(text, budget)
    return typed


def _types_of_copy(plan: LinkedPlan, typed: Mapping[str, TypedTable]) -> dict[str, pl.Schema]:
    """A foreign key that is text takes the type in which the text of its parent was read."""
    dtypes = {n: plan.dtypes(n, typed[n].dtypes if n in typed else None) for n in plan.tables}
    for link in (link for table in plan.private.values() for link in table.keys.links):
        own, above = dtypes[link.child], dtypes[link.parent]
        for column, key, given in zip(
            link.columns, link.keys, key_types(plan.tables, link), strict=True
        ):
            if is_text(own[column]) and above[key] != given:
                own[column] = above[key]
    return dtypes


@dataclass(eq=False)
class _Tree:
    """The branches, and what has been fitted of them so far."""

    plan: LinkedPlan
    branches: list[Branch]
    typed: Mapping[str, TypedTable]
    luck: Floats
    random: np.random.Generator
    nodes: list[Node] = field(default_factory=list)
    sparse: list[str] = field(default_factory=list)
    # The noisy count of the people in the sample, its noise, and that of a column's counts.
    people: float = 0
    sigma: float = 0
    column_sigma: float = 0
    # An estimate of a person's cells in all tables.
    cells: float = 1
    # For each table, the synthetic rows that a person has on average.
    rows: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))

    def fit(self, share: BudgetShare, least_noise: float) -> None:
        constant = self._constant_columns(share)
        real, synthetic, covered = list[Level](), list[Level](), list[int]()
        jobs: list[Fitting] = []
        for at in range(len(self.branches)):
            jobs.append(self._job(at, constant, real))
            real.append(jobs[-1].real)
        for job, own in zip(jobs, share.split(*self._weights(jobs)), strict=True):
            if (parent := job.node.parent) is None:
                node = self._fit_root(job, own)
                people = int(np.clip(8 * self.people / least_noise, _FEWEST_PEOPLE, _MOST_PEOPLE))
                level = draw_people(node, people, 0, self.random)
            else:
                families, people = _some(synthetic[parent], job.node.count, covered[parent])
                job.sources = list(self._sources(parent, jobs, synthetic))
                node, sparse = fit_children(
                    job, families, self.random.random(people), self.people, own
                )
                self.sparse += [f"{node.table}.{name}" for name in sparse if name in job.own]
                level = draw_children(node, families, self.random)
            self.nodes.append(node)
            synthetic.append(level)
            covered.append(people)
            self.rows[node.table] += len(level.people) / people
            self.cells += len(level.people) * (len(node.columns) + 2) / people
        self.sparse = list(dict.fromkeys(self.sparse))

    def _fit_root(self, job: Fitting, share: BudgetShare) -> Node:
        if not job.domains:
            noisy = share.measure(np.array([len(job.real.people)]))
            self.people, self.sigma = max(float(noisy.counts[0]), 1), noisy.sigma
            return job.node
        node, table = fit_root(job, share)
        self.people, self.sigma = table.rows, table.rows_sigma
        self.column_sigma = max(noisy.sigma for noisy in table.one_way)
        self.sparse += [f"{node.table}.{name}" for name in table.sparse if name in job.own]
        return node

    def _domains(self, table: str) -> dict[str, Categories | Range]:
        own = self.plan.private[table]
        return own.domains(self.typed[table].dtypes if table in self.typed else own.dtypes, False)

    def _constant_columns(self, share: BudgetShare) -> list[str]:
        """The columns of the person's table that go to the root: those that hardly ever change."""
        root = self.branches[0].table
        keys, names = self.plan.private[root].keys, list(self._domains(root))
        if not keys.links or not (names := [name for name in names if name != keys.order]):
            return names
        rows = self.branches[1]
        later = np.diff(rows.people, prepend=-1) == 0
        changes = [later, *(later & ~same for same in repeats(rows.frame, names).values())]
        exact = np.array([np.count_nonzero(np.bincount(rows.people, each)) for each in changes])
        noisy = share.take(_FOR_CONSTANTS).measure(exact, len(exact))
        (several, *changed), noise = noisy.counts, noisy.tail(0.005)
        allowed = noise + 0.002 * several if several > 4 * noise else -np.inf
        return [name for name, count in zip(names, changed, strict=True) if count < allowed]

    def _job(self, at: int, constant: list[str], real: list[Level]) -> Fitting:
        """The model's own columns have names that no table has."""
        branch, spare = self.branches[at], person_column(self.plan.tables)
        keys = self.plan.private[branch.table].keys
        is_first = branch.table == self.branches[0].table
        domains = self._domains(branch.table)
        domains = {n: d for n, d in domains.items() if not is_first or (n in constant) == (at == 0)}
        own, order, added = list(domains), keys.order if at else None, dict[str, pl.Series]()
        parent = self.branches.index(branch.parent) if branch.parent else None
        node = Node(branch.table, branch.link, parent, f"{spare} rows {at}", [], [], {})
        if order and (dtype := branch.frame[order].dtype) == pl.Datetime:
            node = replace(node, hour=f"{spare} hour")
            hours = (
                np.floor(points_of(branch.frame[order]) / (_points.ticks_a_day(dtype) // 24)) % 24
            )
            added[f"{spare} hour"] = pl.Series(hours, nan_to_null=True).cast(pl.Int64)
            domains[f"{spare} hour"] = Range((0, 23), declared=True)
        for link in self._picked(branch):
            node.picks.append((link, name := f"{spare} key {len(node.picks)}"))
            added[name] = ~is_blank(branch.frame, link.columns)
            domains[name] = Categories(pl.Series([False, True]))
        counts = []
        for number, child in enumerate(self.branches):
            if child.parent is branch and child.link:
                below = self.plan.private[child.table].keys
                is_one = any(set(key) <= set(child.link.columns) for key in below.distinct)
                limits = int(child.table == branch.table), 1 if is_one else below.max_rows or PERSON
                counts.append(name := f"{spare} rows {number}")
                added[name], domains[name] = pl.Series(child.sizes), Range(limits, declared=is_one)
        frame = branch.frame.with_columns(cells.alias(name) for name, cells in added.items())
        families = None if parent is None else Families.of(real[parent], branch.sizes)
        rows, typed = Level(frame, branch.people, {}, families), self.typed.get(branch.table)
        orderings = self.plan.orderings
        return Fitting(
            node, domains, own, counts, order, typed, [], orderings, rows, self.luck, self.random
        )

    def _picked(self, branch: Branch) -> list[Link]:
        """Its keys that may be filled, and lead to no table above it."""
        links, above, parent = self.plan.private[branch.table].keys.links, set(), branch.parent
        while parent:
            above.add(parent.table)
            parent = parent.parent
        later = links[links.index(branch.link) + 1 :] if branch.link else []
        return [link for link in later if link.parent not in above]

    def _weights(self, jobs: list[Fitting]) -> Iterator[float]:
        for job, branch in zip(jobs, self.branches, strict=True):
            if branch.parent is None:
                texts = sum(
                    isinstance(d, Categories) and not d.declared for d in job.domains.values()
                )
                yield len(job.own) + 3.5 * len(job.counts) + min(texts, 2) + 0.01
            else:
                times = TIMELINE - 0.6 * CHILD_COLUMN if job.order else 0
                yield branch.part * (CHILD_COLUMN * len(job.domains) + times + 0.01)

    def _sources(
        self, at: int | None, jobs: list[Fitting], synthetic: list[Level]
    ) -> Iterator[Source]:
        """The columns of that node and those above it, with their spreads in synthetic rows."""
        while at is not None:
            job, level = jobs[at], synthetic[at]
            keys = self.plan.private[job.node.table].keys
            looked_up = {column for each in keys.look_ups for column in each.free}
            named = {place for pair in self.plan.orderings for place in pair}
            for name in job.own:
                if isinstance(job.domains[name], Range) and name not in looked_up:
                    cells, place = level.frame[name], (job.node.table, name)
                    points = _points.to_points(cells)
                    spread = (points.quantile(0.9) or 0) - (points.quantile(0.1) or 0)
                    # Small codes are not worth the noise that they would add.
                    if cells.dtype.is_temporal() or spread > 4 or place in named:
                        facts = spread / 5, name == job.order
                        yield Source(level.depth, place, cells.dtype, *facts)
            at = job.node.parent


def _some(parents: Level, count: str, people: int) -> tuple[Families, int]:
    """The families of the first of so many synthetic `people`, and how many those are."""
    sizes = children_of(parents, count)
    ends = np.cumsum(np.bincount(parents.people, sizes, people))
    usual, most = np.searchsorted(ends, [_USUAL_ROWS, _MOST_ROWS], "right")
    people = int(max(usual, min(most, _FEWEST_PEOPLE), 1))
    return Families.of(parents, sizes[: np.searchsorted(parents.people, people)]), people


def _warn_of_little_learned(plan: LinkedPlan, tree: _Tree, people: float) -> None:
    """Depends on noisy counts alone."""
    faults = []
    if tree.people < 10 * max(tree.column_sigma, tree.sigma):
        faults.append(
            f"The tables have too few people for epsilon={float(plan.charge.epsilon):g}: their "
            f"noisy count is about {people:,.0f}, so the copy will show little of them. Use more "
            "people, fewer columns, a declared schema or a larger epsilon."
        )
    elif empty := [name for name, rows in tree.rows.items() if rows < _HARDLY_ANY]:
        faults.append(
            f"By a noisy count, hardly anyone has rows of {listing(empty)}. A row is left out if "
            "its key finds no parent, or if its keys lead to different people, as the author of a "
            "review and the seller of its product do. Check the keys, and keep only those of the "
            "person whose row it is."
        )
    if tree.sparse:
        faults.append(
            f"Too sparse to learn: {listing(tree.sparse)}. Many of their values are rare, or not "
            "among those declared, so the copy has stand-ins or only nulls. Declare their "
            "categories or bounds, or 'key', 'name' or 'email', in the schema."
        )
    if faults:
        warn(" ".join(faults))
