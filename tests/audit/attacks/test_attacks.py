import json
import math
from dataclasses import asdict, replace

import numpy as np
import polars as pl
import pytest
import tirai
from scipy import stats
from tirai.audit import Attacker, exposure, membership_from_scores
from tirai.audit._attacks.attack import compare

QUASI = ["age", "zip", "job"]


@pytest.mark.parametrize("held_out", [True, False])
def test_every_attack_succeeds_against_the_raw_rows(people, held_out):
    real, control = people(1500, 0), people(500, 1) if held_out else None
    found = exposure(real, real, control, quasi=QUASI, sensitive="ill")
    assert [attack.leaks for attack in found.attacks] == [held_out or None] * 6
    assert all(attack.excess_interval[0] > 0 for attack in found.attacks)
    assert (found.leaks, found.held_out) == (held_out or None, held_out)


@pytest.mark.parametrize("controls", [0, 300, 6000])
@pytest.mark.parametrize("method", [None, "optimal", "mondrian"])
def test_learning_about_the_population_is_no_leak(people, controls, method):
    strangers = people(1500, 2)
    released = tirai.anonymize(strangers, QUASI, k=3, method=method) if method else strangers
    control = people(controls, 1) if controls else None
    found = exposure(people(1500, 0), released, control, quasi=QUASI, sensitive="ill")
    assert all(attack.excess_interval[0] <= 0 for attack in found.attacks)
    assert found.attacks[3].rate > 0.6


def test_linkage_is_one_over_the_size_of_the_class(worked_example):
    real = worked_example.with_row_index("id")
    levels = {"city": None, "age": tirai.Hierarchy.bands(10, [40])}
    released = tirai.anonymize(real, levels, k=3).frame
    for options in ({"key": "id"}, {"columns": ["city", "age", "income"]}):
        assert Attacker(real, released, **options).linkage(["city", "age"]).rate == pytest.approx(
            2 / 8
        )


def test_approximate_linkage_survives_errors_in_the_second_table(people):
    released = people(500, 0).with_row_index("id")
    second = released.select("id", "age", "zip", pl.col("pay") + 0.001)
    attacker = Attacker(second, released, key="id")
    assert attacker.linkage(["age", "zip", "pay"]).rate == 0
    assert attacker.linkage(["age", "zip", "pay"], exact=False).rate > 0.99


def test_singling_out_agrees_with_counting(people):
    real, released, control = (people(900, seed).select("pay") for seed in range(3))
    crowd = pl.concat([real, control])["pay"]
    alone = crowd.is_unique() & crowd.is_in(released["pay"].implode())
    found = Attacker(real, released, control).singling_out()
    assert (found.rate, found.control_rate) == (alone[:900].mean(), alone[900:].mean())


def test_a_class_singles_nobody_out_but_an_untouched_column_does(people):
    real = people(1000, 0)
    released = tirai.anonymize(real, QUASI, k=2, method="mondrian")
    assert Attacker(real, released, people(300, 1), columns=QUASI).singling_out().rate == 0
    assert Attacker(real, released, people(300, 1)).singling_out().rate > 0.9


def test_a_number_is_inferred_within_the_tolerance():
    real = pl.DataFrame({"id": range(101), "pay": range(0, 1010, 10)})
    attacker = Attacker(real, real.with_columns(pl.col("pay") + 25))
    assert attacker.inference("pay", tolerance=0.02).rate == 0
    assert attacker.inference("pay", tolerance=0.03).rate == 1


def test_a_few_copies_among_strangers_are_found_behind_tokens(people):
    real = people(4000, 0).with_columns(name=pl.format("name {}", pl.row_index()))
    control = people(4000, 1).with_columns(name=pl.format("other {}", pl.row_index()))
    released = pl.concat([real.drop("name").head(200), people(3800, 2)])
    attacker = Attacker(real, released.with_columns(name=pl.format("t{}", pl.row_index())), control)
    assert attacker.copies().rate == pytest.approx(0.05, abs=0.003)
    assert attacker.copies().leaks
    assert attacker.membership().leaks
    assert "'name'" in attacker.notes[0]


