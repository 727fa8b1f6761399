"""The types of a table of text: declared or voted on, with unreadable cells counted."""

import datetime as dt
from dataclasses import replace
from fractions import Fraction

import numpy as np
import polars as pl
import pytest
import tirai
from tirai import _core
from tirai._base.errors import UnreadableCells
from tirai._dp.noise import Selection
from tirai._engine.create import from_partitions
from tirai._io.opening import open_table
from tirai._io.options import Options
from tirai._io.source import Origin, Source
from tirai.accounting._renyi import rho_for
from tirai.synth._text_types.votes import Spelling, count_spellings

ROWS = 6000
_RANDOM = np.random.default_rng(0)
AGES = [str(age) for age in _RANDOM.integers(18, 90, ROWS)]
PAY = _RANDOM.integers(200, 90_000, ROWS).tolist()
RATES = [f"{rate:.2f}" for rate in _RANDOM.uniform(0, 0.45, ROWS)]
DAYS = [dt.date(2023, 1, 1) + dt.timedelta(n % 700) for n in range(ROWS)]
YEARS = tirai.Bounds(dt.date(2023, 1, 1), dt.date(2024, 12, 31))
COLUMNS = {
    "ages": (AGES, pl.Int64),
    "rates": (RATES, pl.Float64),
    "days": ([str(day) for day in DAYS], pl.Date),
    "timestamps": ([f"{day} 09:30" for day in DAYS], pl.Datetime("us")),
    "zoned": ([f"{day}T09:30:00+02:00" for day in DAYS], pl.Datetime("us", "UTC")),
    "flags": (["TRUE", "false"] * (ROWS // 2), pl.Boolean),
    "zips": (["02180", "94110", "10001", "60601"] * (ROWS // 4), pl.String),
    "long codes": (["12345678901234567890", "22345678901234567890"] * (ROWS // 2), pl.String),
    "doors": (["2", "3", "4", "5more"] * (ROWS // 4), pl.String),
    "jobs": (["cook", "unknown"] * (ROWS // 2), pl.String),
    "mostly null": (AGES[:1500] + [None] * 20_000, pl.Int64),
}
STRAYS = ["unknown", "oops", "40.5", "007", "4,569", "2024-01-01T10:00:00Z", "31/12/2024", "true"]


def text(**columns):
    return pl.DataFrame(columns, dict.fromkeys(columns, pl.String))


def fitted(table, reader=None, **options):
    options = {"epsilon": 1, "method": "privbayes", "seed": 0} | options
    origin = Origin(options=reader or Options(), untyped=True)
    return tirai.synth.fit(replace(open_table(table), origin=origin), **options)


def mixed(cells, other, every):
    return [other if at % every == 0 else str(cell) for at, cell in enumerate(cells)]


@pytest.mark.parametrize("epsilon", [1, 1e6])
@pytest.mark.parametrize("name", COLUMNS)
def test_no_added_row_changes_a_type_or_brings_a_warning(name, epsilon):
    cells, dtype = COLUMNS[name]
    table = text(**{f"with {stray}": [*cells, stray] for stray in [None, *STRAYS]})
    assert set(fitted(table, epsilon=3 * epsilon).schema.dtypes()) == {dtype}


@pytest.mark.parametrize("delta", [0, 1e-9])
def test_no_person_changes_a_type_however_many_rows_they_have(delta):
    who = [str(n) for n in range(300)] + ["heavy"] * ROWS
    table = text(who=who, **{stray: AGES[:300] + [stray] * ROWS for stray in STRAYS})
    model = fitted(table, epsilon=1e6, delta=delta, person="who", max_rows=20)
    assert model.schema == {"who": pl.String} | dict.fromkeys(STRAYS, pl.Int64)


def test_each_cell_adds_one_to_one_spelling_whatever_the_others_are():
    examples = {
        "cook": "WORD", "7ABC12": "WORD", "N/A": "MISSING", "02180": "CODE", "9" * 19: "CODE",
        "True": "BOOLEAN", " -12 ": "SHORT_INTEGER", "0": "INTEGER", "1e-3": "FRACTION",
        "0.500": "FRACTION", "1.234": "THREE_DECIMALS", "12.500": "THREE_DECIMALS_PADDED",
        "4,569": "OTHER_NUMBER", "1.234,5": "OTHER_NUMBER", "2024-12-31": "DATE",
        "2024-12-31 10:00": "TIMESTAMP", "2024-12-31T10:00:00Z": "ZONED_TIMESTAMP",
        "31/12/2024": "DAY_FIRST", "12/31/2024": "MONTH_FIRST", "01/02/2024": "OTHER_DATE",
        "20241231": "INTEGER_OR_DATE", "20241331": "INTEGER",
        "Jan 2, 1990": "OTHER_DATE", " ": None, None: None,
    }  # fmt: skip

    def counts(cells):
        return count_spellings(pl.Series(cells, dtype=pl.String), pl.Series([1] * len(cells)))

    for cell, spelling in examples.items():
        added = counts(list(examples)) - counts([other for other in examples if other != cell])
        assert added.tolist() == [int(each.name == spelling) for each in Spelling], cell


@pytest.mark.parametrize("delta", [0, 1e-9])
def test_the_votes_and_counts_are_paid_for_within_the_budget(delta, monkeypatch):
    """Recomputes the cost of every histogram and choice from its scale, for 3 rows a person."""
    spreads, choices, real, choose = [], [], _core.Sampler, Selection.choose

    def watched_choice(selection, scores):
        choices.append(selection.rate * selection.sensitivity)
        return choose(selection, scores)

    class Watched:
        def __init__(self, kind, spread):
            self.spread, self.sampler = spread, getattr(real, kind)(spread)

        def integers(self, counts, key):
            spreads.append(self.spread)
            return self.sampler.integers(counts, key)

        laplace = classmethod(lambda cls, scale: cls("laplace", scale))
        gaussian = classmethod(lambda cls, variance: cls("gaussian", variance))

    def stop(table, allowance, *_):
        raise StopIteration(allowance.amount)

    monkeypatch.setattr(_core, "Sampler", Watched)
    monkeypatch.setattr(Selection, "choose", watched_choice)
    monkeypatch.setattr("tirai.synth._execute.fit_privbayes", stop)
    table = text(who=list(map(str, range(ROWS))), age=AGES, rate=RATES, doors=COLUMNS["doors"][0])
    schema = {"rate": tirai.Bounds(0, 1)} | ({} if delta else {"doors": ["2"]})
    with pytest.raises(StopIteration) as left:
        fitted(table, epsilon=5, delta=delta, schema=schema, person="who", max_rows=3)
    spent = sum(Fraction(9, 2) / spread if delta else 3 / spread for spread in spreads)
    spent += sum(epsilon**2 / 8 if delta else epsilon for epsilon in choices)
    allowed = rho_for(Fraction(5), Fraction(9, 10**10)) if delta else 5
    # The epsilon of a choice is a square root, which is rounded down.
    assert 0 <= allowed - spent - left.value.value <= (1e-15 if delta else 0)
    assert left.value.value > 0.6 * allowed


def test_the_vote_takes_little_of_the_budget_of_a_wide_table(monkeypatch):
    left = []

    def stop(table, dtypes, known, allowance, *_):
        left.append(allowance.amount / rho_for(Fraction(1), Fraction(9, 10**10)))
        raise StopIteration

    monkeypatch.setattr("tirai.synth._execute.code_table", stop)
    with pytest.raises(StopIteration):
        fitted(text(**{f"x{n}": AGES[:100] for n in range(100)}))
    assert left[0] > 0.9


def test_whole_bounds_keep_fractions_and_whole_numbers():
    rare = ["0"] * (ROWS - 600) + RATES[:600]
    table = text(rate=RATES, rare=rare, age=AGES, saved=[f"{age}.0" for age in AGES])
    rate, age = tirai.Bounds(0, 1), tirai.Bounds(0, 110)
    copy = fitted(table, schema={"rate": rate, "rare": rate, "age": age, "saved": age}).sample()
    assert copy.dtypes == [pl.Float64, pl.Float64, pl.Int64, pl.Int64]
    assert copy["rate"].mean() == pytest.approx(0.225, abs=0.03)
    assert copy["saved"].mean() == pytest.approx(53.5, abs=2)


@pytest.mark.parametrize("shape", ["%Y%m%d", "%Y/%m/%d", "%d %b %Y", "%d.%m.%Y", "%m/%d/%Y"])
def test_the_vote_chooses_the_spelling_of_dates_and_no_single_row_does(shape):
    cells = [*(f"{day:{shape}}" for day in DAYS), "12/31/2024", "31/12/2024"]
    made = fitted(text(x=cells), epsilon=3).sample(500)["x"]
    assert made.dtype == pl.Date
    assert made.is_between(dt.date(2022, 1, 1), dt.date(2026, 1, 1)).mean() > 0.9


def test_numbers_of_which_some_could_be_dates_stay_numbers():
    cells = [str(20_240_000 + n % 3000) for n in range(ROWS)]
    assert fitted(text(x=cells), epsilon=3).sample(9)["x"].dtype == pl.Int64


@pytest.mark.parametrize(
    ("cells", "fact", "share", "hint"),
    [
        ([f"{n:,}" for n in PAY], None, 0.99, "thousands="),
        ([f"{n:,}" for n in PAY], tirai.Bounds(0, 10**5), 0.99, "thousands="),
        ([f"{n // 20:,}".replace(",", ".") for n in PAY], None, 0.78, "thousands="),
        ([f"{n // 20:,}".replace(",", ".") for n in PAY], tirai.Bounds(0, 1e5), 0.78, "decimal="),
        ([rate.replace(".", ",") for rate in RATES], None, 1, "decimal="),
        ([f"{day:%d/%m/%Y}" for day in DAYS if day.day < 13] * 3, None, 1, "date_format="),
        ([f"{day:%d/%m/%Y}" for day in DAYS] + [None] * 10**5, YEARS, 1, "date_format="),
        (mixed(PAY, "refused", 5), None, 0.2, "null="),
        (mixed(AGES, "NA", 5), tirai.Bounds(0, 110), 0.2, "null="),
        (["1", "2", "two"] * 2000, [1, 2], 0.33, "null="),
    ],
)
def test_many_unreadable_cells_stop_the_fit_with_their_share_and_a_hint(cells, fact, share, hint):
    budget = tirai.Budget(10, 1e-6)
    with pytest.raises(UnreadableCells, match=f"'x'.*{hint}.*spent") as caught:
        fitted(text(x=cells), epsilon=3, schema=fact and {"x": fact}, budget=budget)
    assert caught.value.columns == {"x": pytest.approx(share, abs=0.07)}
    assert budget.spent == 3


@pytest.mark.filterwarnings("ignore:The table is too small", "ignore:Too sparse")
@pytest.mark.parametrize("delta", [0, 1e-9])
@pytest.mark.parametrize(("rows", "epsilon"), [(0, 1), (3, 1e6), (300, 1), (ROWS, 0.01)])
def test_a_clean_table_raises_no_alarm(rows, epsilon, delta):
    kinds = [AGES, RATES, COLUMNS["days"][0], [" "] * ROWS] * 10
    table = text(**{str(at): cells[:rows] for at, cells in enumerate(kinds)})
    schema = {"0": tirai.Bounds(0, 5000), "1": tirai.Bounds(0, 1), "2": YEARS, "3": [1]}
    model = fitted(table, epsilon=epsilon, delta=delta, schema=schema, degree=1)
    assert model.sample(3).columns == table.columns


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_categories_that_are_mostly_numbers_raise_no_alarm_where_the_vote_is_in_doubt():
    sizes = range(40, 1500, 20)
    models = [fitted(text(x=COLUMNS["doors"][0][:rows]), seed=rows) for rows in sizes]
    assert {model.schema["x"] for model in models} >= {pl.Int64, pl.String}


def test_a_few_unreadable_cells_and_words_for_nothing_are_null_with_a_warning():
    with pytest.warns(UserWarning, match="some cells of 'x' cannot be read"):
        copy = fitted(text(x=mixed(AGES, "?", 100)), epsilon=99, schema={"x": tirai.Bounds(0, 99)})
    assert copy.sample()["x"].null_count() == pytest.approx(ROWS / 100, abs=10)
    with pytest.warns(UserWarning, match="such as NA"):
        pay = fitted(text(x=mixed(PAY, "NA", 4))).sample()["x"]
    assert (pay.dtype, pay.is_null().mean()) == (pl.Int64, pytest.approx(0.25, abs=0.03))


def test_serial_numbers_of_which_many_have_letters_stay_text():
    tickets = [f"PC {n}" if n % 4 == 0 else str(n) for n in PAY]
    with pytest.warns(UserWarning, match="Too sparse"):
        assert fitted(text(x=tickets)).schema == {"x": pl.String}


def test_options_of_reading_rewrite_only_what_is_used_as_numbers_or_dates():
    codes = ["1,000", "2,000"] * (ROWS // 2)
    table = text(
        pay=[f"{n:,}" for n in PAY],
        day=[f"{day:%d/%m/%Y}" for day in DAYS],
        listed=codes,
        learned=codes,
        sizes=["1,000", "huge", "tiny"] * (ROWS // 3),
    )
    reader = Options(thousands=",", date_format="%d/%m/%Y")
    schema = {"listed": ["1,000", "2,000"], "learned": "text"}
    copy = fitted(table, reader, schema=schema, epsilon=5).sample()
    assert copy["pay"].mean() == pytest.approx(np.mean(PAY), rel=0.1)
    assert copy["day"].dt.year().median() in (2023, 2024)
    assert set(copy["listed"]) == set(copy["learned"]) == set(codes)
    assert set(copy["sizes"]) == {"1,000", "huge", "tiny"}


def test_rules_apply_to_columns_whose_types_are_voted_on():
    table = text(
        start=COLUMNS["days"][0],
        stop=COLUMNS["timestamps"][0],
        age=AGES,
        flag=COLUMNS["flags"][0],
    )
    rules = {"orderings": iter([("start", "stop")]), "impossible": [{"age": 30, "flag": True}]}
    copy = fitted(table, **rules).sample()
    assert copy.dtypes == [pl.Datetime("us"), pl.Datetime("us"), pl.Int64, pl.Boolean]
    assert copy.filter(
        (pl.col("start") > pl.col("stop")) | pl.col("flag") & (pl.col("age") == 30)
    ).is_empty()


def test_without_a_delta_text_is_refused_unless_a_budget_has_paid():
    table = text(age=AGES, job=COLUMNS["jobs"][0])
    assert fitted(table.drop("job"), delta=0).schema == {"age": pl.Int64}
    with pytest.raises(ValueError, match="categories of 'job' must be declared"):
        fitted(table, delta=0)
    with pytest.warns(UserWarning, match="must be declared|Too sparse"):
        assert set(fitted(table, budget=tirai.Budget(1)).sample()["job"]) == {"(other)"}


def test_a_table_in_parts_gets_the_same_types_and_counts():
    table = text(age=AGES, rate=RATES, doors=COLUMNS["doors"][0], pay=mixed(PAY, "1,000", 4))

    def in_parts(frame):
        return Source.of(from_partitions(lambda: frame.iter_slices(1000)), frame.schema)

    assert fitted(in_parts(table.drop("pay"))).schema.dtypes() == [pl.Int64, pl.Float64, pl.String]
    with pytest.raises(UnreadableCells) as caught:
        fitted(in_parts(table), epsilon=1e4)
    assert caught.value.columns == {"pay": pytest.approx(0.25, abs=0.01)}


def test_a_frame_keeps_its_text_and_a_csv_file_is_voted_on(tmp_path):
    table = text(x=["1", "2"] * 2000)
    table.write_csv(tmp_path / "t.csv")
    assert tirai.synthesize(table, epsilon=1).schema == table.schema
    unvoted = tirai.synth.plan(table.schema, epsilon=1, text=Options(), vote=False)
    assert tirai.synth.execute(unvoted, open_table(table), None).schema == table.schema
    assert tirai.synthesize(tmp_path / "t.csv", epsilon=1).schema == {"x": pl.Int64}


def test_an_input_brings_its_options_of_reading(tmp_path):
    text(pay=[f"{n:,}" for n in PAY]).write_csv(tmp_path / "t.csv")
    copy = tirai.synthesize(tirai.Input(tmp_path / "t.csv", thousands=","), epsilon=5)
    assert copy["pay"].mean() == pytest.approx(np.mean(PAY), rel=0.1)
