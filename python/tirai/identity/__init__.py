"""Finding identifiers, and replacing them: tokens, codes, masks and shifted dates."""

from tirai.identity._folding import are_unusual, folded
from tirai.identity._in_text import KINDS_IN_TEXT, find_identifiers, find_in_parts
from tirai.identity._keys import fingerprint, read_key
from tirai.identity._kinds import KINDS
from tirai.identity._mask import mask
from tirai.identity._profile import MOST, Profile
from tirai.identity._scan import scan
from tirai.identity._shift import placeholders_of, shift_dates, shift_part
from tirai.identity._tokens import Tokens, pseudonymize
from tirai.identity._vault import Vault

__all__ = [
    "KINDS",
    "KINDS_IN_TEXT",
    "MOST",
    "Profile",
    "Tokens",
    "Vault",
    "are_unusual",
    "find_identifiers",
    "find_in_parts",
    "fingerprint",
    "folded",
    "mask",
    "placeholders_of",
    "pseudonymize",
    "read_key",
    "scan",
    "shift_dates",
    "shift_part",
]
