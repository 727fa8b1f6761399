"""Synthesis of linked tables. docs/reference/linked-synthesis.md has the method and its proof."""
