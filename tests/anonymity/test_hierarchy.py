import datetime as dt

import polars as pl
import pytest
import tirai
from tirai import Hierarchy
from tirai.anonymity._hierarchy.hierarchy import levels_of


def labels(hierarchy, values):
    return [level.label(pl.Series("x", values)).to_list() for level in levels_of(hierarchy)]


def chosen(name, values):
    result = tirai.anonymize(pl.DataFrame({name: values}), [name], k=1)
    return repr(result.hierarchies[name])


def test_bands_of_integers():
    assert labels(Hierarchy.bands(10, [0, 40]), [34, 40, -3, None]) == [
        ["30-39", "40-49", "-10 to -1", None],
        ["0-39", ">=40", "<0", None],
        ["*"] * 4,
    ]


def test_bands_of_floats_hold_the_values_that_they_name():
    [fine, _] = labels(Hierarchy.bands(0.1), [0.3, 0.29999999, -0.0, 0.7, float("nan"), None])
    assert fine == ["[0.3, 0.4)", "[0.2, 0.3)", "[0, 0.1)", "[0.7, 0.8)", "nan", None]


def test_prefixes_keep_leading_zeros():
    assert labels(Hierarchy.prefixes(5, keep=[4, 2]), [40115, 2180])[:2] == [
        ["4011*", "0218*"],
        ["40***", "02***"],
    ]


@pytest.mark.parametrize("day", [dt.date(1987, 11, 3), dt.datetime(1987, 11, 3, 4), "1987-11-03"])
def test_date_parts(day):
    expected = ["1987-11", "1987-Q4", "1987", "1985-1989", "1980-1989", "1980-1999", "*"]
    assert labels(Hierarchy.dates(), [day]) == [[label] for label in expected]


def test_a_mapping_matches_values_of_any_type():
    assert labels(Hierarchy.mapping({1: "odd", 2: "even"}), [2.0, None]) == [
        ["even", None],
        ["*", "*"],
    ]
    assert labels(Hierarchy.mapping({"a": ["b", "c"], None: ["?", "c"]}), ["a", None])[0] == [
        "b",
        "?",
    ]


def test_an_arx_file_as_a_spreadsheet_saves_it(tmp_path):
    path = tmp_path / "age.csv"
    path.write_bytes(b'\xef\xbb\xbf1; "0;4";*\r\n\r\n07;5-9 ;*\r\n;;\r\n')
    assert labels(Hierarchy.read_csv(path), [7, 1, None]) == [["5-9", "0;4", None], ["*"] * 3]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a;x;p\nb;x;q\n", "level 2 splits line 1 from line 2, which are alike at level 1"),
        ("a;x\n\na;y\n", "level 1 splits line 1 from line 3"),
        ("a;x;*\nb;*\n", "1 labels in line 2 and 2 in line 1"),
        ("a|x\nb|x\n", "Give its separator"),
        ("", "is empty"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, text, message):
    (tmp_path / "h.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        Hierarchy.read_csv(tmp_path / "h.csv")


@pytest.mark.parametrize("levels", [(10, 25), (10, [35]), ([10, 20], [15]), ([10], 10)])
def test_bands_that_split_the_level_below_are_refused(levels):
    with pytest.raises(ValueError, match="splits a band of the level below"):
        Hierarchy.bands(*levels)


@pytest.mark.parametrize(
    "text", ["RARE;x\nRARE;y", "a;x;*\nRARE;*", "a;x\nRARE;", "a;RARE;p\nb;RARE;q"]
)
def test_the_fault_of_a_file_quotes_none_of_its_values(tmp_path, text):
    (tmp_path / "h.csv").write_text(text)
    with pytest.raises(ValueError, match="ine 2") as raised:
        Hierarchy.read_csv(tmp_path / "h.csv")
    assert "RARE" not in str(raised.value)


@pytest.mark.parametrize("how", ["optimal", "mondrian", "parts", "pinned"])
def test_a_value_without_a_line_is_found_by_its_row_and_not_quoted(how, little_memory, tmp_path):
    jobs = pl.DataFrame({"job": ["cook", "vet"] * 900 + ["RARE", "cook", "RARER"]})
    quasi = {"job": Hierarchy.mapping({"cook": "work", "vet": "work"})}
    ways = {
        "optimal": lambda: tirai.anonymize(jobs, quasi, k=2),
        "mondrian": lambda: tirai.anonymize(jobs, quasi, k=2, method="mondrian"),
        "parts": lambda: tirai.anonymize(jobs.lazy(), quasi, k=2, output=tmp_path / "out"),
        "pinned": lambda: tirai.anonymize(jobs.head(4), quasi, k=4).generalization.apply(jobs),
    }
    with pytest.raises(ValueError, match=r"'job' lacks 2 of its values.* row 1,801,") as raised:
        ways[how]()
    assert "RARE" not in repr([raised.value, raised.value.__context__])


def test_the_levels_of_an_enum_are_not_quoted_as_its_type():
    frame = pl.DataFrame({"day": pl.Series(["RARE"], dtype=pl.Enum(["RARE"]))})
    with pytest.raises(TypeError, match=r"has the type Enum\. Cast"):
        tirai.anonymize(frame, {"day": Hierarchy.dates()}, k=1)


def test_hierarchies_are_chosen_from_the_data():
    assert "bands of 5 -> bands of 10 -> bands of 20" in chosen("age", range(17, 91))
    assert "first 4 of 5 characters" in chosen("zip", [40115, 2180])
    assert "first 4 of 5 characters" in chosen("area", ["40115", "02180"])
    assert "month -> quarter -> year" in chosen("born", [dt.date(2000, 1, 1)])
    assert "bands of" in chosen("weight", ["61.5", "80.25"])
    assert "the 2 commonest and (other)" in chosen("job", ["a"] * 900 + ["b"] * 95 + list("cde"))
    assert chosen("sex", ["F", "M"]) == "Hierarchy(as it is -> *)"


@pytest.mark.parametrize(
    ("values", "halves"),
    [(range(100), ["0-49", "50-99"]), (range(1900, 2000), ["<1950", ">=1950"])],
)
def test_chosen_bands_can_halve_the_range(values, halves):
    result = tirai.anonymize(pl.DataFrame({"x": values}), "x", k=50)
    assert result.frame["x"].to_list() == [halves[0]] * 50 + [halves[1]] * 50


@pytest.mark.parametrize("absent", [(), (3, 41), (7, 12, 29, 58)])
def test_ages_are_halved_at_fifty_though_a_few_are_absent(absent):
    ages = pl.DataFrame({"age": [age for age in range(100) if age not in absent]})
    assert set(tirai.anonymize(ages, "age", k=45).frame["age"]) == {"0-49", "50-99"}
