"""The thread in which a guard rebuilds by itself."""

import atexit
import logging
import threading
from collections.abc import Callable, Iterable

from .. import _native
from .._types import Keys


class Stopped(Exception):
    """Ends a rebuild that nobody waits for any more."""


class Schedule:
    """Asks the engine, again and again, to rebuild if that is due."""

    def __init__(
        self,
        guard: _native.Guard,
        source: Callable[[], Iterable[Keys]],
        period: float | None,
        is_ready: Callable[[], bool],
    ) -> None:
        self.ended = threading.Event()
        arguments = (guard, source, guard.schedule_rebuilds(period), is_ready)
        self._thread = threading.Thread(target=self._run, args=arguments, daemon=True)
        # A rebuild that the exit froze would hold up the next one until its lease ran out.
        atexit.register(self.stop)
        self._thread.start()

    def stop(self) -> None:
        self.ended.set()
        if self._thread is not threading.current_thread():
            self._thread.join()

    def _go_on(self) -> None:
        if self.ended.is_set():
            raise Stopped

    def _run(
        self,
        guard: _native.Guard,
        source: Callable[[], Iterable[Keys]],
        poll: float,
        is_ready: Callable[[], bool],
    ) -> None:
        while not self.ended.wait(poll):
            try:
                if is_ready():
                    guard.rebuild(source, self._go_on, True)
            except Stopped:
                pass
            except Exception:
                logging.getLogger("maybeset").exception("a rebuild failed; the old filter stays")
        atexit.unregister(self.stop)
