import multiprocessing
import pickle

import maybeset
import numpy as np
import pytest
import redis


def test_a_filter_on_valkey_has_the_calls_of_a_local_one(valkey, command):
    seen = maybeset.open(f"{valkey}/seen", create=True, capacity=100, shards=4)
    assert (type(seen), seen.rate, seen.info().shards) == (maybeset.ScalableFilter, 1e-9, 4)
    assert seen.add("a") and not seen.add(b"a") and "a" in seen and "b" not in seen
    assert seen.add_many(np.arange(1000) % 500).sum() == 500
    assert seen.contains_many([499, None, 500]) == [True, False, False]
    assert len(seen) == 501
    assert command("check", f"{valkey}/seen", input=b"a\nb\n7\n") == b"a\n7\n"
    seen.flush()
    seen.verify()
    seen.clear()
    assert "a" not in seen
    with pytest.raises(ValueError, match="rate differs"):
        maybeset.open(f"{valkey}/seen", create=True, rate=0.01)
    with pytest.raises(OSError, match="read-only"):
        maybeset.open(f"{valkey}/seen", readonly=True).add("b")


def test_a_filter_is_published_loaded_and_deleted(valkey):
    local = maybeset.BloomFilter(1000, shards=8)
    local.update(range(1000))
    local.save(f"{valkey}/block")
    assert maybeset.load(f"{valkey}/block").to_bytes() == local.to_bytes()
    with pytest.raises(FileExistsError):
        local.save(f"{valkey}/block", overwrite=False)
    maybeset.open(f"{valkey}/block").update(range(2000))
    assert maybeset.load(f"{valkey}/block").info().layers == 2
    maybeset.delete(f"{valkey}/block")
    for call in (maybeset.open, maybeset.delete):
        with pytest.raises(FileNotFoundError):
            call(f"{valkey}/block")
    with pytest.raises(ValueError, match="not a locator"):
        maybeset.delete("block.mbs")


def test_the_password_is_never_shown(valkey):
    seen = maybeset.open(f"{valkey}/seen", create=True, capacity=10)
    with pytest.raises(ValueError) as wrong_kind:
        maybeset.BloomFilter.load(f"{valkey}/seen")
    with pytest.raises(PermissionError) as wrong_password:
        maybeset.open(f"{valkey}/seen", token="hunter3")
    for shown in (repr(seen), seen.path, wrong_kind.value, wrong_password.value):
        assert "127.0.0.1" in str(shown) and "hunter" not in str(shown)
    assert pickle.loads(pickle.dumps(seen)).add("a")
    assert "a" in maybeset.open(valkey.replace(":hunter2@", "") + "/seen", token="hunter2")


def test_forked_children_each_get_their_own_answers(valkey):
    seen = maybeset.open(f"{valkey}/seen", create=True, capacity=100)
    context = multiprocessing.get_context("fork")
    wins = context.Queue()

    def race():
        wins.put([key for key in range(300) if seen.add(key)])

    children = [context.Process(target=race) for _ in range(3)]
    for child in children:
        child.start()
    race()
    assert sorted(key for _ in range(4) for key in wins.get(timeout=60)) == list(range(300))
    for child in children:
        child.join()


@pytest.mark.parametrize(
    "call", [lambda f: "a" in f, lambda f: f.add_many(["b"]), lambda f: f.claim("b")]
)
def test_an_open_filter_warns_once_when_its_server_has_restarted(valkey, call):
    seen = maybeset.open(f"{valkey}/seen", create=True, capacity=10)
    redis.Redis.from_url(valkey, protocol=2).save()
    seen.add("a")
    valkey.restart()
    with pytest.warns(maybeset.LostWritesWarning, match="restarted") as warnings:
        call(seen)
        call(seen)
    assert [warning.filename for warning in warnings] == [__file__]
    seen.accept_lost_writes()
    assert not seen.info().may_have_lost_writes


def test_a_filter_that_is_lost_whole_is_not_made_again_in_silence(valkey, caplog):
    old = maybeset.open(f"{valkey}/seen", create=True, capacity=10)
    old.add("a")
    valkey.restart()
    caplog.clear()
    for _ in range(2):
        maybeset.open(f"{valkey}/seen", create=True, capacity=10)
    assert len(caplog.messages) == 1 and "made a new filter" in caplog.text
    assert "hunter" not in caplog.text
    with pytest.warns(maybeset.LostWritesWarning):
        assert "a" not in old
