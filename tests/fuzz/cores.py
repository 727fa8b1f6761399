"""A good use of each function and class of `tirai._core`, for the case to damage."""

import io
import tempfile
from fractions import Fraction
from functools import wraps
from pathlib import Path
from types import SimpleNamespace as Fields

import numpy as np
import polars as pl
from damage import FLOATS, TEXTS
from tirai import _core

KEY = bytes(32)
CODECS = ["uncompressed", "uncompressed", "snappy", "zstd"]
NONE = 2**32 - 1
GROUPINGS = [(2, [0, 0, 1, 1, 1])]


def column(case, rows):
    """Of any type that Arrow can carry, perhaps with nulls, in chunks, or sliced."""
    words = [text for text in TEXTS if text.isascii()]
    values = case.choice(
        [
            pl.Series([0, 1, -1, 2**63 - 1, -(2**63)]),
            pl.Series([0, 1, 2**127 - 1], dtype=pl.Int128),
            pl.Series(range(100)).cast(case.choice([pl.Int8, pl.UInt16, pl.UInt64, pl.Date])),
            pl.Series(FLOATS).cast(case.choice([pl.Float16, pl.Float32, pl.Float64])),
            pl.Series(words).cast(case.choice([pl.String, pl.Binary, pl.Categorical])),
            pl.Series([f"{number:05}" for number in range(0, 99_999, 997)]),
            pl.Series([True, False]),
            pl.Series(case.choice([[None], [[1]], [{"a": 1}]])),
        ]
    )
    values = pl.concat([values, values.clear(case.randrange(2))])
    cells, cut = values.gather(case.codes(len(values), rows + 3)), case.randrange(rows + 3)
    return pl.concat([cells[:cut], cells[cut:]], rechunk=False)[3:]


def height(case):
    return case.choice([1, 2, 7, 64, 65, 300])


def groups(case):
    rows = case.choice([0, 1, 65, 5000])
    function = case.choice(
        [_core.smallest_class, _core.size_histogram, _core.class_sizes, _core.classes, _core.tally]
    )
    columns = [column(case, rows) for _ in range(case.randint(1, 4))]
    case.call(*case.choice([(function, columns)] * 4 + [(_core.row_hashes, columns, 7)]))


def shuffles(case):
    rows = height(case)
    numbers = [case.choice([pl.Series(case.codes(9, rows)), column(case, rows)])]
    use = [
        (_core.deal, numbers, case.codes(3, rows), 3),
        (_core.random_buckets, case.randrange(9), case.randrange(3), KEY),
        (_core.shuffle, numbers, None, KEY),
        (_core.shuffle, numbers, case.choice([pl.Series(case.codes(2, rows)) > 0, *numbers]), KEY),
        (_core.give_back,),
    ]
    case.call(*case.choice(use))


def narrowing(case):
    narrower, cells = case.call(_core.Narrower, 1), column(case, height(case))
    for batch in (cells[::2], cells):
        case.call(narrower.narrow, [batch])
    case.call(_core.first_longer, cells, 13)


def csv(case):
    rows = height(case)
    if case.random() < 0.3:
        fields = case.call(_core.CsvFields, column(case, rows), ord(","))
        codes = case.choice([pl.Series(case.codes(rows, rows)), column(case, rows)])
        case.call(_core.csv_lines, [(fields, codes), (fields, None)])
        return
    end = case.choice("\n\r")
    lines = ["1,é,3", ' "a ""b""" ,"c\nd",', "", "a,b,c", "x" * 99, ",,"]
    text = case.damaged_bytes("".join(case.choice(lines) + end for _ in range(rows)).encode())
    marks = ord(","), case.choice([None, ord('"')]), ord(end)
    reader = case.call(_core.CsvReader, marks, ["a", "b", "c"], [2, 0], case.random() < 0.5, 2)
    cut = case.randrange(len(text) + 1)
    for block in (text[:cut], text[cut:]):
        for batch in case.call(reader.read, block)[0]:
            pl.DataFrame([pl.Series(str(at), cells) for at, cells in enumerate(batch)]).rows()
    case.call(reader.finish)


