"""Fakes are promised for good. If a test here fails, undo the change: do not update the values."""

import hashlib
import hmac

import polars as pl
import pytest
from faker.providers.person.en_US import Provider
from tirai.identity import FAKE_KINDS, Fakes

KEY = bytes(range(32))
WORD = 2**64
VALUES = pl.Series(
    [
        *(
            "Ann Lee",
            "张伟",
            "a" * 8,
            "b" * 9,
            "c" * 24,
            "d" * 25,
            "ana@mail.test",
            "2a00:1450::8a",
        ),
        *("7", "-300", "65535", "123456789012", "00123", "ORD-000123", "00:1A:2B:3C:4D:5E"),
        *("+1 415 867 5309", "415-867-5309", "123-45-6789", "4111 1111 1111 1111", "94103"),
        "123e4567-e89b-42d3-a456-426614174000",
    ]
)
GOLDEN = {
    "en_US": "3dfbcf96c4ee2690",
    "en_GB": "117a5e20375ef8d0",
    "en_IN": "89baa215a80701cb",
    "de_DE": "521381f087082e2c",
    "es_ES": "c0a110e5ff5655f5",
    "fr_FR": "44676594e67bd44a",
    "it_IT": "56b76bf25f6ca5b1",
    "nl_NL": "9878b7d576029446",
    "pl_PL": "af5f675c1e3c13e5",
    "pt_BR": "b8a96b65f058d36c",
    "id_ID": "a80d02cce29cdb02",
    "zh_CN": "b11732f131d0bf3c",
    "ja_JP": "8681b25868733652",
    "fa_IR": "945c816f0025b76d",
}


def digest_of(locale):
    made = [
        Fakes(kind, key=KEY, domain="staging", locale=locale, distinct=distinct)(VALUES)
        for kind in FAKE_KINDS[:18]
        for distinct in (False, True)
    ]
    made.append(Fakes("email", key=KEY, domain="staging", locale=locale, max_length=30)(VALUES))
    return hashlib.sha256("\n".join(pl.concat(made)).encode()).hexdigest()[:16]


@pytest.mark.parametrize("locale", GOLDEN)
def test_every_kind_gives_the_fakes_that_it_gave_at_first(locale):
    assert digest_of(locale) == GOLDEN[locale]


def cipher(kind, use):
    ciphers = pytest.importorskip("cryptography.hazmat.primitives.ciphers")
    own = hmac.digest(KEY, f"tirai fake v1\0{kind}\0staging".encode(), "sha256")
    aes = ciphers.algorithms.AES(hmac.digest(own, use, "sha256"))
    encrypt = ciphers.Cipher(aes, ciphers.modes.ECB()).encryptor().update
    return lambda block: int.from_bytes(encrypt(block), "little")


def draws(seed):
    def turned(word, bits):
        return (word << bits | word >> 64 - bits) % WORD

    high, low = divmod(seed, WORD)
    while True:
        yield (turned((low + high) % WORD, 17) + low) % WORD
        high ^= low
        low, high = turned(low, 49) ^ high ^ (high << 21) % WORD, turned(high, 28)


def test_a_name_is_made_as_the_reference_says():
    encrypt = cipher("name", b"seed")
    found = Fakes("name", key=KEY, domain="staging")(VALUES)
    for value, name in zip(VALUES, found, strict=True):
        message, seed = len(value.encode()).to_bytes(8, "little") + value.encode(), 0
        for start in range(0, len(message), 16):
            block = int.from_bytes(message[start : start + 16], "little")
            seed = encrypt((seed ^ block).to_bytes(16, "little"))
        lists = sorted(Provider.first_names), sorted(Provider.last_names)
        picks = zip(lists, draws(seed), strict=False)
        assert name == " ".join(words[word * len(words) // WORD] for words, word in picks)


def test_small_keys_are_shuffled_as_the_reference_says():
    encrypt, (low, high) = cipher("key", b"shuffle"), (255, 999)
    order = list(range(high - low))
    for place in range(1, len(order)):
        word = encrypt(len(order).to_bytes(8) + place.to_bytes(8)) % WORD
        other = word * place // WORD
        order[place], order[other] = order[other], order[place]
    found = Fakes("key", key=KEY, domain="staging")(pl.int_range(low, high, eager=True))
    assert found.to_list() == [low + each if each else high for each in order]
