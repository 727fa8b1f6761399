"""Finding identifiers, and replacing them: tokens, codes, masks and shifted dates."""

from tirai.identity._operators.keys import fingerprint, read_key
from tirai.identity._operators.mask import mask
from tirai.identity._operators.shift import placeholders_of, shift_dates, shift_part
from tirai.identity._operators.tokens import Tokens, pseudonymize
from tirai.identity._operators.vault import Vault
from tirai.identity._recognizers.folding import are_unusual, folded
from tirai.identity._recognizers.search import KINDS_IN_TEXT, find_identifiers, find_in_parts
from tirai.identity._scan.kinds import KINDS
from tirai.identity._scan.profile import MOST, Profile
from tirai.identity._scan.roles import scan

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
