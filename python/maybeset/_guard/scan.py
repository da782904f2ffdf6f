"""Reading `keys` in a thread of its own.

A query may hang, and nothing can interrupt it. The rebuild's thread therefore only takes batches
from a queue, and can walk away from a scan at any time.
"""

import time
from collections.abc import Callable, Generator, Iterator, KeysView
from queue import Empty, SimpleQueue
from threading import Event
from typing import Any

from .._reader import is_file
from .._types import Keys

# A batch is passed on once it has this many keys or is this many seconds old. The rebuild's thread
# looks up as often, to see whether it should stop.
STEP = 10_000
POLL = 0.05
# The reader pauses for this long while more than a few batches are waiting.
PAUSE = 0.001


class Stopped(RuntimeError):
    """Ends a rebuild that nobody waits for any more."""

    def __init__(self) -> None:
        super().__init__("the rebuild was stopped, as its guard or its event loop was closed")


def is_read_whole(keys: object) -> bool:
    """Whether it is a collection, a column or a file, and not a query that gives single keys."""
    types = (list, tuple, set, frozenset, dict, KeysView, str, bytes, bytearray)
    marks = ["dtype", "columns", "__arrow_c_array__", "__arrow_c_stream__"]
    return (
        isinstance(keys, types) or is_file(keys) or any(hasattr(type(keys), mark) for mark in marks)
    )


class Scan:
    """One reading of all the keys. It is whole only if the function given to `run` returns."""

    def __init__(self) -> None:
        self.abandoned = Event()
        # Batches, and then the reader's exception or None.
        self._queue: SimpleQueue[Keys | BaseException | None] = SimpleQueue()
        self._batch: list[Any] = []
        self._due = time.monotonic() + POLL

    def run(self, read: Callable[["Scan"], None]) -> None:
        try:
            read(self)
            self.pass_on()
            self._queue.put(None)
        except BaseException as error:
            self._queue.put(error)

    def read(self, keys: Keys) -> None:
        if is_read_whole(keys):
            self._queue.put(keys)
            return
        source: Any = keys
        try:
            for key in source:
                if self.hold(key):
                    self.pass_on()
                    while self.is_ahead():
                        time.sleep(PAUSE)
        finally:
            # Its connection may belong to this thread.
            if isinstance(source, Generator):
                source.close()

    def hold(self, key: object) -> bool:
        """Add a key to the batch, and say whether it is time to pass that on."""
        # The source may fill the same buffer again.
        self._batch.append(bytes(key) if isinstance(key, (bytearray, memoryview)) else key)
        return len(self._batch) >= STEP or time.monotonic() > self._due

    def pass_on(self) -> None:
        self._queue.put(self._batch)
        self._batch, self._due = [], time.monotonic() + POLL

    def is_ahead(self) -> bool:
        """Whether the reader should pause. It raises if the reader should stop."""
        if self.abandoned.is_set():
            raise Stopped
        return self._queue.qsize() > 2

    def batches(self) -> Iterator[Keys]:
        """The keys, with an empty batch now and then while none come."""
        try:
            while (batch := self._take()) is not None:
                if isinstance(batch, BaseException):
                    raise batch
                yield batch
        finally:
            self.abandoned.set()

    def _take(self) -> Keys | BaseException | None:
        try:
            return self._queue.get(timeout=POLL)
        except Empty:
            return []
