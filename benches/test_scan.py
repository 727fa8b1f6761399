import polars as pl
import pytest
import tirai
from scan_tables import IDENTIFIERS, SET_ASIDE, customers, without_headings
from tables import path
from tirai.identity._scan import translation

# Public tables that were used in tuning, and their model-labelled identifiers.
REAL = {
    "adult.parquet": "",
    "nist/national2019.parquet": "",
    "sdc/casc_census.csv": "",
    "sdc/casc_eia.csv": "",
    "sdc/casc_tarragona.csv": "",
    "baseball/batting.parquet": "playerID",
    "baseball/salaries.parquet": "playerID",
    "households/persons.parquet": "hhID",
    "clinic/patients.csv": "Id SSN DRIVERS PASSPORT FIRST MIDDLE LAST MAIDEN ADDRESS LAT LON",
}


def score(figure, labelled):
    """Takes tables, each with the names of its identifiers."""
    found = pl.concat(
        tirai.scan(table).select(
            said=pl.col("role") == "identifier", true=pl.col("column").is_in(names)
        )
        for table, names in labelled
    )
    right, note = (found["said"] & found["true"]).sum(), f"of {found.height} columns"
    figure("recall", right / found["true"].sum(), at_least=0.97, note=note)
    figure("precision", right / found["said"].sum(), at_least=0.90, note=note)


@pytest.mark.parametrize("headings", [True, False], ids=["with headings", "without"])
def test_locales_and_headings_that_were_set_aside(figure, monkeypatch, headings):
    # The words of these languages were added after the first measurement, and are hidden again.
    unseen = translation.read_dictionary(without={"da", *(locale[:2] for locale, _ in SET_ASIDE)})
    monkeypatch.setattr(translation, "dictionary", lambda: unseen)
    tables = (customers(*each) for each in SET_ASIDE)
    shown = (table if headings else without_headings(table) for table in tables)
    score(figure, ((table, table.columns[:IDENTIFIERS]) for table in shown))


def test_real_tables(figure):
    score(figure, ((path(name), names.split()) for name, names in REAL.items()))
