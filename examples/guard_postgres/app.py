"""A web service over PostgreSQL that answers for unknown users without a query.

    pip install maybeset --requirement requirements.txt
    export DATABASE_URL=postgresql://127.0.0.1/app
    uvicorn app:app --workers 4

The workers of one machine share the file `users.mbs`. For several machines, set USERS_FILTER to a
locator such as redis://127.0.0.1:6379/users.
"""

import dataclasses
import os
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import asyncpg
import maybeset
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

# The lock keeps workers that start together from racing to make the table.
SCHEMA = """
    SELECT pg_advisory_xact_lock(hashtext('users'));
    CREATE TABLE IF NOT EXISTS users (name text NOT NULL, joined date NOT NULL DEFAULT now());
    CREATE UNIQUE INDEX IF NOT EXISTS users_name ON users (lower(name));
"""

# Names ignore case. They are ASCII, for which Python and PostgreSQL agree on what that means.
NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")

User = dict[str, str]


class Users:
    """The queries, which know nothing of the guard."""

    def __init__(self, pool: asyncpg.Pool) -> None:
        self.pool = pool

    async def find(self, name: str) -> User | None:
        query = "SELECT name, joined::text FROM users WHERE lower(name) = $1"
        row = await self.pool.fetchrow(query, name.lower())
        return dict(row) if row else None

    async def find_many(self, names: list[str]) -> dict[str, User]:
        query = "SELECT name, joined::text FROM users WHERE lower(name) = ANY($1)"
        rows = await self.pool.fetch(query, [name.lower() for name in names])
        return {row["name"]: dict(row) for row in rows}

    async def all_names(self) -> AsyncIterator[str]:
        """A rebuild must see every commit so far, so this reads the primary, never a replica."""
        async with self.pool.acquire() as connection, connection.transaction():
            async for row in connection.cursor("SELECT name FROM users", prefetch=10_000):
                yield row["name"]

    async def insert(self, name: str) -> bool:
        query = "INSERT INTO users (name) VALUES ($1) ON CONFLICT DO NOTHING RETURNING true"
        return bool(await self.pool.fetchval(query, name))

    async def delete(self, name: str) -> bool:
        query = "DELETE FROM users WHERE lower(name) = $1 RETURNING true"
        return bool(await self.pool.fetchval(query, name.lower()))


@asynccontextmanager
async def lifespan(_: Starlette) -> AsyncIterator[dict[str, Any]]:
    """Gives each worker its own pool and guard. One of the guards fills the filter for all."""
    place = os.environ.get("USERS_FILTER", "users.mbs")
    async with asyncpg.create_pool(os.environ["DATABASE_URL"], min_size=2, max_size=10) as pool:
        await pool.execute(SCHEMA)
        users = Users(pool)
        with maybeset.open(place, create=True, kind="bloom", capacity=10_000, rate=0.01) as names:
            async with maybeset.AsyncGuard(
                names, users.find, lookup_many=users.find_many, keys=users.all_names, key=str.lower
            ) as guard:
                yield {"users": users, "guard": guard}


def checked(name: object) -> str:
    if not isinstance(name, str) or not NAME.fullmatch(name):
        raise HTTPException(400, "a name has up to 64 letters, digits, '_', '.' and '-'")
    return name


async def get_user(request: Request) -> Response:
    user = await request.state.guard.get(checked(request.path_params["name"]))
    return JSONResponse(user) if user else Response(status_code=404)


async def get_users(request: Request) -> Response:
    names = [checked(name) for name in request.query_params.getlist("name")]
    return JSONResponse(await request.state.guard.get_many(names))


async def put_user(request: Request) -> Response:
    name = checked(request.path_params["name"])
    async with request.state.guard.adding(name):
        is_new = await request.state.users.insert(name)  # commits inside the block
    return Response(status_code=201 if is_new else 409)


async def delete_user(request: Request) -> Response:
    name = checked(request.path_params["name"])
    if not await request.state.users.delete(name):
        return Response(status_code=404)
    request.state.guard.deleted(name)
    return Response(status_code=204)


def get_stats(request: Request) -> Response:
    return JSONResponse({"worker": os.getpid(), **dataclasses.asdict(request.state.guard.stats())})


app = Starlette(
    lifespan=lifespan,
    routes=[
        Route("/users", get_users),
        Route("/users/{name}", get_user),
        Route("/users/{name}", put_user, methods=["PUT"]),
        Route("/users/{name}", delete_user, methods=["DELETE"]),
        Route("/stats", get_stats),
    ],
)
