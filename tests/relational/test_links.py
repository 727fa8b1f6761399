"""Linked tables drop the rows that plain Python does, however they are partitioned."""

import itertools

import numpy as np
import polars as pl
import pytest
from tirai._engine.create import from_frame, from_partitions
from tirai._relational.links import Cascade, ForeignKey, clear_dangling, partition_by_person
from tirai._relational.table import DROP_REASON, KEPT, PERSON, ROW_ID, Table


def in_pieces(frame):
    spans = list(itertools.pairwise([0, 0, 1, frame.height // 3, frame.height]))
    return from_partitions(lambda: (frame[start:end] for start, end in spans))


@pytest.fixture(params=[from_frame, in_pieces])
def partitioned(request, little_memory):
    return request.param


def reasons(table):
    return table.take({DROP_REASON: DROP_REASON}, pl.col(ROW_ID) >= 0, ROW_ID)[
        DROP_REASON
    ].to_list()


def some(random, values, count):
    return [None if random.random() < 0.02 else int(n) for n in random.integers(0, values, count)]


def test_a_persons_rows_share_a_partition_and_keep_their_ids(partitioned):
    random = np.random.default_rng(0)
    frames = [pl.DataFrame({"id": some(random, top, 900)}) for top in (700, 2000)]
    frames[1] = frames[1].cast(pl.String)
    tables = [Table(str(at), partitioned(frame), "id") for at, frame in enumerate(frames)]
    partition_by_person(tables)
    homes = {}
    for table, frame in zip(tables, frames, strict=True):
        assert table.take(table.source, KEPT, ROW_ID).equals(frame.with_row_index(ROW_ID)[:, ::-1])
        for number, part in enumerate(table.read({PERSON: table.person})):
            for person in part[PERSON].drop_nulls():
                assert homes.setdefault(person, number) == number
    assert (len(set(homes.values())) > 1) == (partitioned is in_pieces)


@pytest.mark.parametrize("seed", range(3))
def test_a_cascade_ends_where_plain_python_does(partitioned, seed):
    """An order has a buyer and a seller, and an item belongs to whoever bought its order."""
    random = np.random.default_rng(seed)
    buyers, sellers = (random.integers(0, top, 900).tolist() for top in (600, 610))
    of_order = some(random, 920, 800)
    people = Table("people", partitioned(pl.DataFrame({"id": range(600)})), "id")
    orders = pl.DataFrame({"order": range(900), "buyer": buyers, "seller": sellers})
    orders = Table("orders", partitioned(orders), "buyer")
    items = Table("items", partitioned(pl.DataFrame({"order": of_order}).cast(pl.String)))
    keys = [
        ForeignKey(orders, "buyer", people, "id"),
        ForeignKey(orders, "seller", people, "id"),
        ForeignKey(items, "order", orders, "order", required=True),
    ]
    partition_by_person([people, orders, items], keys)
    cascade = Cascade([people, orders, items], keys, within_person=False)
    cascade.drop_orphans()
    items.drop_where("retention", pl.col(ROW_ID) % 20 == 0)
    cascade.settle()

    expected = [
        [None] * 600,
        ["orphan" if seller >= 600 else None for seller in sellers],
        [
            "nobody" if n is None else "orphan" if n >= 900 else None if at % 20 else "retention"
            for at, n in enumerate(of_order)
        ],
    ]
    whose = [range(600), buyers, [None if n is None or n >= 900 else buyers[n] for n in of_order]]
    while True:
        before = [list(each) for each in expected]
        gone = set()
        for owners, why in zip(whose, before, strict=True):
            gone |= set(owners) - {who for who, w in zip(owners, why, strict=True) if not w}
        parents = [
            [None] * 600,
            [seller < 600 and before[0][seller] for seller in sellers],
            [n is not None and n < 900 and before[1][n] for n in of_order],
        ]
        for why, owners, parent in zip(expected, whose, parents, strict=True):
            for at, who in enumerate(owners):
                why[at] = why[at] or ("linked" if who in gone or parent[at] else None)
        if expected == before:
            break
    assert [reasons(table) for table in (people, orders, items)] == expected
    assert 0 < people.dropped["linked"] == expected[0].count("linked") < 600


def test_within_a_person_no_row_depends_on_anyone_elses(partitioned):
    def claims_of(visits):
        tables = [
            Table("visits", partitioned(visits), "who"),
            Table("claims", partitioned(pl.DataFrame({"who": [1, 1, 1], "at": [7, 8, 9]})), "who"),
        ]
        keys = [ForeignKey(tables[1], "at", tables[0], "at")]
        partition_by_person(tables, keys)
        cascade = Cascade(tables, keys, within_person=True)
        cascade.drop_orphans()
        tables[0].drop_where("retention", pl.col(tables[0].source["expired"]))
        cascade.settle()
        return reasons(tables[1])

    visits = pl.DataFrame({"who": [1, 1, 2, 2], "at": [7, 8, 8, 9]})
    visits = visits.with_columns(expired=pl.Series([False, True, False, False]))
    assert claims_of(visits) == claims_of(visits[:2]) == [None, "linked", "orphan"]


def test_a_key_to_no_kept_row_is_cleared_in_dropped_rows_too(partitioned):
    table = Table("t", partitioned(pl.DataFrame({"id": [1, 2, 3, 4], "boss": [2, 9, 1, None]})))
    table.drop_where("consent", pl.col(table.source["id"]) == 2)
    cleared = clear_dangling(ForeignKey(table, "boss", table, "id"), table.source["boss"])
    assert cleared.collect().to_series().to_list() == [None, None, 1, None]


def test_a_sample_has_whole_people_and_is_the_same_in_any_partitions(little_memory):
    frame = pl.DataFrame({"id": np.arange(3000) % 1000}).cast(pl.String).cast(pl.Categorical)
    samples = []
    for make in (from_frame, in_pieces):
        table = Table("t", make(frame), "id")
        samples.append(table.take(table.source, table.sample(KEPT, 300, by_person=True), ROW_ID))
    assert samples[0].equals(samples[1])
    assert 200 < samples[0].height == 3 * samples[0]["id"].n_unique() < 400
