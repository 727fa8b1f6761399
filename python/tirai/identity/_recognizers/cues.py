"""Values that have no telling shape, and are recognized by the words in front of them."""

from tirai.identity._recognizers import check_digits, phones
from tirai.identity._recognizers.check_digits import Confirm
from tirai.identity._recognizers.patterns import DATE, EXTENSION
from tirai.identity._recognizers.recognizer import WEAK, Recognizer, either
from tirai.identity._recognizers.scripts import (
    ARABIC_WORD,
    CAPITALS,
    HAN,
    LETTERS,
    PARTICLE,
    PROPER_NOUN,
)

_MARK = r"[ .:#=_\x22'\n\t\uff1a-]"
_FILLER = (
    "number|num|no|nr|id|me|him|her|them|us|is|was|at|on|ist|lautet|es|é|número|nummer|nomor|saya|"
    "adalah|من|号码|号|是|为"
)
# What may lie between a cue and its value: little, or any few words.
_CLOSE = rf"{_MARK}{{0,5}}(?:(?i:{_FILLER}){_MARK}{{0,5}}){{0,3}}"
_NEAR = rf"(?:[ ,'_?]{{1,2}}[{LETTERS}]+){{0,4}}[,?]?{_MARK}{{1,5}}"
# As in a form, in JSON, or in what a program prints of its values.
_LABELS = r"[\x22']? ?[:=\uff1a]\s{0,2}[\x22']?"


def _cued(
    kind: str, cue: str, lead: str, value: str, score: float, confirm: Confirm | None = None
) -> Recognizer:
    return Recognizer(kind, "", either(f"(?i:{cue}){lead}(?<value>{value})"), score, confirm)


_PHONE = (
    "(?:tele|cell)?phone|tel|telp|call|mobile|cell|fax|whatsapp|telefone?|tel[eé]fono|téléphone|"
    "telepon|celular|móvil|handy|电话|手机|電話|تلفن|موبایل"
)
_NATIONAL_ID = (
    "ssn|social[ _]security|passport|nik|ktp|cpf|nhs|nino|national[ _](?:id|insurance|code)|dni|"
    "nie|nif|aadhaa?r|steuer-?id|(?:steuer-?)?identifikationsnummer|idnr|tax[ _]id|"
    "driv(?:er['\u2019]?s?|ing)[ _]licen[cs]e|身份证|护照|[کك]د ?مل[یي]|شماره مل[یي]"
)
_GROUPED = r"(?:\(\d{1,5}\) ?)?\d(?:[ ./-]?\d)"
# Five digits or more, with a few letters among them.
_CODE = r"[A-Za-z]{0,5}-?\d(?:[ ./-]?\d|[A-Z]{1,3}\d){4,22}(?:-?[A-Z]{1,2})?"
_FULL_NAME = rf"{PROPER_NOUN}(?: (?:[{CAPITALS}]\.? |{PARTICLE} )*{PROPER_NOUN}){{0,2}}"

ANNOUNCED = (
    _cued(
        "phone",
        _PHONE,
        _CLOSE,
        r"(?:\d{7,15}|(?:\d{3}[ ./-]){1,2}\d{4}|(?:\(\d{1,5}\) ?|\d{1,5}[ -])(?:\d ?){5,10}\d)"
        + EXTENSION,
        0.7,
        phones.phone,
    ),
    _cued(
        "national_id",
        _NATIONAL_ID,
        _CLOSE,
        r"[A-Z]{0,2}\d{6,18}[A-Z]?|\d{2,4}(?:[ ./-]\d{2,4}){2,3}",
        0.7,
        check_digits.national_id,
    ),
    _cued("key", "mrn|medical record", _CLOSE, r"[A-Z-]{0,3}\d{4,}", 0.7),
    _cued("device", "imei", _CLOSE, r"\d(?:[ ./-]?\d){13,15}", 0.7, check_digits.luhn),
    Recognizer("name", "", either(rf"(?:Mr|Mrs|Ms|Miss|Dr)\.? (?<value>{_FULL_NAME})"), 0.7),
)

