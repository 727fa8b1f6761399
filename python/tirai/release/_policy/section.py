"""What every part of a policy shares: strict types, no unknown key, and paths from its folder."""

from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from tirai._base.validate import listing
from tirai._io.databases.address import address_of, is_database
from tirai._io.folders import is_uri


def _located(given: Any, as_path: ValidatorFunctionWrapHandler, info: ValidationInfo) -> Path | str:
    """A path starts beside the policy. A URI stays text, as a `Path` would merge its slashes."""
    if isinstance(given, str) and is_database(given):
        return address_of(given).within(info.context or "")
    if is_uri(given):
        return str(given)
    if "\0" in str(path := as_path(given)) or not path.parts:
        raise ValueError("this is not the path of a file or folder")
    return Path(info.context or "", path)


def _on_this_machine(place: Path | str) -> Path:
    if isinstance(place, str):
        raise ValueError("this must be on this machine. Only the file of a table may be a URI")
    return place


def _plain_path(given: Any, as_path: ValidatorFunctionWrapHandler, info: ValidationInfo) -> Path:
    """A ledger is a SQLite file too, and may have the ending of a database."""
    place = Path(given) if isinstance(given, str) and not is_uri(given) else given
    return _on_this_machine(_located(place, as_path, info))


def _folder_or_database(place: Path | str) -> Path | str:
    return str(place) if is_database(place) else _on_this_machine(place)


if TYPE_CHECKING:
    FileOrUri = Path | str
    FolderOrDatabase = Path | str
    File = Path
else:
    FileOrUri = Annotated[Path, Field(strict=False), WrapValidator(_located)]
    File = Annotated[Path, Field(strict=False), WrapValidator(_plain_path)]
    FolderOrDatabase = Annotated[FileOrUri, AfterValidator(_folder_or_database)]
Count = Annotated[int, Field(ge=1)]
Share = Annotated[float, Field(ge=0, le=1)]
# It becomes a file's name, on any system.
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_-]{0,99}$")]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _knows_every_key(cls, given: Any) -> Any:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in given if isinstance(given, dict) else ():
            if key not in known:
                close = get_close_matches(str(key), known, n=1)
                hint = f"Did you mean {close[0]!r}?" if close else f"Use {listing(known, 20)}."
                raise ValueError(f"there is no key {key!r}. {hint}")
        return given

    def given(self, *names: str) -> dict[str, Any]:
        """Those of `names` that are set. The function that they go to has the defaults."""
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}


_SPOKEN = {
    "missing": "this key is required",
    "model_type": "this must be a table, such as { key = value }",
    "string_pattern_mismatch": "a name may only have letters, digits, _ and -",
}


def complaints(error: ValidationError) -> str:
    """Says where each fault is. It never quotes a value, which could be a misplaced secret."""
    lines: dict[str, None] = {}
    for fault in error.errors():
        where = ".".join(str(part) for part in fault["loc"] if "[" not in str(part))
        what = _SPOKEN.get(fault["type"], fault["msg"].removeprefix("Value error, "))
        what = what.replace("Input should", "this must")
        lines[f"{where}: {what}" if where else what] = None
    return " ".join(line if line.endswith((".", "?")) else f"{line}." for line in lines)
