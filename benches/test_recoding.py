"""Local recoding, cell suppression and microaggregation, beside ARX, sdcMicro and our others.

ARX is in no registry, so its results are read from a file. Ours are random, and the worst of three
runs counts. Every score is made from the released table.
"""

import numpy as np
import polars as pl
import pytest
import tables
import tirai
from timing import best


def survey(name):
    """A table, and the labels of each value of each column, from fine to coarse."""
    if name.startswith("adult"):
        frame = tables.arx_adult()[0]
        frame = {"adult": frame, "adult5": frame[:, :5], "adult3k": frame[:3000]}[name]
        paths = {column: tables.path(f"arx-adult/{column}.csv") for column in frame.columns}
        lines = {c: [x.split(";") for x in p.read_text().splitlines()] for c, p in paths.items()}
        return frame.cast(pl.String), {c: {x[0]: x[1:] for x in each} for c, each in lines.items()}
    frame = pl.read_csv(tables.path("sdc/testdata.csv"), infer_schema=False)[:, : int(name[-1])]

    def labels(column, value):
        widths = (5, 10, 20) if column == "age" else ()
        return [*(f"{int(value) // width * width} to +{width}" for width in widths), "*"]

    return frame, {c.name: {value: labels(c.name, value) for value in set(c)} for c in frame}


def scores(name, method):
    """The greatest loss and the least share of exact cells, and the most cells that are null."""
    (frame, ladders), runs = survey(name), []
    quasi = {column: tirai.Hierarchy.mapping(ladder) for column, ladder in ladders.items()}
    for _ in range(3):
        released, losses = tirai.anonymize(frame, quasi, k=5, method=method).frame, []
        for column, ladder in ladders.items():
            values, cells = set(frame[column]), released[column].fill_null("*")
            under = {x: sum(x in (v, *ladder[v]) for v in values) - 1 for x in set(cells)}
            losses.append(cells.replace_strict(under).to_numpy() / (len(values) - 1))
        runs.append(
            (np.mean(losses), np.mean(np.equal(losses, 0)), released.null_count().to_numpy().sum())
        )
    loss, exact, blanks = zip(*runs, strict=True)
    return max(loss), min(exact), max(blanks)


def arx(name, method):
    results = pl.read_csv(tables.path("sdc/k5_results.csv"))
    return results.filter(table=name, tool="ARX", method=method)


@pytest.mark.parametrize("name", ["adult", "adult5", "test8"])
def test_local_keeps_as_much_as_arx(figure, name):
    (loss, exact, _), theirs = scores(name, "local"), arx(name, "local")
    figure("loss", loss, at_most=theirs["loss"].min())
    figure("exact cells", exact, at_least=theirs["exact_cells"].max())


@pytest.mark.parametrize("name", ["adult", "adult3k", "adult5", "test7", "test8"])
def test_cells_blanks_no_more_than_arx(figure, name):
    figure("cells", scores(name, "cells")[2], at_most=arx(name, "cells")["blank_cells"].min())


def aggregate(frame, k):
    return tirai.anonymize(frame, frame.columns, k=k, method="microaggregate").frame


def within_groups(frame, k):
    points = frame.to_numpy().astype(float)
    return (((aggregate(frame, k).to_numpy() - points) / points.std(axis=0)) ** 2).mean()


@pytest.mark.parametrize("k", [3, 5, 10])
@pytest.mark.parametrize("name", ["census", "tarragona", "eia"])
def test_microaggregation_beside_mdav_and_annealing(figure, name, k):
    frame = pl.read_csv(tables.path(f"sdc/casc_{name}.csv"))
    theirs = pl.read_csv(tables.path("sdc/microaggregation.csv")).filter(data=name, k=k)
    mdav, annealed = theirs.select("sdcmicro_mdav", "annealed").row(0)
    ours = 100 * max(within_groups(frame, k) for _ in range(3))
    note = f"MDAV {mdav:.4g}, annealed {annealed:.4g}"
    figure("SSE/SST in %", ours, at_most=min(mdav, 1.03 * annealed), note=note)


@pytest.mark.parametrize("method", ["local", "cells"])
def test_on_adult_beside_optimal(race, method):
    frame, quasi = tables.arx_adult()
    optimal = {"optimal": lambda: tirai.anonymize(frame, quasi, k=5, max_suppression=0.05)}
    race(lambda: tirai.anonymize(frame, quasi, k=5, method=method), optimal, within=3)


@pytest.mark.parametrize("method", ["local", "cells"])
@pytest.mark.parametrize("shape", ["by-row", "by-column", "integers", "distinct"])
def test_on_ten_million_rows_beside_mondrian(race, shape, method):
    if shape.startswith("by"):
        frame, quasi = tables.arx_adult(tables.ROWS, shape)
    else:
        quasi = (frame := tables.people(shape)).columns
    mondrian = {"mondrian": lambda: tirai.anonymize(frame, quasi, k=5, method="mondrian")}
    race(lambda: tirai.anonymize(frame, quasi, k=5, method=method), mondrian, within=3, rounds=1)


def amounts(rows):
    """Ten skewed columns that share three factors."""
    random = np.random.default_rng(0)
    shared = random.normal(size=(rows, 3)) @ np.random.default_rng(1).normal(0, 0.3, (3, 10))
    return pl.DataFrame(np.exp(shared + random.normal(0, 0.3, (rows, 10))))


def test_microaggregation_beside_sdcmicro(race, figure, peer, tmp_path):
    (frame := amounts(30_000)).write_csv(tmp_path / "table.csv")
    seconds, theirs = peer("sdcmicro", "run_mdav.R", tmp_path / "table.csv", 5)
    figure("SSE/SST", within_groups(frame, 5), at_most=theirs)
    race(lambda: aggregate(frame, 5), {"sdcMicro": seconds}, faster=10, rounds=3)


def test_microaggregation_scales(race):
    small, large = amounts(100_000), amounts(1_000_000)
    tenth = {"100,000 rows": best(lambda: aggregate(small, 5), 2)}
    race(lambda: aggregate(large, 5), tenth, within=15, rounds=1)
