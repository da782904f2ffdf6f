"""Measures the processor time that Redis commands cost the server, beside SET on Valkey.

valkey-benchmark sends the commands from another core. Each round starts with fresh filters.
"""

import argparse
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median

KEY = "https://example.org/__rand_int__"
BATCH = 1000
SIZED, GROWN = 10_000_000, 2_000_000
SMALL_FILTERS = 100_000


@dataclass
class Server:
    process: subprocess.Popen[bytes]
    port: int

    def call(self, *words: str) -> str:
        line = ["valkey-cli", "-e", "-p", str(self.port), *words]
        return subprocess.run(line, check=True, capture_output=True, text=True).stdout.strip()

    def seconds(self) -> float:
        """The processor time of all its threads, including those that have ended."""
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rsplit(")", 1)[1].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def load(
        self, words: list[str], commands: int, clients: int, depth: int, keys: int = 2 * 10**9
    ) -> float:
        """The server's seconds for each command, whose keys are drawn from so many."""
        line = ["valkey-benchmark", "-q", "-p", str(self.port), "-n", str(commands)]
        line += ["-c", str(clients), "-P", str(depth), "-r", str(keys), *words]
        before = self.seconds()
        subprocess.run(line, check=True, capture_output=True)
        return (self.seconds() - before) / commands

    def fill(self, name: str, keys: int) -> None:
        self.load(["BF.MADD", name, *[KEY] * BATCH], keys // BATCH, 4, 1)
        assert int(self.call("BF.CARD", name)) > 0.97 * keys


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as free:
        return int(free.getsockname()[1])


@contextmanager
def running(line: list[str], port: int, core: int) -> Iterator[Server]:
    quiet = subprocess.DEVNULL
    pinned = ["taskset", "-c", str(core), *line]
    with subprocess.Popen(pinned, stdout=quiet, stderr=quiet) as process:
        try:
            for _ in range(100):
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.1)
            yield Server(process, port)
        finally:
            process.terminate()


def one_round(ours: Server, valkey: Server) -> dict[str, tuple[float, float]]:
    """For each row, our seconds for a key and those of the SET that it is compared with."""
    ours.call("FLUSHALL")
    ours.call("BF.RESERVE", "sized", "0.01", str(SIZED))
    ours.fill("sized", SIZED // 4)
    ours.fill("grown", GROWN)
    rows = {}

    def set_on_valkey(commands: int, clients: int, depth: int) -> float:
        # With new keys its table would grow, and that would flatter us.
        return valkey.load(["SET", KEY, "1"], commands, clients, depth, keys=10_000)

    for how, shape in {
        "one at a time, 50 clients": (100_000, 50, 1),
        "one at a time, 1 client": (30_000, 1, 1),
        "pipelined by 64": (1_000_000, 50, 64),
    }.items():
        peer = set_on_valkey(*shape)
        for command in "BF.ADD", "BF.EXISTS":
            rows[f"`{command}`, {how}"] = ours.load([command, "sized", KEY], *shape), peer
    for name, what, keys in ("sized", "for 10M", 5_000_000), ("grown", "grown to 2M", GROWN):
        for command in "BF.MEXISTS", "BF.MADD":
            seconds = ours.load([command, name, *[KEY] * BATCH], keys // BATCH, 4, 1)
            rows[f"A key in `{command}` of 1,000, {what}"] = seconds / BATCH, peer
    return rows


def small_filters(ours: Server) -> None:
    ours.call("FLUSHALL")
    print(f"\n| {SMALL_FILTERS:,} small filters, in one pipeline | Seconds |\n| --- | --- |")
    for work, command in ("Make each", "BF.ADD"), ("Ask each", "BF.EXISTS"):
        lines = "".join(f"{command} user:{number} a\r\n" for number in range(SMALL_FILTERS))
        started, line = time.monotonic(), ["valkey-cli", "-p", str(ours.port), "--pipe"]
        subprocess.run(line, input=lines.encode(), check=True, capture_output=True)
        print(f"| {work} with `{command}` | {time.monotonic() - started:.1f} |", flush=True)
    assert int(ours.call("DBSIZE")) == SMALL_FILTERS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("maybeset")
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--no-small-filters", action="store_true")
    args = parser.parse_args()
    first, *_, last = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, {last})
    port, valkey_port = free_port(), free_port()
    with tempfile.TemporaryDirectory(dir=args.scratch) as folder:
        serve = [args.maybeset, "serve", folder, "--listen", "127.0.0.1:0"]
        serve += ["--resp", f"127.0.0.1:{port}"]
        peer = ["valkey-server", "--bind", "127.0.0.1", "--port", str(valkey_port), "--save", ""]
        with running(serve, port, first) as ours, running(peer, valkey_port, first) as valkey:
            rounds = [one_round(ours, valkey) for _ in range(args.rounds)]
            print("\n| Server processor time | Ours | `SET` | Ratio | Range |")
            print("| --- " * 5 + "|")
            for row in rounds[0]:
                own, peers = zip(*(figures[row] for figures in rounds), strict=True)
                ratios = [a / b for a, b in zip(own, peers, strict=True)]
                times = " | ".join(f"{1e6 * median(series):.3g} µs" for series in (own, peers))
                spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
                print(f"| {row} | {times} | {median(ratios):.2f}x | {spread} |", flush=True)
            if not args.no_small_filters:
                small_filters(ours)


if __name__ == "__main__":
    main()
