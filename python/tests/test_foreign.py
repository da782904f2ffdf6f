import gzip
import pickle
import shutil
from pathlib import Path

import maybeset
import numpy as np
import pyarrow as pa
import pybloom_live
import pytest

FILES = Path(__file__).parents[2] / "crates/maybeset-foreign/tests/files"


def lines(name):
    return gzip.decompress((FILES / f"{name}.txt.gz").read_bytes()).decode().split("\n")[:-1]


@pytest.mark.parametrize(
    ("name", "options", "hits"),
    [
        ("guava/string.bin", {"format": "guava", "keys": "bytes"}, 135),
        ("dcso/string-gzip.bloom.gz", {"format": "dcso"}, 155),
        ("pybloom/scalable-string.bin", {"format": "pybloom"}, 385),
        ("spark/v2-long.bin", {"format": "spark", "keys": "int"}, 156),
    ],
)
def test_a_file_gives_its_tools_answers(name, options, hits):
    f = maybeset.open(FILES / name, readonly=True, **options)
    members, probes = lines("members"), lines("probes")
    if options.get("keys") == "int":
        members = [int(line) for line in lines("members-int")]
        probes = np.array(lines("probes-int"), dtype=np.int64)
    assert all(key in f for key in members)
    assert sum(f.contains_many(probes)) == f.contains_many(pa.array(probes)).sum() == hits
    assert isinstance(f, maybeset.ForeignFilter) and 800 < len(f) < 1100
    assert f.info().foreign_format == options["format"]
    assert f"format='{options['format']}'" in repr(f)
    with pytest.raises(OSError, match="read-only"):
        f.add(1)


@pytest.mark.parametrize("kind", [pybloom_live.BloomFilter, pybloom_live.ScalableBloomFilter])
def test_pybloom_and_maybeset_take_turns_on_a_file(kind):
    theirs, keys = kind(100, 1e-6), ["a", b"b", 3, True]
    for key in keys:
        theirs.add(key)
    with Path("f").open("wb") as file:
        theirs.tofile(file)
    with maybeset.open("f", format="pybloom") as ours:
        assert ours.contains_many([*keys, b"a", "b", "3"]) == [True] * 4 + [False, False, True]
        assert b"b" in ours and ours.add(b"c") and ours.add_if_absent(b"d")
        ours.update([b"e"], range(50))
        assert ours.add_many([b"e", "e"]) == [False, True]
    with Path("f").open("rb") as file:
        theirs = kind.fromfile(file)
    assert all(key in theirs for key in [*keys, b"c", b"d", b"e", "e", *range(50)])


def test_keys_reach_the_file_at_a_flush_a_pickle_or_the_end(python):
    options = {"format": "mmh3", "capacity": 100, "rate": 1e-6}
    f = maybeset.open("f", create=True, **options)
    f.add("a")
    assert "a" not in maybeset.open("f", **options)
    f.flush()
    assert "a" in maybeset.open("f", **options)
    f.add("b")
    assert "b" in pickle.loads(pickle.dumps(f))
    python(f"""
        import ctypes, maybeset
        f = maybeset.open("f", **{options})
        f.add("c")
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(f))
    """)
    assert maybeset.open("f", **options).contains_many(["a", "b", "c", "d"]) == [1, 1, 1, 0]
    assert f.to_bytes() != Path("f").read_bytes()


def test_mistakes_are_explained():
    shutil.copy(FILES / "guava/string.bin", "f")
    with pytest.raises(maybeset.FormatError, match="guava, spark, dcso"):
        maybeset.open("f")
    with pytest.raises(maybeset.FormatError, match="not a whole dcso file"):
        maybeset.open("f", format="dcso")
    with pytest.raises(ValueError, match="expected guava"):
        maybeset.open("f", format="java")
    with pytest.raises(ValueError, match=r"invalid keys .* int if of longs"):
        maybeset.open("f", format="guava")
    f = maybeset.open("f", format="guava", keys="bytes")
    for call in (f.copy, f.clear, f.empty_like, lambda: maybeset.Guard(f, str)):
        with pytest.raises(TypeError, match="another tool's format"):
            call()
    with pytest.warns(maybeset.OverfullWarning):
        maybeset.open("f", format="guava", keys="bytes", when_full="overfill").update(range(5000))
    with pytest.raises(maybeset.FilterFullError):
        f.update(range(5000))


def test_a_redisbloom_dump_answers_and_is_saved_as_a_filter_that_takes_keys():
    dump = Path(__file__).parents[2] / "fuzz/seeds/foreign_file/redisbloom-lines"
    with maybeset.open(dump, format="redisbloom") as old:
        assert "item1" in old and "item2" not in pickle.loads(pickle.dumps(old))
        with pytest.raises(TypeError, match="maybeset copy"):
            old.add("item2")
        old.save("moved.mbs")
    for f in [maybeset.load("moved.mbs"), maybeset.open("moved.mbs")]:
        assert list(f.add_many(["item1", "item2"])) == [False, True]
        copy = pickle.loads(pickle.dumps(f))
        assert "item1" in copy and "item2" in copy
        assert (len(copy), copy.info().redisbloom_keys) == (2, 1)
        copy.clear()
        assert "item1" not in copy
