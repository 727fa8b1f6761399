"""How identifiers are written, as regular expressions in the dialect of Polars and of the core."""

from collections.abc import Iterable
from typing import Any

import polars as pl

from tirai.identity._recognizers import check_digits, phones
from tirai.identity._recognizers.addresses import STREET
from tirai.identity._recognizers.check_digits import valid_as
from tirai.identity._recognizers.recognizer import CARD, CPF, IBAN, IMEI, WEAK, Recognizer, either
from tirai.identity._recognizers.scripts import LETTERS


def _shape(kind: str, plural: str, *forms: str, **scoring: Any) -> Recognizer:
    return Recognizer(kind, plural, either(*forms), **scoring)


_OCTET = r"(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
_HEX = "[0-9a-fA-F]"
_YEAR, _MONTH, _DAY = r"(?:1[89]|2[01])\d\d", r"(?:0[1-9]|1[0-2])", r"(?:0[1-9]|[12]\d|3[01])"
_MONTH_NAME = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]{0,6}\.?"
EXTENSION = r"(?: ?(?i:x|ext\.? ?)\d{1,6})?"

# Scripts without spaces run up to an address, so they count only if it has no other letter.
_MAILBOX = rf"[{LETTERS}0-9_+%-][{LETTERS}0-9_+%.'&-]*"
_ODD_MAILBOX = rf"[^\s@,;:<>()\[\]{LETTERS}0-9]"
EMAIL = _shape(
    "email",
    "e-mail addresses",
    rf"(?:{_MAILBOX}[*!#$/=?^`{{|}}~\x22]*|{_ODD_MAILBOX}{{1,8}})"
    r"(?:@|%40)(?:[^\x00-\x2c./:-@\[-`{-\x7f]+\.)+(?:[A-Za-z]{2,}|[\u0400-\u04ff]{2,}|中国)",
    score=0.9,
)
UUID = _shape("key", "UUIDs", rf"\{{?{_HEX}{{8}}(?:-{_HEX}{{4}}){{3}}-{_HEX}{{12}}\}}?")
_NOT_IN_URL = r"\s\x22<>\u2018-\u201f\u3000-\u303f\uff00-\uffef"
URL = _shape(
    "url",
    "web addresses",
    rf"(?i:(?:https?|ftp)://|www\.)[^{_NOT_IN_URL}.]"
    rf"(?:[^{_NOT_IN_URL}]*[^{_NOT_IN_URL}.,;:!?')\]}}\u060c\u3040-\u9fff])?",
    score=0.9,
)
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
    rf"(?:\+|%2[Bb])[1-9](?:[ ()-]{{0,2}}\d){{8,14}}{EXTENSION}",
    r"(?:(?:\+|00)?1[ .-]?)?(?:\(\d{3}\) ?|\d{3}[ .-])\d{3}[ .-]\d{4}" + EXTENSION,
    r"(?:\(0[1-9]\d{0,3}\) ?|0[1-9]\d{0,3}[ -])\d{3,4}[ -]?\d{3,4}",
    r"0[1-9](?:[ .-]\d\d){4}",
    r"\+[1-9]\d{0,2}(?:\.\d{1,4}){1,4}\.\d{2,4}\.\d{2,4}",
    r"(?:\+[1-9]\d{0,2}[ /]?[1-9]\d{1,4}|0[1-9]\d{1,3}) ?/ ?\d{3,4}[ /-]?\d{3,4}",
    r"(?:\+?1[ /])?\d{3}/\d{3}[/-]\d{4}|\d{3}_\d{3}_\d{4}",
    r"\(\d\d\) ?\d{4,5}-\d{4}",
    confirm=phones.phone,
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

