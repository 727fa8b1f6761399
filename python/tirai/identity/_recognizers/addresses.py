"""Postal addresses. A pattern finds a street, a flat or a postcode, and the rest is taken in."""

from functools import cache

import polars as pl

from tirai import _core
from tirai.identity._recognizers.recognizer import SURE, WEAK, Recognizer, either
from tirai.identity._recognizers.scripts import (
    ARABIC_WORD,
    CAPITALS,
    HAN,
    LETTERS,
    PARTICLE,
    PROPER_NOUN,
)
from tirai.identity._recognizers.spans import clipped, for_core, places


def _any(words: str) -> str:
    return f"(?:{'|'.join(words.replace('.', '[.]').split())})"


_WORD = rf"[A-Z0-9][{LETTERS}0-9'.-]*"
_SUFFIX = (
    "Street St Avenue Ave Road Rd Boulevard Blvd Lane Ln Drive Dr Court Ct Way Place Pl Terrace "
    "Close Crescent Highway Hwy Parkway Pkwy Square Circle Trail Alley"
)
STREET = Recognizer(
    "address",
    "street addresses",
    either(
        rf"\d{{1,6}}[A-Za-z]?,? (?:{_WORD} ){{1,3}}{_any(f'{_SUFFIX} {_SUFFIX.upper()}')}",
        rf"(?:Jl\.?|Jalan|Rua|Avenida|Calle) (?:[{LETTERS}.]+,? ){{1,5}}(?:No\.? ?)?\d{{1,5}}",
        r"\d{1,4},? (?:[Rr]ue|avenue|boulevard|chemin) (?:d[eu']|[A-Z])[^\s,.;:\x22]*",
        rf"[A-Z][{LETTERS}-]+(?:[sS]tra(?:ß|ss)e|[sS]tr\.|weg|gasse|platz|straat|laan) \d{{1,4}}",
        r"(?i:p\.? ?o\.? box) \d+",
    ),
)

# The other suffixes that the US and UK posts know. Most are common words, so they need a number.
_RARER_SUFFIX = _any(
    "Bend Branch Bridge Brook Burg Bypass Camp Canyon Cape Causeway Center Centre Chase Cliff Club "
    "Common Corner Course Cove Creek Crest Crossing Crossroad Curve Dale Dam Divide Estate "
    "Esplanade Expressway Extension Fall Ferry Field Flat Ford Forest Forge Fork Fort Freeway "
    "Garden Gate Gateway Glen Green Grove Harbor Haven Height Hill Hollow Inlet Island Isle "
    "Junction Key Knoll Lake Land Landing Light Loaf Lock Lodge Loop Mall Manor Meadow Mew Mill "
    "Mission Motorway Mount Mountain Neck Orchard Oval Overpass Parade Park Pass Passage Path Pike "
    "Pine Plain Plaza Point Port Prairie Quay Radial Ramp Ranch Rapid Rest Ridge Rise River Route "
    "Row Run Shoal Shore Skyway Spring Spur Station Stream Summit Throughway Trace Track "
    "Trafficway Tunnel Turnpike Underpass Union Valley Via Viaduct View Village Ville Vista Walk "
    f"Wall Well Wharf Wynd {_SUFFIX}"
)
# Words for a street that come before its name, after it, and at the end of its one word.
_BEFORE_NAME = _any(
    "rue avenue av. avda. avenida boulevard bd chemin allée impasse quai route via viale vicolo "
    "corso piazza piazzale strada calle c/ carrer carretera camino paseo plaza ronda rambla rua r. "
    "travessa praça largo alameda estrada rodovia quadra ul. ulica al. aleja pl. plac os. náměstí "
    "nám. jl. jln. jalan gang gg. bulevardul str. ул. улица проспект οδός λεωφόρος"
)
_AFTER_NAME = _any(
    "straße strasse str. weg gasse platz allee ring vei vej gate gata väg terrasse u. utca út útja "
    "tér körút krt. rkp. ulica cesta trg mnt tee põik sokak sk. caddesi cad. marg nagar"
)
_ENDING = _any(
    "straße strasse str. weg gasse platz allee ring damm ufer straat laan plein gracht kade dreef "
    "singel steeg gatan gata gaten vägen väg gränd vej vejen gade stræde vænget veien vegen vei "
    "bakken stien katu tie kuja polku braut vegur stræti"
)
_UNIT = "(?i:apt|apartment|suite|ste|unit|flat|studio|piso|puerta|apto|appt|wohnung|blok|rt|rw)"
_NUMBER = r"\d{1,6}[A-Za-z]?(?:[/-]\d{1,4}[A-Za-z]?)?"
_NAME = rf"(?:{PROPER_NOUN}|[{CAPITALS}]\.|\d{{1,3}}(?:st|nd|rd|th))"
_ANY_WORD = rf"[{LETTERS}][{LETTERS}'.-]*"
_STATE = (
    "A[AEKLPRZ]|C[AOT]|D[CE]|FL|GA|HI|I[ADLN]|K[SY]|LA|M[ADEINOST]|N[CDEHJMVY]|O[HKR]|P[AR]|RI|"
    "S[CD]|T[NX]|UT|V[AT]|W[AIVY]"
)

