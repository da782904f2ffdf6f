"""The servers of a stress test: PostgreSQL, the filter's server and the app, all on loopback."""

import glob
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port: int = free.getsockname()[1]
        return port


@contextmanager
def running(line: list[str], port: int, stop: signal.Signals, **options: Any) -> Iterator[None]:
    """Runs a server, in a process group of its own, for the length of the block."""
    with subprocess.Popen(line, start_new_session=True, **options) as server:
        try:
            while True:
                if server.poll() is not None:
                    raise RuntimeError(f"{line[0]} did not start")
                with (
                    suppress(ConnectionRefusedError),
                    socket.create_connection(("127.0.0.1", port)),
                ):
                    break
                time.sleep(0.05)
            yield
        finally:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, stop)


@contextmanager
def postgres() -> Iterator[str]:
    """Gives the URL of a new database."""
    found = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"))
    programs, port = Path(found).resolve().parent, free_port()
    with tempfile.TemporaryDirectory() as folder:
        options: dict[str, Any] = {"cwd": folder, "stdout": subprocess.DEVNULL}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            shutil.chown(folder, "nobody")
            options["user"] = "nobody"
        create = [f"{programs}/initdb", "--no-sync", "--locale=C", "-A", "trust", "-U", "app", "."]
        subprocess.run(create, check=True, **options)
        line = [f"{programs}/postgres", "-D", ".", "-h", "127.0.0.1", "-p", str(port), "-k", ""]
        line += ["-c", "fsync=off", "-c", "log_min_messages=panic"]
        with running(line, port, signal.SIGINT, **options):
            is_ready = [f"{programs}/pg_isready", "--quiet", "-h", "127.0.0.1", "-p", str(port)]
            while subprocess.run(is_ready).returncode:
                time.sleep(0.05)
            yield f"postgresql://app@127.0.0.1:{port}/postgres"


@contextmanager
def filter_in(place: str, folder: str) -> Iterator[str]:
    """Gives the name of a filter that does not exist yet."""
    port = free_port()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "cwd": folder}
    if place == "file":
        yield f"{folder}/users.mbs"
    elif place == "http":
        line = [sys.executable, "-m", "maybeset", "serve", "served"]
        with running([*line, "--listen", f"127.0.0.1:{port}"], port, signal.SIGKILL, **quiet):
            yield f"http://127.0.0.1:{port}/users"
    else:
        program = os.environ.get("MAYBESET_TEST_SERVER") or shutil.which("valkey-server")
        line = [program or "redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
        with running(line, port, signal.SIGKILL, **quiet):
            yield f"redis://127.0.0.1:{port}/users"


@contextmanager
def web_app(factory: str, workers: int, variables: dict[str, str]) -> Iterator[int]:
    """Gives the app's port. uvicorn replaces a worker that is killed."""
    port = free_port()
    line = [sys.executable, "-m", "uvicorn", "--factory", factory, "--workers", str(workers)]
    line += ["--host", "127.0.0.1", "--port", str(port), "--log-level", "warning"]
    options = {"cwd": Path(__file__).parent, "env": os.environ | variables}
    with running(line, port, signal.SIGKILL, **options):
        yield port
