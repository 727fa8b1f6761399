import json
import pickle
import random
from datetime import date
from decimal import Decimal

import polars as pl
import pytest
import tirai
from polars.testing import assert_series_equal

MAIL, CARD = "ana@example.org", "4111 1111 1111 1111"
PIECES = [MAIL, CARD, "+44 20 7946 0958", "Mr. Okafor", "12 Elm Street", "536-90-4399", "7", "said"]
PIECES += ['"', "\\", "é", "😀", "请", "\n", "\u200b", "{", "]", ":", ",", " ", " ", " ", " "]


def redacted(cells, dtype=None, **options):
    frame = pl.Series("c", cells, dtype=dtype).to_frame()
    return tirai.redact(frame, "c", model=None, **options)["c"]


def text(rng):
    return "".join(rng.choices(PIECES, k=rng.randrange(12)))


def test_exactly_the_spans_are_replaced():
    rng = random.Random(0)
    cells = [f"- {text(rng)}" for _ in range(2000)]
    expected = list(cells)
    spans = tirai.find_spans(pl.DataFrame({"c": cells}), "c", model=None)
    for row, start, end, kind, _ in reversed(spans.rows()):
        expected[row] = f"{expected[row][:start]}<{kind.upper()}>{expected[row][end:]}"
    assert spans.height > 1000
    assert redacted([*cells, None]).to_list() == [*expected, None]


def test_the_gates_search_finds_nothing_in_redacted_text():
    rng = random.Random(1)
    cells = [" ".join(rng.choices(PIECES, k=9)) for _ in range(2000)]
    assert tirai.find_identifiers(redacted(cells).to_frame()).is_empty()


def shape(value):
    if isinstance(value, dict):
        return [shape(each) for each in value.values()]
    return tuple(map(shape, value)) if isinstance(value, list) else value is None


def document(rng, depth):
    if depth == 0 or rng.random() < 0.3:
        return rng.choice(
            [" ".join(rng.choices(PIECES, k=6)), MAIL, 4111111111111111, -1.5, None, True]
        )
    children = [document(rng, depth - 1) for _ in range(rng.randrange(4))]
    return rng.choice(
        [children, {f"u{at}@example.org": child for at, child in enumerate(children)}]
    )


def test_json_stays_valid_and_keeps_its_shape():
    rng = random.Random(2)
    documents = [[document(rng, 3)] for _ in range(500)]
    cells = [
        json.dumps(d, ensure_ascii=rng.random() < 0.5, indent=rng.choice([None, 1]))
        for d in documents
    ]
    for before, after in zip(documents, redacted(cells), strict=True):
        assert shape(json.loads(after)) == shape(before)
        assert "@" not in after
        assert "4111111111111111" not in after


def test_json_changes_only_in_its_spans():
    cell = r'{"n" : 1.50, "a":"caf\u00e9\n%s", "phone": 5550142, "first_name": "li"}'
    after = r'{"n" : 1.50, "a":"caf\u00e9\n<EMAIL>", "phone": "<PHONE>", "first_name": "<NAME>"}'
    assert redacted([cell % r"ana\u0040example.org"]).item() == after


def test_a_bare_number_is_json_only_among_json():
    cells = ['{"n": 1}', "4111111111111111", " -4111111111111111.5 ", "7", "true", None]
    assert redacted(cells).to_list() == [cells[0], '"<CARD>"', '"-<CARD>.5"', *cells[3:]]
    assert redacted([*cells, "Hello"])[1] == redacted([cells[1]]).item() == "<CARD>"


def test_the_numbers_of_a_compact_array_are_read_apart():
    cells = ['{"phone":[4158675309,4158675310]}', "[2,4158675309,2]", '["1,000",1,-2,3]']
    after = ['{"phone":["<PHONE>","<PHONE>"]}', '[2,"<PHONE>",2]', cells[2]]
    assert redacted(cells).to_list() == after
    spans = tirai.find_spans(pl.DataFrame({"c": cells[1:]}), "c", model=None)
    assert spans.select("start", "end").rows() == [(3, 13)]


def test_json_inside_json_stays_valid():
    inner = json.dumps({"card": 4111111111111111, "to": f'"{MAIL}"'})
    outer = json.loads(redacted([json.dumps([json.dumps({"body": inner})])]).item())
    assert json.loads(json.loads(outer[0])["body"]) == {"card": "<CARD>", "to": '"<EMAIL>"'}


