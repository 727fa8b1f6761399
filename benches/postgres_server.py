"""A real PostgreSQL in a temporary folder, on a free port of loopback, for tests and benchmarks."""

import itertools
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psycopg

# For tests, which need no row to outlive the machine.
HASTY = {"fsync": "off", "full_page_writes": "off", "shared_buffers": "32MB"}


def programs():
    """The folder of the server's programs, on the PATH or where Debian puts them, or `None`."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    found = shutil.which("initdb") or next(reversed(debian), None)
    return found and Path(found).resolve().parent


class Server:
    """`tirai` may log in without a password, and any other role needs its own."""

    def __init__(self, folder, port):
        self.folder, self.port, self._numbers = folder, port, itertools.count()

    def url(self, database, user="tirai"):
        return f"postgresql://{user}@127.0.0.1:{self.port}/{database}"

    def create(self, sql=""):
        """Makes a database, runs `sql` in it, and gives its URL."""
        name = f"db{next(self._numbers)}"
        self.run(self.url("postgres"), f"CREATE DATABASE {name} STRATEGY file_copy")
        if sql:
            self.run(self.url(name), sql)
        return self.url(name)

    def run(self, url, sql):
        """Runs statements, and gives the rows of the first if it has any."""
        with psycopg.connect(url, autocommit=True) as connection:
            done = connection.execute(sql)
            return done.fetchall() if done.description else []


@contextmanager
def running(settings=HASTY):
    # The server refuses to run as root.
    user = {"user": "nobody", "cwd": "/"} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory(prefix="postgres-") as name:
        folder, data = Path(name), Path(name, "data")
        if user:
            shutil.chown(folder, "nobody")
        options = ["-U", "tirai", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"]
        subprocess.run(
            [programs() / "initdb", data, *options], check=True, stdout=subprocess.DEVNULL, **user
        )
        (data / "pg_hba.conf").write_text(
            "local all tirai trust\nhost all tirai 127.0.0.1/32 trust\n"
            "host all all 127.0.0.1/32 scram-sha-256\n"
        )
        with socket.create_server(("127.0.0.1", 0)) as free:
            server = Server(folder, free.getsockname()[1])
        place = ["-D", data, "-h", "127.0.0.1", "-p", str(server.port), "-k", folder]
        chosen = [f"--{key}={value}" for key, value in settings.items()]
        with (folder / "log").open("w") as log:
            process = subprocess.Popen(
                [programs() / "postgres", *place, *chosen], stderr=log, **user
            )
        try:
            while "ready to accept connections" not in (said := (folder / "log").read_text()):
                assert process.poll() is None, said
                time.sleep(0.02)
            yield server
        finally:
            process.send_signal(signal.SIGQUIT)
            process.wait()
