"""What a release holds and says, beyond its k."""

import numpy as np
import polars as pl
import pytest
import tirai
from tirai import Hierarchy


@pytest.mark.parametrize("level", [0, 1])
def test_no_byte_of_a_dropped_row_stays_in_the_frame(saved, level):
    places = ["a common and long place"] * 9 + ["THE SECRET of one person"]
    frame = pl.DataFrame({"place": places, "note": places, "raw": [p.encode() for p in places]})
    quasi = {"place": Hierarchy.mapping({place: place + "!" for place in places})}
    plan = tirai.anonymize(frame, quasi, k=2, max_suppression=0.1).generalization
    if level:
        chosen = plan._columns["place"]
        plan._columns["place"] = chosen._replace(number=1, level=quasi["place"]._levels[0])
    released = plan.apply(frame).frame
    assert released.height == 9
    assert b"SECRET" not in saved(released)


def test_no_byte_that_an_expression_cut_off_stays_in_the_frame(saved):
    frame = pl.DataFrame({"street": [f"a long and common street, SECRET {n}" for n in range(99)]})
    assert b"SECRET" not in saved(tirai.anonymize(frame, pl.col("street").str.head(20), k=2).frame)


def test_t_is_not_measured_against_rows_that_k_drops():
    frame = pl.DataFrame({"x": [1] * 4 + [2] * 4 + [3, 4, 5, 6], "s": list("aaabaaabbbbb")})
    result = tirai.anonymize(frame, "x", k=2, sensitive="s", t=0.1, max_suppression=0.34)
    assert (result.levels, result.suppressed, result.risk.t) == ({"x": 0}, 4, 0)
    assert "by equal distance" in str(result)


def test_a_computed_column_has_no_generalization_to_apply():
    frame = pl.DataFrame({"zip": ["40115", "40117"]})
    assert tirai.anonymize(frame, pl.col("zip").str.slice(0, 2), k=2).generalization is None
    assert tirai.anonymize(frame, pl.col("zip"), k=2).generalization is not None


def test_people_must_be_known_and_their_link_is_pointed_out():
    frame = pl.DataFrame({"x": [1, 1, 1], "who": ["a", "b", None]})
    with pytest.raises(ValueError, match="'who' has nulls"):
        tirai.anonymize(frame, "x", k=3, person="who")
    assert "links rows" in str(tirai.anonymize(frame.head(2), "x", k=2, person="who"))


@pytest.mark.parametrize(
    ("values", "hierarchy", "labels"),
    [
        (["1", "5", "9.5"], Hierarchy.bands(5, 10), ["[0, 10)"] * 3),
        (pl.Series([0.7, 0.71, 0.75], dtype=pl.Float32), Hierarchy.bands(0.1), ["[0.7, 0.8)"] * 3),
        (["a", "b", None], Hierarchy.mapping({"a": "west", "b": "west"}), ["*"] * 3),
        ([0.0, 0.0, -0.0], None, ["0.0"] * 3),
    ],
)
def test_a_label_is_true_of_its_cell_and_the_same_when_applied_again(values, hierarchy, labels):
    frame = pl.DataFrame({"x": values})
    result = tirai.anonymize(frame, {"x": hierarchy}, k=3)
    assert result.frame["x"].cast(pl.String).to_list() == labels
    assert result.generalization.apply(frame).frame.equals(result.frame)


def test_a_pinned_star_takes_new_values():
    quasi = {"x": Hierarchy.mapping({"a": "*", "b": "*"})}
    plan = tirai.anonymize(pl.DataFrame({"x": ["a", "b"]}), quasi, k=2).generalization
    assert plan.apply(pl.DataFrame({"x": ["a", "new"]})).frame["x"].to_list() == ["*", "*"]


def test_mondrians_ranges_hold_their_values():
    codes = [f"c{n:04}" for n in range(1200)]
    quasi = {"x": Hierarchy.mapping({code: f"g{n % 7}" for n, code in enumerate(codes)})}
    labels = tirai.anonymize(pl.DataFrame({"x": codes}), quasi, k=50, method="mondrian").frame["x"]
    assert all(label[:5] <= code <= label[-5:] for code, label in zip(codes, labels, strict=True))


@pytest.mark.parametrize(
    ("values", "label"),
    [
        ([1.0, 3.0, np.nan, None], "0.0-5.0 or NaN or null"),
        ([1.0, np.nan], "0.0-5.0 or NaN"),
        ([np.nan, None], "NaN or null"),
        ([-2, 3, None], "-5 to 5 or null"),
    ],
)
def test_mondrian_names_nan_and_null_after_the_range(values, label):
    result = tirai.anonymize(pl.DataFrame({"x": values}), "x", k=len(values), method="mondrian")
    assert set(result.frame["x"]) == {label}


@pytest.mark.parametrize("method", ["optimal", "mondrian"])
def test_a_stray_word_among_numbers_is_pointed_out(method):
    frame = pl.DataFrame({"age": [*map(str, range(30)), "?"]})
    with pytest.warns(UserWarning, match="1 of its 31 values are not numbers"):
        tirai.anonymize(frame, "age", k=2, method=method)


def test_extreme_bands_are_checked_exactly():
    with pytest.raises(tirai.TiraiError, match="splits a band"):
        Hierarchy.bands(3, [1e300])
    assert len(Hierarchy.bands(5e-324, 1)) == 4


@pytest.mark.parametrize(
    ("good", "bad"), [('"sensitive": []', '"sensitive": 0.5'), ('"level": 0', '"level": -1e308')]
)
def test_a_damaged_generalization_is_refused_on_loading(tmp_path, good, bad):
    path = tmp_path / "levels.json"
    tirai.anonymize(pl.DataFrame({"x": [1, 1]}), "x", k=2).generalization.save(path)
    path.write_text(path.read_text().replace(good, bad))
    with pytest.raises(tirai.TiraiError, match="damaged"):
        tirai.Generalization.load(path)
