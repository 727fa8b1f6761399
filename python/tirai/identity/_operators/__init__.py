"""Replaces identifiers: by tokens, by codes from a vault, by masks and by shifted dates."""
