import hmac
import io
import os
import re
import shutil
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path

import polars as pl
import pytest
import tirai
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from scipy.stats import chisquare
from tirai.identity._operators.vault import draw_codes

FIXTURE = Path(__file__).with_name("vault-1.bin")
FIXTURE_ROWS = [("7", "P-411"), ("Zoë", "P-436")]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "people.vault"


@pytest.fixture
def vault(path, key):
    return tirai.Vault(path, key=key)


def codes(vault, ids, domain="patient", **options):
    out = vault.pseudonymize(pl.DataFrame({"id": ids}), "id", domain=domain, **options)
    return out["id"].to_list()


def decrypted(path, key):
    """By the published format, with another library."""
    content = path.read_bytes()
    header, sealed = content[:42], content[42:]
    cipher = AESGCM(hmac.digest(key, b"tirai vault v1\0", "sha256"))
    return cipher.decrypt(header[-12:], sealed, header)


def test_codes_are_short_distinct_and_stay_as_people_come_and_go(vault, path, key):
    first = codes(vault, range(100))
    assert all(re.fullmatch(r"P-\d{3}", code) for code in first)
    later = codes(tirai.Vault(path, key=key), [str(id) for id in range(50, 2000)])
    assert later[:50] == first[50:]
    assert len({*first, *later}) == 2000
    assert codes(vault, [3, None, 3]) == [first[3], None, first[3]]
    assert codes(vault, ["", "3"]) == [None, first[3]]


def test_columns_of_one_call_share_their_codes(vault):
    frame = pl.DataFrame({"from": [1, 2], "n": [5, 6], "to": ["2", "3"]})
    out = vault.pseudonymize(frame, ["from", "to"], domain="d", prefix="C", digits=9)
    assert out["from"][1] == out["to"][0] != out["to"][1]
    assert out["n"].equals(frame["n"])
    assert out["to"].str.contains(r"^C\d{9}$").all()


def test_codes_owe_nothing_to_the_key_the_id_or_the_order(vault, tmp_path, key):
    first = codes(vault, range(100))
    assert first != sorted(first)
    assert first != codes(vault, range(100), "other")
    assert first != codes(tirai.Vault(tmp_path / "second", key=key), range(100))


def test_every_free_code_is_equally_likely():
    drawn = Counter(draw_codes(1, pl.Series(["P3"]), "P", 1).item() for _ in range(300))
    assert set(drawn) == {f"P{digit}" for digit in range(10)} - {"P3"}
    assert chisquare(list(drawn.values())).pvalue > 1e-8


def test_erasing_removes_one_person_for_good_and_retires_the_code(vault, path, key):
    gone, kept = codes(vault, ["zelda-fitz", "kept"], digits=1)
    assert vault.lookup(gone, domain="patient") == "zelda-fitz"
    assert b"zelda-fitz" in decrypted(path, key)
    assert vault.erase("zelda-fitz", domain="patient") == gone
    assert b"zelda-fitz" not in decrypted(path, key)
    assert vault.erase("zelda-fitz", domain="patient") is None
    assert vault.lookup(gone, domain="patient") is None
    assert vault.mapping(domain="patient").rows() == [("kept", kept)]
    assert (None, gone) in pl.read_parquet(decrypted(path, key)).select("id", "code").rows()
    assert codes(vault, ["zelda-fitz"]) != [gone]


def test_erasing_keeps_to_its_domain_and_refuses_a_misspelt_one(vault):
    (patient,), (order,) = codes(vault, ["7"]), codes(vault, [7], "order")
    with pytest.raises(ValueError, match="no domain 'patients'"):
        vault.erase(7, domain="patients")
    assert vault.erase(7, domain="patient") == patient
    assert vault.lookup(order, domain="order") == "7"


def test_the_file_is_private_and_shows_no_id(vault, path, key):
    (code,) = codes(vault, ["zelda-fitz"])
    assert not any(x in path.read_bytes() for x in (b"zelda", b"patient", code.encode(), key))
    assert os.name != "posix" or path.stat().st_mode & 0o077 == 0
    assert pl.read_parquet(io.BytesIO(decrypted(path, key))).rows() == [
        ("patient", "zelda-fitz", code)
    ]


