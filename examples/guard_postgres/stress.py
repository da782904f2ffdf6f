"""Checks every answer of the app under inserts, deletes, rebuilds and killed workers.

It starts its own servers. `scripts/test-guard-postgres` installs what it needs and runs it.
"""

import argparse
import asyncio
import itertools
import json
import os
import random
import signal
import sys
import tempfile
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

import app
import asyncpg
import servers

BATCH = 20


class Client:
    """One connection to the app."""

    def __init__(self, port: int) -> None:
        self.port = port
        self.streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None

    async def ask(self, method: str, path: str) -> tuple[int, Any]:
        """Returns the status and the body, or a status of 0 if the worker went away."""
        try:
            self.streams = self.streams or await asyncio.open_connection("127.0.0.1", self.port)
            reader, writer = self.streams
            writer.write(f"{method} {path} HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n".encode())
            head = (await reader.readuntil(b"\r\n\r\n")).lower()
            length = head.partition(b"content-length:")[2].partition(b"\r")[0]
            status, body = int(head.split()[1]), await reader.readexactly(int(length or 0))
        except (ConnectionError, asyncio.IncompleteReadError):
            self.close()
            return 0, None
        if status >= 500:
            raise RuntimeError(f"{method} {path} failed with {status}")
        return status, json.loads(body) if status == 200 else None

    def close(self) -> None:
        if self.streams:
            self.streams[1].close()
        self.streams = None


class Run:
    """The clients, and what they know to be true. No name is inserted or deleted twice."""

    def __init__(self, port: int, database: asyncpg.Pool, names: list[str]) -> None:
        self.port, self.database = port, database
        self.present, self.deleted = names, ["nobody"]
        self.doomed: set[str] = set()
        self.numbers = itertools.count()
        self.counts: Counter[str] = Counter()

    def pick(self) -> tuple[str, bool]:
        """A name to read, and whether it has a row."""
        draw = random.random()
        if draw < 0.15:
            return random.choice(self.present), True
        if draw < 0.3:
            return random.choice(self.present[-50:]), True
        if draw < 0.32:
            return random.choice(self.deleted), False
        return f"Stranger{next(self.numbers)}", False

    def judge(self, name: str, has_row: bool, user: object) -> None:
        self.counts["reads"] += 1
        self.counts["absent"] += user is None
        # Either answer is right for a row whose delete began during the read.
        if has_row != (user is not None) and not (has_row and name in self.doomed):
            self.counts["wrong"] += 1
            print(f"wrong answer for {name}: {user}", file=sys.stderr)

    async def read_one(self, client: Client, name: str, has_row: bool) -> None:
        status, user = await client.ask("GET", f"/users/{name.swapcase()}")
        if status:
            self.judge(name, has_row, user)

    async def read(self, reads: int) -> None:
        """Makes half of its reads one at a time, and half in batches."""
        client = Client(self.port)
        while self.counts["reads"] < reads:
            for _ in range(BATCH):
                await self.read_one(client, *self.pick())
            picks = [self.pick() for _ in range(BATCH)]
            query = "&".join(f"name={name.upper()}" for name, _ in picks)
            status, users = await client.ask("GET", f"/users?{query}")
            if status:
                for (name, has_row), user in zip(picks, users, strict=True):
                    self.judge(name, has_row, user)
            # A new connection may reach another worker.
            client.close()

    async def insert(self) -> None:
        """Reads each row as soon as PostgreSQL has it, whether or not its worker lives to reply."""
        writer, reader = Client(self.port), Client(self.port)
        query = "SELECT true FROM users WHERE lower(name) = lower($1)"
        while True:
            name = f"Newcomer{next(self.numbers)}"
            put = asyncio.create_task(writer.ask("PUT", f"/users/{name}"))
            has_row = has_ended = False
            while not (has_row or has_ended):
                has_ended = put.done()
                has_row = await self.database.fetchval(query, name)
            if has_row:
                await self.read_one(reader, name, True)
                self.present.append(name)
                self.counts["inserts"] += 1
            await put
            await asyncio.sleep(0.01)

    async def delete(self) -> None:
        client = Client(self.port)
        while True:
            name = self.present.pop(random.randrange(len(self.present)))
            self.doomed.add(name)
            if (await client.ask("DELETE", f"/users/{name}"))[0] == 204:
                self.deleted.append(name)
                self.counts["deletes"] += 1
            await asyncio.sleep(0.02)

    async def kill(self, period: float) -> None:
        while True:
            await asyncio.sleep(period * random.uniform(1, 3))
            client = Client(self.port)
            status, stats = await client.ask("GET", "/stats")
            client.close()
            if status:
                with suppress(ProcessLookupError):
                    os.kill(stats["worker"], signal.SIGKILL)
                    self.counts["kills"] += 1


async def stress(arguments: argparse.Namespace, url: str, locator: str, folder: Path) -> bool:
    names = [f"User{number}" for number in range(arguments.rows)]
    variables = {"DATABASE_URL": url, "USERS_FILTER": locator, "COUNTERS": str(folder)}
    variables["PERIOD"] = str(arguments.period)
    async with asyncpg.create_pool(url, min_size=2, max_size=2) as database:
        await database.execute(app.SCHEMA)
        await database.copy_records_to_table("users", records=zip(names), columns=["name"])
        with servers.web_app("measured:make", arguments.workers, variables) as port:
            run = Run(port, database, names)
            async with asyncio.TaskGroup() as tasks:
                others = [run.insert(), run.insert(), run.delete(), run.kill(arguments.period)]
                background = [tasks.create_task(other) for other in others]
                await asyncio.gather(*(run.read(arguments.reads) for _ in range(8)))
                # A short run must not end before it has been put to the test.
                while run.counts["kills"] < 1 or (folder / "scans").stat().st_size < 3:
                    await run.read(run.counts["reads"] + 1)
                for task in background:
                    task.cancel()
    misses, scans = ((folder / name).stat().st_size for name in ["misses", "scans"])
    counts = run.counts
    saved = 1 - misses / counts["absent"]
    print(f"{counts['reads']:,} reads, {counts['wrong']:,} wrong")
    print(f"{counts['absent']:,} of absent names, {saved:.1%} of them saved")
    print(f"{counts['inserts']:,} inserts, {counts['deletes']:,} deletes", end=", ")
    print(f"{scans:,} scans for rebuilds, {counts['kills']:,} workers killed")
    return counts["wrong"] == 0 and saved > arguments.saved


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--place", choices=["file", "http", "valkey"], default="file")
    parser.add_argument("--reads", type=int, default=1_000_000)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--workers", type=int, default=4)
    parser.add_argument("--period", type=float, default=5, help="seconds between rebuilds")
    parser.add_argument("--saved", type=float, default=0.95, help="the share that must be saved")
    arguments = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        servers.postgres() as url,
        servers.filter_in(arguments.place, folder) as locator,
    ):
        has_passed = asyncio.run(stress(arguments, url, locator, Path(folder)))
    sys.exit(0 if has_passed else 1)


if __name__ == "__main__":
    main()
