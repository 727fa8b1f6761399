"""Finds identifiers inside cells, by their patterns and checksums."""