def test_the_first_format_still_opens(key):
    vault = tirai.Vault(FIXTURE, key=key)
    assert vault.mapping(domain="patient").rows() == FIXTURE_ROWS


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda b: b.replace(b"vault 1", b"vault 2", 1), "Upgrade tirai"),
        (lambda b: b[:35] + bytes([b[35] ^ 1]) + b[36:], "damaged"),
        (lambda b: b[:99] + bytes([b[99] ^ 1]) + b[100:], "damaged"),
        (lambda b: b[:-1], "damaged"),
        (lambda b: b[:42], "damaged"),
        (lambda _: b"", "not a tirai vault"),
        (lambda _: b"id,name\n", "not a tirai vault"),
    ],
)
def test_a_file_that_is_not_a_sound_vault_is_refused_and_left_alone(path, key, damage, message):
    content = damage(FIXTURE.read_bytes())
    path.write_bytes(content)
    with pytest.raises(ValueError, match=message):
        codes(tirai.Vault(path, key=key), ["new"])
    assert path.read_bytes() == content


def test_another_key_is_refused_by_its_fingerprint(key):
    with pytest.raises(ValueError, match=tirai.fingerprint(key)):
        tirai.Vault(FIXTURE, key=key[::-1])


def test_a_mistyped_path_is_an_error_and_leaves_nothing(vault, tmp_path, key):
    for call in (lambda: vault.erase(7, domain="d"), lambda: vault.lookup("P-1", domain="d")):
        with pytest.raises(OSError, match="no vault"):
            call()
    with pytest.raises(tirai.TiraiError, match="Cannot write"):
        codes(tirai.Vault(tmp_path / "no" / "v", key=key), [1])
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("prefix", ["", "=A", "-", "P1", "Q-", None])
def test_a_prefix_that_is_unsafe_or_new_is_refused(vault, prefix):
    codes(vault, [1])
    with pytest.raises(ValueError, match="prefix"):
        codes(vault, [2], prefix=prefix)


def test_a_dry_run_is_consistent_and_writes_nothing(path, key):
    shutil.copy(FIXTURE, path)
    vault = tirai.Vault(path, key=key, dry_run=True)
    id, code = FIXTURE_ROWS[0]
    assert codes(vault, ["new", id]) == [*codes(vault, ["new"]), code]
    assert list(path.parent.iterdir()) == [path]
    assert path.read_bytes() == FIXTURE.read_bytes()


def test_writers_at_once_agree_and_lose_nobody(vault, path, key):
    def write(start):
        ids = [str(id) for id in range(start, start + 30)]
        return set(zip(ids, codes(tirai.Vault(path, key=key), ids), strict=True))

    with ThreadPoolExecutor(6) as pool:
        given = set().union(*pool.map(write, range(0, 120, 10)))
    assert given == set(vault.mapping(domain="patient").rows())
    assert len(given) == len({code for _, code in given}) == 140


@pytest.mark.parametrize("id", [Decimal("NaN"), Decimal("1" * 50), "zelda\ud800"], ids=ascii)
def test_erasing_what_no_column_can_hold_is_refused(vault, id):
    codes(vault, [1])
    with pytest.raises(tirai.TiraiError, match="No column can hold"):
        vault.erase(id, domain="patient")


@pytest.mark.parametrize("erased", [1, 2])
def test_a_writer_that_dies_loses_nothing_and_blocks_nobody(vault, path, erased):
    before = codes(vault, [1])
    dies = (
        "import os, sys, polars as pl, tirai; os.fsync = lambda _: os._exit(9); "
        "vault = tirai.Vault(sys.argv[1], key=bytes(range(32))); "
        "vault.pseudonymize(pl.DataFrame({'id': [2]}), 'id', domain='patient')"
    )
    assert subprocess.run([sys.executable, "-c", dies, path], check=False).returncode == 9
    assert vault.mapping(domain="patient").rows() == [("1", *before)]
    assert list(path.parent.glob("*.draft"))
    vault.erase(erased, domain="patient")
    assert not list(path.parent.glob("*.draft"))
