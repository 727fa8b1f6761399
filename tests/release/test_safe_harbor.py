import datetime as dt

import numpy as np
import polars as pl
import pytest
import tirai
from tirai.release._steps.safe_harbor._rules import LARGE_AREAS

TODAY, ROWS = dt.date(2026, 6, 1), 120
rng = np.random.default_rng(0)
DAYS = [dt.date(2023, 1, 1) + dt.timedelta(int(n)) for n in rng.integers(0, 700, ROWS)]


def numbers(low, high):
    return rng.integers(low, high + 1, ROWS).tolist()


def pick(*options):
    return [options[at] for at in rng.integers(len(options), size=ROWS)]


def spelt(shape):
    return [f"{day:{shape}}" for day in DAYS]


@pytest.fixture
def harbor(release):
    """The columns that leave, row for row."""

    def run(columns, words=(), **table):
        frame = pl.DataFrame(columns).with_row_index("n")
        listed = dict.fromkeys(frame.columns, "keep") | {"n": {"as": "keep", "kind": "other"}}
        top, options = {"preset": "safe-harbor"}, {"as_of": TODAY}
        result = release(frame, listed | dict(words), top=top, options=options, **table)
        return result.tables["people"].sort("n").drop("n").to_dict(as_series=False)

    return run


def named(*cases):
    return {name: values for names, values in cases for name in names.split()}


def test_numbers_codes_and_names_that_point_to_a_person_are_removed(harbor):
    repeated = [f"HX{n:06}" for n in numbers(1, 40)]
    columns = named(
        ("medical_record_number claim_no rx_number certificate_id", numbers(1000, 1060)),
        ("hospital_number plan_ref test_id group_no", numbers(10**4, 10**6)),
        ("prescription health_plan order file lab", [f"A{n}" for n in numbers(10**6, 10**7)]),
        ("chart medical_ref", repeated),
        ("employer", pick("Acme Tools", "Bolt Mills")),
        ("medical_notes", [f"Came in again with a cough of {n} days" for n in numbers(1, 99)]),
    )
    assert harbor(columns) == {}


def test_a_code_that_is_one_persons_in_every_row_is_removed(harbor):
    who = numbers(1, 30)
    columns = {"who": who, "file_code": [f"F-{n + 10}" for n in who]}
    columns["item_code"] = [f"I-{n}" for n in numbers(10, 45)]
    assert list(harbor(columns, {"who": "drop"}, person="who")) == ["item_code"]


def test_every_element_of_a_date_but_the_year_is_removed(harbor):
    columns = named(
        ("birth_month month_of_death AMONTH dob_mm diagnosis_month month", numbers(1, 12)),
        ("admit_day dayOfMonth date_of_birth_day", numbers(1, 28)),
        ("day_of_week weekday visit_dow dischargeweekday", numbers(0, 6)),
        ("admit_week week_of_year epiweek", numbers(1, 52)),
        ("quarter DQTR", numbers(1, 4)),
        ("admit_hour hour_of_day", numbers(0, 23)),
        ("is_weekend born_in_january", numbers(0, 1)),
        ("a", spelt("%B")),
        ("b", spelt("%a")),
        ("c", spelt("%d %b")),
        ("birthday admitted", spelt("%m-%d")),
        ("e arrival", [f"{n % 24:02}:{n % 60:02}" for n in numbers(0, 9999)]),
        ("f", [dt.time(n) for n in numbers(0, 23)]),
        ("admit_time", [n % 24 * 100 + n % 60 for n in numbers(0, 9999)]),
        ("admit_date discharged diagnosis_dt", numbers(45_000, 45_050)),
    )
    assert harbor(columns) == {}


