"""Runs every attack that applies to a release."""

import math
import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from tirai._base.display import ShownAsText
from tirai._base.progress import progress
from tirai._base.validate import Number, check_probability, listing
from tirai._io.frames import Frame
from tirai.anonymity import Anonymized, Hierarchy
from tirai.audit._attacks.attack import Attack
from tirai.audit._attacks.attacker import Attacker
from tirai.audit._attacks.tables import Names, check_names
from tirai.identity import scan

_CAVEAT = (
    "These figures come from the real data and are not private. A failed attack proves nothing."
)


@dataclass(frozen=True)
class Exposure(ShownAsText):
    """`dataclasses.asdict` makes it JSON. It names columns, and holds no cell.

    `leaks` says whether any attack showed a leak. It is `None` unless people were `held_out`.
    """

    leaks: bool | None
    held_out: bool
    attacks: list[Attack]
    notes: list[str]

    def __str__(self) -> str:
        def cell(share: float, ends: list[float]) -> str:
            return f"{share * 100:5.1f} ({ends[0] * 100:.1f} to {ends[1] * 100:.1f})"

        def at_least(epsilon: float | None) -> str:
            """Rounded down, as it is a lower bound."""
            hundredths = math.floor((epsilon or 0) * 100)
            return f" epsilon >= {hundredths / 100:.2f}" if hundredths else ""

        intervals = f"{self.attacks[0].confidence * 100:g}% intervals"
        baseline = " control" if self.held_out else " stand-in"
        rows = [(f"% of people, {intervals}", " in the data", baseline, " excess", "")] + [
            (
                each.name,
                cell(each.rate, each.interval),
                cell(each.control_rate, each.control_interval),
                cell(each.excess, each.excess_interval),
                ("LEAK" if each.leaks else "") + at_least(each.epsilon),
            )
            for each in self.attacks
        ]
        widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        return "\n".join([*lines, "", *(textwrap.fill(note, 100) for note in self.notes)])


def exposure(
    real: Frame,
    released: Frame | Anonymized,
    control: Frame | None = None,
    *,
    quasi: Names | None = None,
    sensitive: Names | None = None,
    columns: Names | None = None,
    person: str | None = None,
    key: str | None = None,
    hierarchies: Mapping[str, Hierarchy | None] | None = None,
    delta: Number = 0.0,
    trials: int = 5000,
    confidence: Number = 0.95,
    seed: int = 0,
    strict: bool = True,
) -> Exposure:
    """Runs linkage on `quasi`, singling out, inference of each `sensitive`, membership and copies.

    `tirai.scan` suggests `quasi` and `sensitive` where they are not given; an empty list leaves
    their attacks out. The other arguments are those of `Attacker`.
    """
    check_probability("delta", delta)
    attacker = Attacker(
        real,
        released,
        control,
        columns=columns,
        person=person,
        key=key,
        hierarchies=hierarchies,
        trials=trials,
        confidence=confidence,
        seed=seed,
        strict=strict,
    )
    roles = {
        role: []
        if isinstance(names, list | tuple) and not names
        else check_names(role, names, attacker.columns)
        for role, names in {"quasi": quasi, "sensitive": sensitive}.items()
        if names is not None
    }
    notes = attacker.notes
    if len(roles) < 2:
        named = [name for names in roles.values() for name in names]
        suggested = scan(attacker._real[attacker.columns]).select("column", "role").rows()
        for role in sorted({"quasi", "sensitive"} - set(roles)):
            # An identifier that was released is the easiest thing to link on.
            wanted = (role, "identifier") if role == "quasi" else (role,)
            roles[role] = [name for name, its in suggested if its in wanted and name not in named]
            notes.append(f"A scan chose {role}: {listing(roles[role]) or 'none was found'}.")

    known = roles["quasi"]
    attempts: list[Callable[[], Attack]] = [
        *(partial(attacker.linkage, known, exact=exact) for exact in (True, False) if known),
        attacker.singling_out,
        *(
            partial(attacker.inference, name, known or None)
            for name in roles["sensitive"]
            if set(known or attacker.columns) - {name}
        ),
        partial(attacker.membership, delta=delta),
        attacker.copies,
    ]
    attacks: list[Attack] = []
    with progress("Attacking", len(attempts)) as report:
        for attempt in attempts:
            attacks.append(attempt())
            report(len(attacks))
    leaks = None if control is None else any(attack.leaks for attack in attacks)
    return Exposure(leaks, control is not None, attacks, [*notes, _CAVEAT])
