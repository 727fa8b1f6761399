"""What a Polars plan reads. Polars has no public way to ask, so only this file looks inside one."""

import io
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from types import CellType, FunctionType
from typing import Any

import polars as pl

from tirai._base.redaction import POLARS_ERRORS

# A plan is spelled out with its frames in memory, which is given up at this size.
_MOST_SPELLED = 2**24
_FAULTS = (*POLARS_ERRORS, OSError)


def steps(plan: pl.LazyFrame) -> str:
    """Its explanation, or nothing for a faulty plan, which fails when it is opened."""
    with suppress(*_FAULTS):
        return plan.explain(optimized=False)
    return ""


def repeats_parquet(plan: pl.LazyFrame) -> bool:
    """Whether it scans Parquet, and calls no Python, which may give other rows on a second run."""
    return "Parquet SCAN" in (text := steps(plan)) and "python" not in text.lower()


def scanned_files(plan: pl.LazyFrame) -> list[str]:
    """The files of its scans, as Polars has listed them. It does not tell those of Arrow scans."""
    return [path for node in _leaves(plan) for path in getattr(node, "paths", ())]


def scanned_names(plan: pl.LazyFrame) -> list[str] | None:
    """The files, folders and patterns that its scans were given, or `None` if it will not say."""
    spelled = _Limited()
    try:
        plan._ldf.serialize_json(spelled)
    except (Exception, pl.exceptions.PanicException):  # Pickling a function can raise anything.
        return None
    text, decoder = spelled.getvalue().decode(), json.JSONDecoder()
    lists = (decoder.raw_decode(text, at.end())[0] for at in re.finditer(r'\{"Paths":', text))
    return [path["inner"] for paths in lists if isinstance(paths, list) for path in paths]


def held_by_python(plan: pl.LazyFrame) -> list[CellType]:
    """What is `captured` by its scans of streams, datasets and other sources written in Python."""
    nodes = _leaves(plan) if "PYTHON" in steps(plan) else ()
    scans = (node for node in nodes if type(node).__name__ == "PythonScan")
    return [cell for scan in scans for cell in captured(scan.options[0])]


def captured(function: object) -> Iterator[CellType]:
    """The variables and arguments that a function holds, and those of the functions among them."""
    seen, waiting = set(), [function]
    while waiting:
        if id(each := waiting.pop()) in seen:
            continue
        seen.add(id(each))
        cells = list(getattr(each, "__closure__", None) or ())
        if isinstance(each, partial):
            cells = [*map(CellType, (each.func, *each.args, *each.keywords.values()))]
        for cell in cells:
            with suppress(ValueError):  # A variable that has no value yet.
                held = cell.cell_contents
                waiting += [held] if isinstance(held, FunctionType | partial) else []
                yield cell


def _leaves(plan: pl.LazyFrame) -> list[Any]:
    found = []
    with suppress(*_FAULTS):
        # An optimizer would leave out the files that a filter or a slice does not need.
        walker = plan._ldf.with_optimizations(pl.QueryOptFlags.none()._pyoptflags).visit()
        seen, waiting = set(), [walker.get_node()]
        while waiting:
            if (node := waiting.pop()) in seen:
                continue
            seen.add(node)
            walker.set_node(node)
            waiting += (inputs := walker.get_inputs())
            if not inputs:
                with suppress(NotImplementedError):
                    found.append(walker.view_current_node())
    return found


class _Limited(io.BytesIO):
    def write(self, data: Any) -> int:
        if self.tell() > _MOST_SPELLED:
            raise OSError("The plan is too large.")
        return super().write(data)
