"""The exceptions and warnings for which Python has none of its own."""


class FilterFullError(OverflowError):
    """A filter of a fixed size has no room for a key. Every key that it accepted is still there."""


class FormatError(ValueError):
    """A file is damaged, is not a filter, or needs a newer release."""


class OverfullWarning(UserWarning):
    """A filter holds more keys than its capacity, so its rate is above the one asked for."""


class LapsedClaimWarning(RuntimeWarning):
    """A claim ended before its commit, as when its server restarted or was out of reach."""


class LostWritesWarning(UserWarning):
    """The machine stopped or the disk failed before a flush, so keys may be missing."""


class BreakerOpenWarning(UserWarning):
    """A guard cannot use its filter and runs every lookup, or has found the filter overfull."""
