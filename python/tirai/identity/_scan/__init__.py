"""Suggests the role of each column, from its name and a profile of its values."""
