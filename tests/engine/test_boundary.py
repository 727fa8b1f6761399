"""Nothing outside the engine asks where the partitions of a table lie."""

import ast
from pathlib import Path

import tirai
from tirai._engine import _dask, _local, _memory, table  # noqa: F401

PACKAGE = Path(tirai.__file__).parent


def kinds_below(kind):
    for each in kind.__subclasses__():
        yield each.__name__
        yield from kinds_below(each)


def breaches(source):
    """The backends that the code imports, and the kinds of table that it names."""
    kinds = {name for name in kinds_below(table.PartitionedTable) if not name.startswith("_")}
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom):
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        else:
            names = [node.attr] if isinstance(node, ast.Attribute) else []
        for name in names:
            if name.startswith("tirai._engine._") or name.rpartition(".")[2] in kinds:
                yield name


def test_no_other_layer_names_a_kind_of_table():
    files = [file for file in PACKAGE.rglob("*.py") if "_engine" not in file.parts]
    assert len(files) > 100
    assert [(f.name, name) for f in files for name in breaches(f.read_text("utf-8"))] == []


def test_each_way_to_ask_is_noticed():
    for source in (
        "from tirai._engine import _local",
        "import tirai._engine._dask",
        "from tirai._engine.ops import InMemoryTable",
        "isinstance(rows, table.Backend)",
    ):
        assert list(breaches(source))
