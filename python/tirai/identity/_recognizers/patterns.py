"""How identifiers are written, as regular expressions in Polars' dialect."""

from collections.abc import Callable
from dataclasses import dataclass

import polars as pl

from tirai.identity._recognizers.checksums import CARD, CPF, IBAN, IMEI, Checksummed, luhn

# A match begins and ends at a word's edge, and not inside a decimal or dotted number.
_BEFORE = r"(?:^|[^0-9A-Za-z.]|(?:^|[^0-9])\.)"
_AFTER = r"(?:$|[^0-9A-Za-z.]|\.(?:$|[^0-9]))"


@dataclass(frozen=True)
class PatternRecognizer:
    kind: str
    plural: str
    pattern: str
    # What a cell must also pass to be filled by it.
    check: Callable[[pl.Series], pl.Series] | None = None

    def fills(self, text: pl.Series) -> pl.Series:
        """Whether each cell is one such value and nothing else."""
        matches = text.str.contains(f"^(?:{self.pattern})$")
        if self.check and matches.any():
            matches = matches.scatter(matches.arg_true(), self.check(text.filter(matches)))
        return matches

    def occurs(self, text: pl.Series) -> pl.Series:
        """Whether each cell holds such a value anywhere."""
        return text.str.contains(anywhere(self.pattern))


Sought = PatternRecognizer | Checksummed


def anywhere(pattern: str) -> str:
    return f"{_BEFORE}(?:{pattern}){_AFTER}"


def _shape(
    kind: str,
    plural: str,
    *forms: str,
    check: Callable[[pl.Series], pl.Series] | None = None,
) -> PatternRecognizer:
    # ASCII digits keep the automaton small.
    return PatternRecognizer(
        kind, plural, "(?:" + "|".join(forms).replace(r"\d", "[0-9]") + ")", check
    )


_OCTET = r"(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
_HEX = "[0-9a-fA-F]"
_YEAR, _MONTH, _DAY = r"(?:1[89]|2[01])\d\d", r"(?:0[1-9]|1[0-2])", r"(?:0[1-9]|[12]\d|3[01])"
_MONTH_NAME = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]{0,6}\.?"
_LETTERS = r"A-Za-z\u00c0-\u024f"
_WORD = rf"[A-Z0-9][{_LETTERS}0-9'.-]*"
_STREET = (
    "Street|St|Avenue|Ave|Road|Rd|Boulevard|Blvd|Lane|Ln|Drive|Dr|Court|Ct|Way|Place|Pl|Terrace|"
    "Close|Crescent|Highway|Hwy|Parkway|Pkwy|Square|Circle|Trail|Alley"
)

