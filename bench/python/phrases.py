"""Times the package and pyahocorasick at finding spans: phrases.py PHRASES MESSAGES

Each line that it prints has a contender, the peer first, and then its ns a byte for each slice of
the messages, between tabs.
"""

import gc
import sys
import time
from collections.abc import Callable
from pathlib import Path

import ahocorasick
import maybeset

SLICES = 20


def race(phrases: list[str], messages: list[str]) -> dict[str, list[float]]:
    ours = maybeset.BloomFilter(len(phrases), match="phrase", headroom=1.2)
    ours.update(phrases)
    peer = ahocorasick.Automaton(ahocorasick.STORE_LENGTH)
    for phrase in phrases:
        peer.add_word(phrase)
    peer.make_automaton()

    def with_peer(texts: list[str]) -> object:
        return [[(end + 1 - size, end + 1) for end, size in peer.iter_long(text)] for text in texts]

    calls: list[tuple[str, Callable[[list[str]], object]]] = [
        ("pyahocorasick", with_peer),
        ("spans", lambda texts: [ours.spans(text) for text in texts]),
        ("spans_many", ours.spans_many),
    ]
    times: dict[str, list[float]] = {name: [] for name, _ in calls}
    for number in range(SLICES):
        texts, first = messages[number::SLICES], number % len(calls)
        for name, call in calls[first:] + calls[:first]:
            given = [text.lower() if call is with_peer else text.swapcase() for text in texts]
            start = time.perf_counter_ns()
            call(given)
            times[name].append((time.perf_counter_ns() - start) / sum(map(len, texts)))
    return times


if __name__ == "__main__":
    gc.disable()
    phrases, messages = (Path(name).read_text().splitlines() for name in sys.argv[1:])
    for name, figures in race(phrases, messages).items():
        print(name, *figures, sep="\t")
