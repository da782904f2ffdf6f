"""Answers "have I seen this key?" for more keys than fit in a set.

A filter never reports a stored key as absent. It reports an absent key as present with a
probability, the *rate*, that you choose.

>>> import maybeset
>>> seen = maybeset.BloomFilter(1_000_000, 0.01)
>>> seen.add("https://example.com/")
True
>>> "https://example.com/" in seen
True
>>> seen.add_many(["a", "b", "a"])
[True, True, False]
"""

from ._claim import Claim
from ._errors import (
    BreakerOpenWarning,
    FilterFullError,
    FormatError,
    LapsedClaimWarning,
    LostWritesWarning,
    OverfullWarning,
)
from ._files import delete, from_bytes, load
from ._files import open as open
from ._filter import Filter, Info
from ._foreign import ForeignFilter
from ._guard import AsyncGuard, Guard, GuardStats
from ._kinds import (
    BloomFilter,
    ClassicFilter,
    CountingFilter,
    CuckooFilter,
    ElasticFilter,
    ScalableFilter,
    StaticFilter,
    WindowFilter,
)
from ._mutable import MutableFilter
from ._native import VERSION as _VERSION
from ._plan import Forecast, Plan, plan
from ._reader import InputWarning, read_keys
from ._scanner import Scanned, Scanner

__version__: str = _VERSION

# Without `open`, so that a star import leaves the built-in one alone.
__all__ = [
    "AsyncGuard",
    "BloomFilter",
    "BreakerOpenWarning",
    "Claim",
    "ClassicFilter",
    "CountingFilter",
    "CuckooFilter",
    "ElasticFilter",
    "Filter",
    "FilterFullError",
    "Forecast",
    "ForeignFilter",
    "FormatError",
    "Guard",
    "GuardStats",
    "Info",
    "InputWarning",
    "LapsedClaimWarning",
    "LostWritesWarning",
    "MutableFilter",
    "OverfullWarning",
    "Plan",
    "ScalableFilter",
    "Scanned",
    "Scanner",
    "StaticFilter",
    "WindowFilter",
    "delete",
    "from_bytes",
    "load",
    "plan",
    "read_keys",
]

# Pickles and tracebacks then use the public names, which will not change.
for _name in [*__all__, "open"]:
    globals()[_name].__module__ = __name__
