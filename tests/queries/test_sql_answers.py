"""At an enormous epsilon, and with bounds that cut nothing, SQL gives DuckDB's answers."""

import random

import pytest
import tirai

from . import shop

duckdb = pytest.importorskip("duckdb")
pytest.importorskip("sqlglot")

TABLES = shop.frames()
BOUNDS = {"amount": (0, 100), "age": (0, 100), "points": (-20, 20), "quantity": (0, 5)}
BOUNDS |= {"price": (0, 10), "spend": (0, 2000), "n": (0, 100)}
KEYS = {"region": [*shop.REGIONS, "nowhere", None], "status": [*shop.STATUSES, None]}
KEYS |= {"page": ["home", "cart", "Help me"]}
BOTH = "users u JOIN orders o ON o.user_id = u.id"


@pytest.fixture(scope="module")
def database():
    with duckdb.connect(config={"threads": 1}) as connection:
        connection.execute("SET TimeZone = 'UTC'")
        for name, frame in TABLES.items():
            connection.register(name, frame.to_arrow())
        yield connection


def assert_agrees(database, query, **more):
    expected = database.sql(query).pl()
    tables = shop.linked(TABLES)
    private = tirai.private(tables, tirai.Budget(1e12, 0.1), max_groups=100, max_rows=500)
    found = private.sql(query, epsilon=1e12, **{"bounds": BOUNDS, "keys": KEYS} | more)
    assert found.columns[: expected.width] == expected.columns
    ours, theirs = found[:, : expected.width].rows(), expected.rows()
    if " ORDER BY" not in query:
        ours, theirs = (sorted(rows, key=lambda row: str(row[0])) for rows in (ours, theirs))
    assert len(ours) == len(theirs), query
    # A quantile is exact to 1/32,768 of its range, and the rest to a billionth of it a row.
    within = 0.07 if "MEDIAN" in query or "QUANTILE" in query else 2e-3
    for own, other in zip(ours, theirs, strict=True):
        numbers = [float(x) if type(x).__name__ == "Decimal" else x for x in other]
        assert list(own) == [
            pytest.approx(x, rel=1e-6, abs=within) if isinstance(x, float) else x for x in numbers
        ], query


