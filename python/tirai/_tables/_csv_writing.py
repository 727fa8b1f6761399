"""Writes CSV and TSV."""

from pathlib import Path

from tirai._parts import Parts


def write(parts: Parts, path: Path) -> None:
    with path.open("wb") as file:
        for number, part in enumerate(parts):
            part.write_csv(file, separator=separator_of(path), include_header=number == 0)


def separator_of(path: Path) -> str:
    return "\t" if path.suffix.lower() == ".tsv" else ","
