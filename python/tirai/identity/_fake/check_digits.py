"""Schemes of check digits, each as a rule that reads a number from left to right.

The core runs them as automata. python-stdnum only tests numbers one at a time, which is too slow
to make them with, so the tests hold these rules to it.
"""

from collections.abc import Callable, Sequence
from string import ascii_uppercase, digits
from typing import Any, NamedTuple

_SYMBOLS = digits + ascii_uppercase
# The next state for each state and symbol, each state's check digits, and their place.
Automaton = tuple[list[int], list[str | None], int]


class Check(NamedTuple):
    step: Callable[[Any, int, int], Any]
    """From the state, which starts as 0, a position and the symbol there. None rejects."""
    spell: Callable[[Any], str | None]
    """The check digits in the last state. None rejects."""
    at: int | None = None
    """Where the check digits go, if not at the end."""

    def automaton(self, alphabets: Sequence[set[str]]) -> Automaton:
        """Takes the symbols that can stand at each position. State 1 rejects, and keeps to that."""
        width = len(_SYMBOLS)
        steps, layer = [1] * 2 * width, {0: 0}
        for position, alphabet in enumerate(alphabets):
            following: dict[Any, int] = {}
            symbols = sorted(map(_SYMBOLS.index, alphabet))
            first = len(steps) // width
            for state, number in layer.items():
                for symbol in symbols:
                    if (reached := self.step(state, position, symbol)) is not None:
                        target = following.setdefault(reached, first + len(following))
                        steps[number * width + symbol] = target
            steps += [1] * len(following) * width
            layer = following
        spelt = [None] * (len(steps) // width - len(layer)) + [self.spell(each) for each in layer]
        return steps, spelt, len(alphabets) if self.at is None else self.at


def _weighted(weights: Sequence[int], modulus: int, symbols: str, at: int | None = None) -> Check:
    """The remainder of a weighted sum picks one of `symbols`, of which `-` rejects."""
    return Check(
        lambda total, position, digit: (total + weights[position] * digit) % modulus,
        lambda total: symbols[total].strip("-") or None,
        at,
    )


def _mod_97(remainder: int, _position: int, symbol: int) -> int:
    """Reads a letter as the two digits of its number."""
    return (remainder * (10 if symbol < 10 else 100) + symbol) % 97


def _iban(country: str) -> Check:
    ending = int("".join(str(int(letter, 36)) for letter in country)) * 100
    return Check(_mod_97, lambda rest: f"{country}{98 - (rest * 10**6 + ending) % 97:02}", 0)


def _italian(total: int, position: int, symbol: int) -> int:
    value = symbol if symbol < 10 else symbol - 10
    odd = ascii_uppercase.index("BAFHJNPRTVCESULDGIMOQKWZYX"[value])
    return (total + (value if position % 2 else odd)) % 26


def _verhoeff(product: int, position: int, digit: int) -> int:
    """For 11 digits. Multiplies from the left in the dihedral group of order 10."""
    for _ in range(11 - position):
        digit = int("1576283094"[digit])
    turned = digit + product if digit < 5 else digit - product
    return turned % 5 + (5 if (digit < 5) != (product < 5) else 0)


def _one_digit_twice(seen: int, position: int, digit: int) -> int | None:
    """The state has a bit for each digit so far."""
    seen |= 1 << digit
    return seen if seen.bit_count() >= position else None


def _no_mirror(state: Any, position: int, digit: int) -> Any:
    """Rejects 12 digits whose middle six read the same backwards, and so every palindrome."""
    if position < 3 or state == "":
        return state
    if position < 6:
        return (*(state or ()), digit)
    return "" if state[-1] != digit else state[:-1] or None


def _no_famous_ssn(start: Any, _position: int, digit: int) -> str:
    """Three numbers were printed in advertisements, and are void."""
    start = f"{start or ''}{digit}"
    famous = ("078051120", "219099999", "457555462")
    return start if any(each.startswith(start) for each in famous) else "other"


_MOD_11 = "00987654321"
CHECKS = {
    # For 15 digits.
    "luhn": Check(
        lambda total, at, digit: (total + (digit if at % 2 else sum(divmod(2 * digit, 10)))) % 10,
        lambda total: str(-total % 10),
    ),
    "ssn": Check(_no_famous_ssn, lambda start: "" if start == "other" else None),
    "no_mirror": Check(_no_mirror, lambda _: ""),
    "verhoeff": Check(_verhoeff, lambda product: str(-product % 5 if product < 5 else product)),
    "one_twice": Check(_one_digit_twice, lambda seen: "" if seen.bit_count() == 9 else None),
    "mod_11_10": Check(
        lambda state, _, digit: ((state + digit) % 10 or 10) * 2 % 11,
        lambda state: str((11 - state) % 10),
    ),
    "dni": _weighted([10**n for n in range(7, -1, -1)], 23, "TRWAGMYFPDXBNJZSQVHLCKE"),
    "nir": Check(_mod_97, lambda remainder: f"{97 - remainder:02}"),
    "codice_fiscale": Check(_italian, ascii_uppercase.__getitem__),
    "bsn": _weighted(range(9, 1, -1), 11, "0123456789-"),
    "pesel": _weighted((1, 3, 7, 9) * 3, 10, "0987654321"),
    "cpf_first": _weighted(range(10, 1, -1), 11, _MOD_11),
    "cpf_second": _weighted(range(11, 1, -1), 11, _MOD_11),
    "ric": _weighted([2**n for n in range(17, 0, -1)], 11, "10X98765432"),
    "my_number": _weighted((6, 5, 4, 3, 2, 7, 6, 5, 4, 3, 2), 11, _MOD_11),
    "code_melli": _weighted(range(10, 1, -1), 11, "01987654321"),
    "ccc_branch": _weighted([2**n for n in range(2, 10)], 11, "01987654321"),
    "ccc_account": _weighted([0] * 9 + [2**n for n in range(10)], 11, "01987654321", at=9),
    "rib": Check(_mod_97, lambda remainder: f"{97 - remainder * 100 % 97:02}"),
    "cin": Check(_italian, ascii_uppercase.__getitem__, 0),
    "sort_code": _weighted((3, 9, 7, 1, 3, 9, 7), 10, "0987654321"),
    **{f"iban_{c}": _iban(c) for c in ("BR", "DE", "ES", "FR", "GB", "IT", "NL", "PL")},
}
