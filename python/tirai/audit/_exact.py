"""The exact privacy of a finite mechanism, given as a table of fractions.

No set of outputs is listed, and no float decides.
"""

import decimal
import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction
from itertools import combinations
from numbers import Rational
from operator import itemgetter
from typing import Any, NamedTuple

from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.validate import Number, check_range, listing

# For each input, the chance of each output.
Mechanism = Mapping[Any, Mapping[Any, Fraction | int]]
Distribution = dict[Any, Fraction]

_MOST_CELLS = 10**6


def _check_table(mechanism: object, name: str = "mechanism") -> dict[Any, Distribution]:
    """The same table without its impossible outputs."""
    if not isinstance(mechanism, Mapping) or not all(
        isinstance(row, Mapping) for row in mechanism.values()
    ):
        raise InvalidType(f"{name} must be a dict of dicts: {{input: {{output: Fraction}}}}.")
    return {given: _checked_row(given, row) for given, row in mechanism.items()}


def _fraction(name: str, value: object) -> Fraction:
    if isinstance(value, bool) or not isinstance(value, Rational):
        raise InvalidType(
            f"{name} must be a Fraction or an int, not {type(value).__name__}. Write "
            "Fraction(3, 4) or Fraction('0.75'): a float is rarely the number that was meant."
        )
    return Fraction(int(value.numerator), int(value.denominator))


def _checked_row(given: object, row: Mapping[Any, object]) -> Distribution:
    name = f"A chance for input {given!r}"
    chances = {output: _fraction(name, chance) for output, chance in row.items()}
    if any(chance < 0 for chance in chances.values()):
        raise InvalidValue(f"{name} is negative.")
    if (total := sum(chances.values(), Fraction(0))) != 1:
        shown = total if total.denominator < 10**30 else "less" if total < 1 else "more"
        raise InvalidValue(f"The chances for input {given!r} must sum to 1. They sum to {shown}.")
    return {output: chance for output, chance in chances.items() if chance}


def compose(*mechanisms: Mechanism | Callable[..., Mechanism]) -> dict[Any, Distribution]:
    """Runs each mechanism on the same input, with fresh randomness. An output is their tuple.

    After the first, a mechanism may be a function from the earlier outputs to a table: an
    analyst who chooses what to ask after seeing the answers.

    Args:
        *mechanisms: Tables of the form `{input: {output: Fraction}}`.

    Returns:
        The table of the whole.

    Raises:
        InvalidValue: A row's chances do not sum to 1.

    Examples:
        >>> from fractions import Fraction
        >>> true, false = Fraction(3, 4), Fraction(1, 4)
        >>> coin = {0: {0: true, 1: false}, 1: {0: false, 1: true}}
        >>> tirai.audit.exact_epsilon(tirai.audit.compose(coin, coin)).ratio
        Fraction(9, 1)
    """
    if not mechanisms:
        raise InvalidValue("There is nothing to compose. Give at least one mechanism.")
    first = _check_table(mechanisms[0], "The first mechanism")
    joint = {given: {(y,): p for y, p in row.items()} for given, row in first.items()}
    for mechanism in mechanisms[1:]:
        histories = dict.fromkeys(seen for row in joint.values() for seen in row)
        if callable(mechanism):
            after = {seen: _on_inputs(mechanism(*seen), first) for seen in histories}
        else:
            after = dict.fromkeys(histories, _on_inputs(mechanism, first))
        cells = sum(len(after[seen][given]) for given, row in joint.items() for seen in row)
        if cells > _MOST_CELLS:
            raise InvalidValue(
                f"The composition has over {_MOST_CELLS:,} chances. Compose in steps, and merge "
                "outputs between them with post_process."
            )
        joint = {
            given: {
                (*seen, y): p * q for seen, p in row.items() for y, q in after[seen][given].items()
            }
            for given, row in joint.items()
        }
    return joint


def _on_inputs(mechanism: object, first: Mechanism) -> dict[Any, Distribution]:
    table = _check_table(mechanism)
    if odd := table.keys() ^ first.keys():
        raise InvalidValue(
            f"The mechanisms must have the same inputs. Not all have {listing(odd)}."
        )
    return table


