"""Matching a text that comes in pieces."""

from typing import NamedTuple

from . import _native
from ._types import Span


class Scanned(NamedTuple):
    """What a `Scanner` has learnt from a piece. Offsets count the characters of the whole text."""

    spans: list[Span]
    """The matches that have become certain."""
    safe: int
    """Whatever follows, the text before this offset is clean, apart from the matches so far."""
    text: str
    """The text that has become safe, with its matches starred out."""


class Scanner:
    """Finds the matches in a text that comes in pieces. Get one from `Filter.scanner`.

    It holds back as many words as the longest phrase or exception has. It is for one thread.
    """

    def __init__(self, filter: _native.Handle) -> None:
        self._scanner = _native.Scanner(filter)

    def feed(self, piece: str, /) -> Scanned:
        """Take the next piece."""
        if not isinstance(piece, str):
            raise TypeError(f"a piece is a str, not {type(piece).__name__}")
        return Scanned(*self._scanner.feed(piece))

    def finish(self) -> Scanned:
        """End the text, and release the rest. The scanner can then take another text."""
        return Scanned(*self._scanner.feed(None))
