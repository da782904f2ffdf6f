"""The guard for lookups that are coroutines."""

import inspect
import threading
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterator, Mapping
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, Self, TypeAlias, TypeVar

from .._filter import Filter
from .._types import Key, Keys, Seconds
from .base import Alarm, BaseGuard, Batch, KeyFunction, expect_source, one, stored_keys
from .schedule import Stopped

# asyncio takes longer to import than all of this package, so the functions that use it import it.
if TYPE_CHECKING:
    import asyncio

Row = TypeVar("Row")
T = TypeVar("T")
Source: TypeAlias = Callable[[], Keys | Awaitable[Keys] | AsyncIterable[Key]]

# The keys that an async iterator gives before the rebuild's thread takes them.
STEP = 10_000


async def in_thread(function: Callable[..., T], *arguments: Any) -> T:
    import asyncio

    return await asyncio.to_thread(function, *arguments)


async def resolved(result: Any) -> Any:
    return await result if inspect.isawaitable(result) else result


class Bridge:
    """Lets a rebuild's thread read async keys on the event loop that uses the guard."""

    def __init__(self) -> None:
        self._loop: asyncio.AbstractEventLoop | None = None

    def attach(self) -> None:
        """Take note of the running loop, if there is one."""
        import asyncio

        with suppress(RuntimeError):
            self._loop = asyncio.get_running_loop()

    def is_ready(self) -> bool:
        return self._loop is not None and self._loop.is_running()

    def batches(self, source: Source, function: KeyFunction | None) -> Iterator[Keys]:
        keys: Any = source()
        if inspect.isawaitable(keys):
            keys = self._run(resolved, keys)
        if not isinstance(keys, AsyncIterable):
            yield stored_keys(keys, function)
            return
        iterator: Any = aiter(keys)
        try:
            while batch := self._run(self._take, iterator):
                yield stored_keys(batch, function)
        finally:
            if hasattr(iterator, "aclose"):
                with suppress(Stopped):
                    self._run(resolved, iterator.aclose())

    @staticmethod
    async def _take(keys: AsyncIterator[Key]) -> list[Key]:
        batch = []
        async for key in keys:
            batch.append(key)
            if len(batch) == STEP:
                break
        return batch

    def _run(self, function: Callable[[Any], Any], argument: Any) -> Any:
        import asyncio

        if self._loop is None or not self.is_ready():
            raise Stopped
        future = asyncio.run_coroutine_threadsafe(function(argument), self._loop)
        while not wait([future], 0.1).done:
            if future.cancelled() or not self.is_ready():
                raise Stopped
        try:
            return future.result()
        except CancelledError:
            raise Stopped from None


class AsyncGuard(BaseGuard, Generic[Row]):
    """A `Guard` for asyncio. It takes the same arguments, and waits for its filter in threads.

    `lookup` and `lookup_many` return awaitables. `keys` may be a coroutine function or an async
    generator, which run on the event loop, or a plain function, which runs in a thread.
    """

    _WARNING_LEVEL = 4

    def __init__(
        self,
        filter: Filter,
        lookup: Callable[[Any], Awaitable[Row | None]],
        *,
        keys: Source | None = None,
        lookup_many: Callable[[list[Any]], Awaitable[Mapping[Any, Row]]] | None = None,
        key: KeyFunction | None = None,
        audit: float = 0.001,
        cache_misses: Seconds | None = None,
        rebuild_every: Seconds | None = None,
        lease: Seconds = 30,
        on_open: Callable[[Alarm], object] | None = None,
    ) -> None:
        self._bridge = bridge = Bridge()
        bridge.attach()
        super().__init__(
            filter,
            functions={"lookup": lookup, "keys": keys, "lookup_many": lookup_many},
            source=None if keys is None else partial(bridge.batches, keys, key),
            is_ready=bridge.is_ready,
            key=key,
            audit=audit,
            cache_misses=cache_misses,
            rebuild_every=rebuild_every,
            lease=lease,
            on_open=on_open,
        )
        self._lookup = lookup
        self._lookup_many = lookup_many
        self._keys = keys
        # Lookups must not queue behind the writes that wait for a server which is down.
        self._readers = ThreadPoolExecutor() if self._guard.is_remote else None

    async def get(self, key: Key, /) -> Row | None:
        """Return the key's row or None, without calling `lookup` if it is known to be absent."""
        return (await self._get(one(key), None))[0]

    async def get_many(self, keys: Keys, /) -> list[Row | None]:
        """Return each key's row or None, for one call of the filter and one of `lookup_many`.

        Without `lookup_many`, it awaits `lookup` for each key that may have a row, in turn.
        """
        return await self._get(keys, self._lookup_many)

    async def _get(
        self, keys: Keys, lookup_many: Callable[[list[Any]], object] | None
    ) -> list[Row | None]:
        if not self._bridge.is_ready():
            self._bridge.attach()
        batch = await self._read(Batch, self._guard, keys, self._key)
        if lookup_many and batch.asked:
            results = batch.in_order(await resolved(lookup_many(batch.asked)))
        else:
            results = [await resolved(self._lookup(key)) for key in batch.asked]
        rows = await self._read(batch.finish, results) if results else batch.finish(results)
        self._guard.notify(self._opened)
        return rows

    async def _read(self, function: Callable[..., T], *arguments: Any) -> T:
        if self._readers is None:
            return function(*arguments)
        import asyncio

        return await asyncio.get_running_loop().run_in_executor(self._readers, function, *arguments)

    def adding(self, key: Key, /) -> AbstractAsyncContextManager[None]:
        """Wrap a transaction that inserts a row with this key. The commit must be inside the block.

        From the moment of the commit no guard calls the key absent, even if this process then dies.
        If the filter cannot be reached, it raises before the block runs.
        """
        return self.adding_many(one(key))

    @asynccontextmanager
    async def adding_many(self, keys: Keys, /) -> AsyncIterator[None]:
        """`adding` for a transaction that inserts several rows."""
        write = await in_thread(self._begin_write, keys)
        try:
            yield
        except BaseException:
            write.end(False)
            raise
        await in_thread(write.end, True)

    async def add(self, key: Key, /) -> None:
        """Add a key that has been committed to the database.

        Until this returns the key may be called absent, which `adding` avoids.
        """
        await self._despite_cancellation(self._add, key)

    async def add_many(self, keys: Keys, /) -> None:
        """`add` for each key. If it raises, the breaker opens."""
        await self._despite_cancellation(self._guard.add_many, stored_keys(keys, self._key))

    @staticmethod
    async def _despite_cancellation(add: Callable[[Any], None], keys: object) -> None:
        import asyncio

        # The rows are committed, so their keys must be added even if the task is cancelled.
        await asyncio.shield(asyncio.get_running_loop().run_in_executor(None, add, keys))

    async def rebuild(self, keys: Source | None = None) -> None:
        """Make a new filter under a fresh secret, swap it in, and close the breaker.

        Lookups and adds go on meanwhile, on every host, and those adds are kept. If anything fails,
        the old filter stays.
        """
        source: Any = self._keys if keys is None else keys
        expect_source(source)
        self._bridge.attach()
        ended = threading.Event()

        def go_on() -> None:
            if ended.is_set():
                raise Stopped

        batches = partial(self._bridge.batches, source, self._key)
        try:
            await in_thread(self._guard.rebuild, batches, go_on, False)
        finally:
            ended.set()

    async def close(self) -> None:
        """Stop rebuilding in the background, and wait for a scan that is under way."""
        await in_thread(self._stop)

    async def __aenter__(self) -> Self:
        self._bridge.attach()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