def parquet(case):
    rows, types = height(case), {"number": pl.Int64, "text": pl.String}
    pl.DataFrame(schema=types).write_parquet(template := io.BytesIO())
    writer = case.call(_core.ParquetWriter, case.damaged_bytes(template.getvalue()))
    numbers = pl.Series([-1, 300, None], dtype=pl.Int16)[case.codes(3, rows)]
    text = pl.Series(case.codes(2, rows, np.uint8)), pl.Series(["a", "over twelve bytes"])
    columns = [(numbers, None), case.choice([text, text, (column(case, rows), None)])]
    content = bytes(case.call(writer.write, columns)) + case.call(writer.finish)
    if case.random() < 0.7:
        frame = pl.DataFrame({"number": numbers, "text": text[1][text[0]]})
        frame.write_parquet(file := io.BytesIO(), compression=case.choice(CODECS), data_page_size=9)
        content = file.getvalue()
    # A change of one byte leaves the footer in its place.
    at = case.randrange(len(content))
    changed = content[:at] + case.randbytes(1) + content[at + 1 :]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "a.parquet")
        path.write_bytes(case.choice([changed, changed, case.damaged_bytes(content)]))
        files = case.call(_core.parquet_files, [str(path)] * 2, list(types))
        if reader := files and case.call(files.survey, case.randrange(2)):
            case.call(reader.values)
            pl.Series(case.call(reader.read, 0, len(files.heights))).to_list()


def risk(case):
    rows = height(case)
    values, labels = case.codes(4, rows), case.codes(3, rows)
    places, first, last = (
        np.array(each, np.uint32) for each in ([2, 0, 3, 1], [0, 2, 0], [1, 2, 3])
    )
    kept = case.choice([None, case.numpy.random(rows) < 0.8])
    recoding = case.codes(9, rows, np.uint64), kept, [[values, labels, places, first, last]] * 2
    use = [
        (_core.codes_by_column, [column(case, rows), column(case, rows)]),
        (_core.suda_scores, [values, labels, case.codes(rows, rows)], case.codes(2, rows) + 1),
        (_core.population_uniques, [(1, 20), (2, 5), (7, 1)], 1000.0),
        (_core.tally_recoding, recoding),
        (_core.two_way_errors, recoding, case.choice([2, 64])),
    ]
    case.call(*case.choice(use))


def anonymity(case):
    count = height(case)
    rows, classes = case.codes(3, count, np.uint64) + 1, case.codes(min(count, 2), count)
    person, sensitive = case.codes(count, count), [(case.codes(4, count), case.random() < 0.5)]
    listed = rows, case.choice([None, person]), sensitive, None
    entries = case.choice([listed, listed, (rows, person, sensitive, (rows, [rows]))])
    kind = case.choice(["distinct", "entropy", "recursive"])
    criteria = 2, case.choice([None, 2]), kind, 3.0, case.choice([None, 0.5])
    levels = [np.arange(8, dtype=np.uint32) >> shift for shift in range(4)]
    quasi = [case.codes(8, count) for _ in range(case.randint(1, 3))]
    columns = [(np.bincount(codes, rows, 8).astype(np.uint64), levels, 1.0) for codes in quasi]
    whole, metric = [np.full(5, 9 * count, np.uint64)], case.choice(["loss", "discernibility"])

    @wraps(_core.search_lattice)
    def search(codes, entries, *arguments):
        table = Fields(in_memory=lambda: (codes, entries))
        return _core.search_lattice(table, *arguments)

    use = [
        (_core.distributions, entries, case.choice([[4], [2]])),
        (_core.pool_people, classes, entries, 2),
        (_core.measure_classes, classes, entries, whole, 3.0),
        (_core.judge_classes, classes, entries, whole, criteria),
        (_core.total_classes, rows, case.codes(4, count, np.uint8), [(quasi[0], levels[1])], 2),
        (_core.mean_loss, [(1.0, 8), (0.5, 3)], [20, 5], 2, 10),
        (search, quasi, listed, columns, criteria, 2, metric, 10.0, lambda: None),
        (_core.mondrian, listed, [(codes, 1.0) for codes in quasi], criteria),
    ]
    case.call(*case.choice(use))


def clustering(case):
    count = case.choice([1, 2, 7, 40])
    rows, codes = case.codes(9, count, np.uint64) + 1, case.codes(8, count)
    entries = rows, case.choice([None, case.codes(count, count)]), [(codes % 3, False)], None
    criteria = 2, case.choice([None, 2]), "distinct", 3.0, case.choice([None, 0.5])
    strata = case.choice([codes[:0], codes % min(count, 2)])
    start = np.arange(count, dtype=np.uint32), strata, case.random() < 0.3
    levels = [np.arange(8, dtype=np.uint32) >> shift for shift in range(4)]
    trees = [
        (codes, levels, 1.0, case.choice([None, 7])),
        (case.codes(8, count), levels, 0.5, None),
    ]
    axes = [(codes, case.numpy.normal(size=8).astype(np.float32))]
    case.call(_core.recode_locally, trees, (0.1, 0.5, 0.1), entries, start, criteria, KEY)
    case.call(_core.microaggregate, axes, entries, start, criteria, KEY)
    case.call(_core.piece_of_row, case.codes(2, 9), codes % 2, codes, KEY)


