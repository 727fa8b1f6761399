"""Errors, checks of arguments, and files that are written whole. It imports no other layer."""