def test_a_label_is_no_copy(people):
    real = people(200, 0)
    assert Attacker(real, real.with_columns(age=pl.lit("*"))).copies().rate == 0


def test_a_persons_other_rows_neither_hide_them_nor_count_as_trials(people):
    real = pl.concat([people(300, 0).with_row_index("who")] * 3)
    attacker = Attacker(real, real, person="who")
    found = attacker.copies()
    assert (found.trials, found.rate, found.control_rate) == (300, 1, 0)
    assert attacker.singling_out().rate == 1


def test_a_hierarchys_own_words_are_noted_until_it_is_given(people):
    real = people(400, 0).select("job", "pay")
    places = tirai.Hierarchy.mapping({"cook": "in", "vet": "in", "miner": "out", "pilot": "out"})
    released = tirai.anonymize(real, {"job": places}, k=150)
    control = people(50, 1).with_columns(pl.col("job").replace("vet", "poet"))
    assert "'job'" in Attacker(real, released.frame, control).notes[0]
    for attacker in (
        Attacker(real, released, control),
        Attacker(real, released.frame, control, hierarchies={"job": places}),
    ):
        assert attacker.notes == []
        assert attacker.linkage("job").rate == pytest.approx(2 / 400)


def test_the_result_is_json_without_a_cell(people):
    real = people(300, 0).with_columns(diagnosis=pl.format("secret-{}", "job"))
    found = exposure(real, real)
    text = json.dumps(asdict(found), allow_nan=False) + str(found)
    assert "inference of diagnosis" in text
    assert not any(cell in text for cell in ("secret-", "miner"))


def test_one_row_is_enough_to_run_and_too_little_to_accuse(people):
    found = exposure(people(1, 0), people(1, 0), people(1, 1), quasi=QUASI, sensitive="ill")
    assert found.leaks is False


@pytest.mark.parametrize("sign", [1, -1])
def test_scores_with_laplace_noise_show_nearly_their_epsilon(sign):
    members, control = np.random.default_rng(0).laplace(size=(2, 200_000))
    found = membership_from_scores(members + sign, control)
    # A threshold midway has the ratio 2 √e - 1, and none has more than e.
    assert math.log(2 * math.exp(0.5) - 1) - 0.03 < found.epsilon < 1
    assert found.leaks
    assert membership_from_scores(members + sign, control, delta=0.1).epsilon < found.epsilon


def test_the_threshold_is_not_scored_on_the_people_who_chose_it():
    scores = np.random.default_rng(0).normal(size=(100, 2, 100))
    flipped = [membership_from_scores(*pair).excess for pair in scores]
    assert abs(np.mean(flipped)) < 0.02


def test_the_intervals_are_clopper_pearsons():
    found = compare("a", [], np.arange(100) < 30, np.arange(50) < 5, 0.9)
    members, others = stats.binomtest(30, 100), stats.binomtest(5, 50)
    assert found.interval == pytest.approx(list(members.proportion_ci(0.9)))
    low = members.proportion_ci(0.95).low - others.proportion_ci(0.95).high
    assert found.excess_interval[0] == pytest.approx(low)


