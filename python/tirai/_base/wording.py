"""Names an option in a message, so that each front end can spell it in its own way.

The same option is the flag `--skip-lines 1` of a command, the keyword `skip_lines=1` in Python and
the key `read = { skip_lines = 1 }` of a policy. A message holds all three until it is shown, since
it may be raised in a thread or on a worker that does not know who is calling.
"""

import json
import re
from collections.abc import Sequence
from contextvars import ContextVar
from typing import Literal

FrontEnd = Literal["python", "command", "policy"]
FRONT_END: ContextVar[FrontEnd] = ContextVar("front end", default="python")
_CHOICE = re.compile("⟦(?P<python>[^¦]*)¦(?P<command>[^¦]*)¦(?P<policy>[^⟧]*)⟧")


def worded(*, python: str, command: str, policy: str) -> str:
    """A part of a message that differs between the front ends."""
    return f"⟦{python}¦{command}¦{policy}⟧"


def option_name(name: str) -> str:
    return worded(python=name, command=_flag(name, ...), policy=f"read.{name}")


def option(**values: object) -> str:
    """Options of reading with their values, as they are passed. `...` leaves a value open."""
    keywords = (f"{name}={'...' if x is ... else repr(x)}" for name, x in values.items())
    keys = (f"{name} = {'...' if x is ... else json.dumps(x)}" for name, x in values.items())
    return worded(
        python=f"tirai.Input(path, {', '.join(keywords)})",
        command=" ".join(_flag(name, value) for name, value in values.items()),
        policy=f"read = {{ {', '.join(keys)} }}",
    )


def render(message: str) -> str:
    """The message in the words of the current front end. `str` of tirai's errors does this."""
    return _CHOICE.sub(lambda found: found[FRONT_END.get()], message)


def in_words(noun: str, numbers: Sequence[int]) -> str:
    """Such as "Lines 2 and 1,062"."""
    *first, last = (f"{number:,}" for number in numbers)
    return f"{noun}s {', '.join(first)} and {last}" if first else f"{noun} {last}"


def how_many(number: int, noun: str) -> str:
    """Such as "1 row", "1,062 rows" or "3 people"."""
    plural = "people" if noun == "person" else f"{noun}s"
    return f"{number:,} {noun if number == 1 else plural}"


def _flag(name: str, value: object) -> str:
    flag = f"--{name.replace('_', '-')}"
    if value is ... or value is True:
        return flag
    return " ".join(f"{flag} {each!r}" for each in (value if isinstance(value, list) else [value]))
