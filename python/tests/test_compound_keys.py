"""Tuples and tables as keys, held against what the command makes of several fields."""

import csv
import sqlite3
import uuid
from collections import namedtuple
from datetime import date
from decimal import Decimal
from pathlib import Path

import dask.dataframe as dd
import maybeset
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

ROWS = [("a", 1), ("a1", None), (None, 1), ("é,\n:", -7), ("", 1), (None, None), ("a", 1)]
ROWS += [("", None), (None, None)]
NEW = [True, True, True, True, False, True, False, True, True]
HAS_KEY = [True, True, True, True, True, False, True, False, False]
DATA = {"x": [row[0] for row in ROWS], "y": [row[1] for row in ROWS]}
Row = namedtuple("Row", ["x", "y"])


def pandas_frame():
    return pd.DataFrame(DATA, index=range(90, 99)).astype({"y": "Int64"})


TABLES = {
    "tuples": lambda: ROWS,
    "tuple of tuples": lambda: tuple(ROWS),
    "named tuples": lambda: map(Row._make, ROWS),
    "pandas": pandas_frame,
    "pandas objects": lambda: pd.DataFrame(DATA, dtype=object),
    "pandas categories": lambda: pandas_frame().astype({"x": "category"}),
    "pandas with odd names": lambda: pandas_frame().set_axis(["dtype", "dtype"], axis=1),
    "pandas index": lambda: pd.MultiIndex.from_frame(pandas_frame()),
    "polars": lambda: pl.DataFrame(DATA),
    "polars struct": lambda: pl.DataFrame(DATA).to_struct(),
    "polars frame of a struct": lambda: pl.DataFrame(DATA).select(pl.struct("x", "y")),
    "arrow": lambda: pa.table(DATA),
    "arrow batch": lambda: pa.record_batch(DATA),
    "arrow reader": lambda: pa.table(DATA).to_reader(2),
    "arrow struct": lambda: pa.record_batch(DATA).to_struct_array(),
    "arrow slice": lambda: pa.array([{"x": "z", "y": 0}, *pa.table(DATA).to_pylist()])[1:],
    "matrix": lambda: np.array(ROWS, object),
    "records": lambda: np.array(ROWS, "O,O"),
    "list of records": lambda: list(np.array(ROWS, "O,O")),
}


