"""`tirai scan`"""

import json
import os
import re
from dataclasses import asdict
from pathlib import Path

import click
import polars as pl

import tirai
from tirai._errors import InvalidValue
from tirai._files import replacing
from tirai.cli._tables import EXISTING, NEW, Reader, check_outputs, reads_tables


@click.command()
@reads_tables
@click.argument("more", nargs=-1, type=EXISTING)
@click.option("-o", "--output", type=NEW, help="Write a starter policy for tirai release.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def scan(
    file: Path, more: tuple[Path, ...], reader: Reader, output: Path | None, as_json: bool
) -> None:
    """Suggest the role of each column of FILE, and of MORE files that are linked to it."""
    from tirai.release._starter import Scanned, starter

    files = [file, *more]
    check_outputs(files, output)
    if output and output.exists():
        raise InvalidValue(f"{output} exists, and may have been reviewed. Write to a new file.")
    plain = asdict(Reader())
    options = {name: value for name, value in asdict(reader).items() if value != plain[name]}
    tables: dict[str, Scanned] = {}
    for path in files:
        name = re.sub(r"[^A-Za-z0-9_]+", "_", path.stem)[:90] or "table"
        name += f"_{len(tables) + 1}" * (name in tables)
        frame, start = reader.read(path), (output.parent if output else Path()).resolve()
        place = Path(os.path.relpath(path.parent.resolve() / path.name, start)).as_posix()
        tables[name] = Scanned(place, options, frame, tirai.identity.scan(frame))
    if output:
        with replacing(output) as draft:
            draft.write_text(starter(tables), "utf-8")
    if as_json:
        found = (table.scan.with_columns(table=pl.lit(name)) for name, table in tables.items())
        click.echo(json.dumps(pl.concat(found).to_dicts()))
        return
    for path, table in zip(files, tables.values(), strict=True):
        click.echo(f"{path}: {table.frame.height:,} rows\n{_lines(table.scan)}\n")
    click.echo(
        f"Wrote {output}. Review it, then try: tirai release {output} --dry-run"
        if output
        else "These are guesses. To turn them into a starter policy, add -o policy.toml."
    )


def _lines(found: pl.DataFrame) -> str:
    width = min(max(map(len, found["column"]), default=0), 30)
    rows = found.select("column", "role", "reason").iter_rows()
    return "\n".join(f"  {name:<{width}}  {role:<10}  {reason}" for name, role, reason in rows)
