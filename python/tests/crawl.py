"""Crawls from a URL with Scrapy: crawl.py URL [SETTING=VALUE]..."""

import sys

import scrapy
from scrapy.crawler import CrawlerProcess


class Spider(scrapy.Spider):
    name = "links"

    async def start(self):
        yield scrapy.Request(sys.argv[1], dont_filter=True)

    def parse(self, response):
        yield from response.follow_all(css="a")


if __name__ == "__main__":
    settings = {
        "DUPEFILTER_CLASS": "maybeset.scrapy.DupeFilter",
        "CONCURRENT_REQUESTS": 2,
        "HTTPPROXY_ENABLED": False,
        "LOG_LEVEL": "ERROR",
        "TELNETCONSOLE_ENABLED": False,
    }
    process = CrawlerProcess(settings | dict(pair.split("=") for pair in sys.argv[2:]))
    crawler = process.create_crawler(Spider)
    process.crawl(crawler)
    process.start()
    print(crawler.stats.get_value("dupefilter/filtered", 0))