PARTS_OF_ADDRESSES = (
    Recognizer(
        "address",
        "street addresses",
        either(
            rf"{_NUMBER},? (?:{_NAME} ){{1,3}}{_RARER_SUFFIX}s?",
            rf"\d{{1,6}} (?:[{LETTERS}0-9]+ ){{1,2}}(?i:street|st|avenue|ave|road|rd|lane|blvd)",
            rf"{_NAME} (?:[Ss]treet|Avenue|Road|Boulevard|Lane|Ave|Rd|Blvd)",
            rf"(?i:{_BEFORE_NAME}) (?:(?:{PARTICLE} |[dl]')*{_NAME},? ){{1,4}}"
            rf"(?:N[or]\.? ?)?{_NUMBER}",
            rf"{_NUMBER},? (?i:{_BEFORE_NAME}) (?:{PARTICLE} |[dl]')*{_NAME}",
            rf"(?:Rue|Rua|Calle|Avenida|Viale|Piazza|Jalan|Jl\.|ul\.) (?:{PARTICLE} )*{_NAME}",
            rf"(?:{_NAME}[ -]){{1,2}}(?i:{_AFTER_NAME}) {_NUMBER}",
            rf"[{CAPITALS}][{LETTERS}-]{{2,}}{_ENDING} {_NUMBER}",
            rf"[{LETTERS}]{{3,}}(?:straße|strasse|straat|gatan|vägen|veien|katu) {_NUMBER}",
            rf"{_UNIT}\.? #?{_NUMBER}",
            r"(?i:postbox|postfach|postbus|postboks|apartado|caixa postal|psc|box) \d{2,}",
            rf"(?:US(?:S|NS|NV|CGC) {PROPER_NOUN}\s+)?[ADFadf][Pp][Oo] [Aa][AEPaep] \d{{5}}",
            rf"(?i:corner|intersection|junction) of (?:{_NUMBER} )*{_NAME}",
            rf"(?:{PROPER_NOUN} )?{PROPER_NOUN},? (?:{_STATE}) \d{{5}}(?:-\d{{4}})?",
            rf"(?:{HAN}{{2}}[省市区县]){{0,3}}{HAN}{{2,4}}[路街道巷弄]\d{{1,5}}[号號]"
            r"(?:\d{1,5}(?:号楼|单元|[室栋楼]))*",
            rf"(?:خیابان|خيابان|کوچه|بلوار|میدان|شارع) {ARABIC_WORD}|پلاک \d+",
        ),
        WEAK,
    ),
    Recognizer(
        "postcode",
        "postcodes",
        either(r"[A-Z]{1,2}\d[A-Z0-9]? \d[ABD-HJLNP-UW-Z]{2}", r"[A-Z]\d[A-Z] \d[A-Z]\d"),
        WEAK,
    ),
)

