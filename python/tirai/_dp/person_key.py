"""Stops a job that would protect rows where the table says whose each row is."""

import re
from collections.abc import Callable, Mapping

import polars as pl

from tirai._base.errors import InvalidValue
from tirai._base.validate import listing
from tirai._base.wording import worded
from tirai._columns.headings import KEY, PEOPLE, STAFF, read_heading, words

_KEYS = KEY | words("code cd codigo kode hash token pseudonym guid sk fk oid")
# Of `num_patients` and `no_children`, the first word announces a count.
_KEYS_IN_FRONT = words("id uuid fk cod code codigo kode numero nomor")
# These say what sort of key it is, or tell two copies apart: `user_pseudo_id`, `patient_id_x`.
_QUALIFIERS = words(
    "unique uniq pseudo anon anonymous anonymized anonymised hashed masked encrypted external ext "
    "internal global master source src study local legacy old new orig original raw x y left right "
    "str int de del do"
)
# These are a person's key with no other word, where `student` or `member` is as often a label.
_ALONE = words(
    "person patient customer client user employee participant respondent subscriber uid pid "
    "paciente cliente usuario kunde pasien pelanggan"
)
# These are one whatever stands before them: `hospital_mrn`.
_TERMS = words(
    "mrn empi usubjid subjid ptid seqn nhsno nhsnumber personalnummer personalnr medicalrecordid "
    "medicalrecordno medicalrecordnum medicalrecordnumber"
)
# In a study, the subject is the person.
_BEFORE_KEY = PEOPLE | words("subject child")
_JOINED = frozenset(
    joined
    for person in _BEFORE_KEY
    if len(person) > 2
    for joined in (f"id{person}", *(person + key for key in _KEYS))
)
# Chinese, Japanese and Korean put no space between words, and Russian bends their endings.
_OTHER_SCRIPTS = re.compile(
    r"(用户|客户|患者|病人|会员|员工|顧客|会員|社員|ユーザー|고객|환자|회원|사용자)[ _]?"
    r"(id|编号|号|番号|번호)$|^(id|код|номер)[ _](пациент|клиент|пользовател|сотрудник)"
)


def is_person_key(name: str) -> bool:
    """Whether a column is named like a person's key: `patient_id` or `userID`, but not `id`."""
    heading = read_heading(name)
    if heading.heads & _TERMS or _OTHER_SCRIPTS.search(name.casefold()):
        return True
    found = [word for word in heading.words if word not in _QUALIFIERS]
    # `number_of_patient_ids` is a count, and `class_of_worker_code` a category.
    if not found or ("of" in found and found[0] != "id"):
        return False
    if found[-1] in _JOINED:
        return True
    if len(found) == 1:
        is_count = name.casefold().rstrip().endswith("s")  # A column of `patients` counts them.
        return found == heading.words and found[0] in _ALONE and not is_count
    if len(found) == 2 and found[0] in _KEYS_IN_FRONT and found[1] in _BEFORE_KEY:
        return True
    *before, key = found
    while len(before) > 1 and before[-1] in ("id", "key", "of"):
        before.pop()
    if before == ["id"] and key in _BEFORE_KEY:
        return True
    # A contact number is a telephone's.
    is_phone = before[-1] == "contact" and key not in ("id", "key")
    is_person = before[-1] in _BEFORE_KEY or before[-1].removesuffix("s") in _BEFORE_KEY
    return is_person and key in _KEYS and not is_phone


def person_keys(schema: Mapping[str, pl.DataType]) -> list[str]:
    """The columns whose name and type are those of a person's key. No cell is read."""
    return [
        name
        for name, dtype in schema.items()
        if not (dtype in (pl.Boolean, pl.Null) or dtype.is_temporal() or dtype.is_nested())
        and is_person_key(name)
    ]


def require_unit(
    schema: Mapping[str, pl.DataType],
    person: str | None,
    unit: str | None,
    repeats: Callable[[str], bool] = lambda _: True,
) -> None:
    """Refuses to protect single rows of a table with a person's key, unless `unit` is "row".

    Under differential privacy no cell may decide whether a call raises, so the name alone does.
    Elsewhere, `repeats` says whether some value of a column is in several rows.
    """
    if unit not in (None, "row"):
        raise InvalidValue(f'unit can only be "row", not {unit!r}. For people, give person=.')
    if unit and person is not None:
        raise InvalidValue('person= and unit="row" contradict each other. Give only one.')
    if unit is None and person is None and (keys := list(filter(repeats, person_keys(schema)))):
        # A doctor's key may be the one that repeats, in a table whose people are the patients.
        others = (n for n in keys + person_keys(schema) if STAFF.isdisjoint(read_heading(n).words))
        likeliest = next(others, keys[0])
        cure = "To protect people, {}. If you do mean to protect single rows, {}."
        flags = cure.format(f"give person={likeliest!r} (--person)", 'give unit="row" (--unit row)')
        in_policy = cure.format(f'add person = "{likeliest}"', 'add unit = "row"')
        raise InvalidValue(
            f"The table has a column that is named like a person's key ({listing(keys)}), so one "
            f"person may have many rows. {worded(python=flags, command=flags, policy=in_policy)}"
        )
