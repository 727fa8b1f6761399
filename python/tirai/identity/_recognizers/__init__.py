"""Finds identifiers inside text: by patterns, by the row's own values, and with a model."""