def test_dates_in_any_spelling_become_their_year(harbor):
    seconds = [(day - dt.date(1970, 1, 1)).days * 86_400 for day in DAYS]
    shapes = ("%d/%m/%Y", "%m/%d/%Y %H:%M", "%d%b%Y", "%B %d, %Y", "%Y-%m", "%b %Y", "%m/%Y")
    columns = {f"v{at}": spelt(shape) for at, shape in enumerate((*shapes, "%Y-W%W", "%YQ1"))}
    columns |= {"w": list(map(int, spelt("%Y%m%d"))), "period": list(map(int, spelt("%Y%m")))}
    columns |= {"visit_date": list(map(int, spelt("%m%d%Y"))), "admitted_at": seconds}
    columns |= {
        "created_at": [n * 1000 for n in seconds],
    }
    columns["onset_year"] = [day.year + 0.4 for day in DAYS]
    assert harbor(columns) == {name: [day.year for day in DAYS] for name in columns}


def test_lengths_of_time_measurements_and_shared_codes_stay_as_they_are(harbor):
    columns = named(
        ("length_of_stay los_days days_to_event study_day cigarettes_per_day", numbers(1, 28)),
        ("followup_months hours_per_week wait_time gestational_age visit_number", numbers(1, 42)),
        ("readmitted_30_day died full_time age_over_65", numbers(0, 1)),
        ("birth_weight urine_ml", numbers(1500, 4500)),
        ("platelets", [n * 1000 for n in numbers(150, 200)]),
        ("total_charges", numbers(10**5, 10**6 - 1)),
        ("icd10", [f"J{n}.9" for n in numbers(10, 99)]),
        ("pain_week_4 pain_today", numbers(0, 10)),
        ("snomed_code diagnosis", [n * 1001 for n in numbers(10**5, 10**5 + 40)]),
        ("cpt_code", numbers(99_201, 99_260)),
        ("duration", pick("01:30", "00:45")),
        ("titer", pick("1:40", "1:80", "1:160")),
        ("blood_pressure", [f"{n}/80" for n in numbers(90, 180)]),
        ("ward", pick("a", "b")),
        ("state", pick("MA", "Ohio")),
        ("region", pick("Northeast", "South")),
        ("body_region", pick("knee", "hip")),
        ("stay", [dt.timedelta(n) for n in numbers(0, 9)]),
    )
    assert harbor(columns) == columns


def test_years_that_show_an_age_over_89_become_one(harbor):
    old = [1901, 1935, 1936, 1937]
    columns = named(("birth_year death_year yr_diagnosed", old))
    columns |= {"yob": [1, 35, 36, 37], "dob": [dt.date(y, 3, 4) for y in (1901, 2035, 2036, 2037)]}
    expected = {name: [1936, 1936, 1936, 1937] for name in columns} | {
        "yob": [2001, 1936, 1936, 1937]
    }
    assert harbor(columns) == expected
    assert harbor({"death_year": ["1931", "alive", "0"]}) == {"death_year": ["1936", "alive", "0"]}


def test_a_year_of_two_digits_in_a_date_is_not_guessed(harbor):
    with pytest.raises(tirai.TiraiError, match="show no year of four digits"):
        harbor({"dob": ["03/04/31", "05/06/55"]})


def test_ages_in_words_and_groups_end_at_90(harbor):
    ages = ["92 years", "90+", ">89", "89.9", "6 months", "101 y/o", "n/a"]
    assert harbor({"age": ages}) == {"age": [90, 90, 90, 89, 0, 90, None]}
    tens = ["0-9", "[80, 90)", "90-99", "100+", "centenarian", "6-11 months", "91-180 days"]
    assert harbor({"agegrp": tens})["agegrp"] == [*tens[:2], "90+", "90+", "90+", *tens[-2:]]
    assert harbor({"age": ["75-84", "85-94", "95+"]}) == {"age": ["75-84", "85+", "85+"]}
    assert harbor({"age_over_95": [True, False]}) == {}