def rounding(case):
    low, points = case.codes(5, height(case)), np.sort(case.numpy.normal(0, 1e6, 8))
    ranges = low, low + case.codes(4, len(low)), case.numpy.random(8) < 0.5, case.random() < 0.5
    kind = case.choice(["Date", "Time", "Duration"])
    case.call(_core.round_numbers, ranges, points)
    case.call(_core.round_times, ranges, points.astype(np.int64), kind, 1000)
    case.call(_core.round_text, ranges, sorted(map(str, points)))


def noise(case):
    sampler = case.call(
        case.choice([_core.Sampler.laplace, _core.Sampler.gaussian]), Fraction(5, 2)
    )
    rows, rate = height(case), Fraction(1, 3)
    integers, floats = case.codes(100, rows, np.int64), case.numpy.normal(size=rows)
    use = [
        (sampler.integer, 7, KEY),
        (sampler.integers, integers, KEY),
        (sampler.float, 0.5, -10, KEY),
        (sampler.floats, floats, -10, KEY),
        (sampler.draw, KEY),
        (sampler.coins, rows, 2**62, KEY),
        (sampler.redraw, case.codes(5, rows), 5, 2**62, KEY),
        (sampler.rank, case.choice([integers, floats]), 1, rate, KEY),
        (_core.select, integers, rate, KEY),
    ]
    case.call(*case.choice(use))


def mic(case):
    rows = height(case)
    variables = [(case.codes(case.choice([1, min(rows, 5), rows]), rows), o) for o in (True, False)]
    case.call(_core.mic_require_room, rows, 5, 0.6, 15.0)
    case.call(_core.mic_of_counts, case.numpy.random(6).tolist(), 2, 3)
    case.call(_core.mic_matrix, variables * case.randint(1, 2), 0.6, 15.0)


def discretizing(case):
    rows = height(case)
    numbers, codes = case.numpy.normal(size=rows), case.codes(2, rows, np.uint16)
    points = case.choice([pl.Series(numbers), column(case, rows)])
    bins = [[(1.0, None, 0.0, 0.0)], [(2.0, 1.0, 3.0, 0.1), (1.0, 0.5, 2.0, 0.0)]]
    use = [
        (_core.locate, points, [-1.0, 0.0, 1.0], [0, 1, 2, 3], [4, 5, 6, 7]),
        (_core.formula_score, numbers, [(numbers, 2.0)], (0.0, 1.0, 0.0, -9.0, 9.0), (4, 64)),
        (_core.recode, codes, case.codes(9, 2, np.uint16)),
        (_core.histogram, codes, case.choice([None, case.codes(9, rows, np.uint64)]), 2),
        (_core.recode_in_place, codes, [3, 0]),
        (_core.distinct, points),
        (_core.mend, [[(0, numbers), (1, -numbers)]], [[(2, codes * 1.0)]], [0, 1, 1], KEY),
        (_core.draw_text, codes, bins, ["a", "of more than twelve bytes"], KEY),
        (_core.draw_values, codes, bins, case.choice(["index", "integer", "float"]), KEY),
    ]
    case.call(*case.choice(use))


def marginals(case):
    rows, sizes = height(case), [2, 3, 5]
    columns = [case.codes(size, rows, np.uint16) for size in sizes]
    table = case.call(_core.Table, columns, sizes)
    table = case.call(table.with_groupings, GROUPINGS)
    shares = [[100] * size for size in [*sizes, 2]]
    use = [
        (table.count, [[0], [2, 1], [0, 1, 3]]),
        (_core.count_marginals, list(zip(columns, sizes, strict=True)), GROUPINGS, [[0], [1, 3]]),
        (table.dependence_scores, [[0, 1], [1, 2]], shares),
        (_core.scores_of_counts, case.codes(9, 6, np.uint64), [[0, 1]], shares),
    ]
    case.call(*case.choice(use))


def networks(case):
    sizes = [2, 3, 5]
    field = case.call(_core.MarkovRandomField, sizes, 1000)
    case.call(field.measure, [0, 1], case.numpy.normal(20, 10, 6), 2.0)
    case.call(field.fix, [2, 0], [0.0] + [1.0] * 9)
    # More iterations take longer, as asked.
    network = case.call(_core.Network, sizes, case.call(field.fit, 100.0, fixed=[5]))
    given = case.call(network.given, [([1], [0.0, 0.5, 1.0])], 1000)
    case.call((given or network).sample, height(case), KEY)


