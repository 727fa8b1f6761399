"""How easily the people in a table can be singled out, and what their class gives away."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate, combinations
from numbers import Real
from typing import Any

import polars as pl

from tirai import _core
from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.progress import progress
from tirai._base.validate import check_int, check_positive
from tirai._columns.codes import factorize, physical
from tirai._columns.frames import select_columns
from tirai._columns.text import is_text, to_text
from tirai._engine.create import from_frame
from tirai._engine.joins import left_join
from tirai._engine.ops import ROWS, colocate, count_by
from tirai._engine.table import PartitionedTable
from tirai._io.frames import Frame
from tirai._io.narrow import compare
from tirai._io.opening import open_table
from tirai._io.select import Columns, Roles, computes, plain_names, select
from tirai.anonymity._risk.frequency_set import NO_ROWS, SIZE, FrequencySet, Measures
from tirai.anonymity._risk.report import Disclosure, Risk
from tirai.anonymity._risk.sample import Sample, with_sample_risk
from tirai.anonymity._risk.sensitive import Ordered, declared_order


def k_anonymity(frame: Frame, quasi: Columns) -> int:
    """The size of the smallest class: the fewest rows that agree on every column of `quasi`.

    Null is a value of its own, NaN equals NaN, and -0.0 equals 0.0.

    Args:
        frame: Any table, or its path.
        quasi: The columns that an outsider could know.

    Returns:
        The greatest k for which the table is k-anonymous.

    Raises:
        InvalidValue: The table is empty, or a column is unknown.

    Examples:
        >>> tirai.k_anonymity(pl.DataFrame({"job": ["nurse", "nurse", "pilot"]}), "job")
        1
    """
    roles = Roles.of(frame, {"quasi": quasi})
    [keys] = roles.tags

    def smallest(part: pl.DataFrame) -> int | None:
        if ROWS in part:
            return min(_measure_rows(keys, part).classes, default=None)
        return _core.smallest_class(physical(part))

    def least(table: PartitionedTable) -> int | None:
        return min(filter(None, colocate(table, keys, keys).each(smallest)), default=None)

    if (k := compare(roles.source, keys, least)) is None:
        raise InvalidValue(NO_ROWS)
    return k


def class_sizes(frame: Frame, quasi: Columns) -> pl.Series:
    """For each row, how many rows agree with it on every column of `quasi`, itself included.

    Args:
        frame: Any table, or its path. Those columns are loaded.
        quasi: The columns that an outsider could know.

    Returns:
        The sizes, in the order of the rows.

    Raises:
        InvalidValue: A column is unknown.

    Examples:
        >>> tirai.class_sizes(pl.DataFrame({"job": ["nurse", "nurse", "pilot"]}), "job").to_list()
        [2, 2, 1]
    """
    [columns] = select(frame, quasi=quasi)
    return pl.Series("class_size", _core.class_sizes(physical(columns)))


def risk(
    frame: Frame,
    quasi: Columns,
    *,
    sensitive: Columns | None = None,
    person: str | None = None,
    population: Frame | float | None = None,
    sample_weight: str | None = None,
    household: str | None = None,
    by_row: bool = False,
    threshold: int = 5,
    c: float = 3,
    ordered: Ordered = None,
    riskiest: int = 0,
    singling_out: int = 0,
) -> Risk:
    """Measures re-identification risk.

    Args:
        frame: Any table, or its path.
        quasi: The columns that an outsider could know.
        sensitive: Columns to measure l-diversity and t-closeness of.
        person: The column that says whose a row is. Classes then count people.
        population: The people that the table was drawn from, a row each, for journalist risk. Or
            only their number: the table is then measured as a sample, in memory.
        sample_weight: The column that says for how many people each row of a sample stands.
        household: The column that says who lives together. To find one is to find them all.
        by_row: Whether to give `Risk.by_row` also for a table that is no sample.
        threshold: Rows in classes smaller than this are at risk.
        c: The constant of recursive (c, l)-diversity.
        ordered: The sensitive columns whose t uses ordered distance; by default dates, times and
            numbers with fractions. Whole numbers may be codes, and get equal distance. A dict from
            names to Booleans leaves the other columns to that default.
        riskiest: How many row numbers to give, from the smallest classes.
        singling_out: Finds the smallest sets, of up to this many columns, that leave someone alone.

    Returns:
        The measures. They are exact, but for those of a sample, and are not themselves private.

    Raises:
        InvalidValue: The table is empty, a column is unknown, or a weight or household is missing.
            Or a sample was given a `person`, or a table as its `population`.

    Examples:
        >>> people = pl.DataFrame({"job": ["nurse", "nurse", "pilot"], "weight": [90, 70, 4]})
        >>> found = tirai.risk(people, "job", sample_weight="weight")
        >>> found.k, round(found.highest_risk, 2)
        (1, 0.46)
    """
    threshold, constant = check_int("threshold", threshold, 1), float(check_positive("c", c))
    riskiest = check_int("riskiest", riskiest, 0)
    singling_out = check_int("singling_out", singling_out, 0)
    quasi, sensitive = as_list(quasi), as_list(sensitive)
    size = None
    if isinstance(population, int | float | Real):
        size, population = _people(population), None
    is_sample = any(each is not None for each in (size, sample_weight, household)) or by_row
    if is_sample and (person is not None or population is not None):
        raise InvalidValue(
            "The risk of a sample takes each row for one person of an unknown population. Leave "
            "out person, and give population as a number."
        )
    single = {"person": person, "sample_weight": sample_weight, "household": household}
    given = {"quasi": quasi, "sensitive": sensitive, **single}
    source = open_table(frame, columns=plain_names(*given.values()))
    source = source.normalized([sample_weight]) if isinstance(sample_weight, str) else source
    roles = Roles.of(source, given)
    quasi_names, sensitive_names, *singles = roles.names
    for role, names in zip(single, singles, strict=True):
        if len(names) > 1:
            raise InvalidValue(f"{role} must be one column, and selects {len(names)}.")
    if twice := [name for name, count in Counter(sensitive_names).items() if count > 1]:
        raise InvalidValue(f"sensitive has {twice[0]!r} twice. Drop or alias one.")
    if person is None and population is None and not (sensitive_names or riskiest or singling_out):
        keys = roles.tags[0]
        if not is_sample:
            return _report(compare(roles.source, keys, partial(_measure_table, keys)), threshold)
        sample = Sample.of(roles.split(roles.read().collect()))
        measures = _measure_rows(["class"], pl.DataFrame({"class": sample.classes.group_ids}))
        return with_sample_risk(_report(measures, threshold), sample, size)

    # It loads the hierarchies, which a plain count does without.
    from tirai.anonymity._risk.respelling import normalize

    # A quasi-identifier is only compared, so its spelling matters only beside another table's.
    compared = dict.fromkeys([] if population is None or computes(quasi) else quasi_names)
    declared = declared_order(sensitive_names, ordered)
    amounts = [] if computes(sensitive) else sensitive_names
    source, declared, respelled = normalize(source, compared, amounts, declared)
    roles = Roles.of(source, given) if respelled else roles
    others = None
    if population is not None:
        population = open_table(population, columns=plain_names(quasi))
        others = Roles.of(normalize(population, compared, [], {})[0], {"quasi": quasi})

    quasi_tags, sensitive_tags, person_tags, *_ = roles.tags
    rows = roles.read().persist() if riskiest or is_sample else roles.read()
    named = zip(sensitive_tags, sensitive_names, strict=True)
    attributes = [(tag, name, declared.get(name)) for tag, name in named]
    table = FrequencySet.count(rows, quasi_tags, attributes, next(iter(person_tags), None))[0]
    result = _report(table.measure(constant), threshold, table)
    if others:
        sizes = _in_population(table, roles.empty()[0], others)
        result = replace(result, journalist=1 / min(sizes), marketer=_marketer_risk(sizes))
    if riskiest:
        result = replace(
            result, riskiest=_riskiest(table, rows.columns(quasi_tags), riskiest, result)
        )
    if singling_out and result.uniques:
        result = replace(result, singling_out=_singling_out(table, quasi_names, singling_out))
    if is_sample:
        result = with_sample_risk(result, Sample.of(roles.split(rows.collect())), size)
    return result


def _people(population: object) -> int:
    """A float such as 5e6 is taken for the whole number that it is nearest to."""
    return check_int("population", round(check_positive("population", population)), 1, 10**15)


def as_list(given: Any) -> Any:
    """An argument that can be read twice, though it was an iterator."""
    return list(given) if isinstance(given, Iterator) else given


def _measure_table(keys: list[str], table: PartitionedTable) -> Measures:
    return colocate(table, keys, keys).fold(partial(_measure_rows, keys), Measures.merge)


def _measure_rows(keys: list[str], part: pl.DataFrame) -> Measures:
    """Where only rows count, their classes need no numbers unless some rows were merged."""
    columns = select_columns(part, keys)
    if ROWS in part and (part[ROWS] > 1).any():
        rows = factorize(columns).sum(part[ROWS].to_numpy())
        return Measures.of(pl.Series(rows), rows)
    classes = Counter(dict(_core.size_histogram(physical(columns))))
    return Measures(classes, Counter({size: size * n for size, n in classes.items()}), [])


def _marketer_risk(rows: dict[int, int]) -> float:
    """Takes the rows in classes of each size."""
    return sum(count / size for size, count in sorted(rows.items())) / sum(rows.values())


def _report(measures: Measures, threshold: int, table: FrequencySet | None = None) -> Risk:
    classes, rows, worst = measures
    if not classes:
        raise InvalidValue(NO_ROWS)
    return Risk(
        k=min(classes),
        classes=classes.total(),
        uniques=classes[1],
        rows=rows.total(),
        unit="person" if table and table.by_person else "row",
        sizes=dict(sorted(classes.items())),
        threshold=threshold,
        rows_at_risk=sum(count for size, count in rows.items() if size < threshold),
        prosecutor=1 / min(classes),
        marketer=_marketer_risk(rows),
        l=min((each.l for each in worst), default=None),
        entropy_l=min((each.entropy_l for each in worst), default=None),
        recursive_l=min((each.recursive_l for each in worst), default=None),
        t=max((each.t for each in worst), default=None),
        sensitive={
            column.name: Disclosure(*each[:4], "ordered" if column.ordered else "equal")
            for column, each in zip(table.sensitive if table else [], worst, strict=True)
        },
    )


@progress("Counting the population")
def _in_population(table: FrequencySet, ours: list[pl.Series], population: Roles) -> Counter[int]:
    """The rows by the size of their class, which is that in the population if that is more."""
    [theirs], keys, spelled = population.empty(), table.quasi, []
    if [series.name for series in theirs] != [series.name for series in ours]:
        raise InvalidValue("quasi selects other columns in the population. Name them one by one.")
    for key, own, other in zip(keys, ours, theirs, strict=True):
        if own.dtype != other.dtype and (is_text(own.dtype) or is_text(other.dtype)):
            spelled.append(key)  # One of them came from a CSV.
        elif own.dtype != other.dtype:
            raise InvalidType(
                f"Column {own.name!r} has the type {own.dtype} in the table and {other.dtype} "
                "in the population. Cast one to the other."
            )

    def alike(part: pl.DataFrame) -> pl.DataFrame:
        return part.with_columns(to_text(part[key]) for key in spelled)

    def by_size(part: pl.DataFrame) -> Counter[int]:
        return Measures.of(part[[SIZE, "population"]].max_horizontal(), part[ROWS].to_numpy()).rows

    named = population.read().map(partial(_under_keys, keys)).map(alike)
    counted = count_by(named, keys).map(lambda part: part.rename({ROWS: "population"}))
    return left_join(table.class_sizes().map(alike), counted, keys).sum(by_size)


def _under_keys(keys: list[str], part: pl.DataFrame) -> pl.DataFrame:
    return pl.DataFrame(dict(zip(keys, part, strict=True)))


@progress("Finding the riskiest rows")
def _riskiest(
    table: FrequencySet, rows: PartitionedTable, count: int, found: Risk
) -> tuple[int, ...]:
    """The first rows of the smallest classes. `rows` has the table's quasi-identifiers."""
    keys, totals = table.quasi, accumulate(size * classes for size, classes in found.sizes.items())
    # Classes up to this size have enough rows, so no row of a larger one is among them.
    enough = (size for size, total in zip(found.sizes, totals, strict=True) if total >= count)
    is_small = pl.col(SIZE) <= next(enough, max(found.sizes))
    if not table.by_person and (whole := rows.collect_if_small()) is not None:
        sizes = from_frame(pl.DataFrame({SIZE: _core.class_sizes(physical(whole))}))
    else:
        classes = table.class_sizes().columns([*keys, SIZE]).map(lambda part: part.filter(is_small))
        sizes = left_join(rows.map(partial(_under_keys, keys)), classes, keys).columns([SIZE])
    Best = tuple[int, pl.DataFrame]

    def least(rows: pl.DataFrame) -> pl.DataFrame:
        return rows.bottom_k(count, by=[SIZE, "row"]).sort(SIZE, "row")

    def of_part(part: pl.DataFrame) -> Best:
        return part.height, least(
            part.with_row_index("row").filter(is_small).cast({"row": pl.Int64})
        )

    def merge(first: Best, second: Best) -> Best:
        later = second[1].with_columns(pl.col("row") + first[0])
        return first[0] + second[0], least(pl.concat([first[1], later]))

    return tuple(sizes.fold(of_part, merge)[1]["row"])


