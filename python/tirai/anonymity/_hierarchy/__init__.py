"""Generalization hierarchies: their levels, how one is chosen, and how one meets a column."""
