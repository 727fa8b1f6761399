"""Compares a wheel and an sdist with the committed files: contents.py CLONE WHEEL SDIST."""

import re
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

clone, wheel, sdist = sys.argv[1:]
committed = set(subprocess.check_output(["git", "-C", clone, "ls-files"], text=True).splitlines())
with zipfile.ZipFile(wheel) as archive:
    in_wheel = {name: archive.read(name) for name in archive.namelist()}
with tarfile.open(sdist) as archive:
    in_sdist = {file.name.split("/", 1)[1]: archive.extractfile(file).read() for file in archive}

wanted = {name for name in committed if not re.match(r"\.[^/]*/|benches/peers/", name)}
assert not (odd := in_sdist.keys() ^ (wanted | {"PKG-INFO"})), f"sdist: {odd}"
assert {"Cargo.lock", "LICENSE", "python/tirai/py.typed", "python/tirai/_core.pyi"} <= wanted

metadata = {name for name in in_wheel if ".dist-info/" in name}
wanted = {name.removeprefix("python/") for name in committed if name.startswith("python/")}
assert not (odd := (in_wheel.keys() - metadata) ^ (wanted | {"tirai/_core.abi3.so"})), f"{odd}"
assert any(name.endswith("/licenses/LICENSE") for name in metadata)

# Metadata may name only the addresses that the README and the licence do, and crates.io's index.
address = re.compile(rb"\w+://[^\s\"')>]*")
known = {b"https://github.com/rust-lang/crates.io-index"}
known.update(address.findall(in_sdist["README.md"] + in_sdist["LICENSE"]))
texts = {name: in_wheel[name] for name in metadata}
texts |= {name: in_sdist[name] for name in ("PKG-INFO", "Cargo.lock", "Cargo.toml")}
for name, text in texts.items():
    assert not (odd := set(address.findall(text)) - known), f"{name} names {odd}"
    for place in (clone, Path.home(), sys.prefix):
        assert f"{place}/".encode() not in text, f"{name} names {place}"

print(f"The wheel's {len(in_wheel)} files and the sdist's {len(in_sdist)} are as they should be.")
