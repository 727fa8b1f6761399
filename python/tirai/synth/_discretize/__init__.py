"""Codes a private table into bins, which are found from noisy counts of each column."""
