import enum
from decimal import Decimal

import maybeset
import numpy as np
import pyarrow as pa
import pytest


class Text(str):
    def __str__(self):
        return "something else"


class Raw(bytes):
    pass


class Number(enum.IntEnum):
    FIVE = 5


FIVES = [5, "5", b"5", bytearray(b"5"), memoryview(b"5x")[::2], Text("5"), Raw(b"5"), Number.FIVE]
FIVES += [(5,), Decimal("5.00")]
FIVES += [np.int8(5), np.uint8(5), np.int64(5), np.uint64(5), np.str_("5"), np.bytes_(b"5")]
NOT_KEYS = [1.0, (), (1.0,), (1, (2,)), [1], object(), np.float32(1), np.float64(1), np.True_]
NOT_KEYS += [np.datetime64("2020"), np.array([1, 2])]


@pytest.mark.parametrize("keys", ["bytes", "int"])
def test_every_spelling_of_a_key_is_one_key(holding, keys):
    for stored in FIVES:
        f = holding([stored], keys=keys)
        assert all(five in f for five in FIVES)
        assert all(f.contains_many(FIVES))
        assert f.contains_many(pa.array([5, 6])).tolist() == [True, False]


@pytest.mark.parametrize("keys", ["bytes", "int"])
def test_add_takes_every_spelling(make, keys):
    for five in FIVES:
        f = make(10, keys=keys)
        assert f.add(five) and 5 in f


@pytest.mark.parametrize("keys", ["bytes", "int"])
def test_integers_that_python_hashes_alike_are_distinct(keys):
    assert all(maybeset.BloomFilter(10, keys=keys).add_many([-1, -2, 0, 2**61 - 1]))


@pytest.mark.parametrize("key", [-(2**63), -(2**63) - 1, 2**63, 2**64 - 1, 2**64, 10**100])
def test_an_integer_of_any_size_is_its_decimal_text(key):
    f = maybeset.BloomFilter(10)
    f.add(key)
    assert f.contains_many([key, str(key), key + 1, -1]) == [True, True, False, False]


@pytest.mark.parametrize("key", [2**64, -(2**63) - 1, "five", ""])
def test_a_filter_of_integers_refuses_other_keys(key):
    f = maybeset.BloomFilter(10, keys="int")
    for call in [f.add, f.check, lambda key: f.contains_many([key])]:
        with pytest.raises(ValueError, match="not an integer"):
            call(key)


def test_text_is_its_utf8_and_no_byte_is_special():
    keys = ["", "\0", "a\nb", "a\r", "é", "e\u0301", "🦀", "x" * 10**7]
    f = maybeset.BloomFilter(20)
    assert all(f.add_many([*keys, b"\xff", b"\xfe"]))
    assert all(key.encode() in f for key in keys)
    assert "a" not in f


@pytest.mark.parametrize("key", ["\ud800", Text("\udcff")])
def test_a_lone_surrogate_is_an_encoding_error(key):
    f = maybeset.BloomFilter(10)
    for call in [f.add, f.check, lambda key: f.add_many([key])]:
        with pytest.raises(UnicodeEncodeError):
            call(key)
    with pytest.raises(UnicodeEncodeError):
        f.add_many(np.array([str.__str__(key)]))


@pytest.mark.parametrize("key", NOT_KEYS, ids=repr)
def test_anything_else_is_a_type_error(key):
    f = maybeset.CountingFilter(10)
    for call in [f.add, f.check, f.count, f.discard, lambda key: f.contains_many([key])]:
        with pytest.raises(TypeError, match="a key must be"):
            call(key)


def test_none_is_no_member_and_no_key():
    f = maybeset.BloomFilter(10)
    f.update(["None", ""])
    assert None not in f
    with pytest.raises(TypeError, match="NoneType"):
        f.add(None)


@pytest.mark.parametrize("key", ["ab", b"ab", bytearray(b"ab"), memoryview(b"ab"), 5, None])
def test_one_key_is_not_taken_for_many(key):
    with pytest.raises(TypeError):
        maybeset.BloomFilter(10).update(key)


@pytest.mark.parametrize(("keys", "bad"), [("bytes", 1.5), ("int", "five")])
def test_a_bad_key_keeps_the_whole_batch_out(keys, bad):
    f = maybeset.BloomFilter(100_000, keys=keys)
    with pytest.raises((TypeError, ValueError)) as raised:
        f.add_many([*range(70_000), bad])
    assert (len(f), raised.value.answers) == (0, [])


def test_update_keeps_what_an_iterator_gave_before_it_failed():
    class Sealed(Exception):
        def __setattr__(self, name, value):
            raise AttributeError(name)

    def keys():
        yield "a"
        raise Sealed

    f = maybeset.BloomFilter(10)
    for call in [f.contains_many, f.update]:
        with pytest.raises(Sealed):
            call(keys())
    assert "a" in f


def test_a_key_may_empty_the_list_that_it_is_in():
    class Shrinks:
        def __index__(self):
            keys.clear()
            return 2

    keys = [1, Shrinks(), 3]
    assert maybeset.BloomFilter(10).add_many(keys) == [True, True]


def test_an_error_handler_may_empty_the_list_while_a_key_is_read(python):
    printed = python("""
        import codecs, maybeset

        def empty(error):
            keys.clear()
            raise LookupError

        keys = [chr(0xD800) * 2**25]  # So large that freeing it unmaps it.
        codecs.register_error("strict", empty)
        try:
            maybeset.BloomFilter(10).contains_many(keys)
        except LookupError:
            print("raised")
    """)
    assert printed == "raised"
