"""tirai on a Spark DataFrame: tokens, exact class sizes, and a private count.

docs/how-to/spark.md explains them.
"""

import secrets
from collections.abc import Iterator, Sequence

import polars as pl
import pyarrow as pa
import tirai
from pyspark.sql import DataFrame, SparkSession, Window
from pyspark.sql import functions as F

Batches = Iterator[pa.RecordBatch]


def pseudonymize(frame: DataFrame, column: str, *, key: bytes, domain: str) -> DataFrame:
    """A token depends on its ID alone, so any batches, run any number of times, give the same."""

    def replace(batches: Batches) -> Batches:
        for batch in batches:
            tokens = tirai.pseudonymize(batch.select([column]), column, key=key, domain=domain)
            text = tokens[column].to_arrow().cast(pa.string())
            yield batch.set_column(batch.schema.get_field_index(column), column, text)

    return frame.mapInArrow(replace, frame.withColumn(column, F.lit(None).cast("string")).schema)


def classes_by_size(frame: DataFrame, quasi: Sequence[str], *, partitions: int) -> dict[int, int]:
    """The `sizes` of `tirai.risk`, whose least key is k. A partition must fit in memory."""

    def measure(batches: Batches) -> Batches:
        if filled := [batch for batch in batches if batch.num_rows]:
            sizes = tirai.risk(pa.Table.from_batches(filled), quasi).sizes
            yield pa.record_batch({"size": list(sizes), "classes": list(sizes.values())})

    # The shuffle brings all rows of a class to one partition, so classes can be added up.
    shuffled = frame.select(*quasi).repartition(partitions, *quasi)
    measured = shuffled.mapInArrow(measure, "size long, classes long")
    return dict(sorted(map(tuple, measured.groupBy("size").sum("classes").collect())))


def private_counts(
    frame: DataFrame,
    by: str,
    groups: Sequence[object],
    *,
    person: str,
    max_groups: int,
    max_rows: int,
    epsilon: float,
    budget: tirai.Budget,
) -> pl.DataFrame:
    """The rows in each of the public `groups`. Epsilon-DP for adding or removing one person."""
    public = frame.sparkSession.createDataFrame(list(enumerate(groups)), ["place", "group"])
    rows = frame.select(F.col(person).alias("person"), F.col(by).alias("group")).dropna()
    pairs = rows.join(F.broadcast(public), "group").groupBy("person", "place").count()
    # Which groups a person keeps depends on their own rows alone, and is the same in a retry.
    turn = Window.partitionBy("person").orderBy(F.xxhash64("person", "place"), "place")
    kept = pairs.withColumn("turn", F.row_number().over(turn)).where(F.col("turn") <= max_groups)
    totals = dict(kept.groupBy("place").agg(F.sum(F.least("count", F.lit(max_rows)))).collect())

    # Only the driver draws noise: a task that Spark ran twice would be a second release.
    exact = pl.Series("count", [totals.get(place, 0) for place in range(len(groups))], pl.Int64)
    noisy = tirai.noise.laplace(
        exact, epsilon=epsilon, sensitivity=max_groups * max_rows, budget=budget
    )
    return pl.DataFrame([pl.Series(by, groups), noisy])


def local_session() -> SparkSession:
    """Two cores of this machine, which no other machine can reach."""
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": "4",
    }
    return SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()


def main(spark: SparkSession) -> None:
    patient = F.col("id") % 20_000
    visits = spark.range(100_000).select(
        patient.alias("patient"),
        (18 + F.pmod(F.hash(patient), 70)).alias("age"),
        (40_100 + F.pmod(F.xxhash64(patient), 50)).alias("zip"),
        F.pmod(F.hash("id"), 3).alias("ward"),
    )
    pseudonymize(visits, "patient", key=secrets.token_bytes(32), domain="patient").show(3, False)

    patients = visits.dropDuplicates(["patient"])
    print("k =", min(classes_by_size(patients, ["age", "zip"], partitions=4)))

    budget = tirai.Budget(epsilon=1)
    limits = {"max_groups": 3, "max_rows": 5}
    counts = private_counts(
        visits, "ward", [0, 1, 2], person="patient", **limits, epsilon=0.5, budget=budget
    )
    print(counts, budget, sep="\n")


if __name__ == "__main__":
    with local_session() as session:
        main(session)
