import copy
import datetime as dt
import pickle
import shutil
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from fractions import Fraction
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import tirai
from polars.testing import assert_frame_equal
from tirai.accounting import Charge, answer, spend

TENTH = Charge.pure(Fraction(1, 10))
PRELUDE = """
import os, pickle, sys, polars as pl, tirai
from fractions import Fraction
from tirai.accounting import Charge, answer
budget = pickle.loads(bytes.fromhex(sys.argv[1]))
tenth = Charge.pure(Fraction(1, 10))
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a ?#%20 é.db"


@pytest.fixture(params=["memory", "file"])
def budget(request, path):
    return tirai.Budget(1, ledger=path if request.param == "file" else None)


def worker(budget, code):
    command = [sys.executable, "-c", PRELUDE + code, pickle.dumps(budget).hex()]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def fresh():
    return pl.DataFrame({"x": np.random.default_rng().random(3)})


def never():
    raise AssertionError("computed again")


def test_a_reopened_ledger_has_its_terms_and_what_was_spent(path):
    made = tirai.Budget(1.0, 1e-6, ledger=path)
    for twin in (made, copy.deepcopy(made), tirai.Budget.open(str(path))) * 3 + (made,):
        spend(twin, TENTH, "person")
    again = tirai.Budget.open(path)
    assert (again.epsilon, again.delta, again.unit, again.remaining) == (1, 1e-6, "person", 0)
    with pytest.raises(tirai.BudgetExceeded):
        spend(again, Charge.pure(Fraction(1, 10**300)))
    assert len(again.history()) == 10
    assert list(path.parent.iterdir()) == [path]


def test_nobody_gets_a_fresh_budget_by_accident(path):
    with pytest.raises(OSError, match="no ledger"):
        tirai.Budget.open(path)
    with pytest.raises(ValueError, match="epsilon"):
        tirai.Budget(-1, ledger=path)
    assert not path.exists()
    first = tirai.Budget(1, ledger=path)
    with pytest.raises(OSError, match=r"Budget\.open"):
        tirai.Budget(1, ledger=path)
    path.unlink()
    with pytest.raises(OSError, match="no ledger"):
        spend(first, TENTH)
    tirai.Budget(1, ledger=path)
    with pytest.raises(OSError, match="no longer the ledger"):
        spend(first, TENTH)


def test_of_many_who_create_one_ledger_at_once_one_succeeds(path):
    def create(epsilon):
        try:
            return tirai.Budget(epsilon, ledger=path).epsilon
        except OSError:
            return 0

    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(create, range(1, 9))) == tirai.Budget.open(path).epsilon


def test_a_relative_path_outlasts_a_change_of_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    budget = tirai.Budget(1, ledger="l.db")
    monkeypatch.chdir(tmp_path.parent)
    spend(budget, TENTH)
    assert tirai.Budget.open(tmp_path / "l.db").spent == 0.1


@pytest.mark.parametrize("ledger", ["", ":memory:", 7, "missing/folder/l.db", "."])
def test_a_ledger_that_cannot_be_a_new_file_is_refused(ledger, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for start in (lambda: tirai.Budget(1, ledger=ledger), lambda: tirai.Budget.open(ledger)):
        with pytest.raises(tirai.TiraiError):
            start()
    assert not list(tmp_path.iterdir())


def test_another_file_is_refused_and_left_alone(path):
    tirai.Budget(1, ledger=path)
    for content in (b"", b"a,b\n1,2\n" * 99, path.read_bytes()[:5000]):
        path.write_bytes(content)
        with pytest.raises(tirai.TiraiError, match="not a tirai ledger"):
            tirai.Budget.open(path)
        assert path.read_bytes() == content


def test_a_ledger_of_version_1_opens_and_a_newer_one_is_refused(path):
    shutil.copy(Path(__file__).with_name("ledger-1.db"), path)
    budget = tirai.Budget.open(path).on("2026-01-01")
    assert (budget.period, budget.unit, budget.spent) == ("day", "person", 0.6)
    stored = answer(budget, TENTH, "person", never, name="visits", query="count", time="start")
    assert stored.rows() == [("Bandung", 12), (None, -1)]
    totals = tirai.mechanisms.running_total(
        np.array([0, 0, 0]), epsilon=0.5, sensitivity=1, horizon=100, budget=budget, name="all"
    )
    assert totals["total"][1] > 1900
    assert budget.lifetime().epsilon == 1.6
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA user_version = 2")
    with pytest.raises(ValueError, match="Upgrade tirai"):
        spend(budget, TENTH)


def test_a_ledger_refuses_a_seed(path):
    budget = tirai.Budget(1, 1e-6, ledger=path)
    with pytest.raises(ValueError, match="seed"):
        tirai.noise.laplace(0, epsilon=1, sensitivity=1, budget=budget, seed=1)
    with pytest.raises(ValueError, match="seed"):
        tirai.synthesize(pl.DataFrame({"a": [1]}), epsilon=1, budget=budget, seed=1)
    assert budget.history().is_empty()


def test_a_release_is_refused_while_its_charge_cannot_be_written(path, monkeypatch):
    monkeypatch.setattr("tirai.accounting._ledger._PATIENCE", 0.01)
    budget = tirai.Budget(1, ledger=path)
    with closing(sqlite3.connect(path)) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(OSError, match="locked"):
            answer(budget, TENTH, None, never)
    assert budget.spent == 0


def test_processes_cannot_overspend_together_and_agree_on_every_name(path):
    budget = tirai.Budget(4, ledger=path)
    code = """
