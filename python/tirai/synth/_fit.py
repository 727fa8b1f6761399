"""The public functions, which open a table, plan, execute, and write the copy."""

from collections.abc import Iterable, Mapping
from typing import Any, Required, TypedDict, Unpack, overload

import polars as pl

from tirai._base.errors import InvalidValue, TiraiError
from tirai._base.files import FilePath
from tirai._base.validate import Number
from tirai._base.warn import warn
from tirai._io.frames import Frame
from tirai._io.opening import open_table
from tirai._io.origins import overlaps
from tirai._io.output import Where, open_sink
from tirai._relational.tables import Tables
from tirai.accounting import Budget, ledger_path
from tirai.synth._execute import execute
from tirai.synth._linked.fitting import fit_linked, load_linked
from tirai.synth._linked.model import LinkedModel
from tirai.synth._model import Model, load_flat, wanted_rows
from tirai.synth._plan import FitArguments, plan
from tirai.synth._schema import Follows, Schema


class LinkedArguments(TypedDict, total=False):
    """The keywords of `fit` for linked tables and histories."""

    epsilon: Required[Number]
    delta: Number | None
    schema: Mapping[str, Any] | None
    max_rows: Mapping[str, int] | int | None
    orderings: Iterable[Iterable[str]]
    budget: Budget | None
    seed: int | None


@overload
def fit(frame: Tables, **fit: Unpack[LinkedArguments]) -> LinkedModel: ...
@overload
def fit(
    frame: Frame, *, person: str, order: str, **fit: Unpack[LinkedArguments]
) -> LinkedModel: ...
@overload
def fit(frame: Frame, **fit: Unpack[FitArguments]) -> Model: ...
def fit(
    frame: Frame | Tables,
    *,
    epsilon: Number,
    delta: Number | None = None,
    schema: Schema | Mapping[str, Schema] | None = None,
    person: str | None = None,
    order: str | None = None,
    max_rows: Mapping[str, int] | int | None = None,
    unit: str | None = None,
    method: str = "auto",
    target: str | None = None,
    workload: Iterable[Iterable[str]] = (),
    orderings: Iterable[Iterable[str]] = (),
    impossible: Iterable[Mapping[str, Any]] = (),
    follows: Follows | None = None,
    degree: int | None = None,
    max_cells: int | None = None,
    budget: Budget | None = None,
    seed: int | None = None,
) -> Model | LinkedModel:
    """Fits an (epsilon, delta)-DP model of `frame`, from which any number of rows can be sampled.

    A frame keeps its types. Those of a CSV, JSON Lines or xlsx file are declared in `schema`, or
    chosen by a noisy vote.

    For `tirai.Tables`, a person is protected with all their rows in every table. `schema` and
    `max_rows` then go by table name, and `orderings` names "table.column". Neither they nor
    histories take the arguments from `unit` to `workload`, or from `impossible` to `max_cells`.

    Args:
        frame: A frame, the path of a file or folder, a `tirai.Input`, or `tirai.Tables`.
        epsilon: The privacy loss of the whole fit.
        delta: By default 1e-9, or 0 on a budget that has no delta.
        schema: Public facts about some columns: a list of categories, `tirai.Bounds(low, high)`,
            "text", or "key", "name" or "email" to have values made up. The rest is learned,
            privately.
        person: The column that says whose a row is. All rows of a person are then protected.
            Without `order`, each synthetic row is a new person.
        order: A column of time. Each synthetic person then has a history of rows in that order.
        max_rows: The most rows of one person that are used. For linked tables and histories it is
            the most that a synthetic person has, and by default is estimated privately.
        unit: "row" protects single rows even though a column is named like a person's key.
        method: "aim", which "auto" stands for, "privbc" or "privbayes".
        target: A column to predict, for "aim" to favour.
        workload: Tuples of columns for "aim" to favour.
        orderings: Columns that never decrease along a row, such as `[("start", "stop")]`.
        impossible: Combinations that no row may have, such as `[{"age": 3, "married": True}]`.
        follows: Columns that are computed from others, or nearly so, such as `{"stop": "start",
            "total": ["net", "tax"], "month": "day", "distance": "route"}`. Others are searched for.
        degree: The most parents of a column, by default 6 for "privbc" and 3 for "privbayes".
        max_cells: The most numbers in the model. By default its size follows the budget.
        budget: A `tirai.Budget` to charge before any noise is drawn.
        seed: For tests only, since whoever knows it can take the noise off.

    Returns:
        The model, which can be saved, shared and sampled at no further cost.

    Raises:
        InvalidValue: An argument cannot be used, and nothing is spent. Or a noisy count shows that
            many cells of a column are not of its type, and the budget stays spent.
        InvalidType: An argument or a column has a type that cannot be used.
        BudgetExceeded: The budget cannot pay. Nothing is spent.
        FileError: A file cannot be read.
    """
    return fit_for_copy(**locals())[0]


def load(path: FilePath) -> Model | LinkedModel:
    """Opens a file that a model's `save` wrote. It is read as data: nothing in it is run.

    Args:
        path: The model's file.

    Returns:
        The model, which can be sampled at no cost.

    Raises:
        InvalidValue: The file is not a model, is damaged, or comes from a later version of tirai.
        FileError: The file cannot be read.
    """
    return load_linked(path) or load_flat(path)


