"""Prints the distinct records of a file: distinct.py duckdb|polars FILE [FIELD]

With a field, the file is JSON Lines. Polars keeps the first of each record, in order, as
`maybeset dedup` does. DuckDB keeps any one, in any order, which is less work.
"""

import sys


def with_duckdb(path: str, field: str | None) -> None:
    import duckdb

    if field is None:
        lines = "read_csv($path, columns = {line: varchar}, quote = '', auto_detect = false)"
        query = f"select distinct line from {lines}"
        form = "format csv, header false, quote ''"
    else:
        query = f"select distinct on ({field}) * from read_ndjson($path)"
        form = "format json"
    duckdb.execute("set enable_progress_bar = false")
    copy = f"copy ({query}) to '/dev/stdout' ({form}, use_tmp_file false)"
    duckdb.execute(copy, {"path": path})


def with_polars(path: str, field: str | None) -> None:
    import polars

    if field is None:
        lines = polars.scan_csv(
            path, has_header=False, quote_char=None, schema={"line": polars.String}
        )
        distinct = lines.unique(keep="first", maintain_order=True)
        distinct.sink_csv(sys.stdout.buffer, include_header=False, quote_style="never")
    else:
        distinct = polars.scan_ndjson(path).unique(field, keep="first", maintain_order=True)
        distinct.sink_ndjson(sys.stdout.buffer)


if __name__ == "__main__":
    peer, path, *fields = sys.argv[1:]
    {"duckdb": with_duckdb, "polars": with_polars}[peer](path, next(iter(fields), None))
