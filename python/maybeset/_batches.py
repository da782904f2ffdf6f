"""Batches of keys as Python's own objects, for the calls that must hand keys back."""

import sys
from collections.abc import Iterable, Iterator
from typing import Any

from ._reader import is_file, lines


def columns_of_frame(keys: Any) -> list[Any] | None:
    """The columns of a frame from pandas or Polars, without its index."""
    pandas, polars = sys.modules.get("pandas"), sys.modules.get("polars")
    if pandas and isinstance(keys, pandas.DataFrame):
        return [column for _, column in keys.items()]
    if polars and isinstance(keys, polars.DataFrame):
        return list(keys.get_columns())
    # pandas hides an index that has no name in such a column of an Arrow table.
    names = getattr(keys, "column_names", [])
    shown = [index for index, name in enumerate(names) if not name.startswith("__index_level_")]
    if len(shown) < len(names):
        return [keys.column(index) for index in shown]
    return None


def _columns(keys: Any) -> list[Any] | None:
    """The columns of anything whose rows are records."""
    if hasattr(type(keys), "columns"):
        if hasattr(keys, "num_columns"):
            return columns_of_frame(keys) or list(keys.columns)
        if (columns := columns_of_frame(keys)) is None:
            raise TypeError("cannot read this table; collect it first")
        return columns
    if names := getattr(getattr(keys, "dtype", None), "names", None):
        return [keys[name] for name in names]
    # A row of bytes may be a binary key, and is left to be refused.
    if getattr(keys, "ndim", 1) == 2 and keys.dtype not in ["u1", "i1"]:
        return [keys[:, index] for index in range(keys.shape[1])]
    return None


def each(keys: Any) -> Iterator[Any]:
    """The keys of any batch. A row of several columns is a tuple."""
    if isinstance(keys, str | bytes | bytearray | memoryview):
        raise TypeError("expected many keys, not one; put it in a list")
    if isinstance(keys, list):
        yield from keys
    elif (columns := _columns(keys)) is not None:
        values = [_values(column) for column in columns]
        yield from values[0] if len(values) == 1 else zip(*values, strict=True)
    elif is_file(keys):
        is_text = isinstance(keys.read(0), str)
        yield from (line.decode() if is_text and line is not None else line for line in lines(keys))
    else:
        yield from _values(keys)


def _values(column: Iterable[Any]) -> Iterator[Any]:
    # NumPy would turn nanoseconds into integers.
    if getattr(getattr(column, "dtype", None), "kind", None) not in ["M", "m"]:
        for name in ["to_pylist", "to_list", "tolist"]:
            if hasattr(column, name):
                values = getattr(column, name)()
                return (tuple(one.values()) if isinstance(one, dict) else one for one in values)
    return iter(column)
