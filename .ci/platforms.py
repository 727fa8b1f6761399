"""Runs the checks that need environments of their own, and records what each has passed on.

    python3 dev.py platforms [--changed] [NAME ...]

With --changed, a check is skipped if its files are as they were when it last passed. That is
recorded in .ci/passed.json, which is committed.
"""

import hashlib
import json
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PASSED = ROOT / ".ci/passed.json"
# Each is a script in this folder, and has the files whose change calls for it.
CHECKS = {
    "deep-learning": [
        "pyproject.toml",
        "python/tirai/_dp",
        "python/tirai/learn",
        "tests/learn/test_federated.py",
        "tests/learn/test_noisy_sums.py",
        "tests/learn/test_torch*",
        "docs/how-to/deep-learning.md",
        "examples/federated",
        "examples/fine_tune.py",
    ],
    "spark": ["pyproject.toml", "examples/spark.py", "tests/test_spark.py", "docs/how-to/spark.md"],
    "arm": ["Cargo.*", "src"],
    "install": ["Cargo.*", "pyproject.toml", ".ci/contents.py", ".ci/main_job.py"],
}


def digest(name: str) -> str:
    listing = ["git", "ls-files", "-z", "--", f".ci/{name}", *CHECKS[name]]
    found = hashlib.sha256()
    for file in sorted(filter(None, subprocess.check_output(listing, cwd=ROOT).split(b"\0"))):
        found.update(file + hashlib.sha256((ROOT / file.decode()).read_bytes()).digest())
    return found.hexdigest()[:16]


def main(arguments: list[str]) -> int | str:
    names = [each for each in arguments if each != "--changed"] or list(CHECKS)
    if unknown := set(names) - set(CHECKS):
        return f"There is no check {min(unknown)!r}. Choose among {', '.join(CHECKS)}."
    passed = json.loads(PASSED.read_text())
    for name in names:
        files, start = digest(name), time.monotonic()
        if "--changed" in arguments and passed.get(name) == files:
            print(f"{name}: skipped, as it has passed on these files.", flush=True)
            continue
        if code := subprocess.call(["bash", ROOT / ".ci" / name]):
            return code
        passed = json.loads(PASSED.read_text()) | {name: files}
        PASSED.write_text(json.dumps(passed, indent=2, sort_keys=True) + "\n")
        print(f"{name}: passed in {time.monotonic() - start:.0f} s.", flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
