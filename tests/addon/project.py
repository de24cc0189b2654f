"""Settings and spiders of a project that knows nothing of this package but the add-on's name."""

import json
import os
import threading
from dataclasses import dataclass
from datetime import date
from hashlib import sha1

import scrapy
from scrapy.downloadermiddlewares import cookies
from scrapy.linkextractors import LinkExtractor
from scrapy.spiders import CrawlSpider, Rule, SitemapSpider
from scrapy_redis.spiders import RedisCrawlSpider, RedisSpider
from tldextract import TLDExtract

from examples.moving import FromScrapyRedis

# Scrapy would fetch the public suffix list from the internet.
cookies._split_domain = TLDExtract(suffix_list_urls=(), cache_dir=None)

ADDONS = {"crawler.addon.Addon": 0}
REDIS_URL = os.environ.get("REDIS_URL")
SPIDER_MODULES = [__name__]
ITEM_PIPELINES = {f"{__name__}.Unbuffered": 1}
LOG_LEVEL = "INFO"
TELNETCONSOLE_ENABLED = REMOTE_CONTROL_ENABLED = False
START = os.environ.get("START", "")


class Unbuffered:
    def process_item(self, item):
        with open(os.environ["ITEMS"], "a") as file:  # noqa: PTH123
            file.write(json.dumps(item) + "\n")
        return item


class Following:
    def parse(self, response):
        yield {"url": response.url}
        yield from response.follow_all(css="a")


class Ruled:
    rules = [
        Rule(LinkExtractor(), "visit", follow=True, process_links="sift", process_request="tag")
    ]

    def sift(self, links):
        return [link for link in links if "skip" not in link.url]

    def tag(self, request, response):
        request.meta["tag"] = "tagged"
        return request

    def visit(self, response):
        yield {"url": response.url, "tag": response.meta["tag"]}


class Plain(Following, scrapy.Spider):
    name, start_urls = "plain", [START]


class Rules(Ruled, CrawlSpider):
    name, start_urls = "rules", [START]


class Sitemap(Following, SitemapSpider):
    name, sitemap_urls = "sitemap", [START.replace("/0", "/sitemap.xml")]


class Fed(Following, RedisSpider):
    name, redis_key = "fed", os.environ.get("SEEDS")


class FedRules(Ruled, RedisCrawlSpider):
    name, redis_key = "fed_rules", os.environ.get("SEEDS")


class Moved(FromScrapyRedis, Plain):
    name = "moved"


class Echo(RedisSpider):
    name, redis_key = "echo", os.environ.get("SEEDS")

    def make_request_from_data(self, data):
        return super().make_request_from_data(data.replace(b"HOST", START.encode()))

    def parse(self, response):
        yield {
            "method": response.request.method,
            "body": response.request.body.decode(),
            "n": response.meta.get("n"),
        }


@dataclass
class Product:
    name: str


class IgnoresQuery:
    def fingerprint(self, request):
        return sha1(request.url.partition("?")[0].encode()).digest()


class Components(scrapy.Spider):
    name, start_urls = "parts", [START]
    custom_settings = {"REQUEST_FINGERPRINTER_CLASS": IgnoresQuery, "CONCURRENT_REQUESTS": 1}
    CARGO = {"day": date(2020, 1, 2), 7: (b"\xff", {1}), "item": Product("x"), "tuple": [None]}

    def parse(self, response):
        yield response.follow("/low?1", self.see, priority=-5)
        yield response.follow("/low?2", self.see, priority=-5)
        yield response.follow("/high", self.see, priority=5, cb_kwargs={"cargo": self.CARGO})
        yield response.follow(
            "/post", self.see, method="POST", body=b"\x00\xff", cookies={"c": "1"}
        )
        yield from [response.follow("/twice", self.see, dont_filter=True) for _ in range(2)]
        yield response.follow("/missing", self.see, errback=self.fail, meta={"why": "asked"})
        yield response.follow("/moved", self.see)
        yield response.follow("/raises", self.crash)
        yield response.follow("/local", self.see, meta={"lock": threading.Lock()})

    def see(self, response, cargo=None):
        yield {"url": response.url, "cargo": cargo == self.CARGO}

    def fail(self, failure):
        yield {"url": failure.request.url, "why": failure.request.meta["why"]}

    def crash(self, response):
        raise RuntimeError("a bug in a callback")


class Ftp(scrapy.Spider):
    name, start_urls = "ftp", [START]
    handle_httpstatus_list = [404]

    def parse(self, response):
        if response.meta["file_type"] == "dir":
            yield from response.follow_all(css="a")
        else:
            yield {"body": response.body.decode(), "size": int(response.headers["size"])}
            yield response.follow("nothing", self.status)
            local = {"ftp_local_filename": os.environ["ITEMS"].encode() + b".local"}
            yield scrapy.Request(response.url, self.status, meta=local, dont_filter=True)

    def status(self, response):
        yield {"status": response.status}


class Slotted(scrapy.Spider):
    name = "slotted"
    custom_settings = {"DOWNLOAD_SLOTS": {"api": {"delay": 0.4}}}

    async def start(self):
        yield scrapy.Request(START)

    def parse(self, response):
        yield {"url": response.url}
        for url in response.css("a::attr(href)").getall():
            yield response.follow(url, meta={"download_slot": "api"} if "api" in url else {})
