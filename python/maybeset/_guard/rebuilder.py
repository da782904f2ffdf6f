"""The threads in which a guard rebuilds."""

import atexit
import logging
import threading
import time
from collections.abc import Callable, Iterator
from typing import TypeAlias

from .. import _native
from .._types import Keys
from .scan import Scan, Stopped

Read: TypeAlias = Callable[[Scan], None]


class Rebuilder:
    """A thread that runs `work`, which rebuilds from the keys that `read` gives a scan."""

    def __init__(
        self,
        guard: _native.Guard,
        read: Read,
        stored: Callable[[Keys], Keys],
        work: Callable[["Rebuilder"], None],
    ) -> None:
        self.ended = threading.Event()
        self.last_failure: str | None = None
        self._guard, self._read, self._stored = guard, read, stored
        self._reader: threading.Thread | None = None
        self._thread = threading.Thread(target=self._run, args=[work], daemon=True)
        # A rebuild that the exit froze would hold up the next one until its lease ran out.
        atexit.register(self.stop)
        self._thread.start()

    def rebuild(self, *, if_due: bool) -> None:
        self._guard.rebuild(self._batches, self._go_on, if_due)

    def keep_filled(self, poll: float, is_ready: Callable[[], bool]) -> None:
        """Ask the engine, again and again, to rebuild if that is due."""
        while not self.ended.wait(poll):
            try:
                if is_ready():
                    self.rebuild(if_due=True)
            except Stopped:
                pass
            except BaseException as error:
                self.last_failure = f"{type(error).__name__}: {error}"
                logging.getLogger("maybeset").exception("a rebuild failed; the old filter stays")

    def stop(self, deadline: float = 0) -> None:
        """End any rebuild, and wait until the `deadline` for its `keys` to stop too."""
        self.ended.set()
        if self._thread is threading.current_thread():
            return
        self._thread.join()
        if self._reader and self._reader is not threading.current_thread():
            self._reader.join(max(0, deadline - time.monotonic()))

    def is_alive(self) -> bool:
        return any(thread and thread.is_alive() for thread in [self._thread, self._reader])

    def _run(self, work: Callable[["Rebuilder"], None]) -> None:
        try:
            work(self)
        finally:
            atexit.unregister(self.stop)

    def _go_on(self) -> None:
        if self.ended.is_set():
            raise Stopped

    def _batches(self) -> Iterator[Keys]:
        scan = Scan()
        self._reader = threading.Thread(target=scan.run, args=[self._read], daemon=True)
        self._reader.start()
        return map(self._stored, scan.batches())
