"""Believable fake values and replaced keys. docs/reference/fake.md has the construction.

Every form, list and check in here decides results that are promised for good. Add to them, and
change none.
"""
