"""Spans by patterns, lists and the row's own values. Every number and person here is made up."""

import json
import pickle
import random

import phonenumbers
import polars as pl
import pytest
import tirai
from tirai.identity import Analyzer
from tirai.identity._recognizers import check_digits, phones

MOBILES = [
    phonenumbers.example_number_for_type(region, phonenumbers.PhoneNumberType.MOBILE)
    for region in sorted(phonenumbers.SUPPORTED_REGIONS)
]
MOBILES = [number for number in MOBILES if number]
NATIONAL_IDS = {
    "US": ["536-90-4399"],
    "UK": ["AB 12 34 56 C", "AB123456C"],
    "Germany": ["36574261809", "36 574 261 809", "65 170839 J 003"],
    "Spain": ["54362315K", "X-2482300W"],
    "Brazil": ["111.444.777-35", "11144477735"],
    "Indonesia": ["3171011708450001", "3578011708450002"],
    "India": ["2341 2341 2346", "234123412346", "ACUPA7085R"],
    "China": ["360426199101010071"],
    "Iran": [
        "0499370899",
        "049-937089-9",
        "\u06f0\u06f4\u06f9\u06f9\u06f3\u06f7\u06f0\u06f8\u06f9\u06f9",
    ],
}


def found(cells, others=(), **options):
    """The text and kind of each span, by row."""
    frame = pl.DataFrame({"text": cells, **dict(others)})
    by_row = [[] for _ in cells]
    for row, start, end, kind, _ in tirai.find_spans(frame, "text", model=None, **options).rows():
        by_row[row].append((cells[row][start:end], kind))
    return by_row


def scores(*values):
    frame = pl.DataFrame({"text": [f"It is {value}." for value in values]})
    return tirai.find_spans(frame, "text", model=None)["score"].to_list()


def test_a_span_is_exactly_its_value_in_any_script():
    values = {
        "ana.s+x@mail.example.co.id": "email",
        "zoë@müller.example": "email",
        "(617) 555-0142": "phone",
        "+44\u00a020\u00a07946\u00a00958": "phone",
        "4111\u200b1111 1111 1111": "card",
        "GB82 WEST 1234 5698 7654 32": "account",
        "https://example.org/u?id=7": "url",
        "2001:db8::8a2e:370:7334": "ip",
        "12 North Elm Street, Apt. 4, Salem, MA 01970": "address",
    }
    for frame in ("{}", "😀 e\u0301 wrote {}.", "请联系{}。", "به {} بنویسید", "({}), then"):
        assert found([frame.format(v) for v in values]) == [[each] for each in values.items()]


def test_nulls_and_empty_tables_have_no_spans():
    assert found([None, "", "a@example.org"])[:2] == [[], []]
    empty = tirai.find_spans(pl.DataFrame(schema={"text": pl.String}), "text", model=None)
    assert empty.schema == dict.fromkeys(["row", "start", "end"], pl.Int64) | {
        "kind": pl.String,
        "score": pl.Float64,
    }


@pytest.mark.parametrize("country", NATIONAL_IDS)
def test_national_ids_are_found_without_a_cue(country):
    numbers = NATIONAL_IDS[country]
    assert found([f"She wrote {n} down." for n in numbers]) == [
        [(n, "national_id")] for n in numbers
    ]


def test_confirmation_raises_the_score():
    for valid, invalid in (
        ("4111 1111 1111 1111", "4111 1111 1111 1112"),
        ("DE89370400440532013000", "DE88370400440532013000"),
        ("536-90-4399", "666-90-4399"),
        ("54362315K", "54362315Z"),
        ("+44 20 7946 0958", "+44 99 7946 0958"),
    ):
        high, low = scores(valid, invalid)
        assert high == 1 > low


@pytest.mark.parametrize(
    ("style", "sentence", "least"),
    [
        ("INTERNATIONAL", "Try {} today.", 1),
        ("NATIONAL", "Try {} today.", 0.95),
        ("NATIONAL", "Call {} today.", 1),
    ],
)
def test_mobile_numbers_of_every_region_are_found(style, sentence, least):
    style = getattr(phonenumbers.PhoneNumberFormat, style)
    numbers = [phonenumbers.format_number(number, style) for number in MOBILES]
    spans = found([sentence.format(number) for number in numbers])
    whole = [[text for text, _ in each] == [n] for each, n in zip(spans, numbers, strict=True)]
    assert sum(whole) >= least * len(numbers)


def test_phones_are_valid_exactly_if_the_library_says_so():
    rng = random.Random(0)
    numbers = []
    for number in MOBILES[::2] * 4:
        digits = list(str(number.national_number))
        digits[rng.randrange(3)] = rng.choice("123456789")
        numbers.append(f"+{number.country_code} {''.join(digits)}")
    expected = [phonenumbers.is_valid_number(phonenumbers.parse(number)) for number in numbers]
    assert 0.2 < sum(expected) / len(expected) < 0.9
    assert phones.international(pl.Series(numbers)).to_list() == expected


