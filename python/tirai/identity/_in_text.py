from tirai.identity import KINDS_IN_TEXT as _KINDS  # noqa: F401
