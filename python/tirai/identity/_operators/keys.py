"""The user's secret key: reading it, naming it, and deriving one key for each use of it."""

import hmac
import os
import re
from typing import Literal

from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.files import FilePath, read_text

_LEAST_BYTES = 32
_MAKE_ONE = "Make one with: tirai key"

Purpose = Literal["token", "shift", "vault", "fingerprint", "fake"]


def read_key(*, file: FilePath | None = None, env: str | None = None) -> bytes:
    """Reads a key, written as 64 or more hexadecimal digits, from a file or a variable.

    Args:
        file: The path of a file that holds the key, as `tirai key -o` writes it.
        env: The name of an environment variable that holds it. Give this or `file`.

    Returns:
        The key's bytes.

    Raises:
        InvalidValue: There is no key, or it is too short or not hexadecimal.
        FileError: The file cannot be read.

    Examples:
        >>> from pathlib import Path
        >>> written = Path("tirai.key").write_text("5f" * 32)
        >>> len(tirai.read_key(file="tirai.key"))
        32
    """
    place = env if file is None else file
    if not isinstance(place, str | os.PathLike) or None not in (file, env):
        raise InvalidType("Give either file=, a path, or env=, an environment variable's name.")
    # The errors below quote `place`.
    if re.fullmatch(r"\s*[0-9a-fA-F]{32,}\s*", os.fspath(place)):
        raise InvalidValue("That looks like a key itself. Name the file or variable that holds it.")
    source = f"The file {file}" if env is None else f"The environment variable {env}"
    try:
        key = bytes.fromhex(read_text(place) if env is None else os.environ.get(env, ""))
    except ValueError:
        raise InvalidValue(f"{source} does not hold a key in hexadecimal. {_MAKE_ONE}") from None
    if len(key) < _LEAST_BYTES:
        held = f"a key of {len(key)} bytes, and {_LEAST_BYTES} are needed" if key else "no key"
        raise InvalidValue(f"{source} holds {held}. {_MAKE_ONE}")
    return key


def fingerprint(key: bytes) -> str:
    """Sixteen hexadecimal digits that tell keys apart. Those of a random key can be published.

    Args:
        key: The key, as `read_key` gives it.

    Returns:
        The text that a policy has as `fingerprint` under `[key]`.

    Raises:
        InvalidValue: The key has fewer than 32 bytes.

    Examples:
        >>> tirai.fingerprint(bytes(range(32)))
        'e2603c9d02569f78'
    """
    return derive(key, "fingerprint")[:8].hex()


def derive(key: bytes, purpose: Purpose, domain: str = "") -> bytes:
    """A key for one purpose and domain, which tells nothing of the others.

    No purpose holds a zero byte, so no two pairs give one message. Promised for good.
    """
    if not isinstance(key, bytes | bytearray):
        raise InvalidType(
            f"key must be bytes, not {type(key).__name__}. Read it with tirai.read_key."
        )
    if len(key) < _LEAST_BYTES:
        raise InvalidValue(
            f"key must have at least {_LEAST_BYTES} random bytes, not {len(key)}. "
            "Make one with secrets.token_bytes(32)."
        )
    return hmac.digest(key, f"tirai {purpose} v1\0{domain}".encode(), "sha256")


def require_domain(domain: object) -> str:
    if not isinstance(domain, str):
        raise InvalidType(f"domain must be a string, not {type(domain).__name__}.")
    if not domain or not domain.isprintable():
        raise InvalidValue("domain must name what the IDs are for, such as 'patient'.")
    return domain