def test_ages_in_smaller_units_keep_infants_and_pool_the_oldest(harbor):
    days = [5, 91, 700, 10_957, 11_000, 11_322, 33_000, 40_000]
    coarse = [5, 91, 700, 10_593, 10_958, 10_958, 32_873, 32_873]
    columns = named(("age_days AGEDAYS days_old", days), ("days_to_birth", [-n for n in days]))
    columns["age_at_visit"] = [dt.timedelta(n) for n in days]
    assert harbor(columns) == dict.fromkeys(columns, coarse) | {
        "days_to_birth": [-n for n in coarse]
    }
    assert harbor({"Age (months)": [3, 200, 1100]}) == {"Age (months)": [3, 200, 1080]}
    in_years = named(("age_at_30_days age_on_day_of_surgery", [40, 95]))
    assert list(harbor(in_years).values()) == [[40, 90]] * 2
    assert harbor({"age_wks": [3, 100, 5000]}) == {"age_wks": [3, 100, 4696]}
    with pytest.raises(tirai.TiraiError, match="too high to be years"):
        harbor({"age": days})
    with pytest.raises(tirai.TiraiError, match="all ages in one unit"):
        harbor({"age": [120, 40], "age_unit": ["days", "years"]})
    assert harbor({"age": days}, {"age": {"as": "keep", "kind": "age_days"}}) == {"age": coarse}


def test_an_infants_age_goes_where_it_would_give_the_day_of_birth(harbor):
    years = {"birth_year": [2023, 2024], "visit_year": [2024, 2024]}
    assert harbor(years | {"age_days": [3, 40]}) == years
    assert harbor({"current_age_days": [3, 40]}) == {}


def test_an_age_under_90_stays_beside_the_year_of_its_event(harbor):
    columns = {"age": [89, 85, 30], "age_band": ["85-89", "85-89", "30-34"], "year": [2012] * 3}
    assert harbor(columns) == columns
    columns = {"age_at_death": [85], "admit_year": [2005], "yod": [2020]}
    assert harbor(columns) == columns


def test_an_age_is_pooled_where_a_later_year_in_its_row_shows_one_over_90(harbor):
    columns = {"age": [85, 80, 85], "admit_year": [2010] * 3, "death_year": [2020, 2020, None]}
    assert harbor(columns)["age"] == [90, 80, 85]
    columns = {"age_at_diagnosis": [80], "diagnosis_year": [2005], "visit_year": [2025]}
    found = harbor(columns | {"age_at_visit": [80], "current_age": [80]})
    assert [found[name] for name in found if "age" in name] == [[90], [80], [80]]


def test_record_and_plan_numbers_go_however_few_people_fill_the_table(harbor):
    few = pick(482913, 105577, 730264, 918245)
    names = "medical_record_number claim_no member_number plan_id group_number chart"
    assert harbor(named((names, few), ("last4", numbers(1000, 9999)))) == {}
    assert harbor({"initials": pick("AB", "CD", "EF")}) == {}


def test_an_element_of_an_events_date_goes_whatever_else_its_name_says(harbor):
    columns = named(
        ("icu_admit_month study_entry_month stay_start_month birth_m BIRTHMO", numbers(1, 12)),
        ("icu_discharge_day birth_d", numbers(1, 31)),
        ("admit_q", pick("Q1", "Q2", "Q3", "Q4")),
    )
    assert harbor(columns) == {}


def test_glued_names_and_spans_of_years_are_understood(harbor):
    columns = {"DXAGE": [97, 40], "hospzip": [2180, 3601], "yod": [1931, 2001]}
    assert harbor(columns) == {"DXAGE": [90, 40], "hospzip": ["021", "000"], "yod": [1936, 2001]}
    found = harbor({"birth_cohort": ["1920s", "1930-1939", "1940-1949"]})
    assert found == {"birth_cohort": ["from before 1936", "from before 1936", "1940-1949"]}


