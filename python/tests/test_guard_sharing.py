"""Guards in several processes, over a filter in a file, on a server and on Valkey."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
import textwrap
import traceback
import urllib.request
from pathlib import Path
from urllib.parse import urlsplit

import maybeset
import pytest
from systems import KILLED, unix
from users_table import STRANGERS, USERS, eventually

OPTIONS = {"create": True, "kind": "bloom", "capacity": 100, "rate": 0.01}


@pytest.fixture(params=["file", "http", "valkey"])
def name(request):
    """The name of a filter that does not exist yet."""
    if request.param == "http":
        return f"{request.getfixturevalue('serve')().url}/users"
    if request.param == "valkey":
        return f"{request.getfixturevalue('valkey')}/users"
    return "users.mbs"


@pytest.fixture
def guard(table, name):
    """A guard that has filled the filter, and that rebuilds only when it is told to."""
    guard = table.guard(maybeset.open(name, **OPTIONS), on_open=id)
    guard.rebuild(table.names)
    return guard


@pytest.fixture
def worker(name):
    """Starts a process that has `table` and the filter `f`, and reads and prints lines."""
    workers = []
    start = f"""
        import os, sys, maybeset
        from users_table import *
        table, f = Table(), maybeset.open({name!r}, **{OPTIONS!r})
    """

    def worker(source):
        line = [sys.executable, "-u", "-c", textwrap.dedent(start) + textwrap.dedent(source)]
        variables = os.environ | {"PYTHONPATH": str(Path(__file__).parent)}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        workers.append(subprocess.Popen(line, env=variables, text=True, **pipes))
        return workers[-1]

    yield worker
    for process in workers:
        with process:
            process.kill()


def is_saving(guard):
    before = guard.stats().saved
    assert guard.get_many(f"nobody{n}" for n in range(200)) == [None] * 200
    return guard.stats().saved - before > 150


def test_workers_that_start_together_fill_the_filter_once(table, worker):
    source = """
        def names():
            with open("scans", "a") as scans:
                scans.write(".")
            return table.names()
        print("ready")
        input()
        guard = table.guard(f, keys=names)
        assert all(guard.get_many(USERS))
        eventually(lambda: guard.stats().alarm is None)
        assert all(guard.get_many(USERS)) and not any(guard.get_many(STRANGERS[:1000]))
        guard.close()
        print(guard.stats().saved > 950)
    """
    workers = [worker(source) for _ in range(4)]
    assert [process.stdout.readline() for process in workers] == ["ready\n"] * 4
    for process in workers:
        print(file=process.stdin, flush=True)
    assert [process.stdout.read() for process in workers] == ["True\n"] * 4
    assert Path("scans").read_text() == "."


def test_a_rebuild_keeps_what_any_client_adds_during_its_scan(table, name, guard, worker, command):
    f = maybeset.open(name)
    reported = [
        key for key, found in zip(STRANGERS, f.contains_many(STRANGERS), strict=True) if found
    ]
    late = []

    def by_another_guard(keys):
        assert worker(f"table.guard(f).add_many({keys})").wait() == 0

    def by_plain_http(keys):
        request = urllib.request.Request(
            name.replace("/users", "/filters/users/add"),
            "\n".join(keys).encode(),
            {"Content-Type": "text/plain"},
        )
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).close()

    clients = [
        by_another_guard,
        guard.add_many,
        f.add_many,
        lambda keys: [f.add_if_absent(key) for key in keys],
        lambda keys: command("add", name, input="\n".join(keys).encode()),
        *[by_plain_http] * name.startswith("http"),
    ]

    def names():
        yield from list(table.names())
        # If an add waited for the scan, this would never end.
        for number, add in enumerate(clients):
            keys = [reported.pop(), reported.pop(), *(f"late{number}.{n}" for n in range(100))]
            table.insert(*keys)
            add(keys)
            late.extend(keys)

    guard.rebuild(names)
    assert all(f.contains_many(late + USERS)) and all(guard.get_many(late)) and is_saving(guard)


def test_no_key_is_lost_while_processes_race_with_rebuilds(table, guard, worker):
    source = """
        guard, n = table.guard(f), 0
        print("ready")
        while not os.path.exists("stop"):
            key, n = f"{os.getpid()}.{n}", n + 1
            if n % 2:
                with guard.adding(key):
                    table.insert(key)
            else:
                table.insert(key)
                f.add(key)
            assert key in guard
    """
    workers = [worker(source) for _ in range(2)]
    assert [process.stdout.readline() for process in workers] == ["ready\n"] * 2
    for _ in range(10):
        guard.rebuild(table.names)
    Path("stop").touch()
    assert [process.wait() for process in workers] == [0, 0]
    names = list(table.names())
    assert len(names) > len(USERS) and all(guard.get_many(names)) and is_saving(guard)


def test_a_row_is_found_whose_worker_died_at_its_commit_after_whole_rebuilds(table, guard, worker):
    process = worker("""
        with table.guard(f, lease=2).adding("late"):
            print("open")
            input()
            table.insert("late")
            os.kill(os.getpid(), 9)
    """)
    assert process.stdout.readline() == "open\n"
    guard.rebuild(table.names)
    guard.rebuild(table.names)
    process.communicate("\n")
    assert process.returncode == KILLED and "late" in guard
    guard.rebuild(table.names)
    assert "late" in guard and is_saving(guard)


def test_a_rebuilder_that_is_killed_does_no_lasting_harm(table, guard, worker):
    process = worker("table.guard(f, lease=1).rebuild(lambda: os.kill(os.getpid(), 9))")
    assert process.wait() == KILLED
    with guard.adding("late"):
        table.insert("late")
    assert "late" in guard and is_saving(guard)
    guard.rebuild(table.names)
    assert all(guard.get_many([*USERS, "late"])) and is_saving(guard)
    assert {path.name for path in Path().rglob(".users*")} <= {".users.mbs.changes"}


@unix
def test_a_rebuilder_that_stalls_past_its_lease_cannot_publish(table, guard, worker):
    process = worker("""
        def names():
            names = list(table.names())
            os.kill(os.getpid(), signal.SIGSTOP)
            return names
        import signal
        try:
            table.guard(f, lease=1).rebuild(names)
        except OSError as error:
            print(error)
    """)
    os.waitpid(process.pid, os.WUNTRACED)
    guard.rebuild(table.names)
    with guard.adding("late"):
        table.insert("late")
    process.send_signal(signal.SIGCONT)
    assert "cancelled" in process.stdout.read() and "late" in guard and is_saving(guard)


def test_an_audit_in_one_process_opens_the_breaker_in_all(table, guard, worker):
    table.insert(*STRANGERS[:100])
    assert worker("table.guard(f, audit=1, on_open=id).get_many(STRANGERS[:100])").wait() == 0
    assert all(guard.get_many(STRANGERS[:100])) and guard.stats().alarm == "bypassed"


@pytest.mark.parametrize("damage", ["clear", "replace", "restore"])
def test_a_filter_that_loses_its_keys_is_not_believed_and_is_filled_again(
    table, name, guard, command, damage
):
    command("copy", name, "backup.mbs")
    with guard.adding("late"):
        table.insert("late")
    f = maybeset.open(name)
    if damage == "clear" and not name.startswith("redis"):
        f.clear()
    elif damage == "restore":
        command("copy", "--force", "backup.mbs", name)
    else:
        maybeset.BloomFilter(100, 0.01).save("empty.mbs")
        command("copy", "--force", "empty.mbs", name)
    for each in [guard, table.guard(f, on_open=id)]:
        assert all(each.get_many([*USERS, "late"])) and each.stats().alarm
    healer = table.guard(f, keys=table.names)
    eventually(lambda: healer.stats().rebuilds)
    assert all(guard.get_many([*USERS, "late"])) and is_saving(guard)


def test_a_rebuilt_filter_opens_with_the_options_that_made_it(name, guard):
    info = maybeset.open(name, **OPTIONS).info()
    assert info.rebuilt and info.capacity >= len(USERS)
    with pytest.raises(ValueError, match="capacity differs"):
        maybeset.open(name, **OPTIONS | {"capacity": 10**6})


def test_an_async_guard_shares_the_filter(table, name, guard):
    async def find(key):
        return table.find(key)

    async def main():
        async with maybeset.AsyncGuard(maybeset.open(name), find, audit=0) as other:
            async with other.adding_many(["a", "b"]):
                await other.rebuild(table.names)
                table.insert("a", "b")
            assert await other.get("a") == ("a",) and "b" in guard
            assert not any(await other.get_many(STRANGERS[:200])) and other.stats().saved > 150

    asyncio.run(main())


def test_lookups_go_to_the_database_while_the_server_is_down(table, serve):
    server, alarms = serve(), []
    url = f"{server.url}/users"
    guard = table.guard(maybeset.open(url, **OPTIONS), on_open=alarms.append)
    guard.rebuild(table.names)
    other = table.guard(maybeset.open(url), on_open=id)
    server.stop()
    assert all(name in guard for name in USERS) and not is_saving(guard)
    assert alarms == ["unavailable"]
    with pytest.raises(OSError), guard.adding("refused"):
        table.insert("refused")
    table.insert("late")
    with pytest.raises(OSError):
        guard.add("late")

    serve(listen=server.url.removeprefix("http://"))
    eventually(lambda: other.stats().alarm == "bypassed")
    assert "late" in other and "refused" not in other
    guard.rebuild(table.names)
    eventually(lambda: is_saving(guard))
    assert "late" in guard


def test_closing_reports_a_failed_add_or_raises(table, serve):
    server = serve()
    url = f"{server.url}/users?timeout=1s"
    guard = table.guard(maybeset.open(url, **OPTIONS), on_open=id)
    guard.rebuild(table.names)
    server.stop()
    table.insert("late")
    with pytest.raises(OSError):
        guard.add("late")
    with pytest.raises(OSError) as raised:
        guard.close()
    assert "may call its rows absent" in "".join(traceback.format_exception(raised.value))
    serve(listen=server.url.removeprefix("http://"))
    guard.close()
    assert "late" in table.guard(maybeset.open(url), on_open=id)


@pytest.mark.parametrize("is_back", [True, False])
def test_an_exit_reports_a_failed_add_or_logs_it(table, python, is_back):
    table.guard(maybeset.open("f.mbs", **OPTIONS)).rebuild(table.names)
    table.insert("late")
    logged = python(f"""
        import contextlib, logging, os, sys, maybeset
        logging.basicConfig(stream=sys.stdout)
        guard = maybeset.Guard(maybeset.open("f.mbs"), bool)
        os.rename("f.mbs", "away.mbs")
        with contextlib.suppress(OSError):
            guard.add("late")
        del guard
        if {is_back}:
            os.rename("away.mbs", "f.mbs")
    """)
    if is_back:
        assert not logged and "late" in table.guard(maybeset.open("f.mbs"), on_open=id)
    else:
        assert "may call its rows absent" in logged


@pytest.mark.parametrize("name", ["http", "valkey"], indirect=True)
def test_a_filter_that_is_gone_is_filled_once_it_is_made_again(table, name):
    guard = table.guard(maybeset.open(name, **OPTIONS), keys=table.names, on_open=id)
    eventually(lambda: is_saving(guard))
    maybeset.delete(name)
    assert all(guard.get_many(USERS)) and guard.stats().alarm == "unavailable"
    with pytest.raises(OSError), guard.adding("refused"):
        table.insert("refused")
    maybeset.open(name, **OPTIONS)
    eventually(lambda: is_saving(guard))
    assert all(guard.get_many(USERS))


def test_a_long_write_outlasts_a_server_that_comes_back_empty(table, valkey):
    guard = table.guard(maybeset.open(f"{valkey}/users", **OPTIONS), on_open=id)
    guard.rebuild(table.names)
    with guard.adding("late"):
        # This waits until the write is listed as a long one.
        guard.rebuild(table.names)
        valkey.restart()
        other = table.guard(maybeset.open(f"{valkey}/users", **OPTIONS))
        other.rebuild(table.names)
        table.insert("late")
    assert "late" in other


@pytest.mark.parametrize("kind", ["bloom", "cuckoo", "elastic", "static"])
def test_the_new_filter_has_room_for_the_keys_added_during_the_scan(table, name, command, kind):
    if name.startswith("redis") and kind != "bloom":
        pytest.skip("Valkey does not hold this kind")
    if kind == "static":
        maybeset.StaticFilter(["a"]).save("static.mbs")
        command("copy", "static.mbs", name)
    else:
        maybeset.open(name, **OPTIONS | {"kind": kind})
    guard = table.guard(maybeset.open(name), on_open=id)

    def names():
        yield from list(table.names())
        with guard.adding_many(STRANGERS):
            table.insert(*STRANGERS)

    guard.rebuild(names)
    info = maybeset.open(name).info()
    assert info.capacity >= len(USERS + STRANGERS) and not info.overfull
    assert all(guard.get_many(USERS + STRANGERS)) and is_saving(guard)


def process_of(valkey):
    with socket.create_connection(("127.0.0.1", urlsplit(valkey).port)) as connection:
        connection.sendall(b"AUTH hunter2\r\nINFO server\r\n")
        fields = (line for line in connection.makefile() if line.startswith("process_id:"))
        return int(next(fields).split(":")[1])


def test_lookups_go_to_the_database_while_valkey_stalls(table, valkey):
    alarms = []
    guard = table.guard(maybeset.open(f"{valkey}/users", **OPTIONS), on_open=alarms.append)
    guard.rebuild(table.names)
    server = process_of(valkey)
    os.kill(server, signal.SIGSTOP)
    assert all(name in guard for name in USERS) and alarms == ["unavailable"]
    os.kill(server, signal.SIGCONT)
    eventually(lambda: is_saving(guard))


def test_async_lookups_do_not_queue_behind_writes_to_a_stalled_server(table, valkey):
    async def find(key):
        return table.find(key)

    async def main():
        f, server = maybeset.open(f"{valkey}/users?timeout=10m", **OPTIONS), process_of(valkey)
        guard = maybeset.AsyncGuard(f, find, on_open=id)
        await guard.rebuild(table.names)
        os.kill(server, signal.SIGSTOP)
        try:
            adds = asyncio.gather(*(guard.add(key) for key in USERS[:40]))
            await asyncio.sleep(0)
            assert await asyncio.wait_for(guard.get(USERS[0]), 60) and not adds.done()
        finally:
            os.kill(server, signal.SIGCONT)
        await adds

    asyncio.run(main())