EMAIL = _shape(
    "email",
    "e-mail addresses",
    r"[^\s@,;:<>()\[\]]+@(?:[^\x00-\x2c./:-@\[-`{-\x7f]+\.)+[A-Za-z]{2,}",
)
UUID = _shape("key", "UUIDs", rf"\{{?{_HEX}{{8}}(?:-{_HEX}{{4}}){{3}}-{_HEX}{{12}}\}}?")
URL = _shape("url", "web addresses", r"(?i:(?:https?|ftp)://|www\.)[^\s.]\S*")
IP = _shape(
    "ip",
    "IP addresses",
    rf"(?:::ffff:)?(?:{_OCTET}\.){{3}}{_OCTET}(?:[/:]\d{{1,5}})?",
    rf"{_HEX}{{3,4}}(?::{_HEX}{{1,4}}){{7}}",
    rf"(?:[23]{_HEX}|[fF][c-eC-E]){_HEX}{{2}}(?::{_HEX}{{1,4}})*::(?:{_HEX}{{1,4}}:?)*",
)
PHONE = _shape(
    "phone",
    "phone numbers",
    r"\+[1-9](?:[ ()-]{0,2}\d){8,14}(?: ?x\d+)?",
    r"(?:(?:\+|00)?1[ .-]?)?(?:\(\d{3}\) ?|\d{3}[ .-])\d{3}[ .-]\d{4}(?: ?x\d+)?",
    r"(?:\(0[1-9]\d{0,3}\) ?|0[1-9]\d{0,3}[ -])\d{3,4}[ -]?\d{3,4}",
    r"0[1-9](?:[ .-]\d\d){4}",
    r"\+[1-9]\d{0,2}(?:\.\d{1,4}){1,4}\.\d{2,4}\.\d{2,4}",
    r"(?:\+[1-9]\d{0,2}[ /]?[1-9]\d{1,4}|0[1-9]\d{1,3}) ?/ ?\d{3,4}[ /-]?\d{3,4}",
    r"(?:\+?1[ /])?\d{3}/\d{3}[/-]\d{4}|\d{3}_\d{3}_\d{4}",
    r"\(\d\d\) ?\d{4,5}-\d{4}",
)
DATE = _shape(
    "date",
    "dates",
    rf"{_YEAR}[-/.]\d\d?[-/.]\d\d?(?:T[0-9:.]+Z?)?",
    rf"[0-3]?\d[-/.][0-3]?\d[-/.]{_YEAR}",
    r"[0-3]?\d/[0-3]?\d/\d\d",
    rf"[0-3]?\d(?:st|nd|rd|th)?[ -]?{_MONTH_NAME}[ ,-]{{0,2}}(?:{_YEAR}|\d\d)",
    rf"{_MONTH_NAME} [0-3]?\d(?:st|nd|rd|th)?,? {_YEAR}",
)
_FULL_MONTH = (
    "(?:Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?|"
    r"Sep(?:t|tember)?|Oct(?:ober)?|Nov(?:ember)?|Dec(?:ember)?)\.?"
)
PART_OF_DATE = _shape(
    "date",
    "months or days",
    rf"(?i:{_FULL_MONTH})[ ,-]{{0,2}}{_YEAR}|{_YEAR}[ -](?i:{_FULL_MONTH})",
    rf"{_FULL_MONTH} [0-3]?\d(?:st|nd|rd|th)?|[0-3]?\d(?:st|nd|rd|th)?(?: of | |-){_FULL_MONTH}",
    rf"{_MONTH}/(?:19|20)\d\d",
    rf"{_YEAR}[ -]?(?:Q[1-4]|W[0-5]\d)|Q[1-4][ /-]?{_YEAR}",
)
STREET = _shape(
    "address",
    "street addresses",
    rf"\d{{1,6}}[A-Za-z]?,? (?:{_WORD} ){{1,3}}(?:{_STREET}|{_STREET.upper()})",
    rf"(?:Jl\.?|Jalan|Rua|Avenida|Calle) (?:[{_LETTERS}.]+,? ){{1,5}}(?:No\.? ?)?\d{{1,5}}",
    r"\d{1,4},? (?:[Rr]ue|avenue|boulevard|chemin) (?:d[eu']|[A-Z])\S*",
    rf"[A-Z][{_LETTERS}-]+(?:[sS]tra(?:ß|ss)e|[sS]tr\.|weg|gasse|platz|straat|laan) \d{{1,4}}",
    r"(?i:p\.? ?o\.? box) \d+",
)

# Distinctive enough to be recognized anywhere: as a whole cell, or inside a sentence.
DISTINCTIVE: tuple[Sought, ...] = (
    EMAIL,
    URL,
    IP,
    CARD,
    IBAN,
    _shape(
        "national_id",
        "US Social Security numbers",
        *(rf"\d{{3}}{mark}\d\d{mark}\d{{4}}" for mark in ("-", " ", r"\.", "/", "_")),
    ),
    CPF,
    _shape(
        "national_id",
        "UK National Insurance numbers",
        *(rf"[A-CEGHJ-PR-TW-Z]{{2}}(?:{mark}?\d\d){{3}}{mark}?[A-D]" for mark in (" ", "-", r"\.")),
    ),
    PHONE,
    _shape("device", "MAC addresses", rf"(?:{_HEX}{{2}}[:-]){{5}}{_HEX}{{2}}"),
    IMEI,
    _shape("coordinate", "coordinates", r"-?\d\d?\.\d{4,}(?:, ?| )-?1?\d?\d\.\d{4,}"),
    STREET,
)

