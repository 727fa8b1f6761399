"""`join` of linked tables, with the names and the kinds of join that Polars has."""

from dataclasses import replace

from tirai._base.errors import InvalidValue
from tirai._base.validate import check_choice, listing
from tirai._columns.frames import spare_name
from tirai._dp.rowwise import call, column, filtering, flat_type
from tirai.queries._inputs import Inputs
from tirai.queries._private_rows import PrivateRows
from tirai.queries._relations import Key, Relation, Scan, joined


def join_tables(
    rows: PrivateRows, other: Relation, left: list[str], right: list[str], how: str, suffix: str
) -> Relation:
    """Without any keys, the declared ones are used."""
    check_choice("how", how, ("inner", "left", "semi", "anti"))
    inputs, ours = rows.inputs, rows.relation
    if len(left) != len(right):
        raise InvalidValue("join needs as many names on the left as on the right.")
    for name in right:
        flat_type(name, other.schema)
    on = list(zip(left, right, strict=True)) or _declared_pairs(inputs, ours, other)
    if left or inputs.person is None:
        inputs.require_one_person(ours, other, on)

    spare = spare_name([*ours.schema, *other.schema])
    theirs = other.renamed({spare + name: name for name in other.schema})
    pairs, names = [(a, spare + b) for a, b in on], {name: name for name in ours.schema}
    if how in ("semi", "anti"):
        marked = joined(ours, theirs, pairs, "mark", inputs.person, mark=spare[1:] + "?")
        found = column(spare[1:] + "?", marked.schema)
        return marked.then(filtering([found if how == "semi" else call("Not", found)])).renamed(
            names
        )
    for name in (name for name in other.schema if name not in dict(on).values()):
        if (new := name + suffix if name in ours.schema else name) in names:
            raise InvalidValue(f"The join would make two columns {new!r}. Give another suffix=.")
        names[new] = spare + name
    both = joined(ours, theirs, pairs, "left" if how == "left" else "inner", inputs.person)
    if how == "inner":
        # A key's column stands for the other side's too.
        merged = {a: both.keys.get(a, frozenset()).union(both.keys.get(b, ())) for a, b in pairs}
        both = replace(both, keys={**both.keys, **merged})
    return both.renamed(names)


def _declared_pairs(inputs: Inputs, ours: Relation, theirs: Relation) -> list[tuple[str, str]]:
    """The columns of the keys that both hold. Private rows that share none meet on the person."""

    def holding(relation: Relation, key: Key) -> list[str]:
        return [name for name in relation.schema if key in relation.keys.get(name, ())]

    keys = inputs.private_keys() + ([[inputs.person]] if inputs.person else [])
    if isinstance(theirs.origin, Scan) and not theirs.private and inputs.tables is not None:
        table = theirs.origin.table
        keys = [[(table, name) for name in key] for key in inputs.tables.unique[table]]
    shared = [key for key in keys if all(holding(r, k) for r in (ours, theirs) for k in key)]
    parts = [(holding(ours, part), holding(theirs, part)) for key in shared for part in key]
    if not theirs.private and (len(shared) != 1 or any(len(own) > 1 for own, _ in parts)):
        found = listing(name for own, _ in parts for name in own)
        problem = f"Each of {found} refers" if parts else "No foreign key refers"
        raise InvalidValue(f"{problem} to that table. Give on=, or left_on= and right_on=.")
    return list(dict.fromkeys((own[0], other[0]) for own, other in parts))
