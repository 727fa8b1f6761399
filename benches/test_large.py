"""Tables larger than the memory that a job may take: 20M and 200M rows of Parquet."""

import pytest
import tables

SMALL, LARGE = 20_000_000, 200_000_000
QUASI = {"coarse": ["age", "sex", "region", "education"], "nearly-unique": ["zip", "born", "sex"]}
# Ten times the rows may take this many times as long.
GROWTH = 12
# Each peer also runs with this many megabytes, and only that run says what memory it needs.
LIMIT = 1000


@pytest.fixture
def scaling(alone, figure):
    """Runs `job` on each `folder`. Checks its peak and growth, and gives the larger run."""

    def run(job, setup="", tries=1):
        small, large = (
            min(
                (
                    alone(job, f"folder = {str(tables.visits(rows))!r}\n{setup}")
                    for _ in range(times)
                ),
                key=lambda each: each.seconds,
            )
            for rows, times in ((SMALL, tries + 1), (LARGE, tries))
        )
        note = f"{small.seconds:.3g} s and {large.seconds:.3g} s; {small.result}, {large.result}"
        figure("GB at the peak", large.gigabytes, at_most=2, note=note)
        figure(
            "times as long for ten times the rows", large.seconds / small.seconds, at_most=GROWTH
        )
        return large

    return run


@pytest.mark.parametrize("shape", QUASI)
def test_risk(scaling, alone, figure, shape):
    quasi, folder, tries = QUASI[shape], str(tables.visits(LARGE)), 2 if shape == "coarse" else 1
    ours = scaling(f"[(found := tirai.risk(folder, {quasi})).k, found.classes]", tries=tries)
    sizes = f"pl.scan_parquet({folder!r}).group_by({quasi}).len('n')"
    inner = f"select count(*) as n from '{folder}/*.parquet' group by {', '.join(quasi)}"
    jobs = {
        "Polars": f"{sizes}.select(pl.min('n'), pl.len()).collect(engine='streaming').row(0)",
        "DuckDB": f'duckdb.sql("select min(n), count(*) from ({inner})").fetchall()[0]',
    }
    quiet = "import duckdb; duckdb.sql('set enable_progress_bar = false')"
    limited = f"{quiet}; duckdb.sql(\"set memory_limit = '{LIMIT}MB'\")"
    settings = {
        "": (quiet,),
        f" in {LIMIT} MB": (limited, {"POLARS_OOC_MEMORY_BUDGET_MB": str(LIMIT)}),
    }
    peers = {
        name + words: min((alone(job, *setting) for _ in range(tries)), key=lambda run: run.seconds)
        for name, job in jobs.items()
        for words, setting in settings.items()
    }
    assert all(each.result == ours.result for each in peers.values())
    note = ", ".join(
        f"{n} {each.seconds:.3g} s, {each.gigabytes:.2g} GB" for n, each in peers.items()
    )
    fastest = min(each.seconds for each in peers.values())
    figure("times as fast", fastest / ours.seconds, at_least=1, note=note)


@pytest.mark.parametrize("shape", QUASI)
def test_anonymize(scaling, shape, tmp_path):
    """All eight columns are written, and the search runs to its end."""
    terms = f"k=10, max_suppression=0.01, time_limit=3600, output={str(tmp_path / 'out.parquet')!r}"
    terms += ", unit='row', keep='person'"
    job = f"(found := tirai.anonymize(folder, {QUASI[shape]}, {terms})).levels, found.proven_best"
    assert scaling(f"[{job}, found.suppressed]").result[1]
    (tmp_path / "out.parquet").unlink()


def test_privbc(scaling):
    """Nothing is declared, and nearly every income is different."""
    table = f"pl.scan_parquet(folder).select({[*QUASI['coarse'], 'income']})"
    model = scaling(f"tirai.synth.fit({table}, epsilon=1, method='privbc').rows")
    assert model.result == pytest.approx(LARGE, rel=1e-3)


def test_a_query_by_person(scaling):
    """50M people, whose rows are in any of the files."""
    table = "tirai.private(folder, tirai.Budget(1), person='person', max_groups=2, max_rows=2)"
    groups = "group_by('education', keys=[f'Level {n}' for n in range(12)])"
    measures = "tirai.count(), tirai.mean('income', bounds=(0, 200_000))"
    scaling(f"{table}.{groups}.agg({measures}, epsilon=1)['count'].sum()")
