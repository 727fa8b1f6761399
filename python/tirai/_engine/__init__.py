"""Partitioned tables. Only this layer knows memory from disk from a Dask cluster."""
