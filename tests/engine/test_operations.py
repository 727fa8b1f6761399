"""Each operation gives what Polars gives on the whole table, wherever the partitions lie."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from tirai._engine.create import from_batches, from_dask, from_frame
from tirai._engine.joins import join, left_join, repartition_alike

AT = pl.int_range(3000, eager=True)
# A third of the visits have one key, and some have none.
VISITS = pl.select(
    key=pl.when(AT % 3 == 0).then(7).when(AT % 5 > 0).then(AT % 900).cast(pl.String), visit=AT
)
PEOPLE = pl.select(key=pl.when(AT % 50 > 0).then(AT // 2 - 700).cast(pl.String), person=AT)


@pytest.fixture(params=["memory", "disk", "cluster"])
def table_of(request, little_memory):
    def on_the_cluster(frame):
        import dask

        request.getfixturevalue("cluster")
        return from_dask(
            [dask.delayed(p.to_arrow()) for p in frame.iter_slices(1100)], pl.DataFrame
        )

    def on_disk(frame):
        return from_batches(frame.iter_slices(100))

    return {"memory": from_frame, "disk": on_disk, "cluster": on_the_cluster}[request.param]


@pytest.mark.parametrize("how", ["inner", "left", "semi", "anti"])
@pytest.mark.parametrize("people", [PEOPLE, PEOPLE[1410:1420]], ids=["large", "small"])
def test_a_join_keeps_the_order_of_the_left_rows(table_of, people, how):
    found = join(table_of(VISITS), table_of(people), ["key"], how).collect()
    assert_frame_equal(found, VISITS.join(people, "key", how), check_row_order=False)
    assert found["visit"].is_sorted()


def test_in_a_look_up_null_matches_itself(table_of):
    people = PEOPLE.unique("key")
    expected = VISITS.join(people, "key", "left", nulls_equal=True, maintain_order="left")
    assert_frame_equal(left_join(from_frame(VISITS), table_of(people), ["key"]).collect(), expected)


def test_tables_that_are_repartitioned_alike_can_be_joined_by_partition(table_of):
    tables = [table_of(VISITS), from_frame(PEOPLE), from_frame(PEOPLE.clear())]
    visits, people, nobody = repartition_alike(tables, "key")
    found = visits.zip(people, lambda ours, theirs: ours.join(theirs, "key", "left")).collect()
    assert_frame_equal(found, VISITS.join(PEOPLE, "key", "left"), check_row_order=False)
    assert nobody.each(len) == [0] * len(visits.each(len))
    in_order = pl.col("visit").diff().over("key") > 0
    assert visits.collect().drop_nulls().select(in_order.all()).item()


def test_rows_without_a_key_crowd_no_partition(little_memory):
    rows = from_batches(VISITS.with_columns(key=pl.lit(None, pl.String)).iter_slices(100))
    assert max(repartition_alike([rows], "key")[0].each(len)) < 1000


def test_rows_are_numbered_across_partitions(table_of):
    assert np.array_equal(table_of(VISITS).with_row_index("at").collect()["at"], AT)
