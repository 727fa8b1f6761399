"""The public functions, which open a table, plan, execute, and write the copy."""

from collections.abc import Iterable, Mapping
from typing import Any, Unpack, overload

import polars as pl

from tirai._base.errors import InvalidValue, TiraiError
from tirai._base.validate import Number
from tirai._base.warn import warn
from tirai._io.frames import Frame
from tirai._io.opening import open_table
from tirai._io.origins import overlaps
from tirai._io.sink import Where, open_sink
from tirai.accounting import Budget, ledger_path
from tirai.synth._execute import execute
from tirai.synth._model import Model, wanted_rows
from tirai.synth._plan import FitArguments, plan
from tirai.synth._schema import Follows, Schema


def fit(
    frame: Frame,
    *,
    epsilon: Number,
    delta: Number | None = None,
    schema: Schema | None = None,
    person: str | None = None,
    max_rows: int | None = None,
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
) -> Model:
    """Fits an (epsilon, delta)-DP model of `frame`, from which any number of rows can be sampled.

    A frame keeps its types. Those of a CSV, JSON Lines or xlsx file are declared in `schema`, or
    chosen by a noisy vote. If a noisy count shows that many cells of a column are not of its type,
    the call raises, and the budget stays spent.

    - `delta`: by default 1e-9, or 0 on a budget that has no delta.
    - `schema`: public facts about some columns: a list of categories, `tirai.Bounds(low, high)`,
      "text", or "key", "name" or "email" to have values made up. The rest is learned, privately.
    - `person`, `max_rows`: protect all rows of a person, of which up to `max_rows` are used.
      Each synthetic row is a new person.
    - `unit`: "row" protects single rows even though a column is named like a person's key.
    - `method`: "aim", which "auto" stands for, "privbc" or "privbayes".
    - `target`, `workload`: a column to predict, or tuples of columns, for "aim" to favour.
    - `orderings`, `impossible`: such as `[("start", "stop")]` and `[{"age": 3, "married": True}]`.
    - `follows`: columns that are computed from others, or nearly so, such as `{"stop": "start",
      "total": ["net", "tax"], "month": "day", "distance": "route"}`. Others are searched for.
    - `degree`: the most parents of a column, by default 6 for "privbc" and 3 for "privbayes".
    - `max_cells`: the most numbers in the model. By default its size follows the budget.
    - `budget`, `seed`: a `tirai.Budget` to charge before any noise is drawn, and a seed for tests.
    """
    return fit_for_copy(**locals())[0]


@overload
def synthesize(
    frame: Frame, *, rows: int | None = None, output: None = None, **fit: Unpack[FitArguments]
) -> pl.DataFrame: ...
@overload
def synthesize(
    frame: Frame, *, rows: int | None = None, output: Where, **fit: Unpack[FitArguments]
) -> pl.LazyFrame: ...
def synthesize(
    frame: Frame,
    *,
    rows: int | None = None,
    output: Where | None = None,
    epsilon: Number,
    delta: Number | None = None,
    schema: Schema | None = None,
    person: str | None = None,
    max_rows: int | None = None,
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
) -> pl.DataFrame | pl.LazyFrame:
    """Makes a differentially private copy of `frame`, with the same columns and types.

    This is `tirai.synth.fit` and then `Model.sample`, whose help explains the arguments. The copy
    has `rows` rows, by default a noisy count. With an `output`, it is written there, and a
    LazyFrame that reads it is returned. An output that cannot hold it is refused before the charge.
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
    frame: Frame,
    rows: int | None = None,
    output: Where | None = None,
    budget: Budget | None = None,
    seed: int | None = None,
    **arguments: Any,
) -> tuple[Model, int]:
    """Fits a model unless the copy is sure to fail. Also gives the rows to sample."""
    sink = open_sink(output, frame)
    if sink and any(overlaps(path, ledger_files(budget)) for path in sink.paths):
        raise InvalidValue(f"{sink.path} is the ledger. Write elsewhere.")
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
