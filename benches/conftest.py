"""What every benchmark uses. A benchmark fails if it misses its target; all print one table."""

import json
import math
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from timing import best

HERE = Path(__file__).parent
_LINES = []


@pytest.fixture
def figure(request):
    """Records a figure, and checks it against its target if it has one."""

    def record(what, value, *, at_least=-math.inf, at_most=math.inf, note=""):
        bounds = {"≥": at_least, "≤": at_most}
        target = " ".join(f"{sign} {x:.4g}" for sign, x in bounds.items() if math.isfinite(x))
        met = at_least <= value <= at_most
        verdict = f"target {target}{'' if met else ' MISSED'}" if target else ""
        _LINES.append(f"{request.node.name}: {what} {value:.4g}  {verdict}  {note}")
        assert met, _LINES[-1]

    return record


@pytest.fixture
def race(benchmark, figure):
    """Times `ours` beside the fastest of `peers`, and returns our seconds.

    The target is to be `faster` times as fast, or to take `within` that many times as long.
    `beside` are baselines and floors, which are only listed.
    """

    def run(ours, peers, *, faster=-math.inf, within=None, beside=(), rounds=5):
        times = {name: best(job) for name, job in (peers | dict(beside)).items()}
        benchmark.pedantic(ours, rounds=rounds)
        benchmark.extra_info.update(times)
        own, rival = benchmark.stats.stats.min, min(times[name] for name in peers)
        note = ", ".join(f"{name} {s:.3g} s" for name, s in ({"tirai": own} | times).items())
        if within is None:
            figure("times as fast", rival / own, at_least=faster, note=note)
        else:
            figure("times as long", own / rival, at_most=within, note=note)
        return own

    return run


def _last_line(program, arguments, environment=()):
    command = [program, *map(str, arguments)]
    done = subprocess.run(
        command, capture_output=True, text=True, cwd=HERE, env=os.environ | dict(environment)
    )
    assert done.returncode == 0, done.stderr[-2000:]
    return json.loads(done.stdout.splitlines()[-1])


@pytest.fixture
def peer():
    """Runs a script of peers/ in a peer's environment. Its last line of output is JSON."""

    def run(environment, script, *arguments):
        runner = "Rscript" if script.endswith(".R") else "python"
        program = HERE.parent / ".peers" / environment / "bin" / runner
        if not program.exists():
            pytest.skip(f"{environment} is not installed. Run benches/peers/install.sh.")
        return _last_line(program, [HERE / "peers" / script, *arguments])

    return run


_PEAK = """
import ctypes, gc, re, numpy as np, polars as pl, tables, tirai
def kb(field):
    return int(re.search(field + r":\\s+(\\d+)", open("/proc/self/status").read())[1])
{setup}
gc.collect(), ctypes.CDLL(None).malloc_trim(0)
open("/proc/self/clear_refs", "wb", 0).write(b"5")
before = kb("VmRSS")
{job}
print((kb("VmHWM") - before) * 1024)
"""


@pytest.fixture
def peak():
    """The bytes that the code `job` takes at its peak, in a new process after the code `setup`."""
    if sys.platform != "linux":
        pytest.skip("Memory is read from /proc.")
    # Freed pages that Polars' allocator kept from the set-up would hide what the job takes.
    eager = {"_RJEM_MALLOC_CONF": "dirty_decay_ms:0,muzzy_decay_ms:0"}
    return lambda setup, job: _last_line(
        sys.executable, ["-c", _PEAK.format(setup=setup, job=job)], eager
    )


_ALONE = """
import json, re, time, polars as pl, tirai
{setup}
start = time.perf_counter()
result = {job}
seconds = time.perf_counter() - start
peak = int(re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1]) * 1024
print(json.dumps({{"seconds": seconds, "gigabytes": peak / 1e9, "result": result}}))
"""


@pytest.fixture
def alone():
    """The seconds and result of the expression `job`, and the peak of its whole new process."""
    if sys.platform != "linux":
        pytest.skip("Memory is read from /proc.")
    return lambda job, setup="", environment=(): SimpleNamespace(
        **_last_line(sys.executable, ["-c", _ALONE.format(setup=setup, job=job)], environment)
    )


def pytest_terminal_summary(terminalreporter):
    terminalreporter.section("against the targets")
    for line in _LINES:
        terminalreporter.line(line)
