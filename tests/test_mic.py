import numpy as np
import polars as pl
import pytest
import tirai


def test_equals_minepy_on_the_reference_values():
    i = np.arange(1000)
    x, u = 7919 * i % 10007 / 10007, 31 * i**2 % 10009 / 10009
    curves = {"a": x + u, "b": np.sin(12 * x) + 2 * u, "c": u, "d": np.floor(5 * x + 3 * u)}
    found = tirai.mic(pl.DataFrame({"x": x} | curves))
    assert found.columns == ["column", *found["column"]] == ["column", "x", *curves]
    expected = [1, 0.505696237, 0.581324741, 0.131828661, 0.692303962]
    assert found["x"].to_list() == pytest.approx(expected, abs=1e-6)
    assert found.row(0)[1:] == tuple(found["x"])


def test_the_spelling_of_categories_does_not_matter():
    random = np.random.default_rng(0)
    codes = random.integers(8, size=2000)
    other = codes % 3 + random.normal(size=2000)

    def score(words, dtype):
        return tirai.mic(pl.DataFrame({"a": pl.Series(words[codes], dtype=dtype), "b": other}))[
            "b"
        ][0]

    words = np.array(list("abcdefgh"))
    scores = {
        score(random.permutation(words), t) for t in (pl.String, pl.Categorical, pl.Enum(words))
    }
    assert len(scores) == 1
    assert scores.pop() > 0.2


def test_a_pair_leaves_out_its_missing_numbers():
    x = np.random.default_rng(1).random((300, 2))
    whole = pl.DataFrame(x, ["a", "b"])
    gaps = pl.DataFrame({"a": [None, float("nan")], "b": [0.1, 0.2]})
    assert tirai.mic(pl.concat([whole, gaps]))["b"][0] == tirai.mic(whole)["b"][0]


def test_every_flat_type_is_taken(four_values):
    frame = pl.DataFrame({"x": four_values.gather([0, 1] * 20), "y": [0, 1] * 20})
    assert tirai.mic(frame)["y"][0] == pytest.approx(float(four_values.dtype != pl.Null))


@pytest.mark.parametrize("options", [{"alpha": 0}, {"alpha": 2}, {"c": -1}, {"c": float("nan")}])
def test_bad_parameters_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        tirai.mic(pl.DataFrame({"a": [1, 2]}), **options)


def test_too_many_rows_are_refused_before_any_is_ranked(monkeypatch):
    monkeypatch.setattr("tirai.anonymity._mic.ranks", None)
    frame = pl.select(x=pl.int_range(21_000_000, dtype=pl.Int32))
    with pytest.raises(tirai.InvalidValue, match="20 million rows"):
        tirai.mic(frame)
