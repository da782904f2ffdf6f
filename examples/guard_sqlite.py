"""Guards a SQLite table against lookups of absent users, and prints the queries saved."""

import random
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing

import maybeset

USERS = 100_000
LOOKUPS = 200_000

folder = tempfile.TemporaryDirectory()
path = f"{folder.name}/users.db"
database = sqlite3.connect(path)
database.execute("PRAGMA journal_mode = WAL")  # A scan then does not block writers.
database.execute("CREATE TABLE users (name TEXT PRIMARY KEY, score INTEGER)")
with database:
    database.executemany("INSERT INTO users VALUES (?, ?)", ((f"user{n}", n) for n in range(USERS)))


def find(name: str) -> tuple[int] | None:
    query = database.execute("SELECT score FROM users WHERE name = ?", (name,))
    row: tuple[int] | None = query.fetchone()
    return row


def all_names() -> Iterator[str]:
    with closing(sqlite3.connect(path)) as own:
        yield from (name for (name,) in own.execute("SELECT name FROM users"))


guard = maybeset.Guard(maybeset.BloomFilter(USERS, 0.01), find, keys=all_names)
guard.rebuild()  # It would fill itself in a moment. This waits for that.

with guard.adding("newcomer"), database:
    database.execute("INSERT INTO users VALUES ('newcomer', 0)")
print("newcomer:", guard.get("newcomer"))

# Nine names in ten do not exist.
names = [f"user{number}" for number in random.Random(1).choices(range(10 * USERS), k=LOOKUPS)]
found = sum(name in guard for name in names)

stats = guard.stats()
print(f"{LOOKUPS:,} lookups, {found:,} found")
print(f"{stats.saved:,} queries saved, {stats.run:,} run")
print(f"{stats.false_positives:,} false positives, an observed rate of {stats.observed_rate:.2%}")
guard.close()
folder.cleanup()
