"""Takes the arguments of `fit` and `synthesize` for linked tables, or for histories."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.files import FilePath, read_document, read_text
from tirai._io.frames import Frame
from tirai._io.output import Where, open_sink
from tirai._relational.tables import Tables
from tirai.accounting import Budget
from tirai.synth._linked.execute import execute_linked
from tirai.synth._linked.model import LinkedModel
from tirai.synth._linked.output import open_destination
from tirai.synth._linked.plan import plan_linked
from tirai.synth._linked.storage import KIND, VERSION, load_model
from tirai.synth._model import wanted_rows

_ONE_TABLE = "table"
_TAKEN = ("epsilon", "delta", "schema", "max_rows", "orderings")


def fit_linked(
    frame: Frame | Tables,
    rows: int | None,
    output: Where | None,
    budget: Budget | None,
    seed: int | None,
    arguments: Mapping[str, Any],
    endings: Mapping[str, str] | None = None,
) -> LinkedModel:
    """Fits a model unless its copy is sure to fail. `endings` are those of the copy's files."""
    given = {
        name: value
        for name, value in arguments.items()
        if value is not None and value not in ((), [], {})
    }
    tables = frame if isinstance(frame, Tables) else _as_tables(frame, given)
    for name in (name for name in given if name not in _TAKEN):
        if name in ("person", "order"):
            raise InvalidValue(f"Tables have their own {name}, so leave out {name}=.")
        if name != "method" or given[name] not in ("auto", "aim"):
            raise InvalidValue(f"Linked tables and histories take no {name}=. Leave it out.")
    people = None if rows is None else wanted_rows(rows, output)
    options = {name: value for name, value in given.items() if name in _TAKEN}
    plan = plan_linked(tables, budget=budget, people=people, **options)
    if output is not None and tables is frame:
        open_destination(output, {name: plan.dtypes(name) for name in tables}, tables, endings)
    elif output is not None:
        open_sink(output, frame).require_fit(plan.dtypes(_ONE_TABLE))
    model = execute_linked(plan, budget, seed)
    return replace(model, _is_frame=tables is not frame)


def _as_tables(frame: Frame, given: dict[str, Any]) -> Tables:
    """Also rewrites the arguments that are `given`, so that they go by table."""
    if not isinstance(person := given.pop("person", None), str):
        raise InvalidValue("order= needs person=, the column that says whose history a row is in.")
    if "schema" in given:
        given["schema"] = {_ONE_TABLE: given["schema"]}
    chains = list(given.get("orderings", ()))
    if not all(isinstance(chain, list | tuple) for chain in chains):
        raise InvalidType('orderings takes tuples of columns, such as [("start", "stop")].')
    given["orderings"] = [[f"{_ONE_TABLE}.{name}" for name in chain] for chain in chains]
    order = {_ONE_TABLE: given.pop("order")}
    return Tables({_ONE_TABLE: frame}, person=f"{_ONE_TABLE}.{person}", order=order)


def load_linked(path: FilePath) -> LinkedModel | None:
    """`None` if the file is not of this kind. A few people are drawn, to show that they can be."""

    def parse(document: dict[str, Any]) -> LinkedModel:
        model = LinkedModel(**load_model(document))
        try:
            model.sample(min(model.people, 20))
        except AssertionError as error:
            raise ValueError("the nodes do not form a tree") from error
        return model

    is_linked = re.search(rf'"format"\s*:\s*"tirai {KIND}"', read_text(path))
    return read_document(path, KIND, VERSION, parse) if is_linked else None
