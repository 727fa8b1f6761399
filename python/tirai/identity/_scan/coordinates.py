"""Tells a latitude and a longitude from two other columns of fractions, such as ratios."""

import numpy as np

from tirai._columns.headings import words
from tirai.identity._scan import gazetteer
from tirai.identity._scan.profile import MOST, Profile

# A name made of these, and of single letters, does not say that its numbers are something else.
_NEUTRAL = words("col column field var value unnamed pos position loc point pt north east")
_AXES = {"x", "y"}


def are_coordinates(first: Profile, second: Profile) -> bool:
    """Whether two columns side by side hold fine degrees that gather around known towns."""
    if not (_are_degrees(first) and _are_degrees(second)):
        return False
    count = min(len(first.numbers), len(second.numbers), 200)
    points = np.column_stack([each.numbers.head(count).to_numpy() for each in (first, second)])
    low, high = np.percentile(points, [10, 90], axis=0)
    # Where both are small, or much alike, most pairs of numbers are near some town.
    is_unlike = abs(low[0] - low[1]) > 10
    if all(map(_has_neutral_name, (first, second))):
        reach = 2 if is_unlike else 0.5
    elif is_unlike and (high - low).max() < 1:
        reach = 1
    else:
        return False
    towns = gazetteer.towns()
    distances = (np.abs(each[:, None] - towns).max(2).min(1) for each in (points, points[:, ::-1]))
    return any((each <= reach).mean() >= MOST for each in distances)


def _are_degrees(column: Profile) -> bool:
    fine = column.matching(r"^-?[0-9]+[.,][0-9]{4,}$") >= MOST
    return column.size >= 10 and fine and column.between(-180, 180)


def _has_neutral_name(column: Profile) -> bool:
    named = column.heading.words
    return bool(_AXES & set(named)) or all(len(word) == 1 or word in _NEUTRAL for word in named)
