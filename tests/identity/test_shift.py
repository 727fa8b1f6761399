import datetime as dt
import hmac

import polars as pl
import pytest
import tirai
from tirai._engine import sizes
from tirai._engine.create import from_partitions
from tirai.identity._operators.shift import placeholders_of

DAY = dt.date(2020, 2, 29)


def offset(key, id, reach=365):
    domain_key = hmac.digest(key, b"tirai shift v1\0patient", "sha256")
    days = int(hmac.digest(domain_key, str(id).encode(), "sha256").hex()[:15], 16)
    days = days % (2 * reach) - reach
    return dt.timedelta(days + (days >= 0))


def shift(key, ids, dates, **options):
    frame = pl.DataFrame({"id": ids, "on": dates})
    return tirai.shift_dates(frame, "on", person="id", key=key, domain="patient", **options)["on"]


@pytest.mark.parametrize(
    "dtype", [pl.Date, pl.Datetime("ms"), pl.Datetime("ns"), pl.Datetime("us", "Europe/Paris")]
)
def test_each_person_moves_by_the_published_offset(key, dtype):
    ids, dates = [*range(50)] * 2, pl.Series([DAY] * 50 + [dt.date(1931, 7, 1)] * 50).cast(dtype)
    for spelt in (ids, list(map(str, ids))):
        moved = shift(key, spelt, dates)
        assert moved.dtype == dtype
        assert (moved - dates).to_list() == [offset(key, id) for id in ids]


def test_offsets_cover_the_range_and_are_never_zero(key):
    moved = shift(key, range(500), [DAY] * 500, max_days=3)
    assert set((moved - DAY).dt.total_days()) == {-3, -2, -1, 1, 2, 3}


def test_text_keeps_its_time_and_spelling(key):
    ends = ["", "T08:44:57Z", " 08:44", "T08:44:57.120+07:00"]
    moved = shift(key, [7] * 6, [*(f"{DAY}{end}" for end in ends), "", None])
    assert moved.to_list() == [*(f"{DAY + offset(key, 7)}{end}" for end in ends), None, None]


@pytest.mark.parametrize("dates", [[DAY, DAY], [str(DAY)] * 2])
def test_a_row_without_a_person_loses_its_date(key, dates):
    assert shift(key, [None, ""], dates).to_list() == [None, None]


@pytest.mark.parametrize(
    "cell",
    [
        "03/04/2021",
        "2021-02-30",
        "2021-03-04 to 2021-03-09",
        "3021-03-04",
        dt.date(221, 3, 4),
        20210304,
    ],
)
def test_what_cannot_be_shifted_safely_is_refused_and_not_shown(key, cell):
    with pytest.raises(tirai.TiraiError, match="Column 'on'") as caught:
        shift(key, [7], [cell])
    assert str(cell) not in str(caught.value)


def spread(first, count, step=1):
    return [dt.date.fromisoformat(first) + dt.timedelta(step * n) for n in range(count)]


def stayed(key, dates, ids=None):
    """The dates that were not shifted. All others must have moved by the published offset."""
    ids = range(len(dates)) if ids is None else ids
    rows = list(zip(ids, dates, shift(key, ids, dates), strict=True))
    assert all(
        new in (old, old + offset(key, id)) for id, old, new in rows if old.year in range(2, 9999)
    )
    return {str(old) for _, old, new in rows if old == new}


PLACEHOLDERS = [
    *("0001-01-01", "1601-01-01", "1753-01-01", "1800-01-01", "1858-11-17", "1899-12-30"),
    *("1900-01-01", "1901-01-01", "1960-01-01", "1970-01-01", "2049-12-31", "2099-12-31"),
    *("2100-01-01", "2999-12-31", "4712-12-31", "9999-09-09", "9999-12-31"),
]


