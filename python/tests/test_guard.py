import gc
import multiprocessing
import re
import runpy
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import maybeset
import numpy as np
import pyarrow as pa
import pytest

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")

ROOT = Path(__file__).parents[2]
USERS = [f"user{n}" for n in range(1000)]
STRANGERS = [f"stranger{n}" for n in range(20_000)]


class Table:
    """A SQLite table in a file, with a connection for each thread."""

    def __init__(self):
        self.local, self.queries = threading.local(), 0

    @property
    def db(self):
        if not hasattr(self.local, "db"):
            self.local.db = sqlite3.connect("users.db", timeout=60)
            self.local.db.execute("PRAGMA synchronous = OFF")
        return self.local.db

    def insert(self, *names):
        with self.db:
            self.db.executemany("INSERT INTO users VALUES (?)", zip(names))

    def find(self, name):
        self.queries += 1
        return self.db.execute("SELECT name FROM users WHERE name = ?", [name]).fetchone()

    def names(self):
        return (name for (name,) in self.db.execute("SELECT name FROM users"))

    def guard(self, f, **options):
        return maybeset.Guard(f, self.find, **{"keys": self.names, "audit": 0} | options)


@pytest.fixture
def table():
    table = Table()
    table.db.execute("PRAGMA journal_mode = WAL")
    table.db.execute("CREATE TABLE users (name TEXT PRIMARY KEY)")
    table.insert(*USERS)
    return table


@pytest.fixture(params=["memory", "file"])
def filled(request):
    """Makes a filter of the users, in each place."""

    def filled(capacity=2000, rate=0.01):
        f = maybeset.BloomFilter(capacity, rate)
        f.update(USERS)
        f.save("f.mbs")
        return f if request.param == "memory" else maybeset.open("f.mbs")

    return filled


def false_positives(f):
    return [name for name in STRANGERS if name in f]


def test_answers_are_exact_and_most_queries_are_saved(table, filled):
    f = filled(1000)
    wrong = len(false_positives(f))
    guard = table.guard(f)
    assert [guard.get(name) for name in USERS] == list(zip(USERS))
    assert not any(name in guard for name in [*STRANGERS, None])
    stats = guard.stats()
    assert (stats.run, stats.saved) == (len(USERS) + wrong, len(STRANGERS) - wrong)
    assert (stats.run, stats.false_positives, stats.alarm) == (table.queries, wrong, None)
    assert stats.observed_rate == wrong / len(STRANGERS) > 0


def test_every_kind_is_rebuilt_from_the_table(table, holding):
    guard = table.guard(holding(["gone"]))
    guard.rebuild()
    assert all(name in guard for name in USERS)
    assert "gone" not in guard and table.queries == len(USERS)


@pytest.mark.parametrize(("result", "found"), [(None, False), (False, False), (0, True)])
def test_none_and_false_mean_no_row(result, found):
    guard = maybeset.Guard(maybeset.StaticFilter(["a"]), lambda _: result)
    assert ("a" in guard) is found


@pytest.mark.parametrize("column", [None, list, np.array, pa.array])
def test_a_false_positive_costs_one_query_until_it_is_added(table, filled, column):
    f = filled(1000)
    name = false_positives(f)[0]
    guard = table.guard(f)
    assert not any(name in guard for _ in range(10_000))
    assert (table.queries, guard.stats().alarm) == (1, None)
    table.insert(name)
    guard.add_many(column([name])) if column else guard.add(name)
    assert guard.get(name) == (name,)


def test_a_flood_of_false_positives_opens_the_breaker_until_a_rebuild(table, filled):
    f = filled(1000)
    collected = false_positives(f)
    guard = table.guard(f)
    with pytest.warns(maybeset.BreakerOpenWarning, match="above its rate") as warned:
        assert not any(name in guard for name in collected)
    assert [warning.filename for warning in warned] == [__file__]
    table.insert("unannounced")
    assert "unannounced" in guard and guard.stats().alarm == "rate"
    guard.rebuild()
    table.queries = 0
    assert not any(name in guard for name in collected)
    assert table.queries < len(collected) / 5
    assert (guard.stats().alarm, guard.stats().rebuilds) == (None, 1)