@pytest.mark.parametrize(
    ("attack", "cure"),
    [
        (lambda t: Attacker(t, t.clear()), "released table is empty"),
        (lambda t: Attacker(t, t.select(x="age")), "must share"),
        (lambda t: Attacker(t, t, t.drop("job")), "In the control table: No column 'job'"),
        (lambda t: Attacker(t, t, t, person="age"), "Split by person"),
        (lambda t: Attacker(t, t, hierarchies={"age": 5}), "tirai.Hierarchy"),
        (lambda t: Attacker(t, t, confidence=95), "less than 1"),
        (lambda t: Attacker(t, t).linkage("agee"), "Did you mean 'age'"),
        (lambda t: Attacker(t, t).linkage([]), "at least one"),
        (lambda t: Attacker(t, t).inference("age", "age"), "another column"),
        (lambda t: exposure(t, t, quasi=pl.col("age")), "column names"),
        (lambda t: membership_from_scores([1, math.nan], [1, 2]), "no NaN"),
        (lambda t: membership_from_scores(t["job"], [1, 2]), "must be numbers"),
    ],
)
def test_bad_input_names_its_cure(people, attack, cure):
    with pytest.raises(tirai.TiraiError, match=cure):
        attack(people(20, 0))


def test_a_harmless_release_that_beats_the_stand_in_gets_no_verdict(people):
    real, smooth = people(4000, 0), people(4000, 2).with_columns(ill=False)
    options = {"quasi": "pay", "sensitive": "ill", "columns": ["pay", "ill"]}
    found = exposure(real, smooth, **options)
    assert found.attacks[3].excess_interval[0] > 0
    assert [found.leaks] + [attack.leaks for attack in found.attacks] == [None] * 7
    assert "control=" in found.notes[0]
    assert "leak" not in str(found).lower()
    assert all("unknown without a control group" in str(attack) for attack in found.attacks)
    assert exposure(real, smooth, people(4000, 1), **options).attacks[3].leaks is False


def test_numbers_in_another_spelling_are_refused_unless_they_are_meant_as_categories():
    row = pl.int_range(50)
    real = pl.select(who=pl.format("{},25", row), kg=pl.format("{},5", row))
    with pytest.raises(tirai.TiraiError, match="'kg' holds numbers"):
        Attacker(real, real, key="who")
    assert Attacker(real, real, key="who", strict=False).linkage("kg").rate == 1


def test_a_csv_that_tirai_escaped_is_attacked_as_its_frame_is():
    real = pl.select(phone=pl.format("+1-555-{}", pl.int_range(60))).with_columns(
        pl.format("={}", pl.row_index()).alias("=sum"),
        group=pl.format("{}-99", pl.row_index() % 3),
        quoted=pl.format("'@{}", pl.row_index()),
    )
    written = real.select(
        (pl.lit("'") + pl.col("phone")).alias("phone"),
        (pl.lit("'") + pl.col("=sum")).alias("'=sum"),
        pl.col("group").str.replace("-", " to "),
        "quoted",
    )
    attacker = Attacker(real, written, key="phone")
    assert attacker.copies().columns == ["=sum", "group", "quoted"]
    assert (attacker.copies().rate, attacker.linkage("=sum").rate) == (1, 1)


def test_the_epsilon_is_printed_rounded_down():
    attack = membership_from_scores([0, 1], [0, 1])

    def printed(epsilon):
        return str(tirai.audit.Exposure(False, True, [replace(attack, epsilon=epsilon)], []))

    assert "epsilon >= 0.99" in printed(0.999)
    assert "epsilon" not in printed(0.004) + printed(None)


@pytest.mark.parametrize("mark", [",", "."])
def test_paths_are_read_by_their_own_options_and_a_release_may_keep_the_spelling(tmp_path, mark):
    table = pl.select(kg=pl.format("{},5", pl.int_range(200)))
    real, control, released = (tmp_path / f"{name}.csv" for name in ("real", "control", "out"))
    table[:100].write_csv(real)
    table[100:].write_csv(control)
    table[:100].select(pl.col("kg").str.replace(",", mark)).write_csv(released)
    found = exposure(
        tirai.Input(real, decimal=","), str(released), tirai.Input(control, decimal=",")
    )
    assert (found.leaks, found.attacks[-1].rate, found.attacks[-1].control_rate) == (True, 1, 0)
    with pytest.raises(ValueError, match="decimal=','"):
        exposure(real, released)
