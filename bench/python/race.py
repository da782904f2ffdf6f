"""Times the package, abloom and rbloom at each key count given: race.py COUNT...

The keys come in slices, and every contender takes a turn at each. Each line that it prints has,
between tabs: the count, the keys, the call, the contender, and its ns a key for each slice.
"""

import gc
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from types import FunctionType
from typing import Any, Literal

import abloom
import maybeset
import numpy
import pyarrow
import rbloom

RATE = 0.01
SLICES = 20
KeySet = Literal["strings", "integers"]
Call = Callable[[Any, Any], object]


def add(target: Any, keys: list[Any]) -> None:
    for key in keys:
        target.add(key)


def contains(target: Any, keys: list[Any]) -> int:
    found = 0
    for key in keys:
        if key in target:
            found += 1
    return found


def update(target: Any, keys: list[Any]) -> None:
    target.update(keys)


def empty(contender: str, count: int, key_set: KeySet) -> Any:
    if contender == "abloom":
        return abloom.BloomFilter(count, RATE, serializable=True)
    if contender == "rbloom":
        return rbloom.Bloom(count, RATE)
    return maybeset.BloomFilter(count, RATE, keys="int" if key_set == "integers" else "bytes")


def make_keys(key_set: KeySet, seed: int, count: int) -> list[Any]:
    """Random 63-bit integers, or URLs of about 65 bytes and of varying length."""
    numbers: list[int] = numpy.random.default_rng(seed).integers(2**63, size=count).tolist()
    if key_set == "integers":
        return numbers
    endings = ["", ".html", "?page=2", "?utm_source=mail"]
    return [f"https://shop{n % 9973}.example/products/items/{n:x}{endings[n % 4]}" for n in numbers]


def race(count: int, key_set: KeySet) -> dict[tuple[str, str], list[float]]:
    times: dict[tuple[str, str], list[float]] = defaultdict(list)
    everyone, size = ["maybeset", "abloom", "rbloom"], count // SLICES
    column: Callable[[Any], Any] = numpy.array if key_set == "integers" else pyarrow.array
    single = {name: empty(name, count, key_set) for name in everyone}
    bulk = {name: empty(name, count, key_set) for name in everyone}
    batch = empty("maybeset", count, key_set)

    def take_turns(number: int, turns: list[tuple[str, str, Call, Any, Any]]) -> None:
        first = number % len(turns)
        for label, name, call, target, keys in turns[first:] + turns[:first]:
            # A loop of its own, lest Python specialise it for another contender's class.
            if call in (add, contains):
                call = FunctionType(call.__code__.replace(), globals())
            start = time.perf_counter_ns()
            call(target, keys)
            times[label, name].append((time.perf_counter_ns() - start) / size)

    for number in range(SLICES):
        keys = make_keys(key_set, number, size)
        take_turns(number, [("add", name, add, single[name], keys) for name in everyone])
        take_turns(
            number,
            [("update", name, update, bulk[name], keys) for name in everyone]
            + [("add_many", "maybeset", maybeset.BloomFilter.add_many, batch, column(keys))],
        )
    for number in range(SLICES):
        stored = make_keys(key_set, number, size // 2)
        keys = stored + make_keys(key_set, SLICES + number, size - len(stored))
        numpy.random.default_rng(number).shuffle(keys)
        keys = column(keys).tolist()
        many = maybeset.BloomFilter.contains_many
        take_turns(
            number,
            [("in", name, contains, single[name], keys) for name in everyone]
            + [("contains_many", "maybeset", many, batch, column(keys))],
        )
        for ours in [single["maybeset"], bulk["maybeset"], batch]:
            if not all(ours.contains_many(stored)):
                sys.exit("maybeset lost a key")
    return times


if __name__ == "__main__":
    gc.disable()
    key_sets: list[KeySet] = ["strings", "integers"]
    for count in map(int, sys.argv[1:]):
        for key_set in key_sets:
            for (call, name), figures in race(count, key_set).items():
                print(count, key_set, call, name, *figures, sep="\t")