QUERIES = [
    "SELECT COUNT(*), COUNT(amount), SUM(points), AVG(amount) FROM orders",
    "select REGION, count(*) as N, avg(AGE) As Mean from USERS group by Region;",
    "SELECT region, COUNT(DISTINCT u.id) AS people, COUNT(DISTINCT points) d "
    f"FROM {BOTH} GROUP BY 1",
    "SELECT status, VARIANCE(amount) v, STDDEV(amount) s, VAR_POP(points) p "
    "FROM orders GROUP BY ALL",
    "SELECT status, MEDIAN(amount) m, QUANTILE_CONT(points, 0.37) c, QUANTILE_DISC(points, 0.5) d "
    "FROM orders GROUP BY status",
    'SELECT region, PERCENTILE_CONT(0.25) WITHIN GROUP (ORDER BY age) AS "QUANTILE" FROM users '
    "GROUP BY region",
    "SELECT COUNT(*) n, SUM(amount) s, AVG(amount) a, MEDIAN(amount) m FROM orders WHERE id < 0",
    "SELECT VARIANCE(amount) v, VAR_POP(amount) p, SUM(points) s FROM orders WHERE id = 3",
    "SELECT status, SUM(amount) s FROM orders WHERE amount IS NULL GROUP BY status",
    "SELECT status, COUNT(DISTINCT amount) d FROM orders WHERE amount IS NULL GROUP BY status",
    "SELECT DISTINCT region FROM users",
    "SELECT region, COUNT(*) c, COUNT(o.id) m, COUNT(DISTINCT o.user_id) b FROM users u "
    "LEFT JOIN orders o ON o.user_id = u.id AND o.amount > u.age AND status = 'paid' GROUP BY 1",
    "SELECT vip, COUNT(*) c FROM orders o RIGHT JOIN users u ON u.id = o.user_id GROUP BY vip",
    "SELECT category, SUM(quantity * price) AS revenue FROM items "
    "JOIN products p ON product = p.id "
    "JOIN orders o ON o.id = order_id WHERE status <> 'void' GROUP BY category "
    "ORDER BY revenue DESC",
    "SELECT page, COUNT(*) c FROM orders JOIN visits USING (user_id) "
    "WHERE seen < placed GROUP BY 1",
    "SELECT COUNT(*) c FROM users u, orders o WHERE o.user_id = u.id AND age > 40",
    "SELECT COUNT(*) c FROM orders a "
    "JOIN orders b ON a.user_id = b.user_id AND a.placed < b.placed",
    "WITH per AS (SELECT user_id, SUM(amount) AS spend, COUNT(*) AS n FROM orders "
    "GROUP BY user_id) "
    "SELECT AVG(spend) a, MEDIAN(n) m, COUNT_IF(n > 5) AS loyal FROM per",
    "SELECT region, AVG(COALESCE(spend, 0)) a FROM users LEFT JOIN (SELECT user_id AS id, "
    "SUM(amount) spend FROM orders GROUP BY 1 HAVING COUNT(*) > 3) s USING (id) GROUP BY region",
    "SELECT AVG(n) a FROM (SELECT order_id, SUM(quantity) FROM items GROUP BY order_id) t(o, n)",
    "SELECT SUM(n) s, SUM(spend) t FROM (SELECT user_id, status, COUNT(DISTINCT points) n, "
    "MAX(amount) + MEDIAN(amount) + COALESCE(STDDEV(amount), 0) spend FROM orders GROUP BY 1, 2)",
    "SELECT COUNT(*) c FROM (SELECT DISTINCT user_id, status FROM orders)",
    "SELECT region, COUNT(*) c FROM users WHERE id IN (SELECT user_id FROM orders "
    "WHERE points > 15) "
    "OR NOT EXISTS (SELECT 1 FROM visits v "
    "WHERE v.user_id = users.id AND page = 'cart') GROUP BY 1",
    "SELECT COUNT(*) c FROM users WHERE id NOT IN (SELECT user_id FROM orders GROUP BY 1 "
    "HAVING SUM(amount) > 200)",
    "SELECT COUNT(*) c FROM users u WHERE EXISTS (SELECT * FROM orders WHERE user_id = u.id "
    "AND placed < joined)",
    "SELECT COUNT(*) c FROM users u ANTI JOIN orders o ON o.user_id = u.id",
    "SELECT COUNT(*) c FROM items WHERE product IN (SELECT id FROM products WHERE price > 3)",
    "SELECT CASE WHEN age < 40 THEN 'young' WHEN age < 65 THEN 'middle' ELSE 'old' END AS band, "
    "COUNT(*) c FROM users GROUP BY band HAVING c > 15 ORDER BY c DESC, band LIMIT 2",
    "SELECT EXTRACT(month FROM placed) m, SUM(amount) AS amount FROM orders GROUP BY 1 "
    "HAVING amount > 900 ORDER BY m NULLS FIRST LIMIT 5 OFFSET 1",
    "SELECT date_trunc('quarter', placed) q, COUNT(*) c FROM orders GROUP BY q ORDER BY q",
    "SELECT hour(seen AT TIME ZONE 'Asia/Jakarta') h, COUNT(*) c FROM visits GROUP BY h",
    "SELECT status, ROUND(100.0 * COUNT(*) FILTER (WHERE amount > 50) / COUNT(*), 1) AS percent, "
    "SUM(CASE WHEN points > 0 THEN 1 ELSE 0 END) AS gains FROM orders GROUP BY status",
    "WITH t AS (SELECT status, COUNT(*) n FROM orders GROUP BY 1) SELECT upper(status) s, n + 1 m "
    "FROM t WHERE n > 40 ORDER BY n",
    "SELECT p.category, n FROM (SELECT product, COUNT(*) n FROM items GROUP BY 1) t "
    "JOIN products p ON p.id = t.product ORDER BY n, 1",
    "SELECT points, COUNT(*) c FROM orders WHERE points IN (1, 2, 99) GROUP BY points",
    "SELECT COUNT(*) c FROM (SELECT * FROM orders) WHERE points NOT IN (1, NULL) IS NULL",
]


