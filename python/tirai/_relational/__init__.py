"""Linked tables: their keys, the person of each row, and which rows follow when one is dropped."""
