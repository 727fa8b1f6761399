"""Arrow files and pickles hold a result's buffers whole, with what lies under its nulls."""

import datetime as dt

import polars as pl
import pytest
import tirai

MOMENT = dt.datetime(2020, 1, 2, 3, 4, 5)


def without_last(cells):
    """The last cell is null, and its value stays in the buffers."""
    return cells.to_frame("x").select(pl.when(pl.int_range(pl.len()) < pl.len() - 1).then("x"))["x"]


@pytest.mark.parametrize("dtype", [pl.Date, pl.Datetime("ns"), pl.Datetime("ms", "UTC"), pl.String])
def test_a_null_date_holds_neither_the_offset_nor_the_true_date(saved, key, dtype):
    def shifted(person, moment):
        dates = without_last(pl.Series([MOMENT, moment, moment]).cast(dtype))
        frame = pl.DataFrame({"id": [1, None, person], "x": dates})
        return tirai.shift_dates(frame, "x", person="id", key=key, domain="d").select("x")

    first, second = shifted(7, MOMENT), shifted(8, dt.datetime(1999, 8, 7, 16, 15, 14))
    assert first["x"].is_null().to_list() == [False, True, True]
    assert saved(first) == saved(second)


@pytest.mark.parametrize("dtype", [pl.String, pl.Binary, pl.Categorical], ids=str)
@pytest.mark.parametrize("copies", [1, 50])
def test_tokens_masks_and_codes_hold_nothing_of_the_raw_text(saved, key, tmp_path, dtype, copies):
    cells = ["shown at the start, SECRET, shown at the end"] * copies + ["SECRET " * 9]
    frame = without_last(pl.Series(cells).cast(dtype)).to_frame()
    for out in (
        tirai.pseudonymize(frame, "x", key=key, domain="d"),
        tirai.mask(frame, "x", keep_start=16, keep_end=16),
        tirai.Vault(tmp_path / "v", key=key).pseudonymize(frame, "x", domain="d"),
    ):
        assert out["x"].count() == copies
        assert b"SECRET" not in saved(out)


@pytest.mark.parametrize("prefix", ["P-", "A-LONG-PREFIX-"])
def test_codes_and_mappings_hold_nothing_else_of_the_vault(saved, key, tmp_path, prefix):
    vault = tirai.Vault(tmp_path / "v", key=key)
    others = pl.DataFrame({"id": [f"SECRET person number {n}" for n in range(4)]})
    vault.pseudonymize(others, "id", domain="other", prefix="SECRET-STUDY-")
    frame = pl.DataFrame({"id": ["somebody with a long ID", "somebody else with one"]})
    first, again = (vault.pseudonymize(frame, "id", domain="d", prefix=prefix) for _ in "12")
    assert first.equals(again)
    assert b"SECRET" not in saved(first) + saved(again) + saved(vault.mapping(domain="d"))


@pytest.mark.parametrize("step", ["token", "mask", "code"])
def test_text_that_was_cut_from_a_replaced_column_holds_none_of_the_rest(
    step, key, saved, tmp_path
):
    ids = pl.DataFrame({"id": ["clinic-of-the-north/secret-one", "clinic-of-the-south/secret-two"]})
    frame = ids.with_columns(site=pl.col("id").str.head(19))
    assert b"secret" in saved(frame[["site"]])
    result = {
        "token": lambda: tirai.pseudonymize(frame, "id", key=key, domain="d"),
        "mask": lambda: tirai.mask(frame, "id"),
        "code": lambda: tirai.Vault(tmp_path / "v", key=key).pseudonymize(frame, "id", domain="d"),
    }[step]()
    assert result["site"].equals(frame["site"])
    assert b"secret" not in saved(result)
