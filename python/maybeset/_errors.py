"""The exceptions and warnings for which Python has none of its own."""

import warnings


class FilterFullError(OverflowError):
    """A filter of a fixed size has no room for a key. Every key that it accepted is still there."""


class FormatError(ValueError):
    """A file is damaged, is not a filter, or needs a newer release."""


class OverfullWarning(UserWarning):
    """A filter holds more keys than its capacity, so its rate is above the one asked for."""


class LapsedClaimWarning(RuntimeWarning):
    """A claim ended before its commit, as when its server restarted or was out of reach."""


class LostWritesWarning(UserWarning):
    """A server restarted or failed over, or a machine stopped, so keys may be missing."""


class BreakerOpenWarning(UserWarning):
    """A guard cannot use its filter and runs every lookup, or has found the filter overfull."""


def warn_of_lost_writes(name: str, stacklevel: int) -> None:
    warnings.warn(
        f"{name}: keys may be missing, as a server restarted or failed over, or a machine stopped "
        "or a disk failed before a flush; add the recent keys again, then call "
        "accept_lost_writes() on the opened filter",
        LostWritesWarning,
        stacklevel=stacklevel + 1,
    )