def _singling_out(
    table: FrequencySet, columns: list[str], most: int
) -> tuple[tuple[tuple[str, ...], int], ...]:
    """The minimal sets of columns that make someone unique, and how many each makes so."""

    def count_uniques(subset: Sequence[int]) -> int:
        keys = [table.quasi[at] for at in subset]
        classes = replace(table, sensitive=[]).regroup(keys).class_sizes(keyed=False)
        return classes.sum(lambda part: int((part[SIZE] == 1).sum()))

    minimal: dict[tuple[int, ...], int] = {}
    safe: set[tuple[int, ...]] = {()}
    with progress("Trying sets of columns", most) as report:
        for size in range(1, min(most, len(columns)) + 1):
            wider = [(*s, at) for s in safe for at in range(max(s, default=-1) + 1, len(columns))]
            wider = [s for s in wider if safe.issuperset(combinations(s, size - 1))]
            safe = set()
            for done, subset in enumerate(wider):
                if uniques := count_uniques(subset):
                    minimal[subset] = uniques
                else:
                    safe.add(subset)
                report(size - 1 + done / len(wider))
    ranked = sorted(minimal, key=lambda subset: (len(subset), -minimal[subset], subset))
    return tuple((tuple(columns[at] for at in subset), minimal[subset]) for subset in ranked)
