"""Sizes and rates worked out in advance, by the code that sizes the filters."""

from dataclasses import dataclass, field
from typing import Any, Literal

from . import _native
from ._types import Kind, MatchRule, Seconds


@dataclass(frozen=True, kw_only=True)
class Forecast:
    """A planned filter's size and expected rate, once it holds some number of keys."""

    bytes: int
    rate: float


@dataclass(frozen=True, kw_only=True)
class Plan:
    """What a filter would take.

    `capacity` is `expected_keys` times any headroom. Only a classic filter has `hashes`.
    `reason` says why the kind was chosen, unless you chose it.
    """

    kind: Kind
    expected_keys: int
    capacity: int
    rate: float
    bytes: int
    hashes: int | None
    reason: str | None
    _request: dict[str, Any] = field(repr=False, compare=False)

    def forecast(self, keys: int) -> Forecast | None:
        """Return the size and rate with this many keys, or None if it would refuse some."""
        then = _planned(**self._request).forecast(keys)
        return None if then is None else Forecast(bytes=then[0], rate=then[1])


def plan(
    capacity: int | None = None,
    rate: float | None = None,
    *,
    memory: int | None = None,
    kind: Kind | None = None,
    headroom: float | None = None,
    match: MatchRule | None = None,
    phrase_length: int | None = None,
    loose: bool = False,
    ngram: int | None = None,
    overlap: float | None = None,
    counter_bits: Literal[4, 8] | None = None,
    deletes: bool = False,
    unknown_count: bool = False,
    expiry: Seconds | None = None,
    fixed_list: bool = False,
    untrusted_keys: bool = False,
) -> Plan:
    """From two of `capacity`, `rate` and `memory` in bytes, work out the third.

    Give a `kind`, or have one chosen from what the filter must do: `deletes`, `unknown_count`,
    `expiry`, `fixed_list` and `untrusted_keys`, as in `maybeset plan`. Nothing is allocated.
    """
    needs = {
        "deletes": deletes,
        "unknown_count": unknown_count,
        "expiry": expiry,
        "fixed_list": fixed_list,
        "untrusted_keys": untrusted_keys,
    }
    if kind is not None and any(needs.values()):
        raise ValueError("give a kind or what the filter must do, not both")
    request: dict[str, Any] = dict(
        memory=memory,
        needs=needs if kind is None else None,
        kind=kind,
        capacity=capacity,
        rate=rate,
        headroom=headroom,
        match=match,
        phrase_length=phrase_length,
        loose=loose or None,
        ngram=ngram,
        overlap=overlap,
        counter_bits=counter_bits,
    )
    return Plan(**_planned(**request).fields(), _request=request)


def _planned(memory: int | None, needs: object, **options: object) -> _native.Planned:
    return _native.Planned(_native.Settings(**options), memory, needs)
