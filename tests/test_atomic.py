import os
import signal
import stat
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
import tirai
from tirai._base.atomic import committing, require_writable

WRITER = """
    import os, signal, sys
    from pathlib import Path
    from tirai._base.atomic import committing

    number, renames = int(sys.argv[1]), int(sys.argv[2])
    if number != signal.SIGINT:
        signal.signal(number, signal.SIG_DFL)
    rename = Path.rename

    def counted(old, new):
        global renames
        if old.exists() and (renames := renames - 1) == 0:
            os.kill(os.getpid(), number)
        return rename(old, new)

    Path.rename = counted
    with committing() as drafts:
        (drafts.folder("out", lambda _: None) / "rows").write_text("new")
        drafts.file("report").write_text("new")
        if not renames:
            os.kill(os.getpid(), number)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    usual = os.umask(0o022)
    yield tmp_path
    os.umask(usual)


@pytest.fixture(params=["tmpfs", "bind"])
def mounted(request, folder, tmp_path_factory):
    (folder / "out").mkdir()
    how = {"tmpfs": ["-t", "tmpfs", "tmpfs"], "bind": ["--bind", tmp_path_factory.mktemp("disk")]}
    if subprocess.run(["mount", *how[request.param], "out"], capture_output=True).returncode:
        pytest.skip("This user cannot mount")
    yield folder / "out"
    subprocess.run(["umount", folder / "out"], check=True)


def write(text, private=False):
    with committing() as drafts:
        (drafts.folder("out", lambda _: None) / "rows").write_text(text)
        drafts.file("report", private=private).write_text(text)


def written():
    files = (path for path in Path().rglob("*") if path.name != "out")
    return {path.as_posix(): path.is_file() and path.read_text() for path in files}


def mode(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


@pytest.mark.parametrize(
    ("number", "renames"),
    [
        *((number, 0) for number in (signal.SIGHUP, signal.SIGUSR1, signal.SIGINT)),
        *((signal.SIGTERM, renames) for renames in range(5)),
        (signal.SIGINT, 3),
    ],
)
def test_a_signal_leaves_all_that_was_old_or_all_that_is_new(number, renames):
    write("old")
    command = [sys.executable, "-c", textwrap.dedent(WRITER), str(int(number)), str(renames)]
    assert subprocess.run(command, capture_output=True).returncode == -number
    assert written() == dict.fromkeys(["out/rows", "report"], "new" if renames else "old")


def test_the_handlers_of_signals_are_put_back():
    before = {number: signal.getsignal(number) for number in signal.valid_signals()}
    write("new")
    assert {number: signal.getsignal(number) for number in before} == before


@pytest.mark.parametrize("failing", range(1, 5))
def test_a_rename_that_fails_undoes_the_others(failing, monkeypatch):
    write("old")
    rename, calls = Path.rename, []

    def counted(old, new):
        calls.extend([old] if old.exists() else [])
        if calls[failing - 1 :] == [old]:
            raise OSError(28, "No space left on device")
        return rename(old, new)

    monkeypatch.setattr(Path, "rename", counted)
    with pytest.raises(tirai.TiraiError, match="No space"):
        write("new")
    assert written() == dict.fromkeys(["out/rows", "report"], "old")


def test_every_file_is_synced_before_it_appears_and_its_folder_after(monkeypatch, folder):
    synced, fsync = [], os.fsync

    def watched(descriptor):
        synced.append((os.fstat(descriptor).st_ino, Path("out").exists()))
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", watched)
    write("new")
    before = {(Path(name).stat().st_ino, False) for name in ("out", "out/rows", "report")}
    assert set(synced) == before | {(folder.stat().st_ino, True)}


def test_what_is_written_again_keeps_its_mode():
    write("old", private=True)
    assert [mode(name) for name in ("out", "out/rows", "report")] == [0o755, 0o644, 0o600]
    modes = {"out": 0o750, "out/rows": 0o400, "report": 0o660}
    for name, wanted in modes.items():
        Path(name).chmod(wanted)
    write("new", private=True)
    assert {name: mode(name) for name in modes} == modes


def test_a_link_is_written_through():
    Path("real").write_text("old")
    Path("report").symlink_to("real")
    write("new")
    assert (Path("report").is_symlink(), Path("real").read_text()) == (True, "new")


def test_a_mounted_folder_is_filled_and_filled_again(mounted):
    write("old")
    (mounted / ".tirai-left-by-a-kill").mkdir()
    write("new")
    assert written() == dict.fromkeys(["out/rows", "report"], "new")


def test_what_cannot_be_replaced_is_refused():
    os.mkfifo("pipe")
    for path, folder, says in [
        ("pipe", False, "not a plain file"),
        ("pipe", True, "not a folder"),
        ("no/file", False, "there is no folder"),
    ]:
        with pytest.raises(tirai.TiraiError, match=says):
            require_writable(path, folder=folder)
