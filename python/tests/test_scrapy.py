import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import maybeset
import pytest
from maybeset.scrapy import DupeFilter
from scrapy import Request
from scrapy.utils.request import fingerprint

PAGES = sorted(f"/{n}" for n in range(30))
DEFAULT = "DUPEFILTER_CLASS=scrapy.dupefilters.RFPDupeFilter"


class Site(BaseHTTPRequestHandler):
    """Every page links to the first few, and to the next few."""

    def do_GET(self):
        number = int(self.path[1:] or 0)
        if self.path != "/":
            self.server.fetched.append(self.path)
        links = [*range(3), *range(number, min(number + 4, len(PAGES)))]
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write("".join(f'<a href="/{n}#{number}">.</a>' for n in links).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def site():
    with ThreadingHTTPServer(("127.0.0.1", 0), Site) as server:
        server.fetched = []
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def crawl(site, *settings, crawlers=1):
    """Returns the number of requests that each crawler filtered."""
    url = f"http://127.0.0.1:{site.server_port}/"
    line = [sys.executable, Path(__file__).with_name("crawl.py"), url, *settings]
    running = [subprocess.Popen(line, stdout=subprocess.PIPE) for _ in range(crawlers)]
    return [int(process.communicate(timeout=120)[0]) for process in running]


def test_each_page_is_fetched_once(site):
    assert crawl(site)[0] > len(PAGES)
    assert sorted(site.fetched) == PAGES
    assert os.listdir() == []


@pytest.mark.parametrize("first", [[], [DEFAULT]], ids=["ours", "Scrapy's"])
def test_a_crawl_resumes_from_a_jobdir(site, first):
    crawl(site, "JOBDIR=job", "CLOSESPIDER_PAGECOUNT=8", *first)
    assert 0 < len(site.fetched) < len(PAGES)
    crawl(site, "JOBDIR=job")
    assert sorted(site.fetched) == PAGES
    assert len(maybeset.load("job/requests.mbs")) == len(PAGES)


def test_crawlers_share_a_file(site):
    crawl(site, "MAYBESET_FILE=f.mbs", "MAYBESET_RATE=1e-7", "MAYBESET_CAPACITY=1e1", crawlers=2)
    assert sorted(site.fetched) == PAGES
    shared = maybeset.load("f.mbs")
    assert (shared.rate, shared.capacity) == (1e-7, 10)


@pytest.mark.parametrize(
    "record",
    [lambda mark: mark.hex().encode() + b"\n", lambda mark: b"\0\x14" + mark],
    ids=["hex", "binary"],
)
def test_both_forms_of_scrapys_file_are_taken_in_up_to_a_torn_end(record):
    requests = [Request(f"http://127.0.0.1/{n}") for n in range(1000)]
    data = b"".join(record(fingerprint(request)) for request in requests)[:-4]
    Path("requests.seen").write_bytes(data)
    dupes = DupeFilter(".")
    assert [dupes.request_seen(request) for request in requests] == [True] * 999 + [False]
    assert Path("requests.seen").read_bytes() == data


@pytest.mark.parametrize("server", ["serve", "valkey"])
def test_crawlers_share_a_filter_on_a_server(site, server, request):
    started = request.getfixturevalue(server)
    url = (started().url if server == "serve" else started) + "/requests"
    crawl(site, f"MAYBESET_FILE={url}", "MAYBESET_CAPACITY=10", crawlers=2)
    assert sorted(site.fetched) == PAGES
    shared = maybeset.open(url)
    assert (type(shared), shared.rate, len(shared)) == (maybeset.ScalableFilter, 1e-9, len(PAGES))


@pytest.mark.parametrize("file", [[], ["MAYBESET_FILE=f.mbs"]], ids=["beside the queue", "file"])
def test_it_works_under_the_scheduler_of_scrapy_redis(site, valkey, file):
    shared = ["SCHEDULER=scrapy_redis.scheduler.Scheduler", f"REDIS_URL={valkey}/2", *file]
    crawl(site, *shared, "SCHEDULER_PERSIST=1", crawlers=2)
    assert sorted(site.fetched) == PAGES
    seen = maybeset.open("f.mbs" if file else f"{valkey}/2/links.dupefilter")
    assert len(seen) == len(PAGES)

    # A crawl that does not persist fetches nothing again, and clears the filter as it closes.
    crawl(site, *shared)
    assert (sorted(site.fetched), len(seen)) == (PAGES, 0)


@pytest.mark.filterwarnings("ignore:Overriding RFPDupeFilter.request_fingerprint")
@pytest.mark.parametrize("form", [str, lambda path: path.encode().hex()], ids=["text", "hex"])
def test_an_overridden_fingerprint_is_used(form):
    class ByPath(DupeFilter):
        def request_fingerprint(self, request):
            return form(request.url.partition("?")[0])

    dupes, urls = ByPath(), [f"http://127.0.0.1/{path}" for path in ["a?1", "a?2", "b?1"]]
    assert [dupes.request_seen(Request(url)) for url in urls] == [False, True, False]


def test_under_the_crawl_rule_tracking_makes_no_new_request():
    seen = DupeFilter(file="seen.mbs", match="crawl", drop_params=["ref"])
    assert not seen.request_seen(Request("http://a.test/?a=1&b=2"))
    seen.close("finished")
    seen = DupeFilter(file="seen.mbs")
    assert seen.request_seen(Request("http://a.test/?b=2&utm_source=x&a=1&ref=y"))
    assert not seen.request_seen(Request("http://a.test/?a=1&b=3"))
    posts = [Request("http://a.test/?a=1&b=2", method="POST", body=body) for body in "aba"]
    assert [seen.request_seen(post) for post in posts] == [False, False, True]


def test_the_crawl_rule_is_a_setting(site):
    crawl(site, "MAYBESET_FILE=seen.mbs", "MAYBESET_MATCH=crawl", "MAYBESET_DROP_PARAMS=ref,sid")
    assert sorted(site.fetched) == PAGES
    assert f"http://127.0.0.1:{site.server_port}/7?sid=1" in maybeset.open("seen.mbs")