print(flush=True), sys.stdin.readline()
for name in range(60):
    try:
        drawn = lambda: pl.DataFrame({"x": [os.urandom(8).hex()]})
        print(name, answer(budget, tenth, None, drawn, name=str(name)).item())
        print("own", answer(budget, tenth, None, drawn).item())
    except tirai.BudgetExceeded:
        pass
"""
    workers = [worker(budget, code) for _ in range(3)]
    for process in workers:
        process.stdout.readline()
    with ThreadPoolExecutor(3) as pool:
        outputs = list(pool.map(lambda process: process.communicate("\n")[0], workers))
    assert [process.returncode for process in workers] == [0, 0, 0]
    assert len(set("".join(outputs).splitlines())) == len(budget.history()) == 40


def test_a_kill_at_any_moment_leaves_every_shown_answer_paid_for(path):
    budget = tirai.Budget(10**6, ledger=path)
    code = """
for name in range(len(budget.history()), 10**6):
    drawn = lambda: pl.DataFrame({"x": [os.urandom(8).hex()]})
    print(name, answer(budget, tenth, None, drawn, name=str(name)).item(), flush=True)
"""
    for delay in (0.003, 0.029):
        process = worker(budget, code)
        first = process.stdout.readline()
        time.sleep(delay)
        process.kill()
        for line in (first + process.stdout.read()).split("\n")[:-1]:
            name, shown = line.split()
            assert answer(budget, TENTH, None, never, name=name).item() == shown
        process.communicate()
        assert budget.spent == len(budget.history()) / 10


def test_a_kill_inside_a_write_is_rolled_back(path):
    budget = tirai.Budget(1, ledger=path)
    spend(budget, TENTH)
    code = """
with budget._ledger.transaction(write=True) as book:
    book.set_total("", tenth + tenth)
    book.settle(1, bytes(2**23))  # More than the cache holds, so it reaches the file.
    os._exit(9)