@pytest.mark.parametrize("query", QUERIES, ids=range(len(QUERIES)))
def test_a_query_of_each_form(database, query):
    assert_agrees(database, query)


NUMBERS = [
    *("points // 3", "points % 3", "points % -7", "-points // -4", "points / 4", "amount // 8"),
    *("amount % 7.5", "age * points", "ROUND(amount)", "ROUND(amount, 1)", "ROUND(points, -1)"),
    *("CAST(points * 0.5 AS INT)", "CAST(points / 2 AS INT)", "CAST(amount AS DECIMAL(9, 1))"),
    *("ABS(points) + SIGN(points)", "FLOOR(amount) - CEIL(-amount)", "SQRT(amount)", "LN(age)"),
    *("LOG(age) + POW(points, 2)", "LEAST(points, age, 3)", "GREATEST(amount, points)"),
    *("NULLIF(points, 2)", "IF(vip, 1, -1)", "CASE status WHEN 'paid' THEN amount END"),
    *("vip::INT", "LENGTH(status || region)", "LENGTH(CONCAT(status, points))", "'7'::INT + age"),
    *("dayofweek(placed)", "isodow(joined)", "dayofyear(placed)", "week(placed)", "year(joined)"),
    *("date_part('minute', placed)", "quarter(placed + INTERVAL 2 MONTH)", "day(joined + 3)"),
    *(
        "placed::DATE - joined",
        "epoch(placed - joined) / 86400",
        "day(placed - INTERVAL '36 hours')",
    ),
    *(
        f"date_diff('{unit}', joined, placed)"
        for unit in ("year", "quarter", "month", "week", "day")
    ),
    "date_diff('hour', joined, placed) // 24",
    "hour((placed AT TIME ZONE 'America/New_York') AT TIME ZONE 'Europe/Rome')",
    "CAST(strftime(placed, '%m%d') AS INT)",
    "month(strptime(strftime(placed, '%d/%m/%Y'), '%d/%m/%Y'))",
]
CONDITIONS = [
    *("vip", "NOT vip", "vip IS NOT TRUE", "region IS DISTINCT FROM 'east'", "amount IS NOT NULL"),
    *("status IN ('paid', 'open')", "status NOT IN ('paid')", "points IN (-1, 2, 3.0)"),
    *("amount NOT BETWEEN 20 AND 60.5", "region LIKE '_e%'", "status NOT ILIKE 'P%'"),
    *(
        "region >= status",
        "placed >= '2024-06-01'",
        "joined < DATE '2024-06-01' - INTERVAL 1 MONTH",
    ),
    *("substr(region, 2, 2) = 'as'", "right(region, 2) = 'st'", "contains(status, 'i')"),
    *(
        "regexp_matches(region, '^[en]')",
        "trim(' ' || region) = region",
        "monthname(placed) = 'May'",
    ),
    *("points > '3'", "joined BETWEEN '2024-01-01' AND '2024-07-01'", "dayname(joined) < 'S'"),
]


@pytest.mark.parametrize("at", range(0, len(NUMBERS), 8))
def test_each_function_of_numbers_and_dates(database, at):
    some = dict(zip("abcdefgh", NUMBERS[at:], strict=False))
    sums = ", ".join(f"SUM({each}) {name}" for name, each in some.items())
    assert_agrees(database, f"SELECT {sums} FROM {BOTH}", bounds=dict.fromkeys(some, (-1e4, 1e4)))


def test_each_condition(database):
    counts = ", ".join(f"COUNT_IF({each}) c{at}" for at, each in enumerate(CONDITIONS))
    assert_agrees(database, f"SELECT {counts} FROM {BOTH}")