def post_process(
    mechanism: Mechanism, step: Callable[[Any], Hashable] | Mechanism
) -> dict[Any, Distribution]:
    """Publishes what `step` makes of the output: a function or, if it is random, a table.

    Args:
        mechanism: A table of the form `{input: {output: Fraction}}`.
        step: A function of the output, or a table from each output to the chances of new ones.

    Returns:
        The table of the whole.

    Raises:
        InvalidValue: A row's chances do not sum to 1.

    Examples:
        >>> from fractions import Fraction
        >>> true, false = Fraction(3, 4), Fraction(1, 4)
        >>> coin = {0: {0: true, 1: false}, 1: {0: false, 1: true}}
        >>> tirai.audit.exact_epsilon(tirai.audit.post_process(coin, lambda _: 0)).ratio
        Fraction(1, 1)
    """
    table = _check_table(mechanism)
    outputs = dict.fromkeys(output for row in table.values() for output in row)
    if callable(step):
        after = {output: {_hashable(step(output)): Fraction(1)} for output in outputs}
    else:
        after = _check_table(step, "step, unless it is a function,")
    if missing := [output for output in outputs if output not in after]:
        raise InvalidValue(f"step needs a row for each output, and lacks {listing(missing)}.")

    processed: dict[Any, Distribution] = {given: {} for given in table}
    for given, row in table.items():
        for output, p in row.items():
            for result, q in after[output].items():
                processed[given][result] = processed[given].get(result, 0) + p * q
    return processed


def _hashable(result: Hashable) -> Hashable:
    try:
        hash(result)
    except TypeError:
        raise InvalidType(
            f"step must return what can be a dict's key, not this {type(result).__name__}. "
            "Use tuples."
        ) from None
    return result


Neighbours = Callable[[Any, Any], bool] | Iterable[tuple[Any, Any]] | None

_DIGITS = 60
_GREATEST_EPSILON = 1000
_NEVER = Fraction(0)


class Witness(NamedTuple):
    """Neighbours `a` and `b`, a set of `outputs`, and its chance on each."""

    a: Any
    b: Any
    outputs: frozenset[Any]
    chance_a: Fraction
    chance_b: Fraction


@dataclass(frozen=True)
class Verdict:
    """For all neighbours and sets of outputs, `P(set | a) <= ratio * P(set | b) + delta`.

    The `witness` meets that with equality. If no ratio is enough, `ratio` is `None`, `epsilon` is
    infinite, and the witness cannot happen on `b`. `epsilon` is the logarithm of `ratio`, as a
    float that is rounded up.
    """

    ratio: Fraction | None
    epsilon: float
    delta: Fraction
    witness: Witness


def exact_epsilon(mechanism: Mechanism, *, neighbours: Neighbours = None) -> Verdict:
    """The least epsilon for which a finite mechanism is epsilon-DP.

    Args:
        mechanism: A table of the form `{input: {output: Fraction}}`. An output that a row lacks has
            chance 0.
        neighbours: A list of pairs of inputs, or a function that says whether two are a pair. Both
            directions are checked. By default all inputs are neighbours.

    Returns:
        The epsilon, with the neighbours and outputs that reach it.

    Raises:
        InvalidValue: A row's chances do not sum to 1.

    Examples:
        >>> from fractions import Fraction
        >>> true, false = Fraction(3, 4), Fraction(1, 4)
        >>> coin = {0: {0: true, 1: false}, 1: {0: false, 1: true}}
        >>> tirai.audit.exact_epsilon(coin).ratio
        Fraction(3, 1)
    """
    table = _check_table(mechanism)
    # A set's ratio is a weighted mean of its outputs' ratios, so one output is as bad as any set.
    pairs = _extremes(table) if neighbours is None else _pairs(table, neighbours)
    least, a, b = min(
        ((min(table[b].get(y, _NEVER) / p for y, p in table[a].items()), a, b) for a, b in pairs),
        key=itemgetter(0),
    )
    worst = [y for y, p in table[a].items() if table[b].get(y, _NEVER) == least * p]
    ratio = 1 / least if least else None
    return Verdict(ratio, _log_above(ratio), _NEVER, _witness(table, a, b, worst))