"""
    worker(budget, code).communicate()
    assert Path(f"{path}-journal").exists()
    assert (budget.spent, budget.history()["state"].to_list()) == (0.1, ["charged"])


def test_a_retry_after_a_crash_uses_the_charge_that_was_made(path):
    budget = tirai.Budget(0.1, ledger=path)
    worker(budget, "answer(budget, tenth, None, lambda: os._exit(9), name='n')").communicate()
    assert (budget.spent, budget.history()["state"].item()) == (0.1, "charged")
    first = answer(budget, TENTH, None, fresh, name="n")
    assert_frame_equal(answer(budget, TENTH, None, never, name="n"), first)
    assert (budget.spent, budget.history()["state"].item()) == (0.1, "answered")


def test_a_name_belongs_to_one_query(budget):
    answer(budget, TENTH, "row", fresh, name="n", query="a")
    for charge, unit, query in [
        (TENTH, "row", "b"),
        (TENTH + TENTH, "row", "a"),
        (TENTH, "person", "a"),
    ]:
        with pytest.raises(ValueError, match="Nothing was spent"):
            answer(budget, charge, unit, never, name="n", query=query)
    for name in ("", "a\nb", "\ud800", 7):
        with pytest.raises(tirai.TiraiError, match="name must"):
            answer(budget, TENTH, "row", never, name=name)
    assert budget.spent == 0.1


def test_a_refused_release_fixes_no_unit_and_takes_no_name(budget):
    with pytest.raises(tirai.BudgetExceeded):
        answer(budget, Charge.pure(Fraction(2)), "row", never, name="n")
    answer(budget, TENTH, "person", fresh, name="n")
    assert budget.unit == "person"


def test_a_release_that_raises_keeps_its_charge_and_a_retry_pays_again(budget):
    with pytest.raises(ZeroDivisionError):
        answer(budget, TENTH, None, lambda: 1 / 0, name="n")
    answer(budget, TENTH, None, fresh, name="n")
    assert (budget.spent, budget.history()["state"].to_list()) == (0.2, ["failed", "answered"])


def test_racers_on_one_name_get_one_answer_for_one_charge(budget):
    together = threading.Barrier(4)

    def compute():
        together.wait(60)
        return fresh()

    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda _: answer(budget, TENTH, None, compute, name="n"), range(4))
        assert len({frame["x"][0] for frame in found}) == 1
    assert budget.spent == 0.1


def test_an_answer_drawn_under_a_charge_that_failed_meanwhile_is_dropped(budget):
    def overtaken():
        if budget.spent == 0.1:
            with pytest.raises(ZeroDivisionError):
                answer(budget, TENTH, None, lambda: 1 / 0, name="n")
        return pl.DataFrame({"spent": [budget.spent]})

    assert answer(budget, TENTH, None, overtaken, name="n").item() == 0.2


def test_a_stored_answer_keeps_every_type(four_values):
    frame, budget = four_values.alias("x").to_frame(), tirai.Budget(1)
    for compute in (lambda: frame, never):
        assert_frame_equal(answer(budget, TENTH, None, compute, name="n"), frame)


def test_a_stored_answer_holds_no_cell_that_was_dropped(path):
    import pyarrow.parquet

    cells = pl.Series(["a private and long cell", "a public and long cell"])
    frame = pl.DataFrame({"text": cells, "category": cells.cast(pl.Categorical)})
    answer(tirai.Budget(1, ledger=path), TENTH, None, lambda: frame[[1]], name="n")
    with closing(sqlite3.connect(path)) as connection:
        [(stored,)] = connection.execute("SELECT answer FROM charges")
    table = pyarrow.parquet.read_table(pyarrow.BufferReader(stored))
    assert table["category"].chunk(0).dictionary.to_pylist() == [cells[1]]
    assert b"private" not in stored


def test_unlike_charges_keep_the_totals_small_and_round_them_up():
    budget = tirai.Budget(1, 1e-6, composition="zcdp")
    charges = [Charge.pure(Fraction(1, 10**40 + n)) for n in range(200)]
    for charge in charges:
        spend(budget, charge)
    with budget._ledger.transaction(write=False) as book:
        excess = book.total("").rho - sum(charge.rho for charge in charges)
    assert 0 < excess < Fraction(1, 10**690)


def test_history_has_each_charge_in_order(budget):
    before = dt.datetime.now(dt.UTC)
    spend(budget, TENTH + TENTH)
    answer(budget, TENTH, None, fresh, name="n")
    history = budget.history()
    assert history.select("name", "epsilon", "delta").rows() == [(None, 0.2, 0), ("n", 0.1, 0)]
    assert before <= history["time"][0] <= history["time"][1]
