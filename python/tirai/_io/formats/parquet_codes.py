"""Reads the dictionary pages of local Parquet files straight into narrow columns."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial

import polars as pl

from tirai import _core
from tirai._base.errors import FileError, InvalidValue
from tirai._engine import sizes
from tirai._engine.narrow import as_categories
from tirai._io.folders import Files

# Gives the cells from one row group up to another.
_Read = Callable[[int, int], pl.Series]


class NarrowColumns:
    """Those of some columns that the cores can read. `names` lists them, and may be empty.

    `stored` gives, for the name of each column of integers or text, what the files call it. Text
    becomes a Categorical of its own or, unless it `keeps_values`, bare codes.
    """

    def __init__(self, files: Files, stored: Mapping[str, str], keeps_values: bool) -> None:
        self._files, self._stored, self._keeps_values = files, stored, keeps_values
        with files.stamps.unchanged():
            opened = _core.parquet_files(files.paths, list(stored.values()))
            self._heights = opened.heights if opened else []
            jobs = [partial(self._survey, opened, *each) for each in enumerate(stored) if opened]
            found = zip(stored, sizes.in_order(jobs if self._heights else []), strict=False)
            self._reads = {name: read for name, read in found if read}
        self.names = list(self._reads)

    def batches(self) -> Iterator[pl.DataFrame]:
        """One pass, in whole row groups whose codes take about as much room as a partition."""
        one_null = (read(0, 0).to_physical().clear(1) for read in self._reads.values())
        rows = max(sizes.PART // int(sum(cell.estimated_size() for cell in one_null)), 1)
        ends = enumerate(itertools.accumulate(self._heights))
        with self._files.stamps.unchanged():
            for _, run in itertools.groupby(ends, lambda group: group[1] // rows):
                groups = [number for number, _ in run]
                jobs = (partial(read, groups[0], groups[-1] + 1) for read in self._reads.values())
                yield pl.DataFrame(dict(zip(self.names, sizes.in_order(jobs), strict=True)))

    def beside(self, others: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        """Each batch of a pass over other columns of the same files, with these columns too."""
        own, held = self.batches(), pl.DataFrame()
        for batch in others:
            while held.height < max(batch.height, not held.width):
                more = next(own, None)
                if more is None:
                    raise self._uneven()
                held = held.vstack(more) if held.height else more
            yield batch.hstack(held.head(batch.height))
            held = held.slice(batch.height)
        if held.height or next(own, None) is not None:
            raise self._uneven()

    def _survey(self, opened: _core.ParquetFiles, place: int, name: str) -> _Read | None:
        with self._reading(name):
            if (reader := opened.survey(place)) is None:
                return None
            values, codes = reader.values(), pl.Series(reader.read(0, 0)).dtype
        finish: Callable[[pl.Series], pl.Series] = pl.Series.clone
        if values is not None and self._keeps_values:
            finish = as_categories(pl.Series(values), codes)

        def read(start: int, end: int) -> pl.Series:
            with self._reading(name):
                return finish(pl.Series(reader.read(start, end)))

        return read

    @contextmanager
    def _reading(self, name: str) -> Iterator[None]:
        try:
            yield
        except InvalidValue as error:
            raise FileError(
                f"Cannot read {self._files.name}, at the column {self._stored[name]!r}: {error}. "
                "Export it again."
            ) from None

    def _uneven(self) -> FileError:
        name = self._files.name
        return FileError(f"Cannot read {name}: its columns differ in length. Export it again.")