def exact_delta(
    mechanism: Mechanism,
    *,
    epsilon: Number | None = None,
    ratio: Fraction | int | None = None,
    neighbours: Neighbours = None,
) -> Verdict:
    """The least delta for which a finite mechanism is (epsilon, delta)-DP.

    Args:
        mechanism: A table of the form `{input: {output: Fraction}}`.
        epsilon: The epsilon. Its power of e is rounded down to 60 digits, so that delta is never
            too small.
        ratio: That power itself, in the place of `epsilon`.
        neighbours: A list of pairs of inputs, or a function that says whether two are a pair. Both
            directions are checked. By default all inputs are neighbours.

    Returns:
        The delta, with the neighbours and outputs that reach it.

    Raises:
        InvalidValue: A row's chances do not sum to 1.

    Examples:
        >>> from fractions import Fraction
        >>> true, false = Fraction(3, 4), Fraction(1, 4)
        >>> coin = {0: {0: true, 1: false}, 1: {0: false, 1: true}}
        >>> tirai.audit.exact_delta(coin, ratio=2).delta
        Fraction(1, 4)
    """
    if (epsilon is None) == (ratio is None):
        raise InvalidValue("Give either epsilon= or ratio=, which is e to the power epsilon.")
    allowed = _fraction("ratio", ratio) if epsilon is None else _exp_below(epsilon)
    if allowed < 1:
        raise InvalidValue(f"ratio must be at least 1, not {ratio}.")
    table = _check_table(mechanism)

    def worst_set(a: Any, b: Any) -> tuple[Fraction, Witness]:
        """Each output adds its own excess to a set's, so the worst set has all that have any."""
        beyond = [y for y, p in table[a].items() if p > allowed * table[b].get(y, _NEVER)]
        found = _witness(table, a, b, beyond)
        return found.chance_a - allowed * found.chance_b, found

    excess, worst = max((worst_set(*pair) for pair in _pairs(table, neighbours)), key=itemgetter(0))
    stated = _log_above(allowed) if epsilon is None else float(epsilon)
    return Verdict(allowed, stated, excess, worst)


def _witness(table: dict[Any, Distribution], a: Any, b: Any, outputs: list[Any]) -> Witness:
    on_a, on_b = (sum((table[x].get(y, _NEVER) for y in outputs), _NEVER) for x in (a, b))
    return Witness(a, b, frozenset(outputs), on_a, on_b)


def _extremes(table: dict[Any, Distribution]) -> Iterator[tuple[Any, Any]]:
    """Where all inputs are neighbours, the worst pair makes some output most and least likely."""
    yield next(_pairs(table, None))
    pairs: dict[tuple[Any, Any], None] = {}
    for output in dict.fromkeys(output for row in table.values() for output in row):
        chances = {given: row.get(output, _NEVER) for given, row in table.items()}
        most, least = max(chances, key=chances.__getitem__), min(chances, key=chances.__getitem__)
        if not chances[least]:
            yield most, least
            return
        pairs[most, least] = None
    yield from pairs


def _pairs(table: dict[Any, Distribution], neighbours: Neighbours) -> Iterator[tuple[Any, Any]]:
    """Every pair of neighbours, both ways round."""
    pairs: Iterable[tuple[Any, Any]] = combinations(table, 2)
    if callable(neighbours):
        pairs = ((a, b) for a, b in pairs if neighbours(a, b) or neighbours(b, a))
    elif isinstance(neighbours, Iterable):
        pairs = (_listed_pair(pair, table) for pair in neighbours)
    elif neighbours is not None:
        raise InvalidType("neighbours must be a list of pairs of inputs, or a function of two.")
    found = False
    for a, b in pairs:
        found = True
        yield from ((a, b), (b, a))
    if not found:
        raise InvalidValue(
            "No two inputs are neighbours, so there is nothing to check. Give the mechanism two "
            "inputs or more, and neighbours= at least one pair."
        )


def _listed_pair(pair: object, table: dict[Any, Distribution]) -> tuple[Any, Any]:
    try:
        if isinstance(pair, tuple | list | set | frozenset):
            a, b = pair
            if a in table and b in table and a != b:
                return a, b
    except (TypeError, ValueError):
        pass
    raise InvalidValue(f"neighbours holds {pair!r}, which is not a pair of the mechanism's inputs.")


def _exp_below(value: Number) -> Fraction:
    epsilon = check_range("epsilon", value, 0, _GREATEST_EPSILON)
    context = decimal.Context(prec=_DIGITS, rounding=decimal.ROUND_FLOOR)
    # `exp` is correctly rounded, so the number before its result is below the truth.
    power = context.exp(context.divide(epsilon.numerator, epsilon.denominator))
    return max(Fraction(context.next_minus(power)), Fraction(1))


def _log_above(ratio: Fraction | None) -> float:
    if ratio is None or ratio == 1:
        return math.inf if ratio is None else 0.0
    context = decimal.Context(prec=_DIGITS, rounding=decimal.ROUND_CEILING)
    log = context.next_plus(context.ln(context.divide(ratio.numerator, ratio.denominator)))
    # Within 60 digits of 1, the ratio less 1 is the closer bound.
    bound = min(Fraction(log), ratio - 1)
    nearest = float(bound)
    return nearest if nearest >= bound else math.nextafter(nearest, math.inf)