@overload
def synthesize(
    frame: Tables,
    *,
    rows: int | None = None,
    output: Where | None = None,
    **fit: Unpack[LinkedArguments],
) -> Tables: ...
@overload
def synthesize(
    frame: Frame,
    *,
    person: str,
    order: str,
    rows: int | None = None,
    output: None = None,
    **fit: Unpack[LinkedArguments],
) -> pl.DataFrame: ...
@overload
def synthesize(
    frame: Frame,
    *,
    person: str,
    order: str,
    rows: int | None = None,
    output: Where,
    **fit: Unpack[LinkedArguments],
) -> pl.LazyFrame: ...
@overload
def synthesize(
    frame: Frame, *, rows: int | None = None, output: None = None, **fit: Unpack[FitArguments]
) -> pl.DataFrame: ...
@overload
def synthesize(
    frame: Frame, *, rows: int | None = None, output: Where, **fit: Unpack[FitArguments]
) -> pl.LazyFrame: ...
def synthesize(
    frame: Frame | Tables,
    *,
    rows: int | None = None,
    output: Where | None = None,
    epsilon: Number,
    delta: Number | None = None,
    schema: Schema | Mapping[str, Schema] | None = None,
    person: str | None = None,
    order: str | None = None,
    max_rows: Mapping[str, int] | int | None = None,
    unit: str | None = None,
    method: str = "auto",
    target: str | None = None,
    workload: Iterable[Iterable[str]] = (),
    orderings: Iterable[Iterable[str]] = (),
    impossible: Iterable[Mapping[str, Any]] = (),
    follows: Follows | None = None,
    degree: int | None = None,
    max_cells: int | None = None,
    budget: Budget | None = None,
    seed: int | None = None,
) -> pl.DataFrame | pl.LazyFrame | Tables:
    """Makes a differentially private copy of `frame`, with the same columns and types.

    This is `tirai.synth.fit`, whose help explains the other arguments, and then `Model.sample`.

    Args:
        frame: A frame, the path of a file or folder, a `tirai.Input`, or `tirai.Tables`.
        rows: The rows of the copy, by default a noisy count of the real ones. For linked tables
            and histories, it is the number of people.
        output: A file, folder or `tirai.Output` to write the copy to. Linked tables take a new
            folder, or a database.
        epsilon: The privacy loss of the whole copy.
        schema: Public facts about some columns, such as their categories or `tirai.Bounds`.
        person: The column that says whose a row is. All rows of a person are then protected.
        order: A column of time, which gives each synthetic person a history.
        max_rows: The most rows of one person that are used.
        budget: A `tirai.Budget` to charge before any noise is drawn.

    Returns:
        The copy or, with an `output`, a LazyFrame that reads it. For `Tables`, it is `Tables`.

    Raises:
        TiraiError: Whatever `fit` raises, or the copy cannot be sampled or written. An output that
            cannot hold it is refused before the charge. If the fit succeeded, the error has the
            model as `model`.

    Examples:
        >>> people = pl.DataFrame({"smokes": [True, False] * 1000})
        >>> tirai.synthesize(people, epsilon=1, rows=10).shape
        (10, 1)
    """
    model, rows = fit_for_copy(**locals())
    try:
        return model.sample(rows, output=output)
    except TiraiError as error:
        # The constraints may leave the model nothing to sample, and a disk may fill up.
        vars(error)["model"] = model
        error.add_note("The model was fitted and paid for. It is this error's `model`.")
        raise


def fit_for_copy(
    frame: Frame | Tables,
    rows: int | None = None,
    output: Where | None = None,
    budget: Budget | None = None,
    seed: int | None = None,
    **arguments: Any,
) -> tuple[Model | LinkedModel, int]:
    """Fits a model unless the copy is sure to fail. Also gives the rows, or people, to sample."""
    sink = open_sink(output, frame)
    if sink and any(overlaps(path, ledger_files(budget)) for path in sink.paths):
        raise InvalidValue(f"{sink.path} is the ledger. Write elsewhere.")
    if isinstance(frame, Tables) or arguments.get("order") is not None:
        linked = fit_linked(frame, rows, output, budget, seed, arguments)
        return linked, linked.people if rows is None else rows
    arguments.pop("order", None)
    named = [*map(arguments.get, ("schema", "person", "target")), sink and sink.partition_by]
    source = open_table(frame, private=True, asked=named)
    planned = plan(
        source.schema,
        budget=budget,
        rows=None if rows is None else wanted_rows(rows, output),
        text=source.origin.options if source.origin.untyped else None,
        partition_by=sink.partition_by if sink else (),
        **arguments,
    )
    if sink:
        sink.require_fit(planned.domain.dtypes, rows=rows or 0)
        for name, given in planned.declared.schema.items():
            if isinstance(given, list):
                texts = [value for value in given if isinstance(value, str)]
                sink.require_values(pl.Series(name, texts, pl.String))
    model = execute(planned, source, budget, seed)
    if rows is None and sink and (most := sink.most_rows) and model.rows > most:
        # The noisy count of rows is known only once it is paid for.
        warn(f"Of about {model.rows:,} rows, the copy has the {most:,} that a sheet holds.")
        return model, most
    return model, model.rows if rows is None else rows


def ledger_files(budget: Budget | None) -> list[str]:
    """The budget's ledger, and the files that SQLite keeps beside it."""
    ledger = ledger_path(budget)
    return [f"{ledger}{ending}" for ending in ("", "-journal", "-wal", "-shm") if ledger]
