"""The entries of a model's file for its columns. docs/reference/formats.md has the format."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from tirai._base.serialize import dump_dtype, dump_values, load_dtype, load_values
from tirai._dp.domain import stored_dtype
from tirai.synth._column import Bin, Cells, Column, DatePart, Formula, Gate, Link, Lookup
from tirai.synth._decode import decode
from tirai.synth._schema import KINDS, Surrogate

_Entry = dict[str, Any]


def dump_column(column: Column | Surrogate) -> _Entry:
    head = {"name": column.name, "dtype": dump_dtype(column.dtype)}
    if isinstance(column, Surrogate):
        return head | {"invented": column.kind}
    cells = column.cells
    return head | {
        "values": dump_values(cells.values),
        "lows": cells.lows.tolist(),
        "highs": cells.highs.tolist(),
        "limits": cells.limits,
        "units": cells.units,
        "bins": [bin._asdict() for bin in column.bins],
        "link": column.link and _dump_link(column.link),
        "gate": column.gate and column.gate._asdict(),
    }


def _dump_link(link: Link) -> _Entry:
    match link:
        case Formula(terms, ratio, own, otherwise, step):
            sums = {"terms": terms, "otherwise": otherwise}
            return sums | {"ratio": ratio, "own": dump_column(own), "step": step}
        case DatePart(source, part):
            return {"date": source, "part": part}
        case Lookup(keys, values):
            return {"keys": {k.name: dump_values(k) for k in keys}, "values": dump_values(values)}


def load_columns(entries: list[_Entry]) -> list[Column | Surrogate]:
    """Reads the entries of either version, and decodes every bin once to show that it can."""
    dtypes = {str(entry["name"]): load_dtype(entry["dtype"]) for entry in entries}
    if len(dtypes) < max(len(entries), 1):
        raise ValueError("the columns need distinct names")
    columns = [
        Surrogate.checked(name, dtypes[name], KINDS[KINDS.index(entry["invented"])])
        if "invented" in entry
        else _load_column(entry, dtypes)
        for name, entry in zip(dtypes, entries, strict=True)
    ]
    modelled = [column for column in columns if isinstance(column, Column)]
    rows = np.arange(max(len(column.bins) for column in modelled))
    codes = [(rows % max(len(column.bins), 1)).astype(np.uint16) for column in modelled]
    decode(modelled, codes, np.random.default_rng())
    return columns


def _load_column(entry: _Entry, dtypes: Mapping[str, pl.DataType]) -> Column:
    name = str(entry["name"])
    dtype, link = dtypes[name], entry.get("link") and _load_link(entry["link"], name, dtypes)
    lows, highs = np.array([entry["lows"], entry["highs"]], np.float64).reshape(2, -1)
    limits = entry["limits"] and (entry["limits"][0], entry["limits"][1])
    values = load_values(entry["values"], stored_dtype(dtype))
    whole = not (dtype.is_float() or (isinstance(link, Formula) and link.ratio))
    # Version 1 has one step, or 0, in place of the units.
    units = entry["units"] if "units" in entry else [(entry["step"] or whole, 1)]
    cells = Cells(values, lows, highs, limits, whole, tuple((float(a), float(b)) for a, b in units))
    bins = [Bin(**bin) for bin in entry["bins"]]
    gate = entry.get("gate") and Gate(**entry["gate"])
    sound = all(
        len(bin.cells) == len(bin.weights) > 0
        and all(0 <= cell < len(cells) for cell in bin.cells)
        and all(0 < weight < 1e300 for weight in bin.weights)
        for bin in bins
    )
    sound &= not gate or 0 <= gate.bin < len(gate.shares) == len(bins)
    sound &= all(0 <= step < 1e300 and 0 < share <= 1 for step, share in cells.units)
    if not (sound and (lows < highs).all() and np.isfinite(highs - lows).all()):
        raise ValueError("a column's bins do not match its cells")
    return Column(name, dtype, cells, bins, link, gate)


def _load_link(entry: _Entry, name: str, dtypes: Mapping[str, pl.DataType]) -> Link:
    if "terms" in entry:
        sums = entry["terms"], *entry["otherwise"]
        terms, *otherwise = ({term: float(times) for term, times in each.items()} for each in sums)
        if (step := entry["step"]) is not None and not 0 <= step < 1e300:
            raise ValueError("a formula's step is out of range")
        own = _load_column(entry["own"], dtypes)
        return Formula(terms, bool(entry["ratio"]), own, otherwise, step)
    if "part" in entry:
        return DatePart(entry["date"], entry["part"])
    keys = [load_values(v, stored_dtype(dtypes[n])).alias(n) for n, v in entry["keys"].items()]
    return Lookup(keys, load_values(entry["values"], stored_dtype(dtypes[name])))
