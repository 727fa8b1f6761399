"""The model of rows that have parents: a log-linear regression for each column, in turn."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tirai import _core
from tirai.synth._column import Codes
from tirai.synth._linked.features import Feature, Features

# What is known of a column in the earlier rows of a family, in the order of the core.
MEMORIES = ("last", "before last", "first", "typical", "greatest", "least")
# A factor of so many weights still fits the processor's cache.
_MOST_MERGED = 2**14


@dataclass(frozen=True)
class Target:
    """A column to draw. It has `size` codes, of which the first `ordered` lie in order of value."""

    name: str
    size: int
    ordered: int
    # Whether the first row of a family has no such cell, and gets the code `size`.
    after_first: bool = False
    # An earlier target, which is 1 where this one repeats the value of the last row.
    repeats: str | None = None
    # With `repeats`, the codes that stand for one value, which a change must leave.
    single: Sequence[int] = ()


class Factor(NamedTuple):
    """Features, each with the group of each of its codes, and a row of weights for each context."""

    given: list[tuple[str, Codes]]
    weights: NDArray[np.float32]


class Regression(NamedTuple):
    """A code's chance is in proportion to the product of its weights in all factors."""

    target: Target
    factors: list[Factor]


def memory_name(memory: str, name: str) -> str:
    return f"{memory} of {name}"


def with_memories(
    targets: Sequence[Target], codes: Mapping[str, Codes], sizes: NDArray[np.uint32]
) -> dict[str, Feature]:
    """The targets' own codes and their memories, as features of families of those `sizes`."""
    features = {}
    for each in targets:
        own = codes[each.name]
        features[each.name] = Feature(each.size + 1, each.ordered, partial(np.asarray, own))
        for kind, memory in enumerate(MEMORIES):
            recall = partial(_core.recall, own, sizes, each.size, each.ordered, kind)
            features[memory_name(memory, each.name)] = Feature(each.size + 1, each.ordered, recall)
    return features


def merged(regression: Regression) -> Regression:
    """The same chances from fewer factors, since a draw takes time for each."""
    found: list[Factor] = []
    for factor in sorted(regression.factors, key=lambda each: -each.weights.size):
        joint = [_joint_groups(each, factor) for each in found]
        sizes = [math.prod(int(g.max()) + 1 for g in each.values()) for each in joint]
        if not sizes or min(sizes) * regression.target.size > _MOST_MERGED:
            found.append(factor)
            continue
        at = sizes.index(min(sizes))
        weights = _over(found[at], joint[at]) * _over(factor, joint[at])
        most = np.maximum(weights.max(axis=1, keepdims=True), 1e-30)
        found[at] = Factor(list(joint[at].items()), weights / most)
    return regression._replace(factors=found)


def _joint_groups(a: Factor, b: Factor) -> dict[str, Codes]:
    """For each feature of either, the groups that tell apart all that either does."""
    joint: dict[str, Codes] = {}
    for name, groups in (*a.given, *b.given):
        both = joint.get(name, groups).astype(np.int64) << 16 | groups
        joint[name] = np.unique(both, return_inverse=True)[1].astype(np.uint16)
    return joint


def _over(factor: Factor, finer: Mapping[str, Codes]) -> NDArray[np.float32]:
    """The factor's weights, with a row for each context of the `finer` groups."""
    members = [np.unique(groups, return_index=True)[1] for groups in finer.values()]
    codes = dict(zip(finer, np.meshgrid(*members, indexing="ij"), strict=True))
    rows = np.zeros([len(each) for each in members], np.int64)
    for name, groups in factor.given:
        rows = rows * (int(groups.max()) + 1) + groups[codes[name]]
    return factor.weights[rows.ravel()]


def draw(
    regressions: Sequence[Regression],
    features: Features,
    sizes: NDArray[np.uint32],
    random: np.random.Generator,
) -> dict[str, Codes]:
    """The codes of each target, for families of those `sizes` whose rows have the `features`."""
    names = [each.target.name for each in regressions]
    used = (name for each in regressions for factor in each.factors for name, _ in factor.given)
    known = [name for name in dict.fromkeys(used) if name in features]
    drawn = [slot for n in names for slot in (n, *(memory_name(m, n) for m in MEMORIES))]
    slots = {name: at for at, name in enumerate([*known, *drawn])}
    columns = [
        (
            target.size,
            target.ordered,
            target.after_first,
            None if target.repeats is None else names.index(target.repeats),
            np.isin(np.arange(target.size), target.single).tolist(),
            [([(slots[n], g) for n, g in f.given], f.weights.ravel()) for f in factors],
        )
        for target, factors in regressions
    ]
    given = [(features[name].codes, features[name].size) for name in known]
    return dict(zip(names, _core.draw_runs(columns, given, sizes, random.bytes(32)), strict=True))
