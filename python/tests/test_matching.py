"""Rules and their options, spans, the scanner and exceptions."""

import pickle

import maybeset
import pandas
import polars
import pyarrow
import pytest

TEXT = "😀 FREE money back, 有敏感词吗"


@pytest.fixture
def spam():
    return maybeset.StaticFilter(["free money", "money back", "敏感词"], match="phrase")


def test_spans_index_the_str_or_the_bytes_that_were_given(spam):
    assert [TEXT[start:end] for start, end in spam.spans(TEXT)] == ["FREE money", "敏感词"]
    assert spam.spans(TEXT, overlapping=True) == [(2, 12), (7, 17), (20, 23)]
    assert spam.spans(TEXT.encode())[0] == (5, 15)
    assert spam.mask(TEXT) == "😀 ***************, 有***吗"
    assert spam.mask(b"\xff free money") == b"\xff **********"
    with pytest.raises(TypeError, match="str or bytes"):
        spam.spans(7)


@pytest.mark.parametrize("column", [list, iter, pandas.Series, polars.Series, pyarrow.array])
def test_a_batch_of_texts_has_an_answer_for_each_row(spam, column):
    texts = ["clean", None, "a free money"] * 700
    assert spam.spans_many(column(texts)) == [[], [], [(2, 12)]] * 700
    assert spam.mask_many(column(texts)) == ["clean", None, "a **********"] * 700


def test_one_text_is_not_taken_for_a_batch(spam):
    with pytest.raises(TypeError, match="one text"):
        spam.spans_many("free money")


@pytest.mark.parametrize("size", [1, 3, 100])
def test_a_scanner_finds_phrases_across_pieces_and_releases_the_rest(spam, size):
    scanner, text = spam.scanner(), TEXT * 3
    steps = [scanner.feed(text[at : at + size]) for at in range(0, len(text), size)]
    assert len(text) - 10 < steps[-1].safe < len(text)
    steps.append(scanner.finish())
    assert [span for step in steps for span in step.spans] == spam.spans(text)
    assert "".join(step.text for step in steps) == spam.mask(text)
    assert steps[-1].safe == len(text)


def test_exceptions_and_spans_travel_to_a_pickle_a_file_and_valkey(valkey):
    made = maybeset.BloomFilter(100, match="phrase", allow=["kill a process"])
    made.add("kill")
    made.save("f.mbs")
    made.save(f"{valkey}/f")
    places = [maybeset.open(place) for place in ["f.mbs", f"{valkey}/f"]]
    for copy in [pickle.loads(pickle.dumps(made)), *places, *(place.copy() for place in places)]:
        assert copy.info().exceptions == 1
        assert "kill a process" not in copy
        assert copy.mask("kill a process or kill") == "kill a process or ****"


def test_exceptions_are_any_keys_but_not_the_name_of_a_file():
    ids = maybeset.StaticFilter(range(1000), 0.5, allow=range(1000, 1100))
    assert ids.contains_many(range(1100)) == [True] * 1000 + [False] * 100
    with pytest.raises(TypeError):
        maybeset.StaticFilter(["a"], allow="allow.txt")


def test_a_static_filter_keeps_the_exceptions_of_an_adblock_list(tmp_path):
    path = tmp_path / "list.txt"
    path.write_text("||a.test^\n@@||good.a.test^\n")
    with path.open() as file:
        for entries in [file, maybeset.read_keys(path, match="domain")]:
            hosts = maybeset.StaticFilter(entries, match="domain", allow=["ok.a.test"])
            assert hosts.contains_many(["a.test", "good.a.test", "ok.a.test"]) == [1, 0, 0]
    with pytest.warns(maybeset.InputWarning, match="exceptions"):
        assert list(maybeset.read_keys(path, match="domain")) == [b"a.test"]


def test_a_guard_refuses_a_filter_with_exceptions():
    with pytest.raises(ValueError, match="exceptions"):
        maybeset.Guard(maybeset.BloomFilter(10, allow=["a"]), print)


def test_the_options_of_the_rules_have_the_commands_names():
    assert "free-mоney" in maybeset.StaticFilter(["free money"], loose=True)  # noqa: RUF001
    assert " A@B.test" in maybeset.StaticFilter(["a@b.test"], match="text")
    assert "https://www.a.test/b/c" in maybeset.StaticFilter(["a.test/b"], match="url-prefix")
    pages = maybeset.StaticFilter(["http://a.test/"], drop_params=["ref"])
    assert "http://a.test/?ref=1&utm_source=2" in pages
    assert (pages.info().match, pages.info().drop_params) == ("crawl", ["ref"])


def test_a_url_does_not_block_its_whole_host_unless_that_is_asked_for():
    with pytest.raises(ValueError, match="url_hosts"):
        maybeset.StaticFilter(["https://docs.example/d/abc"], match="domain")
    assert "docs.example" in maybeset.StaticFilter(["https://docs.example/d/abc"], url_hosts=True)
