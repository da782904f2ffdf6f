"""Has the other tools write the filters in `made`, and records their answers in `made.tsv`.

It needs DCSO's `bloom`, Java, Guava's and spark-sketch's jars in CLASSPATH, and the packages
pybloom_live, mmh3 and bitarray. Version 3 of the first adds the `pybloom3` rows, and 4 the rest.
"""

import gzip
import hashlib
import importlib.metadata
import math
import subprocess
from collections.abc import Callable
from pathlib import Path

import pybloom_live

HERE = Path(__file__).parent
# Capacity, rate and keys: empty, one key, overfull, and extreme rates.
CASES = [(100, 0.01, 0), (1, 0.01, 1), (50, 0.01, 400), (30, 1e-40, 30), (300, 0.9, 300)]
CASES += [(1000, 0.03, 1000), (40, 2.0**-29, 40)]


def lines(name: str) -> list[str]:
    return gzip.decompress((HERE / f"{name}.txt.gz").read_bytes()).decode().split("\n")[:-1]


def joined(keys: list[str]) -> bytes:
    return "".join(f"{key}\n" for key in keys).encode()


def run(arguments: list[object], keys: list[str]) -> bytes:
    line = [str(argument) for argument in arguments]
    return subprocess.run(line, input=joined(keys), stdout=subprocess.PIPE, check=True).stdout


def by_java(tool: str, path: Path, capacity: int, rate: float, keys: list[str]) -> bytes:
    return run(["java", HERE / "Make.java", tool, path, capacity, rate, len(keys)], keys + PROBES)


def by_dcso(_: str, path: Path, capacity: int, rate: float, keys: list[str]) -> bytes:
    run(["bloom", "create", "-n", capacity, "-p", rate, path], keys)
    return run(["bloom", "check", path], PROBES)


def by_pybloom(tool: str, path: Path, capacity: int, rate: float, keys: list[str]) -> bytes:
    kind = pybloom_live.ScalableBloomFilter if "scalable" in tool else pybloom_live.BloomFilter
    made = kind(capacity, rate)
    for key in keys:
        if "scalable" in tool:
            made.add(key)
        else:
            # It refuses keys past its capacity.
            count, made.count = made.count, 0
            made.add(key)
            made.count += count
    with path.open("wb") as file:
        made.tofile(file)
    return joined([key for key in PROBES if key in made])


def by_mmh3(_: str, path: Path, capacity: int, rate: float, keys: list[str]) -> bytes:
    import mmh3
    from bitarray import bitarray

    size = int(-(capacity * math.log(rate)) / math.log(2) ** 2)
    seeds = range(int(size / capacity * math.log(2)))
    bits = bitarray(size)
    bits.setall(0)
    for key in keys:
        for seed in seeds:
            bits[mmh3.hash(key, seed) % size] = 1
    path.write_bytes(bits.tobytes())
    return joined([key for key in PROBES if all(bits[mmh3.hash(key, i) % size] for i in seeds)])


MEMBERS, PROBES = lines("members"), lines("probes")
TOOLS: dict[str, Callable[..., bytes]] = {"pybloom3": by_pybloom, "pybloom3-scalable": by_pybloom}
if importlib.metadata.version("pybloom_live").startswith("4"):
    TOOLS = dict.fromkeys(["guava", "spark", "spark-v1"], by_java)
    TOOLS |= dict.fromkeys(["pybloom", "pybloom-scalable"], by_pybloom)
    TOOLS |= {"dcso": by_dcso, "mmh3": by_mmh3}

with (HERE / "made.tsv").open("a") as table:
    for tool, make in TOOLS.items():
        for number, (capacity, rate, count) in enumerate(CASES):
            name = f"made/{tool}-{number}"
            hits = make(tool, HERE / name, capacity, rate, MEMBERS[:count])
            row = [name, tool, "bytes", capacity, rate, count, hashlib.sha256(hits).hexdigest()]
            print(*row, sep="\t", file=table)
    if "guava" in TOOLS:
        name, PROBES = "made/guava-int32", lines("probes-int")
        hits = by_java("guava-int32", HERE / name, 1000, 0.03, lines("members-int"))
        row = [name, "guava-int32", "int", 1000, 0.03, 1000, hashlib.sha256(hits).hexdigest()]
        print(*row, sep="\t", file=table)
