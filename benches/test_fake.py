import polars as pl
import tirai
from faker import Faker
from timing import best

ROWS = 10_000_000
# Faker's loops are timed on so many rows, and multiplied.
LOOPED = 5000
TERMS = {"key": bytes(range(32)), "domain": "staging"}
FAKER = Faker("en_US")
# For each kind, the form of the real values, which all differ, and Faker's way to make one.
KINDS = {
    "name": ("Customer {}", FAKER.name),
    "email": ("user{}@mail.test", FAKER.email),
    "phone": ("+12{}", FAKER.phone_number),
    "address": ("{} Harbour Road, Springfield", FAKER.address),
    "company": ("Trader {} Ltd", FAKER.company),
    "card": ("4000000{}", FAKER.credit_card_number),
    "national_id": ("{}", FAKER.ssn),
}


def real(kinds):
    numbers = pl.int_range(10**8, 10**8 + ROWS).shuffle(seed=0)
    return pl.select(pl.format(KINDS[kind][0], numbers).alias(kind) for kind in kinds)


def looped(kind):
    make = KINDS[kind][1]
    return ROWS / LOOPED * best(lambda: [make() for _ in range(LOOPED)])


def test_faking_names_emails_and_phones_of_10m_people(race):
    frame = real(["name", "email", "phone"])
    race(
        lambda: tirai.fake(frame, {kind: kind for kind in frame.columns}, **TERMS),
        {"Faker": sum(map(looped, frame.columns))},
        faster=200,
        rounds=3,
    )


def test_each_kind_of_fake(figure):
    for kind in KINDS:
        frame = real([kind])
        own = best(lambda: tirai.fake(frame, {kind: kind}, **TERMS))  # noqa: B023
        figure(f"{kind}, times as fast as Faker", looped(kind) / own, note=f"tirai {own:.3g} s")


def test_replacing_keys(figure):
    small = pl.select(id=pl.int_range(ROWS).shuffle(seed=0))
    large = small.head(ROWS // 20).with_columns(pl.col("id") + 10**9)
    for what, frame in {"below 10M": small, "above 10M": large}.items():
        seconds = best(lambda: tirai.fake(frame, {"id": "key"}, **TERMS))  # noqa: B023
        figure(f"seconds for 10M keys {what}", seconds * ROWS / frame.height)
