"""One file format in each module."""
