"""The compiled cores. Not public. A `key` of `None` has the operating system key the call."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray
from polars import DataFrame, Series

_Key: TypeAlias = bytes | None
_U16: TypeAlias = NDArray[np.uint16]
_U32: TypeAlias = NDArray[np.uint32]
_U64: TypeAlias = NDArray[np.uint64]
_I64: TypeAlias = NDArray[np.int64]
_F64: TypeAlias = NDArray[np.float64]
_Float: TypeAlias = float
_Marginals: TypeAlias = Sequence[Sequence[int]]
_Conditional: TypeAlias = tuple[int, list[int], NDArray[np.float32]]

# groups
def smallest_class(columns: list[Series]) -> int | None: ...
def size_histogram(columns: list[Series]) -> list[tuple[int, int]]: ...
def class_sizes(columns: list[Series]) -> _U32: ...
def classes(columns: list[Series]) -> tuple[_U32, _U32, _U32]: ...
def tally(columns: list[Series]) -> tuple[_U32, _U32]: ...
def look_up(values: Series, column: Series) -> tuple[_U16, _U32]: ...

# table
class _Cells:
    def __arrow_c_array__(
        self, requested_schema: object | None = None
    ) -> tuple[object, object]: ...

def give_back() -> None: ...
def row_hashes(columns: list[Series], seed: int) -> _U64: ...
def random_buckets(rows: int, count: int, key: bytes) -> _U32: ...
def first_longer(text: Series, most: int) -> int | None: ...
def shuffle(columns: list[Series], key: bytes) -> list[_Cells]: ...

# The columns in the order of their rows' buckets, and the number of rows in each bucket.
def deal(columns: list[Series], buckets: _U32, count: int) -> tuple[list[_Cells], list[int]]: ...

class Narrower:
    def __init__(self, columns: int) -> None: ...
    # For each column that it narrows, the cells, and the first row of each new value of text.
    def narrow(self, columns: list[Series]) -> list[tuple[_Cells, list[int]] | None]: ...

class CsvFields:
    def __init__(self, text: Series, separator: int) -> None: ...

def csv_lines(columns: list[tuple[CsvFields, Series | None]]) -> NDArray[np.uint8]: ...

# csv
# A fault is its cause, its line, and the place of its column.
class CsvReader:
    is_behind: bool
    repeats: int
    last_rows: list[tuple[int, str]]
    def __init__(
        self,
        marks: tuple[int, int | None, int],
        header: list[str],
        places: list[int],
        numbered: bool,
        first_line: int,
    ) -> None: ...
    def read(self, block: bytes) -> tuple[list[list[_Cells]], tuple[str, int, int] | None]: ...
    def finish(self) -> tuple[str, int, int] | None: ...

# parquet
# It gives `None` unless the footers are whole, and agree on the schema.
def parquet_files(paths: list[str], names: list[str]) -> ParquetFiles | None: ...

class ParquetFiles:
    # The rows of each row group that has any.
    heights: list[int]
    # Takes a place among the names, and gives `None` for a column that Polars is to read.
    def survey(self, column: int) -> ParquetReader | None: ...

class ParquetReader:
    # For text, that of each code.
    def values(self) -> _Cells | None: ...
    def read(self, start: int, end: int) -> _Cells: ...

class ParquetWriter:
    # Takes a file without rows, which has the schema.
    def __init__(self, template: bytes) -> None: ...
    # A column of codes comes with their text.
    def write(self, columns: list[tuple[Series, Series | None]]) -> NDArray[np.uint8]: ...
    def finish(self) -> bytes: ...

# discretize
# The weight, first value, width and step of some values that are equally likely. `None` is null.
Piece: TypeAlias = tuple[float, float | None, float, float]

# `special` has the codes of null, NaN, infinity and minus infinity.
def locate(points: Series, edges: list[float], codes: list[int], special: list[int]) -> _U16: ...
def recode(codes: _U16, groups: _U16) -> _U16: ...
def histogram(codes: _U16, weights: _U64 | None, cells: int) -> _U64: ...
def formula_score(
    points: _F64,
    terms: list[tuple[_F64, float]],
    column: tuple[float, float, float, float, float],
    scale: tuple[int, int],
) -> int: ...

# `kind` is "index", "integer" or "float", for values of UInt32, Int64 or Float64.
def draw_values(codes: _U16, bins: list[list[Piece]], kind: str, key: bytes) -> _Cells: ...

# disclosure, generalize
# k, l, the kind of l, c and t.
Criteria: TypeAlias = tuple[int, int | None, str, float, float | None]
# A partition of a frequency set: each entry's rows, its person, its code in each sensitive
# attribute with whether that is ordered and, once pooled, its people and its weights.
Entries: TypeAlias = tuple[
    _U64, _U32 | None, list[tuple[_U32, bool]], tuple[_U64, list[_U64]] | None
]
_U8: TypeAlias = NDArray[np.uint8]

def distributions(entries: Entries, values: list[int]) -> list[_U64]: ...

# For each entry: its people, its weights, and whether it is a witness.
def pool_people(
    classes: _U32, entries: Entries, enough: int
) -> tuple[_U64, list[_U64], NDArray[np.bool_]]: ...

# The rows and the people of each class, and the worst measures of each attribute.
def measure_classes(
    classes: _U32, entries: Entries, distributions: list[_U64], c: float
) -> tuple[_U64, _U64 | None, list[tuple[int, float, int, float, int]]]: ...

# The rows and the violation of each class.
def judge_classes(
    classes: _U32, entries: Entries, distributions: list[_U64], criteria: Criteria
) -> tuple[_U64, _U8]: ...

# The totals for each violation. A column is each class's code and each code's spread.
def total_classes(
    rows: _U64, violations: _U8, columns: list[tuple[_U32, _U32]], least: int
) -> list[list[int]]: ...
def mean_loss(
    columns: list[tuple[float, int]], spreads: list[int], suppressed: int, rows: int
) -> float: ...

class _NodeCounter(Protocol):
    def summarize(self, node: list[int], limit: int) -> tuple[int, list[int], list[int]]: ...
    def roll_up(self, node: list[int]) -> _NodeCounter: ...
    def in_memory(self) -> tuple[list[_U32], Entries] | None: ...

# A column is the rows of each value, each value's group at every level, and a weight.
def search_lattice(
    table: _NodeCounter,
    columns: list[tuple[_U64, list[_U32], float]],
    criteria: Criteria,
    max_suppressed: int,
    metric: str,
    seconds: float,
    tick: Callable[[], object],
) -> tuple[list[int], bool] | None: ...

# The box of each entry and, for each axis, the lowest and the highest rank of each box.
def mondrian(
    entries: Entries, axes: list[tuple[_U32, float]], criteria: Criteria
) -> tuple[_U32, list[_U32], list[_U32]] | None: ...
def codes_by_column(columns: list[Series]) -> list[_U32]: ...

# Takes the codes of each class for each column.
def suda_scores(columns: list[_U32], sizes: _U32) -> _F64: ...
def population_uniques(sizes: list[tuple[int, int]], population: float) -> float: ...

# Each entry's rows and whether it is kept. A column has the value and the label of each entry, the
# place of each value, and the first and last place of each label.
Recoding: TypeAlias = tuple[_U64, NDArray[np.bool_] | None, list[list[_U32]]]

# For each column in turn: the rows, dropped and blanked of each value, and the rows of each label.
def tally_recoding(recoding: Recoding) -> list[_U64]: ...
def two_way_errors(recoding: Recoding, bins: int) -> list[float]: ...

# The ranks of each range's ends, whether each value is rare, and whether the column is alone.
Ranges: TypeAlias = tuple[_U32, _U32, NDArray[np.bool_], bool]
# The cuts; the low and high ends, as positions among the values and then the cuts; and the ranks
# of the first and last values that the ranges cover.
Rounded: TypeAlias = tuple[list[Any], list[_U32], list[_U32]]

def round_numbers(ranges: Ranges, points: _F64) -> Rounded: ...
def round_times(ranges: Ranges, points: _I64, kind: str, tick: int) -> Rounded: ...
def round_text(ranges: Ranges, values: list[str]) -> Rounded: ...

# The class of each entry, its stratum if there are any, and whether only to merge what fails.
Start: TypeAlias = tuple[_U32, _U32, bool]
# Each entry's place, the node above each place at each level, the weight, and the place of null.
Tree: TypeAlias = tuple[_U32, list[_U32], float, int | None]
# The entry, the rows and the group of each piece.
_Pieces: TypeAlias = tuple[_U32, _U32, _U32]

# Also gives, for each tree and group, a level and a place under the group's label at that level.
def recode_locally(
    trees: list[Tree],
    penalties: tuple[float, float, float],
    entries: Entries,
    start: Start,
    criteria: Criteria,
    key: bytes,
) -> tuple[_Pieces, list[tuple[_U8, _U32]]] | None: ...
def microaggregate(
    axes: list[tuple[_U32, NDArray[np.float32]]],
    entries: Entries,
    start: Start,
    criteria: Criteria,
    key: bytes,
) -> _Pieces | None: ...
def piece_of_row(entry_of_row: _U32, entries: _U32, rows: _U32, key: bytes) -> _U32: ...

# noise
class Sampler:
    @staticmethod
    def laplace(scale: Fraction) -> Sampler: ...
    @staticmethod
    def gaussian(variance: Fraction) -> Sampler: ...
    def integer(self, value: int, key: _Key) -> int: ...
    def integers(self, values: _I64, key: _Key) -> _I64: ...
    def float(self, value: _Float, grid: int, key: _Key) -> _Float: ...
    def floats(self, values: _F64, grid: int, key: _Key) -> _F64: ...
    def draw(self, key: _Key) -> int: ...
    @staticmethod
    def coins(count: int, chance: int, key: _Key) -> NDArray[np.bool_]: ...
    @staticmethod
    def redraw(array: _U32, size: int, chance: int, key: _Key) -> None: ...
    @staticmethod
    def rank(scores: _I64 | _F64, count: int, rate: Fraction, key: _Key) -> list[int]: ...

def select(scores: _I64, rate: Fraction, key: _Key) -> int: ...

# mic
def mic_matrix(
    variables: list[tuple[_U32, bool]],
    alpha: float,
    c: float,
    report: Callable[[float], object] | None = None,
) -> list[float]: ...
def mic_require_room(rows: int, levels: int, alpha: float, c: float) -> None: ...
def mic_of_counts(counts: list[float], rows: int, columns: int) -> float: ...

# marginals
VERSION: str
UNIT: int

def scores_of_counts(counts: _U64, families: _Marginals, shares: list[list[int]]) -> _I64: ...

class Table:
    def __init__(self, columns: list[_U16], sizes: list[int]) -> None: ...
    def with_groupings(self, groupings: list[tuple[int, list[int]]]) -> Table: ...
    def count(self, marginals: _Marginals) -> _U32: ...
    def dependence_scores(self, families: _Marginals, shares: list[list[int]]) -> _I64: ...

class Candidates:
    def extend(self, marginals: _Marginals, counts: _U64, sizes: list[int]) -> None: ...
    def gains(self, model: Estimator, total: float, sigma: float) -> _I64: ...
    def choose(
        self, model: Estimator, scores: _I64, rate: Fraction, count: int, key: _Key
    ) -> list[int]: ...

# graphical
_Factors = list[tuple[tuple[int, ...], list[float]]]

class MarkovRandomField:
    def __init__(self, sizes: list[int], max_cells: int) -> None: ...
    def measure(self, columns: Sequence[int], noisy: _F64, sigma: float) -> None: ...
    def fix(self, columns: Sequence[int], weights: list[float]) -> None: ...
    def fit(self, total: float, iterations: int) -> list[_Conditional]: ...

class Estimator:
    def __init__(
        self,
        one_way: list[tuple[list[float], float]],
        groupings: list[tuple[int, list[int]]],
        zeros: _Factors,
        total: float,
        max_cells: int,
    ) -> None: ...
    def overflowed(self) -> bool: ...
    def measure(
        self, columns: Sequence[int], noisy: _F64, sigma: float, weight: float
    ) -> float: ...
    def update(self, iterations: int, rows: int, key: _Key) -> None: ...
    def network(self, max_cells: int) -> list[_Conditional]: ...
    def edited_rows(self, rows: int, sweeps: int, key: _Key) -> list[_U16]: ...

class Network:
    def __init__(self, sizes: list[int], conditionals: list[_Conditional]) -> None: ...
    def sample(self, rows: int, key: _Key) -> list[_U16]: ...
    def given(self, chances: _Factors, max_cells: int) -> Network | None: ...

# queries
FIXED_ONE: int

# A scale is an origin, a factor, and the least and most steps.
class GroupedRows:
    def kept(self) -> NDArray[np.bool_]: ...
    @staticmethod
    def together(rows: int) -> GroupedRows: ...
    @staticmethod
    def grouped(columns: list[Series], keys: int) -> GroupedRows: ...
    @property
    def groups(self) -> int: ...
    def keep(self, chosen: _U32) -> None: ...
    def keep_listed(self) -> None: ...
    def examples(self) -> _U32: ...
    def counts(self) -> _I64: ...
    def moments(self, column: Series, scale: tuple[float, float, int, int]) -> _I64: ...
    def histogram(self, column: Series, edges: list[float], pooled: bool) -> _I64: ...
    def tree_level(
        self,
        column: Series,
        scale: tuple[float, float, int, int],
        levels: int,
        opened: list[_U32],
    ) -> _I64: ...

class People:
    def __init__(self, rows: GroupedRows, person: Series, nobody: int | None) -> None: ...
    def contributions(self) -> list[_U32]: ...
    def bound(
        self, rows: GroupedRows, max_groups: int, max_rows: int, key: _Key, max_total: int = ...
    ) -> tuple[_I64, int]: ...

def first_matches(columns: list[Series], known: int) -> _U32: ...

# identity
# Keys have 32 bytes, and nonces 12.
class Tokenizer:
    def __init__(self, key: bytes) -> None: ...
    def tokens(self, frames: list[DataFrame]) -> _Cells: ...

# A part is a list of words to pick from, or the automaton of a check.
class FakeForm:
    def __init__(
        self,
        key: bytes,
        parts: list[list[str] | tuple[list[int], list[str | None], int]],
        layout: tuple[str, str, str] | None,
        permutes: bool,
        max_length: int,
        tail: int,
    ) -> None: ...
    def fakes(self, frames: list[DataFrame], skip: int) -> _Cells: ...

class FakeKeys:
    def __init__(self, key: bytes, max_length: int) -> None: ...
    def integers(self, frames: list[DataFrame]) -> _Cells: ...
    def texts(self, frames: list[DataFrame]) -> _Cells: ...

def seal(key: bytes, nonce: bytes, header: bytes, plain: bytes) -> bytes: ...
def unseal(key: bytes, nonce: bytes, header: bytes, sealed: bytes) -> bytes | None: ...

# For each number: its cell, kind, form and digits, and whether it is valid and fills the cell.
def checksummed(
    frames: list[DataFrame], forms: list[int]
) -> tuple[
    NDArray[np.uint32],
    NDArray[np.uint8],
    NDArray[np.uint64],
    NDArray[np.uint64],
    NDArray[np.bool_],
    NDArray[np.bool_],
]: ...
def luhn(texts: list[str]) -> list[bool]: ...

# audit
# Nearest neighbours. 2**32 - 1 stands for no owner, no distance and no answer.
class Axis:
    def __init__(
        self,
        starts: _U32,
        lows: NDArray[np.int32],
        highs: NDArray[np.int32],
        step: int,
        reach: int,
    ) -> None: ...
    def costs(self, these: _U32, those: _U32) -> _U32: ...

# A column is its axis, the rows' codes and the queries' codes. Gives each query's distance, the
# weight of the rows at it, the answer that they vote for, and its votes.
def nearest(
    columns: list[tuple[Axis, _U32, _U32]],
    weights: _U32,
    answers: _U32,
    owners: _U32,
    skips: _U32,
    limit: int,
) -> tuple[_U32, _U64, _U32, _U64]: ...

# learn
# Linear models. Features are in steps of 1 / FEATURE_UNIT; a clipped gradient is CLIPPED long.
CLIPPED: int
FEATURE_UNIT: int

class _Examples(Protocol):
    @property
    def cells(self) -> NDArray[np.int16]: ...
    @property
    def targets(self) -> NDArray[np.float32]: ...
    @property
    def numbers(self) -> int: ...
    @property
    def sizes(self) -> list[int]: ...
    @property
    def hot(self) -> int: ...

# A named tuple with the fields of `Plan` in src/python/learn.rs.
_Descent: TypeAlias = tuple[
    str, int, int, int, float, float, float, float, float, Fraction, Fraction | None
]

def descend(
    examples: _Examples, plan: _Descent, key: _Key, report: Callable[[float], object] | None = None
) -> _F64: ...
def loss_gradient(
    examples: _Examples,
    shares: _F64,
    loss: str,
    positive: int,
    weights: _F64,
    /,
) -> _F64: ...