_PERSONAL_NAME = (
    "(?:first|last|full|given|family|middle|maiden|nick|sur|user|customer|patient|contact|display)"
    "[ _-]?name"
)
_NAME_LABEL = f"{_PERSONAL_NAME}|name|nombre|nome|nama|vorname|nachname"
_SECRET = "password|passwd|pwd|passcode|pin|api[ _-]?key"
_OTHER_NUMBER = "(?:number|no|nr|num|id|#)"
SUGGESTED = (
    _cued(
        "national_id",
        f"{_NATIONAL_ID}|licen[cs]e|dl|identity|id[ _](?:card|number)|"
        "personalausweis|reisepass|rg|npwp",
        _NEAR,
        _CODE,
        WEAK,
    ),
    _cued("card", "card|cc|visa|mastercard|amex", _NEAR, r"\d(?:[ -]?\d){11,18}", WEAK),
    _cued("card", "cvv|cvc|ending(?: in| with)?", _CLOSE, r"\d{3,4}", WEAK),
    _cued("account", "account|acct|iban|routing|sort code|konto|rekening", _CLOSE, _CODE, WEAK),
    _cued(
        "key",
        f"(?:patient|member|customer|employee|student|policy|insurance|user)[ _]?{_OTHER_NUMBER}",
        _CLOSE,
        _CODE,
        WEAK,
    ),
    _cued(
        "phone",
        f"{_PHONE}|call(?:ed|ing|s)|dial|ring|text|sms|messages?|reach(?:ed)?|contact|my number|hp",
        _NEAR,
        rf"{_GROUPED}{{6,13}}{EXTENSION}",
        WEAK,
    ),
    _cued("phone", f"{_PHONE}|my number", _CLOSE, rf"{_GROUPED}{{3,13}}{EXTENSION}", WEAK),
    _cued("birth_date", "born|dob|d[.]o[.]b|birth(?:[ _]?date|day)?", _NEAR, DATE.pattern, WEAK),
    _cued(
        "postcode",
        "zip(?:[ _]?code)?|post(?:al)?[ _]?code|plz|cep",
        _CLOSE,
        r"\d[0-9-]{2,8}\d",
        WEAK,
    ),
    _cued(
        "secret",
        _SECRET,
        _LABELS,
        r"[^\s\x22,;]{3,}[^\s\x22,;'}]",
        WEAK,
    ),
    _cued(
        "secret",
        "password|passcode|pin|secret|token",
        f"(?: is |{_LABELS})",
        r"[^\s\x22']*\d[^\s\x22',;.]*",
        WEAK,
    ),
    _cued("name", _NAME_LABEL, rf"(?:{_LABELS}| is |'s )", _FULL_NAME, WEAK),
    _cued("name", "mr|mrs|ms|mx|prof|herr|frau|sra?|mme|bapak|ibu", r"\.? ", _FULL_NAME, WEAK),
    _cued("name", "我叫|姓名|联系人|收件人", f"{_MARK}{{0,2}}", f"{HAN}{{2,3}}", WEAK),
    _cued("name", "آقای|خانم|نام من|اسم من", " ", f"{ARABIC_WORD}(?: {ARABIC_WORD})?", WEAK),
    # In JSON the quotation mark says where the value ends, so it may be in any case or script.
    _cued("name", _PERSONAL_NAME, r"\x22: ?\x22", r"[^\x22\n]{1,60}", WEAK),
    _cued("secret", f"{_SECRET}|secret|token", r"\x22: ?\x22", r"[^\x22\n]{4,}", WEAK),
    _cued("secret", "bearer", " ", r"[A-Za-z0-9._~+/-]{20,}[A-Za-z0-9_=-]", WEAK),
    # A JSON Web Token spells out whose it is.
    Recognizer("secret", "", r"eyJ[A-Za-z0-9_-]+\.eyJ[A-Za-z0-9_-]+(?:\.[A-Za-z0-9_-]+)?", WEAK),
    _cued("coordinate", "lat|latitude|lon|lng|longitude", _LABELS, r"-?\d{1,3}\.\d{3,}", WEAK),
    _cued(
        "address",
        "address|street|addr",
        r"(?:[ _]?(?i:line)?_?\d)?\x22: ?\x22",
        r"[^\x22\n@]* [^\x22\n@]*",
        WEAK,
    ),
    _cued(
        "address",
        "address(?:es)?|(?:lives?|living|resides?|located|situated) (?:at|on)",
        rf"(?:{_LABELS}|(?: is)?:?\s{{1,3}})",
        rf"(?:\d{{1,6}},? ){{1,2}}{PROPER_NOUN}|(?:{PROPER_NOUN} ){{1,3}}\d{{1,4}}",
        WEAK,
    ),
    Recognizer("name", "", r"@[A-Za-z_][A-Za-z0-9_]{2,}", WEAK),
)
