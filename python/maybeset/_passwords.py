"""Keeps the password of a locator out of pickles.

This process remembers it, and so do the children that it forks afterwards. Any other process takes
it from MAYBESET_PASSWORD.
"""

import re

from . import _native

_whole_locators: dict[str, str] = {}


def put_aside(locator: str) -> str:
    """Return a locator for the same filter and user, with no password."""
    hidden = _native.without_password(locator)
    if hidden == locator:
        return locator
    bare = re.sub(r":?\*\*\*@", ":@", hidden, count=1)
    _whole_locators[bare] = locator
    return bare


def restore(locator: str) -> str:
    """Return the locator with its password, if this process knows it."""
    return _whole_locators.get(locator, locator)
