"""The rules near and ngram."""

import pickle

import maybeset
import pandas
import polars
import pyarrow
import pytest


def text(number, changed=0):
    return " ".join(f"{'w' if at + changed < 100 else 'v'}{number}x{at}" for at in range(100))


@pytest.mark.parametrize("column", [list, iter, pandas.Series, polars.Series, pyarrow.array])
def test_a_column_of_texts_loses_its_near_copies(column):
    texts = [text(0), text(1), text(0, 2).upper(), text(1, 50), "你好、世界", "你好世界。"]
    expected = [True, True, False, True, True, False]
    seen = maybeset.ElasticFilter(match="near")
    assert list(seen.are_new(column(texts))) == expected
    assert list(seen.add_many_if_absent(column(texts))) == expected
    assert all(seen.contains_many(column(texts)))
    assert len(seen) == 4


def test_single_texts_are_compared_in_a_file_and_after_pickling():
    with maybeset.open("seen.mbs", create=True, similarity=0.9, ngram=3) as seen:
        assert seen.add(text(0)) and not seen.add_if_absent(text(0, 1))
        assert text(0, 1) in seen and text(0, 20) not in seen
        assert seen.add("") and seen.add("")
    copy = pickle.loads(pickle.dumps(maybeset.load("seen.mbs")))
    info = copy.info()
    assert (info.match, info.similarity, info.ngram, info.overlap) == ("near", 0.9, 3, None)
    assert text(0, 1) in copy


def test_a_window_knows_a_message_like_a_recent_one():
    recent = maybeset.WindowFilter(window=3600, caller_time=True, match="near")
    recent.advance_to(0)
    assert recent.add_if_absent(text(0)) and not recent.add_if_absent(text(0, 2))
    recent.advance_to(4500)
    assert recent.add_if_absent(text(0, 2))


def test_ngram_gives_the_passages_that_overlap():
    questions = maybeset.StaticFilter(["What is the capital of France?"], match="ngram", ngram=4)
    assert questions.spans("😀 so, what is the capital of Spain") == [(6, 28)]
    assert list(questions.contains_many(pyarrow.array(["the capital of", None]))) == [False, False]


def test_are_new_agrees_with_add_under_ngram():
    seen = maybeset.ScalableFilter(match="ngram", ngram=3)
    seen.add("short")
    texts = ["a short text", "A short text, again", "Short"]
    assert seen.are_new(texts) == seen.add_many(texts) == [True, False, False]


def test_what_needs_whole_keys_is_refused():
    seen = maybeset.ElasticFilter(match="near")
    seen.add("a")
    for call in (seen.remove, seen.count):
        with pytest.raises(Exception, match="the near rule cannot"):
            call("a")
    with pytest.raises(ValueError, match="similarity"):
        maybeset.ElasticFilter(similarity=80)


def test_a_plan_counts_texts():
    assert 48e6 < maybeset.plan(capacity=10**6, rate=1e-9, match="near").bytes < 56e6
