"""Gives types to the columns of a table of text, such as a CSV: as declared, or by a noisy vote."""
