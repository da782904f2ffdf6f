"""What an edge copy's syncs cost: bytes, the waits of the origin's writers, and time.

It starts an origin and a copy on loopback, with a relay between them that counts every byte and
lets one sync through at a time.
"""

import argparse
import http.client
import json
import os
import shutil
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

# Each filter's flags, and the share of its capacity that is stored. A chunk that is half full of
# bits does not compress. For `cuckoo` it is the time that matters, so it only needs no empty chunk.
FILTERS = {
    "bloom": ("--kind bloom --rate 1e-6", 0.9),
    "scalable": ("--kind scalable --rate 1e-9", 0.9),
    "cuckoo": ("--kind cuckoo --rate 1e-9", 0.02),
}
LIMITS = ["--max-filter-size=2GiB", "--max-filters=1M", "--flush-every=1h"]


class Server:
    def __init__(self, program: Path, folder: Path, *flags: str) -> None:
        log = folder.with_suffix(".log")
        with log.open("w") as errors:
            arguments = ["serve", str(folder), "--listen=127.0.0.1:0", *LIMITS, *flags]
            self.process = subprocess.Popen([program, *arguments], stderr=errors)
        while "\n" not in log.read_text():
            time.sleep(0.01)
        self.port = int(json.loads(log.read_text().splitlines()[0])["url"].rsplit(":", 1)[1])
        self.connection = http.client.HTTPConnection("127.0.0.1", self.port)

    def post(self, path: str, body: str = "") -> bytes:
        self.connection.request("POST", path, body.encode(), {"Content-Type": "text/plain"})
        answer = self.connection.getresponse()
        text = answer.read()
        assert answer.status == 200, text
        return text

    def reconnect(self) -> None:
        self.connection.close()

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rsplit(")", 1)[1].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


class Relay:
    """Holds each request for the list of filters, with which a sync begins, until `sync`."""

    def __init__(self, port: int) -> None:
        self.origin_port = port
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.bytes = [0, 0]
        self.waiting, self.allowed = threading.Semaphore(0), threading.Semaphore(0)
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self) -> None:
        while True:
            copy, _ = self.listener.accept()
            origin = socket.create_connection(("127.0.0.1", self.origin_port))
            for direction, ends in enumerate([(copy, origin), (origin, copy)]):
                threading.Thread(target=self.pump, args=(*ends, direction), daemon=True).start()

    def pump(self, source: socket.socket, target: socket.socket, direction: int) -> None:
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(OSError):
            while piece := source.recv(1 << 20):
                if direction == 0 and piece.startswith(b"GET /filters?"):
                    self.waiting.release()
                    self.allowed.acquire()
                self.bytes[direction] += len(piece)
                target.sendall(piece)
            target.shutdown(socket.SHUT_WR)

    def sync(self) -> tuple[int, float]:
        """Lets one sync through, and gives its bytes and seconds."""
        before, started = sum(self.bytes), time.perf_counter()
        self.allowed.release()
        self.waiting.acquire()
        return sum(self.bytes) - before, time.perf_counter() - started


@contextmanager
def servers(program: Path, folder: Path) -> Iterator[tuple[Server, Relay, Server]]:
    shutil.rmtree(folder / "copy", ignore_errors=True)
    started = [Server(program, folder / "origin")]
    try:
        relay = Relay(started[0].port)
        follow = f"--follow=http://127.0.0.1:{relay.listener.getsockname()[1]}?timeout=1h"
        started.append(Server(program, folder / "copy", follow, "--sync-every=1ms", "--max-age=1d"))
        relay.waiting.acquire()
        yield started[0], relay, started[1]
        assert "sync_failed" not in (folder / "copy.log").read_text()
    finally:
        for server in reversed(started):
            server.process.terminate()
            server.process.wait()


KEYS = (f"{os.getpid()}-{number}\n" for number in count())


