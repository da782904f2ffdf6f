"""De-duplicating the records of a frame loses none of them."""

import uuid
from pathlib import Path

import dask.dataframe as dd
import maybeset
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

URLS = ["a", None, "", "b", "a", None, "", "old"]
KEPT = [0, 1, 2, 3, 5, 6]


@pytest.mark.parametrize("call", ["add_many", "add_many_if_absent", "are_new"])
@pytest.mark.parametrize("column", [pd.Series, pl.Series, pa.array])
def test_a_record_with_no_key_is_no_duplicate(make, column, call):
    seen = make(100)
    seen.update(["old", ""])
    new = getattr(seen, call)(column(URLS))
    assert new.nonzero()[0].tolist() == KEPT
    assert seen.contains_many(column([None, ""])).tolist() == [False, True]


def test_in_a_list_the_empty_string_is_a_key_as_an_empty_line_is():
    assert maybeset.BloomFilter(10).add_many(["", None, "", None]) == [True, True, False, True]


@pytest.mark.parametrize(
    ("options", "keys"),
    [
        ({}, ["old.test", *(n % 50_000 for n in range(100_000)), "7", None, uuid.UUID(int=1)]),
        ({"keys": "int"}, [7, "007", 8]),
        ({"match": "url"}, ["http://a.test/", "HTTP://A.test:80/#top"]),
        ({"match": "domain"}, ["a.old.test", "old.test", "A.old.test", "new.test"]),
    ],
)
def test_asking_gives_the_answers_of_adding_and_stores_nothing(options, keys):
    seen = maybeset.open("seen.mbs", create=True, **options)
    seen.add(8 if "keys" in options else "old.test")
    before = seen.to_bytes()
    asked = seen.are_new(keys)
    assert seen.to_bytes() == before
    assert asked == seen.are_new(iter(keys)) == seen.add_many(keys)


def test_a_filter_that_cannot_change_can_be_asked():
    maybeset.StaticFilter(["a"]).save("f.mbs")
    assert maybeset.open("f.mbs", readonly=True).are_new(["a", "b", "b"]) == [False, True, False]


def frame():
    return {"url": URLS * 2, "n": list(range(2 * len(URLS)))}


def with_dask(seen):
    rows = dd.from_pandas(pd.DataFrame(frame()), npartitions=3).shuffle("url")
    new = rows.map_partitions(lambda part: part[seen.are_new(part["url"])])
    new.head(1, npartitions=-1), len(new)
    new.to_parquet("new")
    return pd.read_parquet("new")["url"]


def with_polars(seen):
    is_new = pl.col("url").map_batches(lambda urls: pl.Series(seen.are_new(urls)), pl.Boolean)
    new = pl.LazyFrame(frame()).filter(is_new)
    new.head(1).collect(), new.select(pl.len()).collect()
    new.sink_parquet("new")
    return pl.read_parquet("new")["url"]


@pytest.mark.parametrize("write", [with_dask, with_polars])
def test_trial_runs_of_a_lazy_frame_lose_no_rows(write):
    with maybeset.open("seen.mbs", create=True) as seen:
        seen.add("old")
        written = write(seen)
        assert Path("new").exists() and len(written) == 2 + 8
        seen.update(written)
        assert seen.are_new(["a", "b", "c"]) == [False, False, True]
