"""Finite mechanisms as tables of fractions, and the two ways to build one from others."""

from collections.abc import Callable, Hashable, Mapping
from fractions import Fraction
from numbers import Rational
from typing import Any

from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.validate import listing

# For each input, the chance of each output.
Mechanism = Mapping[Any, Mapping[Any, Fraction | int]]
Distribution = dict[Any, Fraction]

_MOST_CELLS = 10**6


def check_table(mechanism: object, name: str = "mechanism") -> dict[Any, Distribution]:
    """The same table without its impossible outputs."""
    if not isinstance(mechanism, Mapping) or not all(
        isinstance(row, Mapping) for row in mechanism.values()
    ):
        raise InvalidType(f"{name} must be a dict of dicts: {{input: {{output: Fraction}}}}.")
    return {given: _checked_row(given, row) for given, row in mechanism.items()}


def fraction(name: str, value: object) -> Fraction:
    if isinstance(value, bool) or not isinstance(value, Rational):
        raise InvalidType(
            f"{name} must be a Fraction or an int, not {type(value).__name__}. Write "
            "Fraction(3, 4) or Fraction('0.75'): a float is rarely the number that was meant."
        )
    return Fraction(int(value.numerator), int(value.denominator))


def _checked_row(given: object, row: Mapping[Any, object]) -> Distribution:
    name = f"A chance for input {given!r}"
    chances = {output: fraction(name, chance) for output, chance in row.items()}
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
    """
    if not mechanisms:
        raise InvalidValue("There is nothing to compose. Give at least one mechanism.")
    first = check_table(mechanisms[0], "The first mechanism")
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
    table = check_table(mechanism)
    if odd := table.keys() ^ first.keys():
        raise InvalidValue(
            f"The mechanisms must have the same inputs. Not all have {listing(odd)}."
        )
    return table


def post_process(
    mechanism: Mechanism, step: Callable[[Any], Hashable] | Mechanism
) -> dict[Any, Distribution]:
    """Publishes what `step` makes of the output: a function or, if it is random, a table."""
    table = check_table(mechanism)
    outputs = dict.fromkeys(output for row in table.values() for output in row)
    if callable(step):
        after = {output: {_hashable(step(output)): Fraction(1)} for output in outputs}
    else:
        after = check_table(step, "step, unless it is a function,")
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
