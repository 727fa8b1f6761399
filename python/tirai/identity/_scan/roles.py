"""Suggests the role of each column, from its name and its values."""

from itertools import pairwise, product

import numpy as np
import polars as pl

from tirai._base.wording import how_many
from tirai._columns.codes import factorize
from tirai._columns.frames import frame_from_series
from tirai._columns.text import unwrapped
from tirai._io.frames import Frame
from tirai._io.opening import collect
from tirai.identity._recognizers.search import leaves, rows_by_kind
from tirai.identity._scan.by_name import by_name
from tirai.identity._scan.by_values import as_dates, by_content, by_shape
from tirai.identity._scan.coordinates import are_coordinates
from tirai.identity._scan.kinds import KINDS, ROLES, Finding
from tirai.identity._scan.profile import Profile, sampled_rows

_NOTHING = Finding("other", "Neither the name nor the values suggest anything personal.")
_UNREADABLE = Finding("free_text", "It holds bytes or objects, which can be anything.")
_COORDINATES = Finding("coordinate", "With the column beside it, it looks like coordinates.")


def scan(frame: Frame) -> pl.DataFrame:
    """Suggests the role of each column, from its name and its values.

    An "identifier" points to one person, a "quasi" does so together with others, a "sensitive" is
    what must not be learned about them, and the rest are "other". These are guesses to review. No
    reason holds a cell, but its shares and counts are exact and not private.

    Args:
        frame: A table, or the path of one.

    Returns:
        A frame of each `column`, its `role`, the `reason`, and the `kind` of its content.

    Raises:
        InvalidValue: The table cannot be read.

    Examples:
        >>> people = pl.DataFrame({"email": ["ana@example.org"], "age": [34]})
        >>> tirai.scan(people)["role"].to_list()
        ['identifier', 'quasi']
    """
    table = frame_from_series(map(unwrapped, collect(frame)))
    flat = {c.name: Profile(c) for c in table if not c.dtype.is_nested() and c.dtype != pl.Object}
    findings = {c.name: _judge(c, flat.get(c.name)) for c in table}
    for left, right in pairwise(flat):
        unknown = findings[left] is _NOTHING and findings[right] is _NOTHING
        if unknown and are_coordinates(flat[left], flat[right]):
            findings[left] = findings[right] = _COORDINATES
    findings |= _recodings(table, {name: findings[name] for name in flat})
    return pl.DataFrame(
        [(name, found.role, found.reason, found.kind) for name, found in findings.items()],
        schema=dict.fromkeys(("column", "role", "reason", "kind"), pl.String),
        orient="row",
    )


def _judge(column: pl.Series, profile: Profile | None) -> Finding:
    if column.dtype == pl.Object:
        return _UNREADABLE
    if profile is None:
        parts = [
            _judge(part, Profile(part))
            for part, _ in leaves(column, pl.zeros(len(column), eager=True))
        ]
        return min(parts, key=lambda found: ROLES.index(found.role), default=_NOTHING)
    found = by_shape(profile) or as_dates(profile) or by_name(profile) or by_content(profile)
    if found and found.role == "identifier":
        return found
    if column.dtype == pl.Binary and profile.size:
        return _UNREADABLE
    # Not from the sample: one e-mail address in a million rows is one too many.
    if stray := rows_by_kind(column):
        counts = (f"{KINDS[kind].noun} in {len(rows):,}" for kind, rows in stray.items())
        total = how_many(len(column), "row")
        return Finding("free_text", f"It holds {', '.join(counts)} of its {total}.")
    return found or _NOTHING


def _recodings(table: pl.DataFrame, findings: dict[str, Finding]) -> dict[str, Finding]:
    """Columns that say the same as a quasi or sensitive one, as a diagnosis's code does."""
    rows = sampled_rows(table.height)
    samples = {
        name: factorize([table.get_column(name).alias("").gather(rows)]) for name in findings
    }
    # With fewer values, or with nearly as many as rows, two columns agree by chance.
    counts = {n: len(s.sizes) for n, s in samples.items() if 2 < len(s.sizes) <= len(rows) / 5}
    unknown = [name for name in counts if findings[name] is _NOTHING]
    telling = [name for name in counts if findings[name].role in ("quasi", "sensitive")]
    recoded = {}
    for name, other in product(unknown, telling):
        limit = 1.1 * min(counts[name], counts[other])
        if max(counts[name], counts[other]) <= limit:
            pairs = samples[name].group_ids * counts[other] + samples[other].group_ids
            if np.count_nonzero(np.bincount(pairs)) <= limit:
                recoded[name] = Finding(findings[other].kind, f"It is a recoding of {other!r}.")
    return recoded