def sequences(case):
    runs, steps = np.array([2, 0, height(case)], np.uint32), case.numpy.random(9, np.float32)
    rows, groups = int(runs.sum()), np.array([0, 1, 2, 2], np.uint16)
    codes, keys = case.codes(3, rows, np.uint16), case.codes(3, rows, np.uint32)
    flag = (2, 0, True, None, [False] * 2, [([(0, groups[:3])], steps[:6])])
    state = (3, 3, False, 0, [True] * 3, [([(9, groups)], steps)])
    chances = case.call(_core.Chances, keys.astype(np.float32), 3, codes)
    use = [
        (_core.weighted_counts, [(codes, 3), (codes, 4)], keys, [[0], [1, 0]]),
        (_core.recall, codes, runs, 3, 2, case.choice(range(6))),
        (_core.running_sums, codes * 1.0, runs),
        (_core.draw_runs, [flag, state], [(codes, 3)], runs, KEY),
        (chances.scale, keys, steps),
        (chances.expected, keys, 3),
    ]
    case.call(*case.choice(use))


def estimating(case):
    """With no cells to spare, the junction tree overflows and rows are edited instead."""
    rows, sizes = height(case), [2, 3, 5]
    one_way = [(case.numpy.normal(100 / size, 2, size).tolist(), 2.0) for size in sizes]
    zeros = case.choice([[], [([0, 1], [0.0] + [1.0] * 5)]])
    model = case.call(_core.Estimator, one_way, GROUPINGS, zeros, 100.0, case.choice([0, 1000]))

    # More iterations and sweeps take longer, as asked.
    @wraps(model.update)
    def update(rows, key):
        return model.update(3, rows, key)

    @wraps(model.edited_rows)
    def edited_rows(rows, key):
        return model.edited_rows(rows, 2, key)

    if case.random() < 0.8:
        case.call(update, rows, KEY)
    measurements = [
        ([0, 3], np.array([50.0, 0, 0, 50]), 0.5),
        ([0, 1, 2], case.numpy.normal(3, 2, 30), 2.0),
    ]
    case.call(model.allow, case.choice([0, 10]))
    case.call(model.measure, *case.choice(measurements), 1.0)
    case.call(update, rows, KEY)
    case.call(model.overflowed)
    if case.random() < 0.6:
        case.call(*case.choice([(model.network, 1000), (edited_rows, rows, KEY)]))
        return
    candidates = case.call(_core.Candidates)
    case.call(candidates.extend, [[0, 2], [1, 2], [0]], case.codes(9, 27, np.uint64), sizes)
    gains = case.call(candidates.gains, model, 100.0, 2.0)
    case.call(candidates.choose, model, gains, Fraction(1, 1000), 2, KEY)


