"""Guards a SQLite table against lookups of absent users, and prints the queries saved."""

import random
import sqlite3
from collections.abc import Iterator

import maybeset

USERS = 100_000
LOOKUPS = 200_000

database = sqlite3.connect(":memory:")
database.execute("CREATE TABLE users (name TEXT PRIMARY KEY, score INTEGER)")
database.executemany("INSERT INTO users VALUES (?, ?)", ((f"user{n}", n) for n in range(USERS)))


def find(name: str) -> tuple[int] | None:
    query = database.execute("SELECT score FROM users WHERE name = ?", (name,))
    row: tuple[int] | None = query.fetchone()
    return row


def all_names() -> Iterator[str]:
    return (name for (name,) in database.execute("SELECT name FROM users"))


guard = maybeset.Guard(maybeset.BloomFilter(USERS, 0.01), find, keys=all_names)
guard.rebuild()

with database:
    database.execute("INSERT INTO users VALUES ('newcomer', 0)")
guard.add("newcomer")
print("newcomer:", guard.get("newcomer"))

# Nine names in ten do not exist.
names = [f"user{number}" for number in random.Random(1).choices(range(10 * USERS), k=LOOKUPS)]
found = sum(name in guard for name in names)

stats = guard.stats()
print(f"{LOOKUPS:,} lookups, {found:,} found")
print(f"{stats.saved:,} queries saved, {stats.run:,} run")
print(f"{stats.false_positives:,} false positives, an observed rate of {stats.observed_rate:.2%}")
