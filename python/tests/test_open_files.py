"""Open files as batches of keys, held against what the command reads from them."""

import codecs
import gzip
import io
import subprocess
import sys
import tempfile
from pathlib import Path

import maybeset
import pytest

TEXT = "\ufeffa\r\n\r\nb b\né\n" + "".join(f"ключ{number}\n" for number in range(60_000)) + "last"
KEYS = [key for key in TEXT.removeprefix("\ufeff").splitlines() if key]


def temporary():
    file = tempfile.NamedTemporaryFile()
    file.write(TEXT.encode())
    file.seek(0)
    return file


OPENERS = {
    "text": lambda: open("list.txt", encoding="utf-8"),
    "text as it is": lambda: open("list.txt", encoding="utf-8", newline=""),
    "binary": lambda: open("list.txt", "rb"),
    "unbuffered": lambda: open("list.txt", "rb", buffering=0),
    "utf-16": lambda: codecs.getreader("utf-16-le")(io.BytesIO(TEXT.encode("utf-16-le"))),
    "gzip": lambda: gzip.open("list.gz"),
    "gzip text": lambda: gzip.open("list.gz", "rt", encoding="utf-8"),
    "still compressed": lambda: open("list.gz", "rb"),
    "in memory": lambda: io.StringIO(TEXT),
    "temporary": temporary,
}


@pytest.mark.parametrize("form", OPENERS)
def test_a_file_gives_the_keys_that_the_command_reads(command, form):
    Path("list.txt").write_bytes(TEXT.encode())
    Path("list.gz").write_bytes(gzip.compress(TEXT.encode()))
    command("build", "f.mbs", "list.txt")

    def given(call):
        with OPENERS[form]() as file:
            return call(file)

    assert given(maybeset.load("f.mbs").contains_many) == [True, False] + [True] * (len(KEYS) - 1)
    updated, added = maybeset.ScalableFilter(rate=1e-9), maybeset.ScalableFilter(rate=1e-9)
    given(updated.update)
    assert given(added.are_new) == given(added.add_many) == [True] * len(KEYS)
    for f in [given(maybeset.StaticFilter), updated, added]:
        assert all(f.contains_many(KEYS)) and "" not in f


def test_standard_input_is_read_from_where_the_program_left_off():
    source = """import sys, maybeset
next(sys.stdin)
print(maybeset.StaticFilter(sys.stdin).contains_many(["title", "a"]))"""
    printed = subprocess.check_output([sys.executable, "-c", source], input=b"title\na\n")
    assert printed.strip() == b"[False, True]"


def test_a_filter_of_domains_stores_a_blocklist_and_looks_up_urls():
    hosts = io.StringIO("# hosts\n0.0.0.0 a.example b.example\n||c.example^\nd.example##.ad\n")
    f = maybeset.BloomFilter(10, match="domain")
    with pytest.warns(maybeset.InputWarning) as warned:
        f.update(hosts)
    assert warned[0].filename == __file__
    urls = io.StringIO("https://x.b.example/a.js\n\nd.example\nc.example\n")
    assert f.contains_many(urls) == [True, False, False, True]


def test_a_blank_line_among_integers_is_absent_and_a_bad_one_is_named():
    f = maybeset.StaticFilter(io.StringIO("1\n\n2\n"), keys="int")
    assert f.contains_many(io.StringIO("2\n\n3\n")) == [True, False, False]
    with pytest.raises(ValueError, match="<file>:2"):
        maybeset.StaticFilter(io.StringIO("1\nx\n"), keys="int")


def test_an_error_of_the_file_is_raised_as_it_is():
    with pytest.raises(UnicodeDecodeError):
        maybeset.StaticFilter(io.TextIOWrapper(io.BytesIO(b"\xff\n"), "utf-8"))


def test_claims_and_guards_take_files_too():
    f = maybeset.BloomFilter(10)
    f.add("a")
    assert f.claim_many(io.StringIO("a\nb\n")).statuses == ["seen", "new"]
    guard = maybeset.Guard(f, str, key=str.lower, audit=0)
    guard.rebuild(lambda: io.StringIO("Ann\n"))
    assert guard.get_many(io.StringIO("ANN\nBob\n")) == ["ANN", None]


def test_exceptions_may_come_from_a_file():
    allowed = io.StringIO("# ours\ngood.bad.example\n")
    f = maybeset.StaticFilter(["bad.example"], allow=allowed, match="domain")
    assert f.contains_many(["good.bad.example", "other.bad.example"]) == [False, True]
