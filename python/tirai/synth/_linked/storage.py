"""The file of a model of linked tables. docs/reference/formats.md has the format."""

import base64
import zlib
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
import polars as pl

from tirai._base.serialize import dump_dtype, dump_values, load_dtype, load_values
from tirai._base.validate import check_int, check_positive, check_probability, check_range
from tirai._dp.domain import stored_dtype
from tirai.synth._column import Column
from tirai.synth._column_storage import dump_column, load_columns
from tirai.synth._linked.bounds import Bound
from tirai.synth._linked.keys import load_keys, load_link
from tirai.synth._linked.node import Node, Offset
from tirai.synth._linked.regression import Factor, Regression, Target
from tirai.synth._linked.timeline import Timeline
from tirai.synth._linked.weights import PERSON
from tirai.synth._model import dump_fitted, load_fitted
from tirai.synth._schema import MOST_ROWS

KIND, VERSION = "linked model", 1

_Entry = dict[str, Any]
_MOST_BYTES = 2**28


def dump_model(fields: Mapping[str, Any]) -> _Entry:
    """Takes the fields of a `LinkedModel`."""
    tables: dict[str, _Entry] = {}
    for name, dtypes in fields["_dtypes"].items():
        tables[name] = {"columns": {c: dump_dtype(dtype) for c, dtype in dtypes.items()}}
        if (public := fields["_public"].get(name)) is None:
            tables[name]["keys"] = fields["_keys"][name]._asdict()
        else:
            tables[name]["public"] = [dump_values(s.cast(stored_dtype(s.dtype))) for s in public]
    facts = ["epsilon", "delta", "people", "sparse"]
    facts += ["_declaration", "_keyless", "_cells", "_is_frame"]
    nodes = list(map(_dump_node, fields["_nodes"]))
    return {name.lstrip("_"): fields[name] for name in facts} | {"tables": tables, "nodes": nodes}


def load_model(document: _Entry) -> _Entry:
    """Gives the fields of a `LinkedModel`."""
    tables = document["tables"]
    dtypes = {
        name: pl.Schema({column: load_dtype(dtype) for column, dtype in table["columns"].items()})
        for name, table in tables.items()
    }

    def public(name: str) -> pl.DataFrame:
        columns = zip(dtypes[name].items(), tables[name]["public"], strict=True)
        return pl.DataFrame({c: load_values(v, stored_dtype(t)).cast(t) for (c, t), v in columns})

    return {
        "epsilon": float(check_positive("epsilon", document["epsilon"])),
        "delta": float(check_probability("delta", document["delta"])),
        "people": check_int("people", document["people"], 0, MOST_ROWS),
        "sparse": tuple(document["sparse"]),
        "_declaration": document["declaration"],
        "_dtypes": dtypes,
        "_public": {name: public(name) for name in tables if "public" in tables[name]},
        "_keys": {
            name: load_keys(table["keys"]) for name, table in tables.items() if "keys" in table
        },
        "_nodes": list(map(_load_node, document["nodes"])),
        "_keyless": {
            n: float(check_range(n, x, 0, PERSON)) for n, x in document["keyless"].items()
        },
        "_cells": float(check_range("cells", document["cells"], 1, 1e18)),
        "_is_frame": bool(document["is_frame"]),
    }


def _dump_node(node: Node) -> _Entry:
    line = node.timeline
    return vars(node) | {
        "columns": list(map(dump_column, node.columns)),
        "offsets": {
            name: [dump_dtype(dtype), limits] for name, (dtype, limits) in node.offsets.items()
        },
        "fitted": node.fitted and dump_fitted(node.fitted),
        "regressions": list(map(_dump_regression, node.regressions)),
        "timeline": line
        and {
            "time": line.time.name,
            "relative": line.relative,
            "gap": dump_column(line.gap),
            "start": dump_column(line.start),
            "gaps": list(map(_dump_regression, line.gaps)),
            "starts": list(map(_dump_regression, line.starts)),
        },
    }


def _load_node(entry: _Entry) -> Node:
    columns, line = _columns(entry["columns"]), entry["timeline"]
    if line:
        time = {column.name: column for column in columns}[line["time"]]
        [gap], [start] = _columns([line["gap"]]), _columns([line["start"]])
        gaps, starts = (list(map(_load_regression, line[name])) for name in ("gaps", "starts"))
        line = Timeline(time, bool(line["relative"]), gap, start, gaps, starts)
    sizes = [len(column.bins) for column in columns]
    return Node(
        entry["table"],
        entry["link"] and load_link(entry["link"]),
        entry["parent"],
        entry["count"],
        columns,
        [Bound(*each) for each in entry["bounds"]],
        {n: Offset(load_dtype(t), (low, high)) for n, (t, (low, high)) in entry["offsets"].items()},
        entry["fitted"] and load_fitted(entry["fitted"], sizes),
        list(map(_load_regression, entry["regressions"])),
        line,
        entry["hour"],
        [(load_link(link), name) for link, name in entry["picks"]],
    )


def _columns(entries: list[_Entry]) -> list[Column]:
    return [each for each in load_columns(entries) if isinstance(each, Column)] if entries else []


def _dump_regression(regression: Regression) -> _Entry:
    factors = [
        {
            "given": [[name, groups.tolist()] for name, groups in given],
            "weights": base64.b64encode(zlib.compress(weights.astype("<f4").tobytes())).decode(),
        }
        for given, weights in regression.factors
    ]
    return {"target": asdict(regression.target), "factors": factors}


def _load_regression(entry: _Entry) -> Regression:
    target, factors = Target(**entry["target"]), []
    for each in entry["factors"]:
        try:
            raw = zlib.decompressobj().decompress(base64.b64decode(each["weights"]), _MOST_BYTES)
        except zlib.error as error:
            raise ValueError("the weights are damaged") from error
        weights = np.frombuffer(raw, "<f4").astype(np.float32).reshape(-1, target.size)
        factors.append(Factor([(n, np.array(g, np.uint16)) for n, g in each["given"]], weights))
    return Regression(target, factors)