def test_json_of_any_depth_is_redacted():
    cell = '{"a":[' * 50_000 + '"%s"' + "]}" * 50_000
    assert redacted([cell % MAIL]).item() == cell % "<EMAIL>"


@pytest.mark.slow
@pytest.mark.parametrize(
    "piece", ["a.", "1 ", "a@", "www.", "Aa ", "请", "phone ", "a@b.co ", "AB12 ", "\\"]
)
def test_a_long_cell_is_searched_to_its_end(piece):
    assert redacted([piece * (100_000 // len(piece)) + f" ; {MAIL}"]).item().endswith("; <EMAIL>")


def test_a_long_web_address_is_replaced_whole():
    assert redacted([f"see https://example.org/{'a/1?' * 5000}x now"]).item() == "see <URL> now"


def test_lists_arrays_structs_and_maps_keep_their_shape():
    def cases(mail, second, number, phone):
        yield [[mail, None, "ok"], [], None, [mail]], pl.List(pl.String)
        yield [[[mail], None, []], None], pl.List(pl.List(pl.String))
        yield [[mail, "ok"], None], pl.Array(pl.String, 2)
        fields = {"*": pl.String, "phone": pl.String, "n": pl.Int64, "x": pl.Float64}
        rows = [{"*": mail, "phone": phone, "n": number, "x": 1.5}, dict.fromkeys(fields), None]
        yield rows, pl.Struct(fields)
        yield [rows, None], pl.List(pl.Struct(fields))
        yield [{mail: "a", second: mail, "phone": phone}, {}, None], pl.Map(pl.String, pl.String)
        yield [{7: mail}], pl.Map(pl.Int64, pl.String)

    before = cases(MAIL, "bo@example.org", 4111111111111111, "5550142")
    for (cells, dtype), (after, _) in zip(
        before, cases("<EMAIL>", "<EMAIL> 2", None, "<PHONE>"), strict=True
    ):
        expected = pl.Series("c", after, dtype=dtype)
        assert_series_equal(redacted(cells, dtype), expected)
        assert_series_equal(redacted([], dtype), expected.clear())
        plan = pl.Series("c", cells, dtype=dtype).to_frame().lazy()
        plan = plan.select(pl.col("c").tirai.redact(model=None))
        assert plan.collect_schema() == {"c": dtype}
        assert_series_equal(plan.collect()["c"], expected)


def test_categories_become_text_and_keep_no_level():
    for dtype in (pl.Categorical, pl.Enum([MAIL])):
        assert_series_equal(redacted([MAIL], dtype), pl.Series("c", ["<EMAIL>"]))
        assert redacted([[MAIL]], pl.List(dtype)).dtype == pl.List(pl.String)


def test_each_item_is_searched_for_its_own_rows_values():
    frame = pl.DataFrame(
        {"name": ["Ana Lima", "Bo Chen"], "c": [["lima", "chen"], ["lima", "chen"]]}
    )
    expected = [["<NAME>", "chen"], ["lima", "<NAME>"]]
    assert tirai.redact(frame, "c", model=None)["c"].to_list() == expected
    expression = pl.col("c").tirai.redact(model=None, known={"name": "name"})
    assert frame.select(expression)["c"].to_list() == expected


def test_fakes_in_text_are_those_of_the_columns(key):
    frame = pl.DataFrame({"name": ["Ana Lima"], "email": [MAIL], "c": [f"Ana Lima <{MAIL}>, T-1"]})
    keyed = {"key": key, "domain": "d", "locale": "de_DE"}
    name, email, _ = tirai.fake(frame, {"name": "name", "email": "email"}, **keyed).row(0)
    done = tirai.redact(frame, "c", using="fake", model=None, patterns={"t": "T-1"}, **keyed)
    assert done["c"].item() == f"{name} <{email}>, <T>"
    cell = redacted(['{"card": 4111111111111111}'], using="fake", **keyed).item()
    assert json.loads(cell)["card"] not in (4111111111111111, "<CARD>")


@pytest.mark.slow
def test_a_rows_own_name_gets_the_fake_of_its_column(key):
    keyed = {"key": key, "domain": "d"}
    search = {"using": "fake", "model": None, **keyed}
    parts = pl.DataFrame({"first_name": "Ana", "surname": "Lima", "c": "ANA; Dr. Ana Lima or Lima"})
    first, last, _ = tirai.fake(
        parts, {"first_name": "first_name", "surname": "last_name"}, **keyed
    ).row(0)
    expected = f"{first}; Dr. {first} {last} or {last}"
    assert tirai.redact(parts, "c", **search)["c"].item() == expected
    known = {"first_name": "name", "surname": "name"}
    assert parts.select(pl.col("c").tirai.redact(known=known, **search)).item() == expected

    whole = parts.select("c", name=pl.lit("Ana Lima"))
    first, last = tirai.fake(whole, {"name": "name"}, **keyed)["name"].item().split()
    assert (
        tirai.redact(whole, "c", **search)["c"].item() == f"{first}; Dr. {first} {last} or {last}"
    )


def test_nested_numbers_and_dates_that_identify_become_null():
    card, day = 4111111111111111, date(1962, 3, 14)
    gone = {"a": card, "b": float(card), "c": Decimal(card), "uid": 7788991, "acct": 12345678}
    gone |= {"dob": day, "lat": 37.774929}
    kept = {"n": 7788992, "x": 0.123456, "sent": day, "amount": Decimal("12.50"), "at": 1709288551}
    frame = pl.DataFrame({"id": [7788991], "c": [gone | kept]})
    done = tirai.redact(frame, "c", model=None, known={"id": "key"}).select("c")
    assert done.item() == dict.fromkeys(gone) | kept
    assert card.to_bytes(8, "little") not in done.write_ipc(None).getvalue()
    assert redacted([[card]], allow=str(card)).to_list() == [[card]]


@pytest.mark.parametrize("key", [4111111111111111, {"to": MAIL}])
def test_a_map_is_refused_if_its_keys_identify_and_are_no_text(key):
    with pytest.raises(tirai.InvalidValue, match="keys of a map hold identifiers"):
        redacted(pl.Series([[{"key": key, "value": 1}]]).list.to_map())


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("GET /u?to=ana%40example.org&p=%2B14155552671", "GET /u?to=<EMAIL>&p=<PHONE>"),
        ("{'ssn': '123456789', 'pwd': 'abcdef'}", "{'ssn': '<NATIONAL_ID>', 'pwd': '<SECRET>'}"),
        ("{'first_name': 'Ana'}", "{'first_name': '<NAME>'}"),
        (r"INFO body=hi\n415-555-2671", r"INFO body=hi\n<PHONE>"),
        ("jwt eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxMjMifQ.c2ln.", "jwt <SECRET>."),
        ("Authorization: Bearer 0a1b2c3d4e5f6g7h8i9j0k1l", "Authorization: Bearer <SECRET>"),
        ('{"password": "two words"}', '{"password": "<SECRET>"}'),
        ('{"lat":37.7749,"lng":-122.4194}', '{"lat":"<COORDINATE>","lng":"<COORDINATE>"}'),
        ("- иван@почта.рф", "- <EMAIL>"),
        ("tel (11) 98765-4321, Rua Augusta, 1500", "tel <PHONE>, <ADDRESS>"),
        ("DE89 3704 0044 0532 0130 00, Hauptstraße 5", "<ACCOUNT>, <ADDRESS>"),
        ("at 12 Elm Street, Leeds, 020 7946 0958.", "at <ADDRESS>, <PHONE>."),
    ],
)
def test_lines_of_logs_and_forms(line, expected):
    assert redacted([line]).item() == expected


def test_no_plan_holds_the_key(key):
    expression = pl.col("c").tirai.redact(model=None, using="fake", key=key, domain="d")
    with pytest.raises(Exception, match=r"pickle|serializ"):
        pickle.dumps(expression)


def test_without_the_extra_only_patterns_alone_are_allowed(monkeypatch):
    monkeypatch.setattr("tirai.identity._recognizers.model.entities._PACKAGES", ["absent"])
    frame = pl.DataFrame({"c": [MAIL]})
    with pytest.raises(ImportError, match=r"\[text\].*model=None"):
        tirai.redact(frame, "c")
    with pytest.warns(UserWarning, match="Most names and places were not looked for"):
        assert tirai.find_spans(frame, "c").height == 1


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        ([7], {}, "takes text"),
        ([[b"a"]], {}, "holds bytes"),
        (["a"], {"using": "stars"}, "using must be"),
        (["a"], {"using": "fake"}, "needs key="),
        (["a"], {"domain": "d"}, 'Add using="fake"'),
    ],
)
def test_bad_calls_are_refused(cells, options, message):
    with pytest.raises(tirai.TiraiError, match=message):
        redacted(cells, **options)
