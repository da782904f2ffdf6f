"""What all kinds have in common with a set."""

import copy
import pickle
import sys
import weakref

import maybeset
import pytest

KEYS = [f"key {n}" for n in range(1000)]
OTHERS = [f"other {n}" for n in range(1000)]


class Named(maybeset.BloomFilter):
    def __init__(self, capacity):
        self.name = "mine"


def test_stored_keys_are_reported_and_others_are_not(holding, kind):
    f = holding(KEYS)
    assert f.info().kind == kind
    assert all(key in f and f.check(key) for key in KEYS)
    assert not any(key in f or f.check(key) for key in OTHERS)
    assert f.contains_many(KEYS + OTHERS) == [True] * 1000 + [False] * 1000
    assert len(f) == pytest.approx(1000, rel=0.03)


def test_add_says_whether_a_key_was_new(make):
    f = make(100)
    assert not f
    assert [f.add("a"), f.add("a")] == [True, False]
    assert f
    assert f.add_many(["a", "b", "b"]) == [False, True, False]
    assert [f.add_if_absent("c"), f.add_if_absent("c")] == [True, False]
    assert f.add_many_if_absent(["c", "d", "d"]) == [False, True, False]
    assert f.add_many([]) == []


def test_update_takes_any_iterables_and_clear_forgets_them(make):
    f = make(100)
    f.update(["a"], ("b",), {"c"}, {"d": 1}, iter("e"), range(1))
    assert all(f.contains_many([*"abcde", 0]))
    f.clear()
    assert not any(f.contains_many([*"abcde", 0]))
    assert len(f) == 0


@pytest.mark.parametrize("clone", [lambda f: f.copy(), copy.copy, copy.deepcopy])
def test_a_copy_is_independent(make, clone):
    f = make(100)
    f.add("a")
    twin = clone(f)
    twin.add("b")
    assert type(twin) is type(f)
    assert ("a" in twin, "b" in f) == (True, False)


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_a_pickle_keeps_the_class_and_the_keys(holding, protocol):
    f = holding(KEYS, keyed=True)
    twin = pickle.loads(pickle.dumps(f, protocol))
    assert type(twin) is type(f)
    assert twin.contains_many(KEYS + OTHERS) == [True] * 1000 + [False] * 1000


def test_a_subclass_is_pickled_with_its_attributes():
    f = Named(10)
    f.add("a")
    twin = pickle.loads(pickle.dumps(f))
    assert (type(twin), twin.name, "a" in twin) == (Named, "mine", True)


def test_a_subclass_does_not_hide_the_add_of_a_later_base():
    class Lower(maybeset.BloomFilter):
        def add(self, key):
            return super().add(key.lower())

    class Both(Named, Lower):
        pass

    f = Both(10)
    f.add("A")
    assert f.contains_many("a A".split()) == [True, False]


@pytest.mark.parametrize("cls", [maybeset.BloomFilter, maybeset.ClassicFilter])
def test_union_and_intersection(cls):
    a = cls(2000, keyed=True)
    b = a.empty_like()
    a.update(range(1000))
    b.update(range(500, 1500))
    assert (a | b).contains_many([0, 700, 1400, 1600]) == [True, True, True, False]
    assert len(a | b) == pytest.approx(1500, rel=0.03)
    assert (a & b).contains_many([0, 700, 1400]) == [False, True, False]
    assert 1400 not in a
    same = a
    a |= b
    a |= a
    assert 1400 in same
    a &= b
    assert 0 not in same


def test_filters_that_differ_do_not_combine():
    with pytest.raises(ValueError, match="capacity differs: it is 10, not 20"):
        maybeset.BloomFilter(10) | maybeset.BloomFilter(20)
    with pytest.raises(TypeError):
        maybeset.BloomFilter(10) & {1}
    with pytest.raises(TypeError, match="cannot be merged"):
        maybeset.CuckooFilter(10).update(maybeset.CuckooFilter(10))


def test_a_kind_has_only_the_methods_that_it_can_honour(holding, kind):
    f = holding(["a"])
    assert hasattr(f, "add") == (kind != "static")
    assert hasattr(f, "remove") == (kind in ("counting", "cuckoo", "elastic"))
    assert hasattr(f, "union") == (kind in ("bloom", "classic", "elastic"))
    assert hasattr(f, "intersection") == (kind in ("bloom", "classic"))
    assert hasattr(f, "count") == (kind in ("counting", "elastic"))


def test_repr_gives_the_settings_and_the_state(holding):
    f = holding([1, 2, 3], 1e-6, keys="int")
    for part in [type(f).__name__, "capacity=3", "rate=1e-06", "keys='int'", "about 3 keys"]:
        assert part in repr(f)


def test_nothing_is_kept_alive():
    key = "".join(["k", "ey"])
    before = sys.getrefcount(key), sys.getrefcount(maybeset.BloomFilter)
    for _ in range(100):
        f = maybeset.BloomFilter(10)
        assert f.add(key) and key in f and f.contains_many([key]) == [True]
    watch = weakref.ref(f)
    del f
    after = sys.getrefcount(key), sys.getrefcount(maybeset.BloomFilter)
    assert (watch(), after) == (None, before)


@pytest.mark.parametrize(
    ("match", "entry", "hit", "miss"),
    [
        ("url", "https://example.com/a", "HTTPS://Example.com:443/a", "https://example.com/b"),
        ("domain", "example.com", "ads.example.com", "notexample.com"),
        ("phrase", "free money", "Get FREE money now", "money free"),
    ],
)
def test_match_rules(holding, match, entry, hit, miss):
    f = maybeset.from_bytes(holding([entry], match=match).to_bytes())
    assert [hit in f, miss in f] == f.contains_many([hit, miss]) == [True, False]


def test_a_blank_entry_is_refused_rather_than_match_everything():
    f = maybeset.BloomFilter(10, match="phrase")
    with pytest.raises(ValueError, match="cannot be an entry"):
        f.add_many(["spam", ""])
    assert f.contains_many(["spam", "anything", ""]) == [False] * 3
