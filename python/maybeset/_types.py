"""Names for the types of arguments and results."""

from collections.abc import Iterable
from datetime import date, timedelta
from decimal import Decimal
from os import PathLike
from typing import Any, Literal, Protocol, SupportsIndex, TypeAlias, TypedDict
from uuid import UUID


class ArrowArray(Protocol):
    def __arrow_c_array__(self, requested_schema: Any = None) -> Any: ...


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


Value: TypeAlias = str | bytes | bytearray | memoryview | SupportsIndex | UUID | date | Decimal
Key: TypeAlias = Value | tuple[Value | None, ...]
Keys: TypeAlias = Iterable[Key | None] | ArrowArray | ArrowStream
# A list, or a NumPy array if the keys were an array or a column and NumPy is installed.
Answers: TypeAlias = Any
Span: TypeAlias = tuple[int, int]
FilePath: TypeAlias = str | PathLike[str]
Seconds: TypeAlias = float | timedelta

Kind: TypeAlias = Literal[
    "bloom", "classic", "scalable", "counting", "cuckoo", "window", "static", "elastic"
]
Format: TypeAlias = Literal[
    "guava", "guava-int32", "spark", "spark-v1", "dcso", "pybloom", "pybloom3", "mmh3", "redisbloom"
]
KeyType: TypeAlias = Literal["bytes", "int"]
MatchRule: TypeAlias = Literal[
    "exact", "text", "url", "crawl", "domain", "url-prefix", "phrase", "near", "ngram"
]
WhenFull: TypeAlias = Literal["grow", "refuse", "overfill"]


class Options(TypedDict, total=False):
    """What every kind takes. `Filter` describes them."""

    keys: KeyType
    match: MatchRule
    match_version: int
    allow: Keys
    phrase_length: int
    ngram: int
    similarity: float
    overlap: float
    loose: bool
    url_hosts: bool
    drop_params: Iterable[str]
    seed: int
    keyed: bool
    headroom: float
    shards: int
    when_full: WhenFull


class AnyOptions(Options, total=False):
    """Those, and the ones that belong to some kinds."""

    kind: Kind
    capacity: int
    rate: float
    counter_bits: Literal[4, 8]
    window: Seconds
    caller_time: bool
