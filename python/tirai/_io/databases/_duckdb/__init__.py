"""DuckDB, through its own Arrow interface."""
