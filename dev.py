"""Builds tirai into .venv and runs one job. Needs only Python and Rust.

python3 dev.py demo       risk, noise, synthesis and a whole release, on made-up patients
python3 dev.py quick      the linters and the tests that are not slow: run it on each commit
python3 dev.py test       all the Rust and Python tests
python3 dev.py lint       rustfmt, clippy, ruff, mypy and the rules of imports
python3 dev.py platforms  PyTorch, Flower, Spark, ARM and the ways to install; needs micromamba
python3 dev.py docs       the manual as a site, in target/manual/site; a broken link fails
python3 dev.py examples   runs the manual's examples, and writes what they print into its pages
python3 dev.py bench      the benchmarks

Further arguments go to pytest, or to .ci/platforms.py.
"""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
PYTHON = str(ROOT / ".venv" / ("Scripts/python.exe" if os.name == "nt" else "bin/python"))
PYTEST = [PYTHON, "-m", "pytest", *sys.argv[2:]]
IN_PARALLEL = [*PYTEST, "--numprocesses=logical", "--dist=loadfile"]
RUST_TESTS = ["cargo", "test", "--locked", "--lib"]
LINTERS = [
    ["cargo", "fmt", "--check"],
    ["cargo", "clippy", "--locked", "--all-targets", "--all-features", "--", "-Dwarnings"],
    [PYTHON, "-m", "ruff", "check"],
    [PYTHON, "-m", "ruff", "format", "--check"],
    [PYTHON, "-m", "mypy"],
    [str(Path(PYTHON).with_name("lint-imports")), "--no-cache"],
]

# For each job: the extras that it needs, and its commands.
JOBS = {
    "demo": (
        "",
        [
            [PYTHON, "examples/demo.py"],
            [PYTHON, "examples/release/make_export.py"],
            [PYTHON, "-m", "tirai", "release", "examples/release/policy.toml"],
        ],
    ),
    "quick": ("[test,lint]", [*LINTERS, RUST_TESTS, [*IN_PARALLEL, "-m", "not slow"]]),
    "test": ("[test]", [RUST_TESTS, IN_PARALLEL]),
    "lint": ("[lint]", LINTERS),
    "platforms": ("", [[PYTHON, ".ci/platforms.py", *sys.argv[2:]]]),
    "docs": ("[docs]", [[PYTHON, ".ci/manual.py"]]),
    "examples": ("[test]", [[*PYTEST, "tests/docs/test_examples.py", "--refresh"]]),
    "bench": ("[bench]", [[*PYTEST, "benches"]]),
}


def main() -> int | str:
    if len(sys.argv) < 2 or sys.argv[1] not in JOBS:
        return str(__doc__)
    if sys.hexversion < 0x030B0000:
        return "tirai needs Python 3.11 or later."
    if shutil.which("cargo") is None:
        return "tirai is built with Rust, and cargo was not found. See https://rustup.rs."
    if not Path(PYTHON).exists():
        venv.create(ROOT / ".venv", with_pip=True)
    extras, commands = JOBS[sys.argv[1]]
    if sys.argv[1] in ("test", "bench") and sys.platform == "linux":
        # Where it cannot be installed, its tests are skipped.
        subprocess.call(["bash", ".ci/postgres"], cwd=ROOT)
    print("Building tirai. The first time takes a few minutes.", flush=True)
    for command in [
        [PYTHON, "-m", "pip", "install", "--quiet", "--editable", f".{extras}"],
        *commands,
    ]:
        if code := subprocess.call(command, cwd=ROOT, env=os.environ | {"PYO3_PYTHON": PYTHON}):
            return code
    return 0


if __name__ == "__main__":
    sys.exit(main())