def test_clinical_values_that_resemble_dates_ages_places_or_keys_stay(harbor):
    columns = named(
        ("loinc lab_code", pick("1975-2", "2093-3", "2085-9", "2345-7")),
        ("paid allowed reimbursement paid_to_date", numbers(10_000, 99_999)),
        ("platelets viral_load", numbers(150_000, 450_000)),
        ("hcpcs", [f"J{n}" for n in numbers(1000, 9999)]),
        ("bp", [f"{a}/{b}" for a, b in zip(numbers(100, 180), numbers(50, 99), strict=True)]),
        ("bmi_for_age age_adjusted_rate", [n / 4 for n in numbers(1, 399)]),
        ("gest_week cigarettes_day dose_mg_day", numbers(20, 42)),
        ("zip_income_quartile", numbers(1, 4)),
        ("tumor_location heart_block", pick("upper", "middle", "lower")),
        ("titer", pick("1:10", "1:20", "1:40")),
        ("tnm", pick("T1N0M0", "T2N1M0", "T4N2M1")),
    )
    assert harbor(columns) == columns


@pytest.mark.parametrize(
    ("zips", "areas"),
    [
        ([601, 926, 2180, 60614, 6011234, 21801234, 606141234], "006 009 021 606 006 021 606"),
        ([601.0, 725.0, 926.0, 802.0, 501.0], "006 007 009 000 000"),
        (["601-1234", "2180-1234", " 02180 ", "021", "606**", "560001"], "006 021 021 021 606 000"),
        ([21, 100, 606, 941, 36], "021 100 606 941 000"),
        (["20240", "05501", "96910", "09001", "89001", "88401", "55555"], "000 " * 7),
    ],
)
def test_zip_codes_keep_three_digits_of_five_where_the_area_is_large(harbor, zips, areas):
    assert harbor({"zip": zips}) == {"zip": areas.split()}


def test_three_digit_areas_are_known_by_name_or_declared(harbor):
    assert harbor({"zip3": [606, 941]}) == {"zip3": ["606", "941"]}
    declared = {"zip": {"as": "keep", "kind": "zip_area"}}
    assert harbor({"zip": [606, 941]}, declared) == {"zip": ["606", "941"]}


def test_the_large_areas_are_those_of_the_census_less_the_small_and_listed_ones():
    """The census has 894 areas, of which 18 are small. HHS lists five others."""
    assert len(LARGE_AREAS) == 894 - 18 - 5


def test_other_places_below_a_state_are_removed(harbor):
    columns = named(
        ("region service_area city_state", pick("North Shore", "Metro West")),
        ("puma state_county_fips hrr", numbers(100, 900)),
        ("zip_plus4", numbers(1000, 9999)),
    )
    assert harbor(columns) == {}


def test_a_month_inside_text_fails_the_gate(harbor):
    with pytest.raises(tirai.release.GateFailed, match=r"holds dates in 1 row\."):
        harbor({"status": ["open"] * 30 + ["closed in March 2021"]})


def test_the_recipient_is_told_of_every_change(release):
    frame = pl.DataFrame({"age_days": [5, 20_000], "died": [1931, 2020], "zip3": [36, 21]})
    result = release(frame, dict.fromkeys(frame.columns, "keep"), top={"preset": "safe-harbor"})
    told = result.recipient.html()
    assert all(each in told for each in ("exact under two", "earliest possible", "000 for an area"))


def test_ages_under_a_surveys_codes_are_known_by_their_values(harbor):
    random = np.random.default_rng(1)
    ages = [*random.triangular(0, 30, 92, 598).astype(int).tolist(), 97, 103]
    columns = named(("RIDAGEYR V012 q3 hhage", ages), ("RIDAGEMN", [12 * age for age in ages]))
    assert [max(cells) for cells in harbor(columns).values()] == [90, 90, 90, 90, 1080]

    others = {
        "BPXPLS": random.normal(74, 12, 600).astype(int),
        "BPXDI1": random.normal(70, 12, 600).astype(int),
        "PCT1": random.integers(0, 101, 600),
        "HRS1": np.where(random.random(600) < 0.4, 40, ages),
        "BMXWT": random.normal(80, 22, 600).round(1),
        **dict.fromkeys(["dosage", "percentage", "wellbeing"], np.array(ages)),
    }
    assert harbor(others) == {name: cells.tolist() for name, cells in others.items()}
