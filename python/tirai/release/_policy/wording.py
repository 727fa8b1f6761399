"""What a policy says of who and what is included, in plain words."""

from collections.abc import Iterable

from tirai.release._policy.model import Policy


def names(items: Iterable[str]) -> str:
    *others, last = items
    return f"{', '.join(others)} and {last}" if others else last


def selection(policy: Policy) -> list[str]:
    """The sentences on who and what is included."""
    sentences = []
    if policy.consent:
        sentences.append(
            f"Only people whose latest consent record grants the purpose '{policy.purpose}' are "
            "included. A withdrawal wins, and no record means no."
        )
    if dated := [name for name, table in policy.tables.items() if table.retention]:
        sentences.append(
            f"Rows of {names(dated)} that are past their retention period are left out."
        )
    tied: list[str] = []
    for name, table in policy.tables.items():
        if table.person or any(parent in tied for _, parent, _ in table.references()):
            tied.append(name)
    if len(tied) > 1:
        is_all = len(tied) == sum(table.personal for table in policy.tables.values())
        sentences.append(
            "Whoever was dropped from one table was dropped from all."
            if is_all
            else f"Whoever was dropped from one of {names(tied)} was dropped from all of these."
        )
    return sentences