# A quoted e-mail has ">" at the start of each line.
_GAP = r"(?:[ ,]{1,3}| - |[ ,\r]{0,2}\n[ ,>\r\n]{0,5})"
_BREAK = r"(?:, ?|[ ,\r]{0,2}\n[ ,>\r\n]{0,5})"
_PART = (
    rf"(?:(?:{_UNIT}|N[or]|St|Mt|Ft)\.? ?#?{_NUMBER}|(?:St|Mt|Ft)\. {PROPER_NOUN}|#?{_NUMBER}"
    rf"|[A-Z]{{1,2}}\d[A-Z0-9]? ?\d[A-Z][A-Z0-9]|(?:{PARTICLE} |upon |am |an )*{PROPER_NOUN}"
    rf"|\({PROPER_NOUN}(?: {PROPER_NOUN})?\))"
)
# Words in small letters are a town only if a postcode follows.
_TOWN = rf"(?:{_BREAK}{_ANY_WORD}(?: {_ANY_WORD})?){{1,3}}{_GAP}\d{{4,6}}"
# A word that goes on with one of these is a heading, or the start of something else.
_EDGE = rf"[^{LETTERS}0-9:@/'\u2019-]"
# A line that ends in a house number, and may begin with a postcode or another number.
_LINE = rf"(?:{_NUMBER},? ){{0,2}}(?:{PROPER_NOUN} (?:{PARTICLE} )?){{1,4}}{_NUMBER}\.?{_GAP}"
_HOUSE = rf"[^{LETTERS}0-9.,:/$#-](?:(?:{_NUMBER},? ){{1,2}}|{_LINE})"
_CROSSING = rf" (?:and|&) (?:{_NUMBER} )*{PROPER_NOUN}"
_REST = (
    rf"(?:\.?{_GAP}{_UNIT}\.? ?#?{_NUMBER}|{_TOWN}|{_GAP}{_PART}"
    rf"|{_CROSSING} {_RARER_SUFFIX}s?){{1,12}}{_EDGE}"
)
_LONG_NUMBER = 12


@cache
def _reach(before: str, after: str) -> _core.Reach:
    return _core.Reach(either(before), either(after))


def widened(text: pl.Series, spans: pl.DataFrame, before: str, after: str) -> pl.DataFrame:
    """Takes in what two patterns match beside each span, but for their outermost character."""
    if spans.is_empty():
        return spans
    _, start, end, _ = _reach(before, after).widen(for_core(text), places(spans))
    return spans.with_columns(start=start, end=end)


def numbered(text: pl.Series, entities: pl.DataFrame) -> pl.DataFrame:
    """The model's entities that a house number or a postcode makes an address.

    Streets are named after people, so a person's name is one if it has numbers on both sides.
    """
    # A year is no house number.
    number = r"(?:\d{1,3}[A-Za-z]?|1[0-8]\d\d|2[1-9]\d\d|[03-9]\d{3}|\d{5,6})"
    before = rf"[^{LETTERS}0-9.,:/$#-]{number},? (?:{PROPER_NOUN} )?"
    entities = entities.filter(pl.col("score") >= SURE)
    wider = widened(text, entities, before, rf"(?: {PROPER_NOUN})?\.? {number}[^{LETTERS}0-9:/%-]")
    left, right = wider["start"] < entities["start"], wider["end"] > entities["end"]
    is_address = (left & right) | ((left | right) & (entities["kind"] != "name"))
    return wider.filter(is_address).with_columns(kind=pl.lit("address", pl.Categorical()))


def whole_addresses(text: pl.Series, parts: pl.DataFrame, spans: pl.DataFrame) -> pl.DataFrame:
    """The digits of a long number among `spans` are no house number or postcode."""
    is_number = pl.col("kind").is_in(["phone", "national_id", "card", "account"])
    numbers = spans.filter(is_number, pl.col("end") - pl.col("start") >= _LONG_NUMBER)
    return clipped(text, widened(text, parts, _HOUSE, _REST), numbers)