def queries(case):
    count = height(case)
    rows = case.choice(
        [(_core.GroupedRows.together, count), (_core.GroupedRows.grouped, [column(case, count)], 0)]
    )
    rows = case.call(*rows)
    if case.random() < 0.3:
        case.call(rows.keep, np.arange(min(rows.groups, 2), dtype=np.uint32))
    if case.random() < 0.1:
        case.call(rows.keep_listed)
    if case.random() < 0.5:
        people = case.call(
            _core.People, rows, column(case, count), case.choice([None, 0]), (2, 3, 4)
        )
        case.call(people.contributions)
        case.call(people.bound, rows, 2, 3, KEY, 4)
    case.call(_core.first_matches, [column(case, count)], count // 2)
    values = case.choice([column(case, count), pl.Series(case.numpy.normal(size=count))])
    use = [
        (rows.examples,),
        (rows.kept,),
        (rows.counts,),
        (rows.moments, values, (0.0, 10.0, -20, 20)),
        (
            rows.tree_level,
            values,
            (0.0, 10.0, 0, 15),
            2,
            case.choice([[], [np.zeros(1, np.uint32)]]),
        ),
        (rows.histogram, values, [-1.0, 0.0, 1.0], case.random() < 0.5),
    ]
    case.call(*case.choice(use))


def identity(case):
    sealed = case.call(_core.seal, KEY, bytes(12), b"header", b"plain")
    case.call(_core.unseal, KEY, bytes(12), b"header", case.damaged_bytes(sealed))
    ids = case.choice([column(case, height(case)), pl.Series([b"a", None, b"", b"b" * 99])])
    pl.Series(case.call(case.call(_core.Tokenizer, KEY).tokens, [ids.to_frame()]))
    keys = case.call(_core.FakeKeys, KEY, 9)
    pl.Series(case.call(case.choice([keys.texts, keys.integers]), [ids.to_frame()]))
    check = ([case.randint(0, 2) for _ in range(72)], ["7", None], case.randint(0, 3))
    layout = case.choice([None, ("#-##", "1", "0")])
    form = [["0", "1", "é"], ["2", "3"], check][: case.randint(0, 3)]
    forms = case.call(_core.FakeForm, KEY, form, layout, True, 4, case.randint(0, 3))
    pl.Series(case.call(forms.fakes, [ids.to_frame()]))


def spans(case):
    texts = ["4111 1111 1111 1111", "de89370400440532013000 é", "", "9" * 99, "a\u200b1\u00a02"]
    texts += [r'{"a\u00e9": [1, "{\"b\": \"x\\ny\"}"]}', None]
    texts.append(case.damaged_bytes(texts[-2].encode()).decode(errors="ignore"))
    text = pl.DataFrame({"text": texts})
    patterns = [(r"a(?<value>\d)", "word"), (r"\d[0-9 ]+", "digits"), (r"\w*", "anywhere")]
    case.call(case.call(_core.Patterns, patterns, ".").find, text, True)
    case.call(case.call(_core.Dictionary, ["É", "", "1111 1111"]).find, text)
    case.call(_core.own_values, text, [(text, "name"), (text, "code")], ["a"])
    case.call(_core.fold_text, text)
    case.call(_core.unescape_json, text)
    places = list(np.array([[0, 5, 7], [2, 2, 1], [9, 12, 5]], np.uint32))
    case.call(case.call(_core.Reach, r"\W\w+", r"\w+\W").widen, text, places)
    case.call(_core.locate_spans, text, places)
    case.call(_core.replace_spans, text, places, pl.DataFrame({"new": ["1", '"', "é"]}))


def staged_text(case):
    marks = ['{"a": [', '"b\\"', "}]", ":", "1e5", "\\", '"', "tr", "a@b.c", "415 555-0142", "é"]
    texts = ["".join(case.choice(marks) for _ in range(length)) for length in range(12)]
    frame = pl.DataFrame({"text": [*texts, None]}).cast(pl.Binary)
    case.call(_core.text_digests, frame, case.choice([None, 0, 7]))
    pl.Series(case.call(_core.blank_json, frame, ["a"]))


def neighbours(case):
    rows, starts = height(case), np.array([0, 1, 2, 3, 5], np.uint32)
    lows, highs = np.array([[0, 5, 9, 0, 9], [0, 5, 9, 2, 20]], np.int32)
    axis = case.call(_core.Axis, starts, lows, highs, 3, 7)
    case.call(axis.costs, case.codes(4, rows), case.codes(4, rows))
    columns = [(axis, case.codes(4, rows), case.codes(4, 5)) for _ in range(case.randint(1, 3))]
    voters = [case.codes(3, rows) for _ in range(3)]
    case.call(_core.nearest, columns, *voters, case.codes(3, 5), NONE - 1)


def look_up(case):
    cells = column(case, height(case))
    case.call(_core.look_up, pl.concat([cells.clear(1), cells.head(3)]), cells)


def learning(case):
    """Two numbers and one column of three categories a row."""
    rows, loss = height(case), case.choice(["logistic", "softmax", "hinge", "squared"])
    examples = {
        "cells": case.codes(3, (rows, 3), np.int16),
        "targets": case.codes(2, rows, np.float32),
        **{"numbers": 2, "sizes": [3], "hot": 100},
    }
    plan = {
        **{"loss": loss, "outputs": 1 + (loss == "softmax"), "averaged": 2, "clip": 1.0},
        **{"batch": 8.0, "rate": 0.1, "momentum": 0.5, "decay": 0.01},
        **{"variance": Fraction(2**44), "gap": case.choice([None, Fraction(4)])},
    }

    # More steps take longer, as asked.
    def descend(examples, plan):
        return _core.descend(Fields(**examples), Fields(**plan, steps=3), KEY)

    def loss_gradient(examples, *others):
        return _core.loss_gradient(Fields(**examples), *others)

    if case.random() < 0.5:
        case.call(descend, examples, plan)
    else:
        case.call(loss_gradient, examples, np.ones(rows), loss, 1, case.numpy.normal(size=5))


TARGETS = {
    each.__name__: each
    for each in (
        groups,
        shuffles,
        narrowing,
        csv,
        parquet,
        risk,
        anonymity,
        clustering,
        rounding,
        noise,
        mic,
        discretizing,
        marginals,
        networks,
        estimating,
        sequences,
        queries,
        identity,
        spans,
        staged_text,
        neighbours,
        look_up,
        learning,
    )
}