def longest_wait(origin: Server, work: Callable[[], object]) -> float:
    """The longest that an add of one key takes during `work`, with 100 adds a second."""
    origin.reconnect()
    origin.post("/filters/f/flush")
    # The first write after a flush waits for the disk.
    origin.post("/filters/f/add", next(KEYS))
    worker, longest = threading.Thread(target=work), 0.0
    worker.start()
    while worker.is_alive():
        started = time.perf_counter()
        origin.post("/filters/f/add", next(KEYS))
        longest = max(longest, time.perf_counter() - started)
        time.sleep(0.01)
    return longest


def build(program: Path, path: Path, kind: str, size: float) -> None:
    flags, share = FILTERS[kind]
    base = [str(program), "build", str(path), "--force", "--keyed", *flags.split()]
    subprocess.run([*base, "--capacity=1M", "/dev/null"], check=True, capture_output=True)
    capacity = round(1e6 * size / path.stat().st_size)
    with subprocess.Popen(["seq", str(round(share * capacity))], stdout=subprocess.PIPE) as keys:
        subprocess.run([*base, f"--capacity={capacity}"], stdin=keys.stdout, check=True)


def large_filter(program: Path, folder: Path, kind: str) -> str:
    size = (folder / "origin/f.mbs").stat().st_size
    with servers(program, folder) as (origin, relay, copy):
        waits = [longest_wait(origin, lambda: time.sleep(2)), longest_wait(origin, relay.sync)]
        relay.sync()
        waits.append(max(longest_wait(origin, relay.sync) for _ in range(3)))
        relay.sync()
        syncs = []
        for _ in range(5):
            key = next(KEYS)
            origin.post("/filters/f/add", key)
            syncs.append(relay.sync())
            assert copy.post("/filters/f/check", key) == b"1\n"
    seconds = sorted(seconds for _, seconds in syncs)[2]
    cells = [f"`{kind}`, {size / 1e9:.2f} GB", f"{max(syncs)[0] / 1e3:.0f} KB", f"{seconds:.3f} s"]
    return " | ".join(cells + [f"{1e3 * wait:.1f} ms" for wait in waits])


def many_filters(program: Path, folder: Path, filters: int) -> str:
    first = folder / "origin/0.mbs"
    command = [str(program), "build", str(first), "--capacity=100", "--keyed", "/dev/null"]
    subprocess.run(command, check=True, capture_output=True)
    # The files differ in their versions, as those of real filters do.
    with servers(program, folder) as (origin, relay, copy):
        for number in range(1, filters):
            shutil.copy(first, first.with_stem(str(number)))
            origin.post(f"/filters/{number}/add", next(KEYS))
        relay.sync()
        before = [origin.cpu_seconds(), copy.cpu_seconds()]
        syncs = sorted((relay.sync() for _ in range(5)), key=lambda sync: sync[1])
        cpu = [
            (server.cpu_seconds() - at) / 5
            for server, at in zip((origin, copy), before, strict=True)
        ]
    return (
        f"An idle sync of {filters:,} filters moves {syncs[2][0] / 1e3:.0f} KB in "
        f"{syncs[2][1]:.2f} s. It takes {cpu[0]:.2f} s of the origin's processor time, and "
        f"{cpu[1]:.2f} s of the copy's."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("folder", type=Path, help="for the filters; it must not exist")
    parser.add_argument("--kinds", nargs="*", choices=FILTERS, default=list(FILTERS))
    parser.add_argument("--size", type=float, default=1e9)
    parser.add_argument("--filters", type=int, default=10_000)
    args = parser.parse_args()
    program, folder = args.program.resolve(), args.folder
    folder.mkdir(parents=True)
    try:
        print("| Filter | One key moves | In | No sync | First download | Later sync |")
        print("| --- " * 6 + "|")
        for kind in args.kinds:
            (folder / "origin").mkdir()
            build(program, folder / "origin/f.mbs", kind, args.size)
            print(f"| {large_filter(program, folder, kind)} |", flush=True)
            shutil.rmtree(folder / "origin")
        print("\nThe last three columns are the longest wait of a writer at the origin.\n")
        if args.filters:
            (folder / "origin").mkdir()
            print(many_filters(program, folder, args.filters) + "\n")
    finally:
        shutil.rmtree(folder)


if __name__ == "__main__":
    main()
