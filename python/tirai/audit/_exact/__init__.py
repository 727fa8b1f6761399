"""The exact privacy of a finite mechanism, given as a table of fractions."""
