"""Scans that are cut short, fail or hang. Only one that reaches its end may be published."""

import asyncio
import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import maybeset
import pytest
from users_table import STRANGERS, USERS, eventually


async def find(key):
    return key


def assert_unfilled():
    assert maybeset.Guard(maybeset.open("f.mbs"), bool).stats().alarm == "unfilled"
    assert [path.name for path in Path().iterdir()] == ["f.mbs"]


def async_keys(form, started):
    """A function whose scan never reaches its end, and sets `started` once it has given keys."""

    async def endless():
        for number in itertools.count():
            if number == 30_000:
                started.set()
            yield number

    class Wrapper:
        def __init__(self):
            self.keys = endless()

        def __aiter__(self):
            return self

        async def __anext__(self):
            return await anext(self.keys)

    async def part():
        started.set()
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            return USERS[:10]

    async def forgiving():
        for key in await part():
            yield key

    return {"endless": endless, "wrapped": Wrapper, "part": part, "forgiving": forgiving}[form]


FORMS = ["endless", "wrapped", "part", "forgiving"]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("end", ["return", "close"])
def test_a_scan_that_its_loop_or_guard_cuts_short_is_not_published(form, end):
    async def main():
        started = asyncio.Event()
        f = maybeset.open("f.mbs", create=True)
        guard = maybeset.AsyncGuard(f, find, keys=async_keys(form, started))
        await started.wait()
        if end == "close":
            await guard.close()
            assert len(asyncio.all_tasks()) == 1 and guard.stats().failed_rebuilds == 0
        return guard

    guard = asyncio.run(main())
    eventually(lambda: not Path(".f.mbs.rebuild").exists())
    assert guard.stats().rebuilds == 0
    assert_unfilled()


@pytest.mark.parametrize(
    ("form", "cause"),
    [*((form, "cancel") for form in FORMS), ("endless", "shutdown"), ("wrapped", "shutdown")],
)
@pytest.mark.filterwarnings("ignore:asynchronous generator:ResourceWarning")
def test_a_scan_that_is_cut_short_on_a_running_loop_is_tried_again(form, cause, caplog):
    async def main():
        started = asyncio.Event()
        sources = iter([async_keys(form, started), lambda: USERS])
        f = maybeset.open("f.mbs", create=True)
        async with maybeset.AsyncGuard(f, find, keys=lambda: next(sources)(), audit=0) as guard:
            await started.wait()
            if cause == "shutdown":
                await asyncio.get_running_loop().shutdown_asyncgens()
            else:
                for task in asyncio.all_tasks() - {asyncio.current_task()}:
                    task.cancel()
            await asyncio.to_thread(eventually, lambda: guard.stats().rebuilds)
            assert await guard.get_many(USERS) == USERS and guard.stats().failed_rebuilds == 1

    asyncio.run(main())
    assert "was cancelled" in caplog.text


def test_a_rebuild_whose_caller_is_cancelled_is_not_published():
    async def main():
        started = asyncio.Event()
        async with maybeset.AsyncGuard(maybeset.open("f.mbs", create=True), find) as guard:
            rebuild = asyncio.create_task(guard.rebuild(async_keys("forgiving", started)))
            await started.wait()
            rebuild.cancel()

    asyncio.run(main())
    assert_unfilled()


def test_closing_stops_a_scan_and_waits_for_that():
    started, stopped = threading.Event(), threading.Event()

    def keys():
        try:
            for number in itertools.count():
                started.set()
                time.sleep(0.001)
                yield number
        finally:
            stopped.set()

    with maybeset.Guard(maybeset.open("f.mbs", create=True), bool, keys=keys):
        assert started.wait(60)
    assert stopped.is_set()
    assert_unfilled()


@pytest.mark.parametrize("rest", ["yield from itertools.count()", "threading.Event().wait()"])
def test_python_exits_without_waiting_for_a_scan(python, rest):
    python(f"""
        import itertools, maybeset, threading
        started = threading.Event()
        def keys():
            yield from range(50_000)
            started.set()
            {rest}
        guard = maybeset.Guard(maybeset.open("f.mbs", create=True), bool, keys=keys)
        started.wait()
    """)
    assert_unfilled()


@pytest.mark.parametrize("rest", ["yield 1", "await asyncio.Event().wait()"])
def test_python_exits_without_waiting_for_an_async_scan(python, rest):
    python(f"""
        import asyncio, maybeset
        async def main():
            global guard
            started = asyncio.Event()
            async def keys():
                yield 0
                started.set()
                while True:
                    {rest}
            f = maybeset.open("f.mbs", create=True)
            guard = maybeset.AsyncGuard(f, asyncio.sleep, keys=keys)
            await started.wait()
        asyncio.run(main())
    """)
    assert_unfilled()


def test_many_rebuilds_at_once_leave_the_executor_to_others():
    async def keys():
        return await asyncio.to_thread(list, USERS)

    async def main():
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(2))
        async with maybeset.AsyncGuard(maybeset.BloomFilter(10), find, audit=0) as guard:
            await asyncio.wait_for(asyncio.gather(*(guard.rebuild(keys) for _ in range(50))), 60)
            assert await guard.get_many(USERS) == USERS and guard.stats().alarm is None

    asyncio.run(main())


@pytest.mark.parametrize("error", [asyncio.CancelledError, SystemExit, StopIteration, None])
def test_keys_that_raise_anything_or_hang_are_logged_counted_and_tried_again(table, caplog, error):
    attempts, released = itertools.count(), threading.Event()

    def keys():
        if next(attempts):
            return table.names()
        if error:
            raise error
        released.wait()
        return []

    guard = table.guard(maybeset.BloomFilter(10), keys=keys, lease=1)
    eventually(lambda: guard.stats().rebuilds)
    released.set()
    stats = guard.stats()
    assert (error.__name__ if error else "gave no key") in stats.last_failure
    assert stats.failed_rebuilds == 1 and "a rebuild failed" in caplog.text
    assert all(guard.get_many(USERS))


@pytest.mark.parametrize("hangs", [False, True])
def test_async_keys_that_are_cancelled_inside_or_hang_are_tried_again(caplog, hangs):
    attempts = itertools.count()

    async def keys():
        if not next(attempts):
            query = asyncio.get_running_loop().create_future()
            if not hangs:
                query.cancel()
            await query
        return USERS

    async def main():
        async with maybeset.AsyncGuard(maybeset.BloomFilter(10), find, keys=keys, lease=1) as guard:
            await asyncio.to_thread(eventually, lambda: guard.stats().rebuilds)
            assert guard.stats().failed_rebuilds == 1 and len(asyncio.all_tasks()) == 1

    asyncio.run(main())
    assert ("gave no key" if hangs else "was cancelled") in caplog.text


def test_keys_may_come_in_one_buffer_that_is_filled_again():
    def keys():
        buffer = bytearray()
        for name in STRANGERS:
            buffer[:] = name.encode()
            yield buffer

    with maybeset.Guard(maybeset.BloomFilter(10), bool, keys=keys, audit=0) as guard:
        eventually(lambda: guard.stats().rebuilds)
        assert all(guard.get_many(STRANGERS))