def test_irans_check_digit_agrees_with_its_definition():
    def is_valid(code):
        rest = sum(int(digit) * (10 - at) for at, digit in enumerate(code[:9])) % 11
        return int(code[9]) == (rest if rest < 2 else 11 - rest) and len(set(code)) > 1

    codes = [f"{n:010}" for n in random.Random(0).sample(range(10**10), 500)] + ["1" * 10]
    assert check_digits.iranian(pl.Series(codes)).to_list() == list(map(is_valid, codes))


def test_regions_say_which_unbroken_digits_are_phones():
    assert found(["Try 81234567."]) == [[]]
    assert found(["Try 81234567."], regions="SG") == [[("81234567", "phone")]]


def test_dates_amounts_and_references_are_left():
    cells = [
        *("on 2024-03-05 10:30:00", "from 2019-2023", "paid $1 234 567", "1 250 000 people"),
        *("order 2345678901", "BP 120/80, 37.5 C", "v1.2.3 build 20240305", "took 3 of 20 mg"),
        *('{"at": 1700000006}', "pages 100-200", "id 123e4567-e89b-12d3-a456-426614174000"),
    ]
    assert found(cells) == [[]] * len(cells)
    assert found(cells[:1], kinds="date") == [[("2024-03-05", "date")]]
    assert found(["DOB: 3/4/1971"]) == [[("3/4/1971", "birth_date")]]


OWN = {
    "full_name": ["José van der Berg", "王小明", None],
    "address": ["14 Kestrel Street", "8 Harbour Road", "N/A"],
    "patient_id": ["AB-0048812", "ZX-7700123", "QQ-1000001"],
    "phone": ["+6281234567890", None, "+6281200000000"],
}


@pytest.mark.parametrize(
    ("text", "spans"),
    [
        ("JOSE rang, and berg's son", [("JOSE", "name"), ("berg", "name")]),
        ("see Jose\u0301 Van Der Berg", [("Jose\u0301 Van Der Berg", "name")]),
        ("a van in the street for 14 days, an iceberg", []),
        ("moved from kestrel", [("kestrel", "address")]),
        ("chart ab 0048812 or 48812", [("ab 0048812", "key"), ("48812", "key")]),
        ("the line that has 7890", [("7890", "phone")]),
        ("王小明 of harbour, ZX-7700123", []),
    ],
)
def test_a_rows_own_values_are_found_in_part_and_in_any_case(text, spans):
    assert found([text, "给小明写信 他是王", "n/a for jose"], OWN) == [
        spans,
        [("小明", "name")],
        [],
    ]


def test_the_known_columns_can_be_chosen():
    cells, others = ["ask rex or berg"], {"name": ["Jo Berg"], "x": ["Rex"]}
    assert found(cells, others, known=[]) == [[]]
    assert found(cells, others, known="x") == [[("rex", "name")]]
    assert found(cells, others, known={"name": "address"}) == [[("berg", "address")]]


def test_users_add_patterns_and_lists_and_allow_values():
    cells = ["T-17 for blue  HERON by Help@example.org, not bluebird or b@example.org, bed 4"]
    options = {
        "patterns": {"ticket": [r"\bT-\d+", "z*"], "bed": r"bed (?<value>\d)"},
        "lists": {"project": ["Blue Heron", "blue bird", "", "?"]},
        "allow": ["help@example.org", "T-17"],
    }
    spans = [("blue  HERON", "project"), ("b@example.org", "email"), ("4", "bed")]
    assert found(cells, **options) == [spans]
    assert found(cells, patterns={"ticket": r"T-\d+"}, kinds=[]) == [[("T-17", "ticket")]]
    copy = pickle.loads(pickle.dumps(Analyzer(model=None, **options)))
    assert copy.spans(pl.Series(cells))["kind"].to_list() == [kind for _, kind in spans]


def test_a_least_score_leaves_weak_spans_out():
    cells = ["4111 1111 1111 1112 and 4111 1111 1111 1111"]
    assert found(cells, min_score=0.5) == [[("4111 1111 1111 1111", "card")]]


def test_spans_in_json_count_its_escapes():
    cell = json.dumps({"é": "😀\nzoë@example.org\n"})
    assert found([cell]) == [[("zo\\u00eb@example.org", "email")]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"patterns": {"t": "(?<=a)b"}}, "pattern for 't' cannot be used"),
        ({"patterns": ["a"]}, "takes a dict"),
        ({"lists": {"two words": "a"}}, "one word"),
        ({"allow": [7]}, "allow takes text"),
        ({"kinds": "mail"}, "kinds must be one of"),
        ({"regions": "UK"}, "such as 'GB'"),
        ({"known": "nobody"}, "No column 'nobody'"),
        ({"known": {"text": "pet"}}, "A kind in known"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(tirai.TiraiError, match=message):
        found(["a"], **options)
