"""SQL that is not supported is refused before the charge, and no cell makes the rest raise."""

import pickle

import polars as pl
import pytest
import tirai

from . import shop

pytest.importorskip("sqlglot")

TABLES = shop.frames(10)
DOUBLING = ", ".join(f"a{n} + a{n} AS a{n + 1}" for n in range(40))
TWICE = ", ".join(f"t{n + 1} AS (SELECT * FROM t{n} a JOIN t{n} b USING (id))" for n in range(40))
REFUSED = {
    "SELECT * FROM users": "rows of single people",
    "SELECT user_id, COUNT(*) FROM orders GROUP BY user_id": "can be a subquery",
    "SELECT COUNT(*) FROM products": "no private table",
    "SELECT MAX(amount) FROM orders": "QUANTILE_CONT",
    "SELECT SUM(DISTINCT amount) FROM orders": "The aggregates are",
    "SELECT string_agg(status, ',') FROM orders": "The aggregates are",
    "SELECT QUANTILE_CONT(amount, 1) FROM orders": "between 0 and 1",
    "SELECT status, COUNT(*) FROM orders": "Add it to GROUP BY",
    "SELECT COUNT(*) FROM orders GROUP BY ROLLUP (status)": "is refused",
    "SELECT COUNT(*) FROM orders GROUP BY 2": "A position runs",
    "SELECT COUNT(*) FROM orders WHERE SUM(amount) > 1": "Use HAVING",
    "SELECT SUM(COUNT(*)) FROM orders": "cannot stand here",
    "SELECT SUM(r) FROM (SELECT rank() OVER (ORDER BY amount) r FROM orders)": "A window",
    "SELECT COUNT(*) FROM orders WHERE amount > (SELECT AVG(amount) FROM orders)": "own",
    "SELECT COUNT(*) FROM (SELECT * FROM orders ORDER BY amount LIMIT 5)": "on the noisy result",
    "SELECT AVG(n) FROM (SELECT status, COUNT(*) n FROM orders GROUP BY 1)": "a noisy answer",
    "SELECT COUNT(*) FROM orders JOIN (SELECT status FROM orders GROUP BY 1) t USING (status)": (
        "cannot meet a noisy answer"
    ),
    "SELECT COUNT(*) FROM orders a JOIN orders b ON a.status = b.status": "Join on the person",
    "SELECT COUNT(*) FROM orders, users": "two people",
    "SELECT COUNT(*) FROM orders o JOIN users u ON o.user_id = u.id OR vip": "two people",
    "SELECT COUNT(*) FROM orders o JOIN users u ON o.user_id + 1 = u.id": "two people",
    "SELECT COUNT(*) FROM (SELECT id + 1 AS id FROM users) JOIN users USING (id)": "two people",
    "SELECT COUNT(*) FROM users WHERE EXISTS (SELECT 1 FROM orders)": "two people",
    "SELECT COUNT(*) FROM products p LEFT JOIN items ON product = p.id": "Use an inner join",
    "SELECT COUNT(*) FROM users u FULL JOIN orders o ON o.user_id = u.id": "Use a LEFT JOIN",
    "SELECT COUNT(id) FROM users u JOIN orders o ON o.user_id = u.id": "Write u.id or o.id",
    "SELECT AVG(amont) FROM orders": "Did you mean 'amount'",
    "SELECT COUNT(*) FROM order_lines": "The tables are",
    "SELECT COUNT(*) FROM read_csv('orders.csv')": "names of tables",
    "SELECT COUNT(*) FROM orders USING SAMPLE 5": "not supported",
    "SELECT COUNT(*) FROM orders WHERE random() < 0.5": "does not know",
    "SELECT COUNT(*) FROM orders WHERE error('x')": "does not know",
    "SELECT COUNT(*) FROM orders WHERE placed > 'soon'": "is not a Datetime",
    "SELECT COUNT(*) FROM orders WHERE regexp_matches(status, '(')": "regular expression",
    "SELECT COUNT(*) FROM visits WHERE hour(seen AT TIME ZONE 'Mars') = 1": "is refused",
    "SELECT AVG(placed) FROM orders": "needs a number",
    "SELECT status, COUNT(*) FROM orders GROUP BY 1": "List them as keys=",
    "SELECT COUNT(*) FROM users UNION SELECT COUNT(*) FROM orders": "one query for each part",
    "WITH RECURSIVE t AS (SELECT 1) SELECT COUNT(*) FROM users": "RECURSIVE is not supported",
    "SELECT COUNT(*) FROM users; SELECT 1": "one SELECT",
    "DELETE FROM users": "one SELECT",
    "": "one SELECT",
    "SELECT COUNT(* FROM users": "cannot be parsed at line 1",
    "SELECT 'open": "left open",
    "SELECT COUNT(*) FROM users WHERE " + "vip OR " * 9000 + "vip": "50,000 characters",
    "SELECT COUNT(*) FROM users WHERE " + "vip OR " * 200 + "vip": "120 deep",
    "SELECT COUNT(*) FROM users WHERE " + "- " * 2000 + "id = 1": "120 deep",
    "SELECT COUNT(*) FROM users WHERE " + "(" * 21 + "vip" + ")" * 21: "20 deep",
    f"SELECT COUNT(*) FROM (SELECT id AS a0, {DOUBLING} FROM users)": "3,000 expressions",
    f"WITH t0 AS (SELECT id FROM users), {TWICE} SELECT COUNT(*) FROM t40": "32 SELECTs",
}


