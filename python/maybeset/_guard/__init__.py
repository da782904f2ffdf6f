"""A filter in front of a database."""

from .asynchronous import AsyncGuard
from .base import GuardStats
from .synchronous import Guard

__all__ = ["AsyncGuard", "Guard", "GuardStats"]