def test_an_audit_exposes_a_writer_that_bypassed_the_filter(table, filled):
    alarms = []
    guard = table.guard(filled(rate=1e-9), audit=1, on_open=alarms.append)
    table.insert("a", "b")
    assert "c" not in guard and "a" in guard and "b" in guard
    assert (alarms, guard.stats().audits, guard.stats().missed) == (["bypassed"], 2, 1)


def test_a_key_that_the_filter_refuses_is_still_found(table):
    guard = table.guard(maybeset.StaticFilter(USERS), on_open=id)
    table.insert("late")
    with pytest.raises(TypeError, match="cannot be changed"):
        guard.add("late")
    assert "late" in guard


def test_the_keys_of_a_batch_that_fails_are_still_found(table, filled):
    alarms = []
    guard = table.guard(filled(rate=1e-9), audit=0, on_open=alarms.append)
    table.insert("a", "b")
    with pytest.raises(TypeError):
        guard.add_many(["a", 1.5, "b"])
    assert ("a" in guard, "b" in guard, alarms) == (True, True, ["bypassed"])


def test_an_async_lookup_is_refused():
    async def lookup(key):
        pass

    with pytest.raises(TypeError, match="async"):
        maybeset.Guard(maybeset.BloomFilter(100), lookup)


def test_a_filter_in_memory_belongs_to_its_guard(table, make):
    f, other = make(100), maybeset.BloomFilter(100)
    add = f.add
    add("a")
    table.guard(f)
    for call in [
        lambda: add("b"),
        lambda: "a" in f,
        lambda: f.update(["b"]),
        lambda: f.save("f.mbs"),
        lambda: other.update(f),
        lambda: table.guard(f),
        f.clear,
    ]:
        with pytest.raises(ValueError, match="belongs to a Guard"):
            call()


def test_a_file_is_shared_with_other_writers_through_rebuilds(table, command):
    f = maybeset.open("f.mbs", create=True, kind="bloom", capacity=10, rate=0.1)
    guard, other = table.guard(f), table.guard(maybeset.open("f.mbs"))
    guard.rebuild()
    for add in [f.add, other.add, lambda name: command("add", "f.mbs", input=name.encode())]:
        name = next(name for name in false_positives(f) if not table.find(name))
        assert name not in guard
        table.insert(name)
        add(name)
        assert name in guard
    assert f.info().seed is None and all(f.contains_many(USERS))


def test_closing_a_guarded_file_flushes_it_and_leaves_the_guard_working(table):
    with maybeset.open("f.mbs", create=True) as f:
        guard = table.guard(f)
        guard.add_many(USERS)
    data = bytearray(Path("f.mbs").read_bytes())
    f = maybeset.open("f.mbs")
    f.flush()
    assert Path("f.mbs").read_bytes() == data
    assert USERS[0] in guard


def test_keys_that_are_added_during_rebuilds_are_kept(table, filled):
    guard = table.guard(filled())

    def write(writer):
        for name in STRANGERS[writer:300:3]:
            table.insert(name)
            guard.add(name)
            assert name in guard and USERS[0] in guard

    with ThreadPoolExecutor(4) as pool:
        writing = [pool.submit(write, writer) for writer in range(3)]
        while not all(writer.done() for writer in writing):
            second = pool.submit(guard.rebuild)
            guard.rebuild()
            second.result()
    assert [writer.result() for writer in writing] == [None] * 3
    assert all(name in guard for name in STRANGERS[:300])


def test_a_key_that_the_rebuilds_query_missed_is_kept(table, filled):
    guard = table.guard(filled(rate=1e-9))
    adding = threading.Thread(target=guard.add, args=["late"])

    def names():
        yield from table.names()
        table.insert("late")
        adding.start()
        adding.join(0.1)
        assert USERS[0] in guard

    guard.rebuild(names)
    adding.join()
    assert "late" in guard


