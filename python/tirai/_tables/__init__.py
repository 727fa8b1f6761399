"""Reads and writes tables in files. A file's ending gives its format."""

from tirai._tables._formats import ENDINGS, has_types, write
from tirai._tables._output import Output, Target, Where
from tirai._tables._reader import Reader

__all__ = ["ENDINGS", "Output", "Reader", "Target", "Where", "has_types", "write"]
