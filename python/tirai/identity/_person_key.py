"""Stops a job that would protect rows where the table says whose each row is."""

from collections.abc import Callable, Mapping

import polars as pl

from tirai._arguments import listing
from tirai._errors import InvalidValue
from tirai.identity._headings import KEY, PERSON, read_heading, words

# A household is no person, a parent is as often a row's, and the rest name roles of things too.
_PEOPLE = (PERSON - words("household parent child subject agent ssid")) | words(
    "people individual indiv indv player athlete pupil learner worker resident citizen inmate "
    "borrower claimant policyholder insured enrollee shopper rider reviewer viewer volunteer "
    "candidate mbr bene subj usr pers persona personne pessoa utilisateur benutzer nutzer klant "
    "gebruiker utente paziente empleado aluno alumno estudiante siswa mahasiswa nasabah pengguna "
    "anggota pegawai"
)
_KEYS = KEY | words("code cd codigo kode hash token pseudonym sk fk")
# These are a person's key with no other word, where `student` or `member` is as often a label.
_ALONE = words(
    "person patient customer client user employee participant respondent subscriber mrn uid pid "
    "usubjid subjid paciente cliente usuario kunde pasien pelanggan"
)
# In a study, the subject is the person.
_BEFORE_KEY = _PEOPLE | words("subject child")
_JOINED = frozenset(person + key for person in _BEFORE_KEY for key in _KEYS if len(person) > 2)


def is_person_key(name: str) -> bool:
    """Whether a column is named like a person's key: `patient_id` or `userID`, but not `id`."""
    found = read_heading(name).words
    if found[-3:] in (["medical", "record", key] for key in _KEYS):
        return True
    if len(found) == 1:
        return found[0] in _ALONE or found[0] in _JOINED
    if len(found) < 2:
        return False
    key_first = found[0] in ("id", "fk", "cod", "codigo", "kode") and found[-1] in _BEFORE_KEY
    return key_first or found[-1] in _JOINED or (found[-2] in _BEFORE_KEY and found[-1] in _KEYS)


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
        raise InvalidValue(
            f"The table has a column that is named like a person's key ({listing(keys)}), so one "
            f"person may have many rows. To protect people, give person={keys[0]!r} (--person). "
            'If you do mean to protect single rows, give unit="row" (--unit row).'
        )
