"""The attacks on a released table: one at a time, or all that apply."""

import math
import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from tirai._base.display import ShownAsText
from tirai._base.errors import InvalidValue
from tirai._base.progress import progress
from tirai._base.validate import Number, check_confidence, check_int, check_probability, listing
from tirai._io.frames import Frame
from tirai.anonymity import Anonymized, Hierarchy
from tirai.audit._attacks.attack import Attack, Chances, by_threshold, compare
from tirai.audit._attacks.encoding import Names, Tables, check_names
from tirai.audit._attacks.experiment import Arm, distinguishing_sets, make_arms, singled_out, take
from tirai.identity import scan

# A column with more than this share of unread cells is worth a note.
_UNREAD = 0.05


class Attacker:
    """Runs single attacks on the people in `real` with `released`, and on a control group alike.

    What works on the control group too is no leak. Without one the rates are still measured, beside
    those of the other people's real rows, but there is no verdict: `leaks` is `None`. Each attack
    gives an `Attack`.

    Args:
        real: The table that the release was made from.
        released: The released table, or an `Anonymized`.
        control: A random part of the same population that the release never saw.
        columns: What the attacks may use. By default, all that `real` and `released` share.
        person: The column of `real` and `control` that says whose a row is.
        key: A column that says which released rows are a person's own. Only linkage reads it, to
            mark its guesses.
        hierarchies: Those whose labels the release holds. An `Anonymized` brings its own.
        trials: The most people to attack in each group.
        confidence: The confidence of the intervals.
        seed: Picks those people.
        strict: Whether text such as 12,5 or 31/12/2024 is refused. Otherwise it is compared as
            categories, which weakens the attacks.

    Raises:
        InvalidValue: A column is missing, or its text needs an option of reading.

    Examples:
        >>> people = pl.DataFrame({"income": range(1000)})
        >>> tirai.audit.Attacker(people[:500], people[:500], people[500:]).copies().leaks
        True
    """

    def __init__(
        self,
        real: Frame,
        released: Frame | Anonymized,
        control: Frame | None = None,
        *,
        columns: Names | None = None,
        person: str | None = None,
        key: str | None = None,
        hierarchies: Mapping[str, Hierarchy | None] | None = None,
        trials: int = 5000,
        confidence: Number = 0.95,
        seed: int = 0,
        strict: bool = True,
    ) -> None:
        self._confidence = float(check_confidence(confidence))
        self._seed = check_int("seed", seed, 0)
        trials = check_int("trials", trials, 1)
        if isinstance(released, Anonymized):
            hierarchies = hierarchies or released.hierarchies
            released = released.frame
        tables = Tables(real, released, control, columns, [person, key])
        for role, name in {"person": person, "key": key}.items():
            if name is not None:
                check_names(role, [name], tables.real.columns)
        self._real, self._names, self._key = tables.real, tables.names, key
        # The distance of two categories, such that a sum over all columns and the key fits 32 bits.
        self._unit = min(2**24, (2**32 - 2) // (len(self._names) + 1))
        self._columns = tables.encode(hierarchies or {}, self._unit, strict)
        if key is not None:
            self._columns[key] = tables.encode_key(key, self._unit)
        self._held_out = control is not None
        people = tables.number_people(person)
        self._arms = make_arms(self._columns, people, tables.real.height, trials, self._seed)

    @property
    def columns(self) -> list[str]:
        """The columns that the attacks may use."""
        return list(self._names)

    @property
    def notes(self) -> list[str]:
        """What weakens the results, in sentences."""
        notes = []
        if not self._held_out:
            notes.append(
                "No control group was given, so there is no verdict. To get one, set some people "
                "aside at random before the release is made, and give them as control= "
                "(--control). Here each person was also attacked with the other people's real "
                "rows, and a harmless release can do better or worse than that stand-in."
            )
        if unread := [name for name in self._names if self._columns[name].unread > _UNREAD]:
            notes.append(
                f"Released cells of {listing(unread)} are neither real values nor labels that "
                "could be read, so they tell the attacks little. If they come from a hierarchy, "
                "give it."
            )
        return notes

    def linkage(self, quasi: Names, *, exact: bool = True) -> Attack:
        """Knowing a person's `quasi`, picks one of the released rows that fit, or that are nearest.

        The link is right if the row has their `key`. Without a key, it is right if no released row
        is nearer to them in the other columns; of several such rows, only one is their own.
        """
        known = check_names("quasi", quasi, self._names)
        rest = [self._key] if self._key else [name for name in self._names if name not in known]

        def linked(arm: Arm) -> Chances:
            near, whole_row = arm.nearest(known), arm.nearest(known + rest)
            least = arm.nearest(rest).distance if rest and not self._key else 0
            right = whole_row.distance - near.distance == least
            own = whole_row.ties if self._key else near.ties > 0
            chances: Chances = own * right / np.maximum(near.ties, 1)
            return chances * (near.distance == 0) if exact else chances

        return self._run(f"{'exact' if exact else 'approximate'} linkage", known, linked)

    def singling_out(self) -> Attack:
        """Succeeds where some cells of a released row describe a person and nobody else."""
        sets = distinguishing_sets(self._arms[0].table, self._names, self._seed)
        return self._run("singling out", self.columns, lambda arm: singled_out(arm, sets))

    def inference(
        self, sensitive: str, quasi: Names | None = None, *, tolerance: Number = 0.01
    ) -> Attack:
        """Knowing `quasi`, by default all else, guesses `sensitive` by a vote of the nearest rows.

        A number or a date is right if it is off by at most `tolerance` of the column's range.
        """
        check_names("sensitive", [sensitive], self._names)
        given = self._names if quasi is None else check_names("quasi", quasi, self._names)
        known, column = [name for name in given if name != sensitive], self._columns[sensitive]
        if not known:
            raise InvalidValue(f"To infer {sensitive!r}, the attacker must know another column.")
        allowed = int(check_probability("tolerance", tolerance) * self._unit)

        def guessed(arm: Arm) -> Chances:
            found, truth = arm.search(known, arm.table[sensitive]), column.known[arm.targets]
            errors = column.axis.costs(np.where(found.ties, found.answer, truth), truth)
            return (errors <= allowed) & (found.ties > 0)

        return self._run(f"inference of {sensitive}", known, guessed)

    def membership(self, *, delta: Number = 0.0) -> Attack:
        """Knowing a person's row, guesses from the nearest released row whether they took part.

        With a control group, `epsilon` is the least that explains the result at that `delta`.
        """
        delta = float(check_probability("delta", delta))
        members, others = (arm.nearest(self._names).distance for arm in self._arms)
        stated = delta if self._held_out else None
        return by_threshold(members, others, self.columns, self._confidence, self._seed, stated)

    def copies(self) -> Attack:
        """Succeeds where the release holds a person's row as it is, but for any tokens."""
        names = [name for name in self._names if self._columns[name].unread < 0.5] or self.columns

        def copied(arm: Arm) -> Chances:
            plain = [arm.table[name] < self._columns[name].first_label for name in names]
            rows = np.flatnonzero(np.all(plain, axis=0)).astype(np.uint32)
            owners = None if arm.owners is None else arm.owners[rows]
            literal = replace(arm, table=take(arm.table, rows, names), owners=owners, _found={})
            return literal.search(names, limit=0).ties > 0

        return self._run("copied rows", names, copied)

    def _run(self, name: str, columns: list[str], attempt: Callable[[Arm], Chances]) -> Attack:
        members, others = map(attempt, self._arms)
        return compare(name, columns, members, others, self._confidence, held_out=self._held_out)

    def __repr__(self) -> str:
        members, others = (len(arm.targets) for arm in self._arms)
        control = f"{others:,} in the control group" if self._held_out else "no control group"
        return f"Attacker({len(self._names)} columns, {members:,} people in the data, {control})"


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
    """Runs linkage, singling out, inference, membership and the search for copies.

    Args:
        real: The table that the release was made from.
        released: The released table, or an `Anonymized`.
        control: A random part of the same population that the release never saw.
        quasi: The columns that an outsider could know. By default `tirai.scan` suggests them, and
            an empty list leaves the linkage out.
        sensitive: The columns to infer, with the same default.
        columns: What the attacks may use. By default, all that `real` and `released` share.
        person: The column of `real` and `control` that says whose a row is.
        key: A column that says which released rows are a person's own. Only linkage reads it, to
            mark its guesses.
        hierarchies: Those whose labels the release holds. An `Anonymized` brings its own.
        delta: The delta at which the success of membership is turned into an epsilon.
        trials: The most people to attack in each group.
        confidence: The confidence of the intervals.
        seed: Picks those people.
        strict: Whether text such as 12,5 or 31/12/2024 is refused. Otherwise it is compared as
            categories, which weakens the attacks.

    Returns:
        Every attack's result, and whether any showed a leak.

    Raises:
        InvalidValue: A column is missing, or its text needs an option of reading.

    Examples:
        >>> people = pl.DataFrame({"income": range(1000)})
        >>> tirai.audit.exposure(people[:500], people[:500], people[500:]).leaks
        True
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
    roles: dict[str, list[str]] = {}
    for role, names in {"quasi": quasi, "sensitive": sensitive}.items():
        if names is not None:
            empty = isinstance(names, list | tuple) and not names
            roles[role] = [] if empty else check_names(role, names, attacker.columns)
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
    inferred = [name for name in roles["sensitive"] if set(known or attacker.columns) - {name}]
    attempts: list[Callable[[], Attack]] = [
        *(partial(attacker.linkage, known, exact=exact) for exact in (True, False) if known),
        attacker.singling_out,
        *(partial(attacker.inference, name, known or None) for name in inferred),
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
