"""What the name of a table or of a key says that it is about: `order_items`, `cust_no`."""

from enum import IntEnum

from tirai._columns.headings import KEY, NAME, PEOPLE, RELATIONS, STAFF, THING, read_heading, words

KEY_WORDS = KEY | words("code cd sk fk")
# Each row of such a table is something that happened, often to a person.
EVENTS = words(
    "visit encounter admission appointment stay episode claim order invoice payment purchase sale "
    "transaction txn transfer receipt shipment return booking reservation trip ride session event "
    "log call message ticket review rating response result observation prescription sample line "
    "loan enrollment enrolment shift row record entry note request"
)
# A table of these is a catalogue, unless its columns show otherwise.
THINGS = (THING - words("event test file field column table")) | words(
    "article good part drug medicine ward unit room department dept division office site location "
    "country state region city code icd lookup tag genre publisher manufacturer shipper carrier "
    "payer insurer specialty speciality league school subject lesson tier tariff coupon promotion "
    "discount role reason method language route station airport film album track menu dish "
    "medication vaccine diagnosis procedure treatment"
)
# These head the words that describe a thing.
LABELS = NAME | words("title description label")
HOUSEHOLDS = words("household hh family")
# These could be anyone, so such a key may refer to the only table of people, whatever its name.
ANYONE = words("user usr person people individual login")
_NOISE = words("tbl table dim fact stg raw data dataset export dump list master all copy csv final")
_IRREGULAR = {"people": "person", "children": "child", "diagnoses": "diagnosis"}


class Rank(IntEnum):
    """How likely a kind of people is to be the one that an export is about."""

    NOBODY = 0
    STAFF = 1
    UNNAMED = 2
    USERS = 3
    SUBJECTS = 4


def singular(word: str) -> str:
    if word in _IRREGULAR or word.endswith(("ss", "us", "is")) or len(word) < 4:
        return _IRREGULAR.get(word, word)
    if word.endswith("ies") and word != "movies":
        return word[:-3] + "y"
    return word[:-2] if word.endswith(("sses", "uses", "ches", "xes")) else word.removesuffix("s")


def stem(name: str) -> tuple[str, ...]:
    """The words of a name, in the singular and without those that only say "key" or "table"."""
    # Reading a heading can leave the ending of a plural behind as a word.
    idle = _NOISE | KEY_WORDS | {"es"}
    found = [singular(word) for word in read_heading(name).words if word not in idle]
    # A letter beside a word is a prefix or a suffix: `c_custkey`, `user_id_x`.
    return tuple([word for word in found if len(word) > 1] or found)


def noun(name: str) -> str:
    """What the rest of a name qualifies: `item` in `order_items`. A bare `id` has none."""
    return "".join(stem(name)[-1:])


def is_named_as_key(name: str) -> bool:
    """`order_no` and `id_client`, but not `number_of_orders` or `num_items`."""
    found = read_heading(name).words
    return bool(found) and (found[-1] in KEY_WORDS or found[0] in ("id", "fk"))


def rank(word: str) -> Rank:
    if word in STAFF | HOUSEHOLDS | RELATIONS or word in ("provider", "agent", "contact"):
        return Rank.STAFF
    if word in ANYONE:
        return Rank.USERS
    return Rank.SUBJECTS if word in PEOPLE else Rank.NOBODY


def abbreviates(short: str, word: str) -> bool:
    """`cust` for `customer`. A word abbreviates itself."""
    return bool(short) and (short == word or (len(short) > 2 and word.startswith(short)))


def can_play(role: str, people: str) -> bool:
    """A buyer can be a user and a doctor one of the staff, but a doctor is not a patient."""
    if people in HOUSEHOLDS or role in HOUSEHOLDS or not rank(people):
        return False
    # Whoever did something, as in `approved_by`, is taken for one of the staff.
    ours = Rank.STAFF if role == "by" else rank(role)
    return bool(ours) and (people in ANYONE or (ours == Rank.STAFF) == (rank(people) == Rank.STAFF))