def random_query(seed):
    pick = random.Random(seed).choice

    def condition():
        one, other = pick(CONDITIONS), pick([*CONDITIONS, f"{pick(NUMBERS)} > 2"])
        return pick([one, f"({one}) OR ({other})", f"NOT (({one}) AND ({other}))"])

    def number():
        one, other = pick(NUMBERS), pick(["age", "points", "amount", "2", "0.5"])
        made = [one, f"({one}) {pick('+-')} {other}", f"COALESCE({one}, {other})"]
        found = pick([*made, f"CASE WHEN {condition()} THEN {one} ELSE {other} END"])
        return f"CASE WHEN {found} BETWEEN -100 AND 100 THEN {found} END"

    def aggregate():
        function = pick(["SUM", "AVG", "VARIANCE", "STDDEV", "MEDIAN", "COUNT"])
        plain = f"{function}({number()})"
        others = ["COUNT(*)", f"COUNT(DISTINCT {pick(['u.id', 'points', 'status'])})"]
        return pick([plain, plain, f"{plain} FILTER (WHERE {condition()})", pick(others)])

    source = f"users u {pick(['', 'LEFT'])} JOIN orders o ON o.user_id = u.id"
    source += pick(["", f" AND ({condition()})"])
    source += pick(
        ["", "", " JOIN items i ON i.order_id = o.id", " JOIN visits v ON v.user_id = u.id"]
    )
    key = pick([None, "region", "status", "vip", "quarter(placed)", "points > 0"])
    items = [f"{key} AS k"] * bool(key) + [f"{aggregate()} AS {name}" for name in "ab"]
    tail = pick(["", " HAVING COUNT(*) > 20", " ORDER BY k DESC LIMIT 3"])
    grouping = f" GROUP BY k{tail}" if key else ""
    return f"SELECT {', '.join(items)} FROM {source} WHERE {condition()}{grouping}"


@pytest.mark.parametrize("seed", range(40))
def test_a_random_query(database, seed):
    assert_agrees(database, random_query(seed), bounds=dict.fromkeys("ab", (-100, 100)))


@pytest.mark.parametrize(
    "query",
    [
        "SELECT SUM(high), SUM(low), SUM(month(first)) FROM (SELECT MAX(amount) high, "
        "MIN(amount) low, MIN(placed) AS first FROM orders GROUP BY user_id)",
        f"SELECT COUNT(*) FROM {BOTH} WHERE amount > age AND placed >= '2024-02-01'",
        "SELECT COUNT(*) FROM orders WHERE amount BETWEEN '5' AND '30'",
        "SELECT CAST(points AS INT), COUNT(*) FROM orders WHERE points > -99 GROUP BY points "
        "HAVING COUNT(*) > 9 ORDER BY points DESC",
    ],
)
def test_the_numbers_of_a_csv_are_ordered_as_numbers(database, rich, tmp_path, query):
    paths = {name: tmp_path / f"{name}.csv" for name in TABLES}
    for name, path in paths.items():
        TABLES[name].write_csv(path)
    tables = tirai.private(shop.linked(paths), rich, max_groups=100, max_rows=100)
    bounds = dict.fromkeys(["high", "low"], (0, 100))
    answer = tables.sql(
        query, epsilon=1e11, bounds=bounds, keys={"points": map(str, range(-20, 21))}
    )
    expected = database.execute(query).fetchall()
    assert len(expected) == answer.height > 0
    for ours, theirs in zip(answer.rows(), expected, strict=True):
        assert ours[: len(theirs)] == pytest.approx(theirs)


def test_a_noisy_answer_can_choose_the_rows_of_a_public_table(database):
    sold = "SELECT product FROM items GROUP BY product HAVING SUM(quantity) > 10 + 20 * product"
    assert_agrees(database, f"SELECT id, price FROM products WHERE id IN ({sold}) ORDER BY id")