# Recognized inside a sentence by the word in front.
_LEAD = r"(?i:[ .:#=_-]{0,3}(?:(?:number|no|me|him|her|them|is|at|on)[ .:#]{1,3}){0,2})"
ANNOUNCED = (
    _shape(
        "phone",
        "phone numbers",
        rf"(?i:(?:tele)?phone|tel|telp|call|mobile|cell|fax|whatsapp){_LEAD}"
        r"(?:\d{7,15}|(?:\d{3}[ ./-]){1,2}\d{4})",
    ),
    _shape(
        "national_id",
        "national ID numbers",
        rf"(?i:ssn|social security|passport|nik|cpf|nhs){_LEAD}"
        r"(?:[A-Z]{0,2}\d{6,18}[A-Z]?|\d{3}[ ./-]\d{2,3}[ ./-]\d{3,4})",
    ),
    _shape("key", "record numbers", rf"(?i:mrn|medical record){_LEAD}[A-Z-]{{0,3}}\d{{4,}}"),
    _shape("device", "IMEIs", rf"(?i:imei){_LEAD}\d(?:[ ./-]?\d){{13,15}}"),
    _shape("name", "names with a title", rf"(?:Mr|Mrs|Ms|Miss|Dr)\.? [A-Z][{_LETTERS}]+"),
)

# Telling only when they fill most cells of a column.
FILLING = (
    UUID,
    _shape(
        "hash",
        "hashes",
        rf"(?:0x|\\x)?(?:{'|'.join(f'{_HEX}{{{n}}}' for n in (32, 40, 56, 64, 96, 128))})",
        r"[A-Za-z0-9+/_-]{22}==|[A-Za-z0-9+/_-]{27}=|[A-Za-z0-9+/_-]{43}=|[A-Za-z0-9+/_-]{86}==",
    ),
    _shape("secret", "password hashes", r"\$(?:2[abxy]|argon2i?d?|[156]|scrypt)\$\S{20,}"),
    _shape(CARD.kind, CARD.plural, r"[1-6]\d{15}", check=luhn),
    _shape(IMEI.kind, IMEI.plural, r"(?:01|35|86|99)\d{13}", check=luhn),
    _shape(
        "national_id",
        "national ID numbers",
        rf"[1-8]\d{{5}}{_YEAR}{_MONTH}{_DAY}\d{{3}}[0-9Xx]",  # China
        rf"[1-9]\d{{5}}[0-7]\d{_MONTH}\d{{6}}",  # Indonesia
        r"(?:\d{8}|[XYZ]\d{7})-?[A-HJ-NP-TV-Z]",  # Spain
        r"[A-Z]{6}\d\d[A-EHLMPRST]\d\d[A-Z]\d{3}[A-Z]",  # Italy
        r"[A-Z]{5}\d{4}[A-Z]",  # India
    ),
    _shape("device", "browser signatures", r"(?:Mozilla|Opera)/\d.*"),
    _shape("coordinate", "coordinates", r"(?:POINT ?)?[(\[]-?\d+\.\d{3,},? ?-?\d+\.\d{3,}[)\]]"),
    _shape(
        "postcode",
        "postcodes",
        r"\d{5}-\d{3,4}",
        r"[A-Z]{1,2}\d[A-Z0-9]? ?\d[A-Z]{2}",
        r"[A-Z]\d[A-Z] ?\d[A-Z]\d",
        r"[1-9]\d{3} [A-Z]{2}",
    ),
)

COMPACT_DATE = _shape("date", "dates", rf"{_YEAR}{_MONTH}{_DAY}")