@pytest.mark.parametrize("placeholder", PLACEHOLDERS)
def test_one_placeholder_among_real_dates_stays(key, placeholder):
    dates = [*spread("2023-05-01", 30), dt.date.fromisoformat(placeholder)]
    assert stayed(key, dates) == {placeholder}
    for end in ("", " 00:00:00", "T23:59:59.997Z"):
        assert shift(key, [1, 2], [placeholder + end, f"{DAY}"])[0] == placeholder + end


@pytest.mark.parametrize("zone", [None, "UTC", "Asia/Tokyo", "America/Los_Angeles"])
def test_a_placeholder_stays_in_any_zone(key, zone):
    moments = [dt.datetime(1900, 1, 1), dt.datetime(1970, 1, 1), dt.datetime(2999, 12, 31, 23, 59)]
    dates = pl.Series([*moments, dt.datetime(2020, 5, 5)]).dt.replace_time_zone(zone)
    assert (shift(key, range(4), dates) == dates).to_list() == [True, True, True, False]


def test_the_zero_date_stays_and_a_placeholder_of_nobody_does_not(key):
    cells = ["0000-00-00", "0000-00-00 00:00:00", "1900-01-01"]
    assert shift(key, [1, 2, None], cells).to_list() == [*cells[:2], None]


def test_a_real_birth_on_the_first_day_of_1970_moves_and_a_crowd_on_it_does_not(key):
    births, epoch = spread("1950-01-03", 400, 37), dt.date(1970, 1, 1)
    assert stayed(key, [*births, epoch]) == set()
    assert stayed(key, [*births, *[epoch] * 50], [*range(400), *[400] * 50]) == set()
    assert stayed(key, [*births, *[epoch] * 8]) == {"1970-01-01"}


@pytest.mark.parametrize(
    "day", ["1850-06-15", "1933-03-03", "2000-01-01", "2077-07-07", "2500-06-30"]
)
def test_a_far_off_date_that_many_share_stays(key, day):
    assert stayed(key, [*spread("2023-05-01", 60), *spread(day, 20, 0)]) == {day}


def test_busy_days_schedules_and_far_off_dates_of_one_person_move(key):
    assert stayed(key, [*spread("2023-05-01", 60), *spread("2023-06-01", 200, 0)]) == set()
    assert stayed(key, [dt.date(2050 + n % 5, n % 12 + 1, 1) for n in range(600)]) == set()
    assert stayed(key, [*spread("2023-05-01", 60), dt.date(2077, 7, 7)]) == set()


def test_a_day_long_ago_that_is_busy_by_chance_moves(key):
    dates = [*spread("1890-02-01", 300, 1) * 2, *spread("1890-06-06", 9, 0)]
    assert stayed(key, dates) == set()


def test_placeholders_do_not_depend_on_how_a_table_is_cut():
    dates = [*spread("1950-01-03", 400, 37), *spread("1970-01-01", 6, 0), dt.date(1960, 1, 1)]
    table = (
        pl.DataFrame({"on": dates}).with_row_index("id").sample(fraction=1, shuffle=True, seed=0)
    )
    for rows in (7, 1000):
        parts = from_partitions(lambda rows=rows: table.iter_slices(rows))
        assert placeholders_of(parts, "on", pl.Date(), "id") == [0]


def test_a_release_in_parts_shifts_as_the_function_does(key, monkeypatch):
    monkeypatch.setattr(sizes, "HELD", 1000)
    monkeypatch.setattr(sizes, "PART", 1000)
    dates = [*spread("1950-01-03", 400, 37), *spread("1970-01-01", 4, 0), dt.date(1960, 1, 1)]
    table = pl.DataFrame({"id": range(len(dates)), "on": dates})
    policy = {
        **{"version": 1, "purpose": "study", "shift": {"domain": "patient"}},
        "key": {"fingerprint": tirai.fingerprint(key)},
        "tables": {"t": {"person": "id", "columns": {"on": "shift"}}},
    }
    shared = tirai.release.run(policy, {"t": table.lazy()}, key=key).tables["t"]
    assert sorted(shared["on"]) == sorted(shift(key, table["id"], dates))
