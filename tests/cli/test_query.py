import datetime as dt
import json
from pathlib import Path

import polars as pl
import pytest
import tirai
from click.testing import CliRunner
from tirai.cli import main

pytest.importorskip("sqlglot")

POLICY = """
version = 1
purpose = "dashboard"
ledger = "l.db"
{top}
[tables.users]
file = "users.csv"
person = "id"
columns = {{ region = {{ as = "private", categories = ["east", "west"] }} }}

[tables.orders]
file = "orders.csv"
read = {{ separator = ";", decimal = "," }}
person = "user"
foreign_keys = {{ user = "users.id" }}
max_rows = 3
{orders}
columns = {{ amount = {{ as = "private", low = 0, high = 10 }}, item = "private" }}

[tables.items]
file = "items.csv"
personal = false
columns = {{ item = "keep", size = "keep" }}
"""
BY_REGION = "SELECT region, SUM(amount) s FROM orders JOIN users ON id = user GROUP BY 1 ORDER BY 1"
TODAY = dt.date.today()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("users.csv").write_text("id,region,name\n1,east,Ann\n2,west,Bob\n3,north,Cy\n")
    orders = f"1;1,5;a;{TODAY}\n1;99;b;2001-01-01\n2;2;a;{TODAY}\n3;4;a;{TODAY}\n"
    Path("orders.csv").write_text(f"user;amount;item;day\n{orders}")
    Path("items.csv").write_text("item,size\na,small\nb,large\n")


def prepare(top="", orders="", **terms):
    Path("policy.toml").write_text(POLICY.format(top=top, orders=orders))
    return tirai.Budget(3e9, ledger="l.db", **terms)


def run(sql, *more, code=0):
    line = ["query", sql, "--policy", "policy.toml", "--epsilon", "1e9", *more]
    result = CliRunner().invoke(main, line, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.output


def sums(sql, *more):
    return [round(row["s"], 3) for row in json.loads(run(sql, "--json", *more))["rows"]]


def test_the_policy_gives_the_tables_bounds_and_keys_and_its_ledger_pays():
    budget = prepare()
    assert sums(BY_REGION) == [11.5, 2]
    assert sums(BY_REGION, "--bounds", "amount=0:99") == [100.5, 2]
    by_size = "SELECT size, COUNT(*) s FROM orders JOIN items USING (item) GROUP BY 1"
    assert "max_rows=3" in run(by_size, "-o", "answer.csv")
    assert pl.read_csv("answer.csv")[:, :2].rows() == [("large", 1), ("small", 3)]
    assert budget.spent == 3e9
    assert "Nothing was spent" in run(BY_REGION, code=3)


def test_a_refused_query_costs_nothing():
    budget = prepare()
    assert "No column `name`" in run("SELECT COUNT(name) FROM users", code=2)
    assert "single people" in run("SELECT * FROM users", code=2)
    run(BY_REGION, "-o", "orders.csv", code=2)
    run(BY_REGION, "--on", "2024-01-01", code=2)
    run(BY_REGION, "--max-rows", "many", code=2)
    assert budget.spent == 0


def test_consent_and_retention_apply_as_in_a_release():
    granted = "".join(f"{who},dashboard,granted,2020-01-01\n" for who in (1, 3))
    Path("consent.csv").write_text(f"person,purpose,status,time\n{granted}")
    prepare('consent = { file = "consent.csv" }', 'retention = { column = "day", years = 1 }')
    assert sums(BY_REGION) == [1.5]


def test_each_period_that_is_read_is_charged():
    budget = prepare(orders='period_column = "day"', period="year")
    assert sums(BY_REGION) == [1.5, 2]
    shown = run(BY_REGION, "--on", "2000-06-01", "--through", "2001-06-01", "--name", "old")
    assert "each of the 2 periods" in shown
    assert "The rows of 'users' have no date" in shown
    assert budget.lifetime().periods == 3


def test_a_table_without_a_person_protects_rows_unless_it_has_a_key():
    prepare()
    policy = 'version = 1\npurpose = "p"\nledger = "l.db"\n[tables.t]\nfile = "{}.csv"\n'
    Path("policy.toml").write_text(policy.format("items") + 'columns = { size = "private" }')
    assert sums("SELECT COUNT(*) s FROM t") == [2]
    Path("keyed.csv").write_text("user_id,size\n1,small\n")
    Path("policy.toml").write_text(policy.format("keyed") + 'columns = { size = "private" }')
    assert "person's key" in run("SELECT COUNT(*) s FROM t", code=2)


@pytest.mark.parametrize("retention", ["", 'retention = { column = "day", years = 99 }'])
def test_the_people_may_come_last_and_a_number_needs_no_bounds_to_be_one(retention):
    prepare(orders=retention)
    top, users, *rest = Path("policy.toml").read_text().split("[tables.")
    policy = "[tables.".join([top, *rest, users])
    Path("policy.toml").write_text(
        policy.replace('{ as = "private", low = 0, high = 10 }', '"keep"')
    )
    Path("orders.csv").write_text(f"user;amount;item;day\n1;9,5;a;{TODAY}\n1;10;a;{TODAY}\n")
    greatest = "SELECT SUM(m) s FROM (SELECT MAX(amount) m FROM orders GROUP BY user)"
    assert sums(greatest, "--bounds", "m=0:99") == [10]
    assert "the policy makes" in run("SELECT COUNT(name) FROM users", code=2)


def test_the_categories_of_a_column_are_not_those_of_an_alias_of_its_name():
    prepare(delta=1e-6)
    alone = POLICY.format(top="", orders="").split("[tables.orders]")[0]
    Path("policy.toml").write_text(alone.replace('person = "id"', ""))
    Path("users.csv").write_text("region\n" + "east\n" * 3 + "west\n" * 2 + "north\n" * 4)
    by_region = "SELECT {} AS region, COUNT(*) s FROM any_name GROUP BY 1 ORDER BY 1"
    assert sums(by_region.format("region")) == [3, 2]
    assert sums(by_region.format("UPPER(region)")) == [3, 4, 2]
