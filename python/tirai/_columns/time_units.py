"""The units in which Polars counts datetimes and durations."""

TICKS_PER_SECOND = {"ms": 10**3, "us": 10**6, "ns": 10**9}
