"""UUIDs and digests are the same keys in every container, and 0.1.0's filters keep theirs."""

import hashlib
import pickle
import shutil
import uuid
from pathlib import Path

import maybeset
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

RELEASED = Path(__file__).parents[2] / "crates/maybeset/tests/format-1"
DIGESTS = [hashlib.md5(b"%d" % n).digest()[: 16 - n % 2].ljust(16, b"\0") for n in range(40)]
UUIDS = [uuid.UUID(bytes=digest) for digest in DIGESTS]


def arrow(uuids):
    return pa.array([each and each.bytes for each in uuids], pa.uuid())


FORMS = {
    "objects": list,
    "text": lambda uuids: [each and str(each) for each in uuids],
    "arrow": arrow,
    "chunks": lambda uuids: pa.chunked_array([arrow(uuids[:3]), arrow(uuids[3:])]),
    "pandas": pd.Series,
    "polars": lambda uuids: (
        pl.Series([each and each.bytes for each in uuids]).to_arrow().cast(pa.binary(16))
    ).cast(pa.uuid()),
}


def released(kind):
    """A filter that 0.1.0 made, in place in its file."""
    return maybeset.open(shutil.copy(RELEASED / f"{kind}-fast128-bytes.mbs", "old.mbs"))


@pytest.mark.parametrize("stored", FORMS)
def test_a_uuid_is_one_key_in_every_form(holding, stored):
    f = holding(FORMS[stored](UUIDS[:20]))
    for form in FORMS.values():
        assert list(f.contains_many(form([None, *UUIDS]))) == [False] + [True] * 20 + [False] * 20
    assert UUIDS[0] in f and UUIDS[20] not in f and UUIDS[0].bytes not in f


def test_a_uuid_is_added_counted_and_removed_as_its_text(command):
    with maybeset.open("f.mbs", create=True, kind="counting", capacity=10) as f:
        one = UUIDS[0]
        assert f.add(one) and f.add_many([1, None, one, str(one)]) == [True, True, False, False]
        assert f.discard(one) and f.count(one) == 2
    assert command("check", "f.mbs", input=f"{one}\n".encode())


@pytest.mark.parametrize("kind", ["scalable", "counting", "cuckoo"])
def test_an_older_filter_finds_a_uuid_in_the_form_that_it_was_given(kind, serve):
    old = released(kind)
    old.clear()
    # These are the keys that 0.1.0 stored for a column of UUIDs, and for their text.
    old.update(DIGESTS[:10], map(str, UUIDS[10:20]))
    url = serve().url + "/old"
    old.save(url)
    for f in [old, pickle.loads(pickle.dumps(old.copy())), maybeset.open(url)]:
        assert f.info().key_version == 1
        assert f.contains_many(arrow(UUIDS[:20])).all() and all(each in f for each in UUIDS[:20])
        assert not f.are_new(arrow(UUIDS[:20])).any()
    if kind != "scalable":
        assert old.remove_many(arrow(UUIDS[:10])).all()
        assert not all(old.contains_many(DIGESTS[:10]))
    else:
        assert not old.add_many(arrow(UUIDS[:20])).any()


def test_a_merge_with_an_older_filter_keeps_its_uuids():
    old = released("bloom").copy()
    old.clear()
    old.update(DIGESTS)
    new = old.empty_like()
    assert new.info().key_version == 2
    new |= old
    assert new.info().key_version == 1 and new.contains_many(arrow(UUIDS)).all()


def test_a_filter_keeps_its_key_version_on_valkey(valkey):
    maybeset.open(f"{valkey}/new", create=True).update(arrow(UUIDS))
    old = released("scalable")
    old.update(DIGESTS)
    old.save(f"{valkey}/old")
    for name, version in [("new", 2), ("old", 1)]:
        for f in [maybeset.open(f"{valkey}/{name}"), maybeset.load(f"{valkey}/{name}")]:
            assert f.info().key_version == version and all(f.contains_many(UUIDS))


def test_digests_keep_their_final_zeros_as_v16(holding):
    digests = np.array(DIGESTS, "S16").view("V16")
    assert all(holding(digests).contains_many(DIGESTS))
    f = holding(DIGESTS)
    assert f.contains_many(digests).all() and digests[1] in f


def test_digests_as_s16_are_refused():
    f, digests = maybeset.BloomFilter(100), np.array(DIGESTS, "S16")
    for call in [f.add_many, f.update, f.contains_many, f.are_new, maybeset.StaticFilter]:
        with pytest.raises(ValueError, match="view"):
            call(digests)
    with pytest.raises(ValueError, match="view"):
        f.update(np.ma.array(digests))
    assert len(f) == 0


def test_an_older_filter_finds_digests_as_s16_in_either_form():
    old, digests = released("scalable"), np.array(DIGESTS, "S16")
    old.update(DIGESTS[:20], digests[20:])
    assert old.contains_many(digests).all()
    assert all(old.contains_many(digests[20:].tolist()))


def test_a_guard_over_an_older_filter_finds_a_uuid_that_was_stored_as_bytes():
    old = released("scalable")
    old.update(DIGESTS)
    guard = maybeset.Guard(old, lambda key: key in UUIDS, audit=0)
    assert all(guard.get(each) for each in UUIDS)
    guard.rebuild(lambda: UUIDS)
    assert all(guard.get(each) for each in UUIDS)
    assert not guard.get(uuid.UUID(int=0)) and guard.stats().saved == 1