# Distinctive enough to be recognized anywhere: as a whole cell, or inside a sentence.
DISTINCTIVE: tuple[Recognizer, ...] = (
    EMAIL,
    URL,
    IP,
    CARD,
    IBAN,
    _shape(
        "national_id",
        "US Social Security numbers",
        *(rf"\d{{3}}{mark}\d\d{mark}\d{{4}}" for mark in ("-", " ", r"\.", "/", "_")),
        confirm=valid_as("us.ssn"),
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

_IDS, _PHONES = "national ID numbers", "phone numbers"
_CHINESE_ID = rf"[1-8]\d{{5}}{_YEAR}{_MONTH}{_DAY}\d{{3}}[0-9Xx]"
_INDONESIAN_ID = rf"[1-9]\d{{5}}[0-7]\d{_MONTH}\d{{6}}"
_ITALIAN_ID = r"[A-Z]{6}\d\d[A-EHLMPRST]\d\d[A-Z]\d{3}[A-Z]"
_AREA_CODE = r"(?:\d ?)?\(\d[0-9 -]{0,5}\) ?"

# Distinctive once a library has confirmed them.
CONFIRMABLE = (
    *(
        _shape("national_id", _IDS, form, score=WEAK, confirm=check_digits.national_id)
        for form in (
            _CHINESE_ID,
            r"(?:\d{8}|\d\d\.\d{3}\.\d{3}|[XYZ]-?\d{7})-?[A-HJ-NP-TV-Z]",  # Spain
            r"[A-Z]{3}[ABCFGHJLPT][A-Z]\d{4}[A-Z]",  # India's PAN
            r"\d{3}-\d{6}-\d",  # Iran
        )
    ),
    _shape("national_id", _IDS, _ITALIAN_ID, score=WEAK, confirm=valid_as("it.codicefiscale")),
    _shape(
        "national_id",
        _IDS,
        r"[2-9]\d{3} \d{4} \d{4}|[2-9]\d{3}-\d{4}-\d{4}",  # India's Aadhaar
        r"[1-9]\d \d{3} \d{3} \d{3}",  # Germany
        score=0,
        confirm=check_digits.national_id,
        role="digits",
    ),
    _shape(
        "phone",
        _PHONES,
        r"(?:\+[1-9]|00[1-9]\d{0,2} )(?:[ ().-]{0,2}\d){6,14}",
        score=0,
        confirm=phones.international,
    ),
    _shape(
        "phone",
        _PHONES,
        rf"(?:{_AREA_CODE}|(?:\d{{1,4}}-)?\d+ )\d+(?:[ -]\d+)*",
        score=0,
        confirm=phones.distinctive,
        confirmed=0.7,
        role="digits",
    ),
)


def weak_numbers(regions: Iterable[str] | None) -> tuple[Recognizer, ...]:
    """Digits that are valid as an ID or a phone number, as some of any long numbers are."""
    weak: dict[str, Any] = {"score": 0, "confirmed": WEAK}
    unbroken = r"0[1-9]\d{7,11}|1[3-9]\d{9}|[2-9]\d{9}" if regions is None else r"\d(?:[ .-]?\d)+"
    dialled = phones.dialled_in(phones.REGIONS if regions is None else regions)

    def nhs(values: pl.Series) -> pl.Series:
        """Phone numbers are ruled out first, which takes a hundredth of the time."""
        rows = (~dialled(values)).arg_true()
        valid = rows.filter(valid_as("gb.nhs")(values.gather(rows)))
        return pl.int_range(len(values), eager=True).is_in(valid.implode())

    return (
        _shape("national_id", _IDS, r"[4-7]\d{9}", confirm=nhs, role="digits", **weak),
        _shape("national_id", _IDS, _INDONESIAN_ID, confirm=check_digits.indonesian, **weak),
        # Germany's pension insurance, and the UK's driving licence.
        _shape("national_id", _IDS, rf"\d\d ?{_DAY}{_MONTH}\d\d ?[A-Z] ?\d{{3}}", score=WEAK),
        _shape("national_id", _IDS, r"[A-Z][A-Z9]{4}\d{6}[A-Z][A-Z9]\d[A-Z]{2}", score=WEAK),
        _shape(
            "national_id",
            _IDS,
            r"\d{10,12}",
            confirm=check_digits.national_id,
            role="digits",
            **weak,
        ),
        _shape(
            "phone",
            _PHONES,
            rf"(?:{_AREA_CODE}|\d+[ .-])\d+(?:[ .-]\d+)*",
            confirm=phones.national,
            role="digits",
            **weak,
        ),
        # No amount begins with a zero, so these need no confirming.
        _shape("phone", _PHONES, r"0\d{1,4}(?:[ -]\d{2,4}){3,4}", score=WEAK, role="digits"),
        _shape("phone", _PHONES, unbroken, confirm=dialled, role="digits", **weak),
    )


# What is no identifier, and keeps some patterns from matching inside it.
HARMLESS = (
    # Parts of a UUID can be all digits, and then look like a phone.
    Recognizer("", "UUIDs", UUID.pattern, role="mask"),
    _shape(
        "",
        "dates, amounts and references",
        rf"{_YEAR}[-/.]\d\d?[-/.]\d\d?|[0-3]?\d[-/.][0-3]?\d[-/.](?:{_YEAR}|\d\d)",
        r"(?:19|20)\d\d[ -](?:19|20)\d\d|\d{5}-\d{4,5}|\d+[03]0-\d+[03]0",
        r"(?:[$€£¥₹]|USD|EUR|GBP|Rp\.?) ?\d[0-9 .]*",
        r"[1-9]\d{0,2}(?:[ .]\d{3})+ ?(?:[$€£]|USD|EUR|kr|zł|km|kg)",
        r"[1-9]\d{0,2}(?:\.\d{3})+|\d+\.\d+|[1-9]\d{0,2}(?: \d{3})* 000",
        r"(?i:order|invoice|ticket|ref|reference|sku|isbn|tracking|version|build|batch|lot)"
        r"[ _]?(?i:no|number|id)?[ .:#=\x22]{1,4}\d[0-9-]*",
        # A time in seconds, as JSON holds it.
        r"\x22: ?1[3-9]\d{8}",
        role="decoy",
    ),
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
    _shape(CARD.kind, CARD.plural, r"[1-6]\d{15}", score=0, confirm=check_digits.luhn),
    _shape(IMEI.kind, IMEI.plural, r"(?:01|35|86|99)\d{13}", score=0, confirm=check_digits.luhn),
    _shape(
        "national_id",
        "national ID numbers",
        _CHINESE_ID,
        _INDONESIAN_ID,
        r"(?:\d{8}|[XYZ]\d{7})-?[A-HJ-NP-TV-Z]",  # Spain
        _ITALIAN_ID,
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
