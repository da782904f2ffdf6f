"""What the guards for plain and for async lookups share."""

import threading
import time
import warnings
import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import Any, Literal, TypeAlias

from .. import _native
from .._batches import each
from .._errors import BreakerOpenWarning
from .._filter import Filter
from .._types import Key, Keys, Seconds
from . import failed_adds
from .rebuilder import Read, Rebuilder

Alarm: TypeAlias = Literal["rate", "bypassed", "unfilled", "unavailable"]
KeyFunction: TypeAlias = Callable[[Any], Key]

CONSEQUENCES: dict[Alarm, str] = {
    "rate": "a rebuild makes it larger",
    "bypassed": "every lookup now goes to the database, until a rebuild",
    "unfilled": "every lookup goes to the database, until rebuild()",
    "unavailable": "every lookup goes to the database meanwhile",
}


@dataclass(frozen=True, kw_only=True)
class GuardStats:
    """What a guard has done. The last three fields are about the filter that is in service."""

    saved: int
    """The exact lookups that it skipped."""
    run: int
    """Those that it ran, audits included."""
    audits: int
    """The "absent" answers that it checked."""
    missed: int
    """Those that were wrong."""
    rebuilds: int
    failed_rebuilds: int
    """The rebuilds in the background that failed or stalled."""
    last_failure: str | None
    """The error of the latest one."""
    false_positives: int
    """The distinct keys that were reported and then not found."""
    observed_rate: float
    alarm: Alarm | None
    """What is wrong with the filter, if anything is."""


def in_seconds(time: Seconds) -> float:
    return time.total_seconds() if isinstance(time, timedelta) else time


def expect_source(keys: object) -> None:
    if not callable(keys):
        raise TypeError(
            "a rebuild needs `keys`, a function that starts a query for every key; keys that "
            "were read beforehand would lack those added since"
        )


def stored_keys(keys: Keys, function: KeyFunction | None) -> Keys:
    """The keys as the filter takes them."""
    if function is None:
        return keys
    return (function(key) for key in each(keys) if key is not None)


def is_row(result: object) -> bool:
    return result is not None and result is not False


class Batch:
    """Keys that the filter has been asked about. `asked` are those that may have rows."""

    def __init__(self, guard: _native.Guard, keys: Keys, function: KeyFunction | None) -> None:
        self._guard, self._function = guard, function
        self._keys = stored = list(each(keys))
        if function:
            stored = [None if key is None else function(key) for key in self._keys]
        checked = enumerate(guard.check(self._keys, stored))
        self._lookups = {index: lookup for index, lookup in checked if lookup is not None}
        self.asked = [self._keys[index] for index in self._lookups]

    def in_order(self, found: object) -> list[Any]:
        """The row of each key that was asked for, from what `lookup_many` returned."""
        if not isinstance(found, Mapping):
            raise TypeError(f"lookup_many must return a dict of rows, not {type(found).__name__}")
        function = self._function or (lambda key: key)
        rows = {function(key): row for key, row in found.items()}
        asked = [function(key) for key in self.asked]
        # Its row would otherwise be called absent, as when a UUID comes back for its text.
        for key in rows.keys() - asked:
            raise ValueError(f"lookup_many returned the key {key!r}, which it was not given")
        return [rows.get(key) for key in asked]

    def finish(self, results: list[Any]) -> list[Any]:
        """The row of every key, given the result for each that was asked for."""
        self._guard.record(list(self._lookups.values()), [is_row(row) for row in results])
        rows: list[Any] = [None] * len(self._keys)
        for index, row in zip(self._lookups, results, strict=True):
            rows[index] = row if is_row(row) else None
        return rows


class BaseGuard:
    """The settings of a guard, and the calls that never wait for its database."""

    # The frames from `_opened` to the caller of a lookup.
    _WARNING_LEVEL = 3

    def __init__(
        self,
        filter: Filter,
        *,
        functions: dict[str, object],
        read: Read | None,
        is_ready: Callable[[], bool],
        key: KeyFunction | None,
        audit: float,
        cache_misses: Seconds | None,
        rebuild_every: Seconds | None,
        lease: Seconds,
        on_open: Callable[[Alarm], object] | None,
    ) -> None:
        # Whatever can be refused comes before the filter is taken over.
        if not isinstance(filter, Filter) or not callable(functions["lookup"]):
            raise TypeError("expected a filter, and then a function that looks a key up")
        if functions["keys"] is not None or rebuild_every is not None:
            expect_source(functions["keys"])
        for name, function in (functions | {"key": key, "on_open": on_open}).items():
            if function is not None and not callable(function):
                raise TypeError(f"{name} must be a function")
        period = None if rebuild_every is None else in_seconds(rebuild_every)
        if period is not None and not 1e-6 <= period <= threading.TIMEOUT_MAX:
            raise ValueError(f"invalid rebuild_every {period}: expected seconds, above 0")
        expiry = None if cache_misses is None else in_seconds(cache_misses)
        self._guard = _native.Guard(
            filter, audit, in_seconds(lease), expiry, key is not None, read is not None
        )
        self._key = key
        self._on_open = on_open
        self._lease = in_seconds(lease)
        self._rebuilders: set[Rebuilder] = set()
        self._schedule = None
        failed_adds.report_at_exit(self, self._guard)
        if read:
            poll = self._guard.schedule_rebuilds(period)
            self._schedule = self._start(read, lambda own: own.keep_filled(poll, is_ready))
            # Without waiting, as the collector may run in a thread that the rebuild waits for.
            weakref.finalize(self, self._schedule.ended.set)

    def deleted(self, key: Key, /) -> None:
        """Tell it that a key's row has been deleted. The answers are right without this call.

        The key then does not count as a false positive, and enough deletes bring on a rebuild.
        """
        self.deleted_many([key])

    def deleted_many(self, keys: Keys, /) -> None:
        """`deleted` for each key."""
        self._guard.deleted(stored_keys(keys, self._key))

    def stats(self) -> GuardStats:
        """Return what it has done so far."""
        failure = self._schedule.last_failure if self._schedule else None
        return GuardStats(**self._guard.stats(), last_failure=failure)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.stats()}>"

    def _add(self, key: Key) -> None:
        try:
            stored = self._key(key) if self._key else key
        except BaseException:
            self._guard.add_failed()
            raise
        self._guard.add(stored)

    def _begin_write(self, keys: Keys) -> _native.Write:
        return self._guard.begin_write(stored_keys(keys, self._key))

    def _start(self, read: Read, work: Callable[[Rebuilder], None]) -> Rebuilder:
        rebuilder = Rebuilder(self._guard, read, partial(stored_keys, function=self._key), work)
        self._rebuilders -= {old for old in list(self._rebuilders) if not old.is_alive()}
        self._rebuilders.add(rebuilder)
        return rebuilder

    def _close(self) -> None:
        rebuilders, deadline = list(self._rebuilders), time.monotonic() + self._lease
        for rebuilder in rebuilders:
            rebuilder.ended.set()
        for rebuilder in rebuilders:
            rebuilder.stop(deadline)
        failed_adds.report(self._guard)

    def _opened(self, alarm: Alarm, reason: str) -> None:
        if self._on_open:
            self._on_open(alarm)
        else:
            message = f"{reason}; {CONSEQUENCES[alarm]}"
            warnings.warn(message, BreakerOpenWarning, stacklevel=self._WARNING_LEVEL)


def one(key: Key) -> list[Key]:
    """A batch of one key. A batch would skip None."""
    if key is None:
        raise TypeError("a key must be a value or a tuple of values, not None")
    return [key]