def test_a_handle_may_be_dropped_while_a_rebuild_holds_its_file(python):
    printed = python("""
        import maybeset, threading, time
        guard = maybeset.Guard(maybeset.open("f.mbs", create=True), bool)
        other, started = maybeset.open("f.mbs"), threading.Event()
        other.add("a")
        def keys():
            started.set()
            time.sleep(0.1)
            return ["a"]
        threading.Thread(target=guard.rebuild, args=[keys]).start()
        started.wait()
        del other
        print("a" in guard)
    """)
    assert printed == "True"


def test_errors_of_the_database_pass_through_and_change_nothing(table, filled):
    guard = table.guard(filled())
    table.db.execute("ALTER TABLE users RENAME TO away")
    for call in [guard.rebuild, lambda: guard.get(USERS[0])]:
        with pytest.raises(sqlite3.OperationalError):
            call()
    with pytest.raises(TypeError, match="not tuple"):
        guard.rebuild(lambda: table.db.execute("SELECT name FROM away"))
    with pytest.raises(ValueError, match="inside a rebuild"):
        guard.rebuild(guard.rebuild)
    table.db.execute("ALTER TABLE away RENAME TO users")
    assert all(name in guard for name in USERS) and guard.stats().rebuilds == 0


@pytest.mark.parametrize("end", ["close", "drop"])
def test_rebuilds_on_a_period_outlast_a_failure(table, filled, caplog, end):
    threads, third = [], threading.Event()

    def names():
        threads.append(threading.current_thread())
        if len(threads) == 1:
            raise sqlite3.OperationalError("away")
        if len(threads) == 3:
            third.set()
        return table.names()

    table.insert("unannounced")
    guard = table.guard(filled(rate=1e-9), keys=names, rebuild_every=timedelta(milliseconds=5))
    assert third.wait(60) and "unannounced" in guard
    assert "a rebuild failed" in caplog.text
    if end == "close":
        guard.close()
    else:
        del guard
        gc.collect()
        threads[0].join(60)
    assert not threads[0].is_alive()


def test_python_can_exit_during_a_rebuild(python):
    python("""
        import maybeset, threading, time
        other, started = maybeset.open("f.mbs", create=True), threading.Event()
        other.add("a")
        def keys():
            started.set()
            time.sleep(0.1)
            return ["b"]
        guard = maybeset.Guard(maybeset.open("f.mbs"), bool, keys=keys, rebuild_every=0.001)
        started.wait()
    """)
    assert "b" in maybeset.load("f.mbs")


def test_a_forked_child_needs_its_own_guard():
    f = maybeset.open("f.mbs", create=True)
    guard = maybeset.Guard(f, bool)

    def work():
        for call in [guard.get, guard.add]:
            with pytest.raises(RuntimeError, match="before a fork"):
                call("a")
        maybeset.Guard(f, bool).add("a")

    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join(60)
    assert child.exitcode == 0 and "a" in guard


@pytest.mark.parametrize(
    ("error", "options"),
    [
        (ValueError, {"audit": 2}),
        (ValueError, {"rebuild_every": 0}),
        (ValueError, {"rebuild_every": float("inf")}),
        (TypeError, {"rebuild_every": 1, "keys": None}),
        (TypeError, {"keys": USERS}),
    ],
)
def test_bad_arguments_leave_the_filter_with_its_owner(table, error, options):
    f = maybeset.BloomFilter(10)
    with pytest.raises(error):
        table.guard(f, **options)
    assert f.add("a")


@pytest.mark.parametrize("key", [None, 1.5, ("a",)])
def test_anything_but_a_key_is_a_type_error(table, key):
    guard = table.guard(maybeset.BloomFilter(10))
    for call in [guard.add, guard.get]:
        with pytest.raises(TypeError, match="a key must be"):
            call(key)


def test_the_example_prints_the_queries_saved(capsys):
    runpy.run_path(str(ROOT / "examples" / "guard_sqlite.py"))
    printed = capsys.readouterr().out.replace(",", "")
    assert "newcomer: (0)" in printed
    assert 170_000 < int(re.search(r"(\d+) queries saved", printed)[1]) < 181_000


def test_the_code_of_the_manual_runs(python):
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/guard.md").read_text(), re.DOTALL)
    assert python(code).startswith("GuardStats(saved=1, run=1,")
