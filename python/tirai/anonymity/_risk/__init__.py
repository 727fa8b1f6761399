"""Equivalence classes and what they disclose, counted from a frequency set."""
