"""The app as the stress test runs it: with counters, and with far more rebuilds than it needs."""

import os
from collections.abc import AsyncIterator
from functools import partial
from pathlib import Path
from typing import Any

import app
import maybeset
from starlette.applications import Starlette


class CountedUsers(app.Users):
    """Keeps its counts in files, which outlive a worker that is killed."""

    def __init__(self, pool: Any) -> None:
        super().__init__(pool)
        folder = Path(os.environ["COUNTERS"])
        self.misses = (folder / "misses").open("ab", buffering=0)
        self.scans = (folder / "scans").open("ab", buffering=0)

    async def find(self, name: str) -> app.User | None:
        user = await super().find(name)
        if user is None:
            self.misses.write(b".")
        return user

    async def find_many(self, names: list[str]) -> dict[str, app.User]:
        users = await super().find_many(names)
        found = {name.lower() for name in users}
        self.misses.write(b"." * sum(name.lower() not in found for name in names))
        return users

    async def all_names(self) -> AsyncIterator[str]:
        async for name in super().all_names():
            yield name
        self.scans.write(b".")


def make() -> Starlette:
    period = float(os.environ["PERIOD"])
    guard = partial(maybeset.AsyncGuard, rebuild_every=period, lease=max(period, 2))
    vars(maybeset)["AsyncGuard"] = guard
    vars(app)["Users"] = CountedUsers
    return app.app
