"""Keys from any file that the command reads."""

import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Literal

from . import _native
from ._types import FilePath, KeyType, MatchRule

# How a file is read if nothing is said of it.
_PLAIN: dict[str, object] = {
    **dict.fromkeys(["input", "delimiter", "header", "bad_records", "encoding"]),
    **dict.fromkeys(["no_quotes", "zero_terminated", "for_lookups"], False),
    "field": [],
}

# While a filter is being built from all its entries, the exceptions of the lists that are read.
_exceptions: ContextVar[list[str] | None] = ContextVar("exceptions", default=None)


class InputWarning(UserWarning):
    """Some records of a file were skipped, or a guess about the file may be wrong."""


def read_keys(
    path: FilePath,
    *,
    field: str | int | Sequence[str | int] | None = None,
    input: Literal["lines", "csv", "tsv", "blanks", "jsonl", "json", "parquet"] | None = None,
    delimiter: str | None = None,
    header: bool | None = None,
    no_quotes: bool = False,
    bad_records: Literal["error", "skip"] = "error",
    encoding: str | None = None,
    zero_terminated: bool = False,
    keys: KeyType = "bytes",
    match: MatchRule = "exact",
    phrase_length: int | None = None,
    loose: bool = False,
    url_hosts: bool = False,
) -> Iterator[bytes]:
    """Yield the keys that `maybeset build` would store from a file, given the same options.

    The file may be compressed with gzip, zstd, xz or bzip2. It is opened when the first key is
    asked for and read a part at a time, so it need not fit in memory. Empty keys are left out.

    By default each line, or each element of a JSON array, is a key. `field` takes it from a column
    of a table, a log or a Parquet file (a name, or a number from 1) or from a JSON path, such as
    "user.id". Several fields make a compound key.
    The file's extension or first record decides its type, unless `input` is given. `delimiter`
    and `header` overrule what the first row suggests, and fields by number need `header`. With
    `no_quotes` a quotation mark is an ordinary character. With an `encoding`, such as "gbk", or a
    byte-order mark, keys are converted to UTF-8. With `zero_terminated`, records end with NUL.

    The keywords from `keys` on describe the filter that will store the keys, and a key that it
    would refuse is a bad record. Under "domain" and "url-prefix" the file is a blocklist, such as a
    hosts file or Adblock rules, and under "phrase" it may have comments. To read keys for lookups,
    leave `match` out.

    A bad record raises `ValueError` after the keys before it, unless `bad_records` is "skip".
    Skipped records and guesses about the file are reported with `InputWarning`.
    """
    if bad_records not in ("error", "skip"):
        raise ValueError(f"invalid bad_records {bad_records!r}: expected error or skip")
    arguments = _PLAIN | {
        "field": _fields(field),
        "input": input,
        "delimiter": delimiter,
        "header": header,
        "no_quotes": no_quotes,
        "bad_records": bad_records,
        "encoding": encoding,
        "zero_terminated": zero_terminated,
    }
    settings = _native.Settings(
        capacity=1,
        keys=keys,
        match=match,
        phrase_length=phrase_length,
        loose=loose or None,
        url_hosts=url_hosts or None,
    )
    name = os.fsencode(path).decode(errors="replace")
    with open(path, "rb", buffering=0) as file:
        reader = _native.KeyReader(name, file, arguments, settings)
        while (batch := reader.read(_warn, _exceptions.get())) is not None:
            yield from batch


@contextmanager
def keeping_exceptions() -> Iterator[list[str]]:
    """Collect the `@@` rules of the lists that are read to their end, and do not warn of them."""
    found: list[str] = []
    token = _exceptions.set(found)
    try:
        yield found
    finally:
        _exceptions.reset(token)


def is_file(keys: object) -> bool:
    return hasattr(keys, "readline") and hasattr(keys, "read")


def entries(file: Any, settings: _native.Settings) -> Iterator[bytes]:
    """The keys that `maybeset add` would store from an open file, in a filter like this."""
    reader = _native.KeyReader(_name(file), _AsBytes(file), _PLAIN, settings)
    while (batch := reader.read(_warn_from_batch, _exceptions.get())) is not None:
        yield from batch


def lines(file: Any, keys: KeyType = "bytes") -> Iterator[bytes | None]:
    """The keys that `maybeset check` would look up. A blank line among integers is a null."""
    arguments, settings = _PLAIN | {"for_lookups": True}, _native.Settings(capacity=1)
    reader = _native.KeyReader(_name(file), _AsBytes(file), arguments, settings)
    while (batch := reader.read(_warn_from_batch, _exceptions.get())) is not None:
        yield from (line.strip() or None for line in batch) if keys == "int" else batch


def _name(file: object) -> str:
    name = getattr(file, "name", None)
    if name and isinstance(name, str | bytes | os.PathLike):
        return os.fsencode(name).decode(errors="replace")
    return "<file>"


class _AsBytes:
    """Reads a binary file as it is, and a text file as UTF-8."""

    def __init__(self, file: Any) -> None:
        self._file, self._rest = file, b""

    def read(self, size: int) -> bytes:
        part = self._rest or self._file.read(size)
        part = part.encode(errors="surrogateescape") if isinstance(part, str) else bytes(part)
        self._rest = part[size:]
        return part[:size]


def _fields(field: str | int | Sequence[str | int] | None) -> list[str]:
    if field is None:
        return []
    if isinstance(field, str | int):
        return [str(field)]
    return [str(part) for part in field]


def _warn(message: str) -> None:
    warnings.warn(message, InputWarning, stacklevel=3)


def _warn_from_batch(message: str) -> None:
    warnings.warn(message, InputWarning, stacklevel=4)
