"""The database of the guard's tests, for them and for the processes that they start."""

import sqlite3
import threading
import time
import weakref

import maybeset

USERS = [f"user{n}" for n in range(1000)]
STRANGERS = [f"stranger{n}" for n in range(20_000)]


class Table:
    """A SQLite table in a file, with a connection for each thread."""

    def __init__(self):
        self.local, self.queries = threading.local(), 0
        self.guards = weakref.WeakSet()

    @property
    def db(self):
        if not hasattr(self.local, "db"):
            self.local.db = sqlite3.connect("users.db", timeout=60)
            self.local.db.execute("PRAGMA synchronous = OFF")
        return self.local.db

    def insert(self, *names):
        with self.db:
            self.db.executemany("INSERT INTO users VALUES (?)", zip(names))

    def delete(self, *names):
        with self.db:
            self.db.executemany("DELETE FROM users WHERE name = ?", zip(names))

    def find(self, name):
        self.queries += 1
        return self.db.execute("SELECT name FROM users WHERE name = ?", [name]).fetchone()

    def names(self):
        return (name for (name,) in self.db.execute("SELECT name FROM users"))

    def guard(self, f, **options):
        """A guard with no audits, and with no keys unless they are given."""
        self.guards.add(guard := maybeset.Guard(f, self.find, **{"audit": 0} | options))
        return guard


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)
