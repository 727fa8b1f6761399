"""Bounds what one person adds to a table."""

import polars as pl

from tirai._dp.contributions import rows_within_bound


def limit_rows(frame: pl.DataFrame, person: str, max_rows: int, seed: bytes | None) -> pl.DataFrame:
    return frame.filter(rows_within_bound(frame[person], max_rows, seed))
