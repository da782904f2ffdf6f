"""The peers' side of the Parquet rows.

parquet.py convert JSONL OUT CODEC              writes JSON Lines as Parquet
parquet.py duckdb|polars IN OUT CODEC FIELD     writes one row for each value of the field
parquet.py ids FILE                             prints the number of rows and the sum of their ids

Polars keeps the first of each value, in order, as `maybeset dedup` does. DuckDB keeps any one, in
any order, which is less work.
"""

import sys
from typing import Any


def convert(source: str, out: str, codec: Any) -> None:
    import polars

    polars.scan_ndjson(source).sink_parquet(out, compression=codec)


def with_duckdb(source: str, out: str, codec: str, field: str) -> None:
    import duckdb

    query = f"select distinct on ({field}) * from read_parquet($source)"
    duckdb.execute("set enable_progress_bar = false")
    copy = f"copy ({query}) to $out (format parquet, compression {codec})"
    duckdb.execute(copy, {"source": source, "out": out})


def with_polars(source: str, out: str, codec: Any, field: str) -> None:
    import polars

    distinct = polars.scan_parquet(source).unique(field, keep="first", maintain_order=True)
    distinct.sink_parquet(out, compression=codec)


def ids(path: str) -> None:
    import polars

    column = polars.read_parquet(path, columns=["id"])["id"]
    print(len(column), column.sum())


if __name__ == "__main__":
    actions: dict[str, Any] = {"duckdb": with_duckdb, "polars": with_polars}
    actions.update(convert=convert, ids=ids)
    actions[sys.argv[1]](*sys.argv[2:])
