"""Makes up a clinic's export, for policy.toml beside this file and for the tutorials.

Nobody in it is real. Visits and consent are dated back from today, so retention has work to do.
"""

import argparse
import datetime as dt
from pathlib import Path

import numpy as np
import polars as pl

# Published here, so it protects nothing. Make a real one with: tirai key
EXAMPLE_KEY = bytes(range(32)).hex()

FIRST = {"F": ["Ayu", "Maria", "Sara", "Mei", "Anna"], "M": ["Budi", "John", "Omar", "Wei", "Luis"]}
LAST = ["Santoso", "Garcia", "Smith", "Chen", "Haddad", "Silva", "Novak", "Okafor"]
DIAGNOSES = ["asthma", "influenza", "migraine", "hypertension", "diabetes", "arthritis"]

random = np.random.default_rng(0)


def pick(options: list[str], rows: int, chances: list[float] | None = None) -> pl.Series:
    return pl.Series(options).gather(random.choice(len(options), rows, p=chances))


def digits(width: int, rows: int) -> pl.Series:
    return pl.Series(random.integers(1, 10**width, rows)).cast(pl.String).str.zfill(width)


def days_before(day: dt.date, days: np.ndarray) -> pl.Series:
    return pl.Series(np.datetime64(day) - days.astype("timedelta64[D]"))


def patients(rows: int) -> pl.DataFrame:
    sex, last = pick(["F", "M"], rows), pick(LAST, rows)
    first = pick(FIRST["F"], rows).zip_with(sex == "F", pick(FIRST["M"], rows))
    number = pl.Series(random.permutation(rows) + 100_000).cast(pl.String)
    area = pl.Series(2100 + random.geometric(1 / 60, rows)).cast(pl.String)
    return pl.DataFrame(
        {
            "patient_id": "MRN" + number,
            "name": first + " " + last,
            "email": (first + "." + last + number + "@example.com").str.to_lowercase(),
            "ssn": "900-" + digits(2, rows) + "-" + digits(4, rows),
            "address": digits(2, rows) + " " + pick(["Mill", "Park", "Lake"], rows) + " Street",
            "birth_date": days_before(dt.date(2010, 1, 1), random.triangular(0, 8e3, 29e3, rows)),
            "sex": sex,
            "zip": area.str.zfill(5),
            "smoker": pick(["no", "former", "yes"], rows, [0.6, 0.25, 0.15]),
        }
    )


def visits(people: pl.DataFrame, rows: int, today: dt.date) -> pl.DataFrame:
    who = people[random.integers(people.height, size=rows)]
    age = (2010 - who["birth_date"].dt.year()).to_numpy()
    illness = np.digitize(age / 30 + random.normal(size=rows), [0, 0.6, 1.2, 1.8, 2.4])
    return pl.DataFrame(
        {
            "patient_id": who["patient_id"],
            "date": days_before(today, random.integers(1, 8 * 365, rows)),
            "diagnosis": pl.Series(DIAGNOSES).gather(illness),
            "cost": random.lognormal(4 + illness / 3, 0.5).round(-1),
            "note": "Spoke with " + who["name"] + " about the results today.",
        }
    )


def consent(people: pl.DataFrame, today: dt.date) -> pl.DataFrame:
    def records(share: float, purpose: str, status: str, years_ago: int) -> pl.DataFrame:
        who = people.filter(random.random(people.height) < share)
        days = random.integers(1, 365, who.height) + 365 * years_ago
        return who.select(
            person="patient_id",
            purpose=pl.lit(purpose),
            status=pl.lit(status),
            time=days_before(today, days),
        )

    return pl.concat(
        [
            records(0.92, "research", "granted", 2),
            records(0.40, "marketing", "granted", 2),
            records(0.03, "research", "withdrawn", 0),
        ]
    )


def main(folder: Path, rows: int, until: dt.date | None = None) -> None:
    today, people = until or dt.date.today(), patients(rows)
    folder.mkdir(exist_ok=True)
    people.write_csv(folder / "patients.csv")
    visits(people, 5 * rows, today).write_csv(folder / "visits.csv")
    consent(people, today).write_csv(folder / "consent.csv")
    (folder / "example.key").write_text(EXAMPLE_KEY)
    print(f"Made up {rows:,} patients, their visits and their consent, in {folder}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=Path(__file__).parent / "export")
    parser.add_argument("--patients", type=int, default=100_000)
    parser.add_argument("--until", type=dt.date.fromisoformat, help="in the place of today")
    given = parser.parse_args()
    main(given.folder, given.patients, given.until)
