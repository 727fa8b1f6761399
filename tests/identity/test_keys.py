import hmac

import pytest
import tirai


def test_a_key_is_read_from_a_file_or_the_environment(key, tmp_path, monkeypatch):
    (tmp_path / "key").write_text(key.hex().upper() + "\r\n")
    monkeypatch.setenv("THE_KEY", key.hex())
    assert tirai.read_key(file=tmp_path / "key") == tirai.read_key(env="THE_KEY") == key


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no key"),
        (b"c0ffee" * 10, "30 bytes"),
        (b"c0ffee and a long passphrase" * 3, "hexadecimal"),
        (b"c0ffee\xff" * 8, "hexadecimal"),
    ],
)
def test_a_bad_key_is_refused_and_not_shown(tmp_path, content, message):
    (tmp_path / "key").write_bytes(content)
    with pytest.raises(ValueError, match=f"{message}.*tirai key") as caught:
        tirai.read_key(file=tmp_path / "key")
    assert "c0ffee" not in str(caught.value).replace(str(tmp_path), "")


def test_a_key_given_in_place_of_its_source_is_not_shown(key):
    for source in ({"env": key.hex()}, {"file": key.hex()}, {"file": key}):
        with pytest.raises(tirai.TiraiError) as caught:
            tirai.read_key(**source)
        assert key.hex() not in str(caught.value)


def test_exactly_one_source_that_exists_is_needed(tmp_path):
    for source in ({}, {"file": "a", "env": "B"}, {"env": "NO_SUCH_KEY"}, {"file": tmp_path / "k"}):
        with pytest.raises(tirai.TiraiError):
            tirai.read_key(**source)


def test_the_fingerprint_is_as_published(key):
    assert tirai.fingerprint(key) == hmac.digest(key, b"tirai fingerprint v1\0", "sha256")[:8].hex()
