"""A filter in front of a database."""

import atexit
import inspect
import logging
import threading
import warnings
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Generic, Literal, Self, TypeAlias, TypeVar

from . import _native
from ._errors import BreakerOpenWarning
from ._filter import Filter
from ._types import Key, Keys, Seconds

Row = TypeVar("Row")
Alarm: TypeAlias = Literal["rate", "bypassed"]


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
    false_positives: int
    """The distinct keys that were reported and then not found."""
    observed_rate: float
    alarm: Alarm | None
    """Why the breaker is open, if it is."""


class Guard(Generic[Row]):
    """Spares a database the lookups of keys that it does not hold. Threads may share one.

    filter: holds every key of the database. One in memory now belongs to the guard, and any other
        use of it raises `ValueError`. If several processes write to the database, it must be a
        file from `maybeset.open`, and each makes its own guard.
    lookup: takes a key, and returns its row, or None or False if there is none.
    keys: for rebuilds, starts a query and returns an iterable or a column of every key.
    audit: the share of "absent" answers that are checked by `lookup`.
    rebuild_every: rebuilds in a thread after each period. Failures go to the `maybeset` logger.
    on_open: is called with "rate" or "bypassed" when the breaker opens, in place of a
        `BreakerOpenWarning`. Every lookup is then run, until a rebuild.
    """

    def __init__(
        self,
        filter: Filter,
        lookup: Callable[[Any], Row | None],
        *,
        keys: Callable[[], Keys] | None = None,
        audit: float = 0.001,
        rebuild_every: Seconds | None = None,
        on_open: Callable[[Alarm], object] | None = None,
    ) -> None:
        if not isinstance(filter, Filter) or not callable(lookup):
            raise TypeError("expected a filter, and then a function that looks a key up")
        if inspect.iscoroutinefunction(lookup):
            raise TypeError("the lookup must not be async: its coroutine would count as a row")
        if on_open is not None and not callable(on_open):
            raise TypeError("on_open must be a function")
        # Whatever can be refused comes before the filter is taken over.
        if keys is not None or rebuild_every is not None:
            self._source(keys)
        if isinstance(rebuild_every, timedelta):
            rebuild_every = rebuild_every.total_seconds()
        if rebuild_every is not None and not 0 < rebuild_every <= threading.TIMEOUT_MAX:
            raise ValueError(f"invalid rebuild_every {rebuild_every}: expected seconds, above 0")
        self._guard = _native.Guard(filter, audit)
        self._lookup = lookup
        self._keys = keys
        self._on_open = on_open
        self._schedule: _Schedule | None = None
        if rebuild_every is not None:
            self._schedule = _Schedule(self._guard, self._source(keys), rebuild_every)
            # Without waiting, as the collector may run in a thread that the rebuild waits for.
            weakref.finalize(self, self._schedule.ended.set)

    def get(self, key: Key, /) -> Row | None:
        """Return the key's row or None, without calling `lookup` if it is known to be absent."""
        row: Row | None = self._guard.get(key, self._lookup, self._opened)
        return row

    def __contains__(self, key: Key | None) -> bool:
        return key is not None and self._guard.get(key, self._lookup, self._opened) is not None

    def add(self, key: Key, /) -> None:
        """Add a key that has been committed to the database.

        Until this returns, the key may be called absent. To close that gap, call it before the
        commit as well. Calling it only before is not enough.
        """
        self._guard.add(key)

    def add_many(self, keys: Keys, /) -> None:
        """`add` for each key. If it raises, the breaker opens."""
        self._guard.add_many(keys)

    def rebuild(self, keys: Callable[[], Keys] | None = None) -> None:
        """Make a new filter under a fresh secret, swap it in, and close the breaker.

        Lookups go on, and keys that are added meanwhile are kept. With a filter in a file those
        adds wait. If anything fails, the old filter stays.
        """
        self._guard.rebuild(self._source(self._keys if keys is None else keys))

    def stats(self) -> GuardStats:
        """Return what it has done so far."""
        return GuardStats(**self._guard.stats())

    def close(self) -> None:
        """Stop the periodic rebuilds, and wait for one that is under way."""
        if self._schedule:
            self._schedule.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Guard: {self.stats()}>"

    @staticmethod
    def _source(keys: Callable[[], Keys] | None) -> Callable[[], Keys]:
        if not callable(keys):
            raise TypeError(
                "a rebuild needs `keys`, a function that starts a query for every key; keys that "
                "were read beforehand would lack those added since"
            )
        return keys

    def _opened(self, alarm: Alarm, reason: str) -> None:
        if self._on_open:
            self._on_open(alarm)
        else:
            message = f"{reason}; every lookup now goes to the database, until rebuild()"
            warnings.warn(message, BreakerOpenWarning, stacklevel=3)


class _Schedule:
    """A thread that rebuilds after each period."""

    def __init__(self, guard: _native.Guard, keys: Callable[[], Keys], period: float) -> None:
        self.ended = threading.Event()
        self._thread = threading.Thread(target=self._run, args=(guard, keys, period), daemon=True)
        # A rebuild that the exit froze would keep a file locked against the last flush.
        atexit.register(self.stop)
        self._thread.start()

    def stop(self) -> None:
        self.ended.set()
        if self._thread is not threading.current_thread():
            self._thread.join()

    def _run(self, guard: _native.Guard, keys: Callable[[], Keys], period: float) -> None:
        while not self.ended.wait(period):
            try:
                guard.rebuild(keys)
            except Exception:
                logging.getLogger("maybeset").exception("a rebuild failed; the old filter stays")
        atexit.unregister(self.stop)