def built_by_the_command(command, rows):
    """The filter that the command makes of the rows as CSV, with a counter for each key."""
    names = [f"c{index}" for index in range(len(rows[0]))]
    with Path("rows.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([names, *rows])
    fields = [f"--field={name}" for name in names]
    command("build", "f.mbs", "--kind=counting", f"--capacity={len(rows)}", *fields, "rows.csv")
    return maybeset.load("f.mbs")


@pytest.mark.parametrize("form", TABLES)
def test_a_row_is_the_key_that_the_command_makes_of_its_fields(command, form):
    make, built = TABLES[form], built_by_the_command(command, ROWS)
    assert list(built.contains_many(make())) == HAS_KEY
    f = maybeset.CountingFilter(len(ROWS))
    assert list(f.are_new(make())) == list(f.add_many(make())) == NEW
    assert list(f.count_many(ROWS)) == list(built.count_many(ROWS)) == [2, 1, 2, 1, 2, 0, 2, 0, 0]
    maybeset.StaticFilter(make()).save("s.mbs")
    assert command("check", "s.mbs", "-c", "--field=c0", "--field=c1", "rows.csv") == b"6\n"


def test_every_type_of_value_is_its_text_in_a_row(command):
    row = (uuid.UUID(int=7), date(2024, 3, 1), Decimal("-0.25"), 2**64 - 1, "x")
    built = built_by_the_command(command, [row])
    types = [pa.uuid(), None, None, pa.uint64(), pa.binary()]
    columns = [pa.array([value], kind) for value, kind in zip(row, types, strict=True)]
    assert row in built and built.contains_many(pa.table(columns, list("abcde"))).all()
    texts = np.array([(str(row[0]), "2024-03-01", "-0.25", 2**64 - 1, "x")], "U36,M8[D],U5,u8,S3")
    assert built.contains_many(texts).all() and texts[0] in built


def test_columns_that_come_in_different_chunks_stay_in_step():
    count = 70_000
    texts = [f"t{number}" for number in range(count)]
    chunked = pa.chunked_array([texts[:5], [], texts[5:40_000], texts[40_000:]])
    columns = [pd.Series(texts, dtype=object), pd.arrays.ArrowExtensionArray(chunked), range(count)]
    f = maybeset.StaticFilter(pd.DataFrame(dict(enumerate(columns))), 1e-9)
    assert all(f.contains_many(zip(texts, texts, range(count), strict=True))) and len(f) == count


def test_a_null_struct_has_no_key_whatever_its_fields_hold():
    for fields in [[["a", "b"]], [["a", "b"], [1, 2]]]:
        names = ["x", "y"][: len(fields)]
        rows = pa.StructArray.from_arrays(fields, names, mask=pa.array([False, True]))
        f = maybeset.StaticFilter(rows)
        assert f.contains_many(zip(*fields, strict=True)) == [True, False]


def test_a_tuple_is_one_key_to_a_single_call_and_a_batch_to_a_batch_call():
    f = maybeset.CountingFilter(100)
    assert f.add(("a", "b")) and ("a", "b") in f and f.count(("a", "b")) == 1
    assert f.contains_many(("a", "b", ("a", "b"), ("ab", ""))) == [False, False, True, False]
    assert f.claim(("a", "b")).status == "seen" and not f.add_if_absent(("a", "b"))
    assert f.claim_many(pd.DataFrame({"x": ["a", "c"], "y": "b"})).statuses == ["seen", "new"]
    f.remove(("a", "b"))
    assert ("a", "b") not in f and (None, "") not in f
    with pytest.raises(ValueError, match="has no key"):
        f.add((None, ""))


@pytest.mark.parametrize(
    "table",
    [
        [(1,), (2,), (None,)],
        pd.DataFrame({"n": [1, 2]}),
        pl.DataFrame({"n": [1, 2]}),
        pa.table({"n": [1, 2]}),
        np.array([[1], [2]]),
        np.array([(1,), (2,)], [("n", "i4")]),
    ],
)
def test_one_column_alone_has_its_own_keys(table):
    f = maybeset.StaticFilter(table, keys="int")
    assert f.contains_many([1, 2, 3]) == [True, True, False] and (1,) in f


@pytest.mark.parametrize("options", [{"keys": "int"}, {"match": "url"}, {"match": "phrase"}])
def test_a_filter_that_would_read_a_compound_key_as_something_else_refuses_it(options):
    f = maybeset.BloomFilter(10, **options)
    guard = maybeset.Guard(maybeset.BloomFilter(10, **options), bool)
    calls = [(call, (1, 2)) for call in [f.add, f.check, f.claim, guard.get, guard.add]]
    for call in [f.update, f.add_many, f.are_new, f.contains_many, guard.get_many, guard.add_many]:
        calls += [(call, [1, (1, 2)]), (call, pa.table({"x": [1], "y": [2]}))]
    calls.append((lambda keys: maybeset.StaticFilter(keys, **options), np.array([[1, 2]])))
    for call, keys in calls:
        with pytest.raises(ValueError, match="compound key"):
            call(keys)
    assert len(f) == 0


def test_another_tool_s_file_takes_no_compound_keys():
    with maybeset.open("f", format="pybloom", create=True, capacity=10, rate=0.01) as f:
        with pytest.raises(ValueError, match="no compound keys"):
            f.add((1, 2))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (pd.DataFrame({"x": [1], "y": [0.5]}), "not float64"),
        (pl.DataFrame({"x": [1], "y": [True]}), "not Boolean"),
        (pd.DataFrame({"x": [1], "y": [(1, 2)]}), "several values itself"),
        (pa.table({"x": [1], "y": [{"a": 1, "b": 2}]}), "several values itself"),
        (pd.DataFrame(), "no columns"),
        (pl.LazyFrame({"x": [1]}), "collect it"),
        (dd.from_pandas(pd.DataFrame({"x": [1]})), "collect it"),
        (np.zeros((2, 16), "u1"), "one binary key"),
        (np.zeros((2, 2, 2), int), "one dimension"),
        (np.array([(1, b"\x01")], "i4,S2"), "type S"),
    ],
)
def test_a_table_that_has_no_one_meaning_is_refused(table, message):
    with pytest.raises((TypeError, ValueError), match=message):
        maybeset.BloomFilter(10).update(table)


def test_a_guard_takes_compound_keys_and_the_rows_of_a_query():
    db = sqlite3.connect(":memory:")
    db.execute("CREATE TABLE t (x, y)")
    db.executemany("INSERT INTO t VALUES (?, ?)", [("a", 1), ("b", ""), ("", "")])

    def find(key):
        return db.execute("SELECT * FROM t WHERE x = ? AND y = ?", key).fetchone()

    guard = maybeset.Guard(maybeset.BloomFilter(10), find, audit=0, cache_misses=60)
    guard.rebuild(lambda: db.execute("SELECT x, y FROM t"))
    with guard.adding(("c", 3)):
        db.execute("INSERT INTO t VALUES ('c', 3)")
    guard.add(("", ""))
    assert ("b", None) not in guard and ("b", "") in guard and ("", "") in guard
    rows = guard.get_many(pl.DataFrame({"x": ["a", "c", "d"], "y": [1, 3, 1]}))
    assert rows == [("a", 1), ("c", 3), None] and guard.stats().saved == 1


def test_the_index_that_pandas_hides_in_an_arrow_table_is_no_part_of_a_key():
    table = pa.Table.from_pandas(pd.DataFrame({"a": ["x"], "b": ["y"]}, index=["q"]))
    f = maybeset.StaticFilter(table)
    assert ("x", "y") in f
    assert f.contains_many(table.to_batches()[0]).tolist() == [True]