@pytest.mark.parametrize("query", REFUSED, ids=lambda query: query[:60])
def test_a_refusal_gives_its_reason_whatever_the_rows_and_costs_nothing(query):
    budget, messages = tirai.Budget(1), set()
    for height in (0, 100):
        tables = {name: each.head(height) for name, each in TABLES.items()}
        tables = shop.linked(tables | {"products": TABLES["products"]})
        with pytest.raises(tirai.InvalidValue) as refusal:
            tirai.private(tables, budget).sql(query, epsilon=1)
        messages.add(str(refusal.value))
    [message] = messages
    assert REFUSED[query] in message
    assert (budget.spent, "#" in message) == (0, False)


def test_a_query_at_the_limits_is_answered(rich):
    table = tirai.private(TABLES["users"], rich)
    for condition in ("(" * 20 + "id = 1" + ")" * 20, "id = -1 OR " * 110 + "id = 1"):
        assert table.sql(f"SELECT COUNT(*) FROM t WHERE {condition}", epsilon=1e9)[0, 0] == 1


LEAST = -(2**63)
AWKWARD = pl.DataFrame(
    {
        "i": [1, 0, -1, LEAST, -1 - LEAST, None],
        "f": [1.5, 0.0, float("nan"), float("inf"), -1e308, None],
        "s": ["1", "", "1e999", "+262142-12-31", "é\0", None],
        "d": pl.Series([1, 0, -1, 2**31 - 1, -(2**31), None], dtype=pl.Int32).cast(pl.Date),
    }
).with_columns(
    t=pl.col("i").cast(pl.Datetime("ms", "America/Sao_Paulo")),
    n=pl.col("i").cast(pl.Datetime("ns")),
)
ON_AWKWARD = [
    *(f"{a} {op} {b}" for op in ("/", "//", "%", "*", "-") for a, b in ("ii", "fi", "sf")),
    *("i // -1", "i % -1", "-i", "ABS(i)", "ROUND(f, 2)", "ROUND(i, -2)", "LN(f)", "SQRT(i)"),
    *(f"CAST({x} AS {to})" for x in "ifs" for to in ("TINYINT", "UBIGINT", "BOOLEAN", "DECIMAL")),
    *(f"CAST({x} AS {to})" for x in "sdtn" for to in ("DATE", "TIMESTAMPTZ", "VARCHAR")),
    *(f"year({x} + INTERVAL 9999 YEAR)" for x in "sdtn"),
    *(f"year(date_trunc('week', {x} - INTERVAL 999999 DAY))" for x in "sdtn"),
    *(f"strftime({x} AT TIME ZONE 'Pacific/Apia', '%Y %B')" for x in "dtn"),
    *("date_diff('second', d, t)", "date_diff('week', s, n)", "epoch(t - d)", "d - d", "d + 5"),
    *("d < t", "s = d", "COALESCE(d, n)", "strptime(s, '%Y-%m-%d')", "substr(s, -9, 2)"),
]


@pytest.mark.slow
@pytest.mark.parametrize("at", range(0, len(ON_AWKWARD), 20))
def test_no_value_makes_a_query_raise_or_changes_another_row(rich, at):
    counts = ", ".join(f"COUNT({each})" for each in ON_AWKWARD[at : at + 20])

    def ask(rows):
        return tirai.private(rows, rich).sql(f"SELECT {counts} FROM t", epsilon=1e12)

    assert ask(AWKWARD).rows() == (ask(AWKWARD[:2]) + ask(AWKWARD[2:])).rows()


def test_the_text_of_a_csv_is_read_as_numbers_and_times_where_they_are_needed(rich, tmp_path):
    (path := tmp_path / "t.csv").write_text("at,pay\n2024-01-05T09:00:00Z,10\n2024-02-01,9\nx,y\n")
    query = 'SELECT month("at") m, SUM(pay // 2) s FROM t WHERE pay > 2 GROUP BY 1'
    found = tirai.private(path, rich).sql(query, epsilon=1e12, bounds={"pay": (0, 99)})
    assert found.select("m", "s").rows() == [(1, 5), (2, 4)]


def test_an_answer_has_intervals_and_a_guarantee_and_is_repeated_free():
    budget = tirai.Budget(1)
    tables = tirai.private(shop.linked(shop.frames(500)), budget, max_groups=1, max_rows=1)
    query = "SELECT vip, ROUND(-AVG(age), 1) AS age, SUM(age) / COUNT(*) r FROM users GROUP BY 1"
    first, again = (tables.sql(query, epsilon=1, bounds={"age": (0, 99)}, name="n") for _ in "12")
    assert first.columns == ["vip", "age", "r", "age_low", "age_high"]
    assert first["age"].is_between(first["age_low"], first["age_high"]).all()
    assert (again.rows(), again.repeated, budget.spent) == (first.rows(), True, 1)
    assert pickle.loads(pickle.dumps(again)).guarantee == first.guarantee
    with pytest.raises(tirai.InvalidValue, match="is taken"):
        tables.sql(
            query.replace("users", "users WHERE age > 1"),
            epsilon=1,
            bounds={"age": (0, 99)},
            name="n",
        )
