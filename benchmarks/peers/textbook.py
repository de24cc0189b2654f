"""scrapy-redis as its documentation uses it, with the logging turned down."""

from scrapy import Request
from scrapy.linkextractors import LinkExtractor
from scrapy_redis.spiders import RedisSpider


def whole_text(response):
    return response.xpath("normalize-space(//body)").get()


def with_trafilatura(response):
    import trafilatura

    return trafilatura.extract(response.text)


class Textbook(RedisSpider):
    name = "textbook"
    custom_settings = {
        "SCHEDULER": "scrapy_redis.scheduler.Scheduler",
        "DUPEFILTER_CLASS": "scrapy_redis.dupefilter.RFPDupeFilter",
        "MAX_IDLE_TIME_BEFORE_CLOSE": 2,
        "CONCURRENT_REQUESTS_PER_DOMAIN": 16,
        "LOG_LEVEL": "INFO",
        "TELNETCONSOLE_ENABLED": False,
        "REMOTE_CONTROL_ENABLED": False,
    }

    def __init__(self, follow, main_text=False, **kwargs):
        super().__init__(**kwargs)
        self.text_of = with_trafilatura if main_text else whole_text
        self.links = LinkExtractor(allow=follow)

    def parse(self, response):
        links = self.links.extract_links(response)
        yield {
            "url": response.url,
            "title": response.css("title::text").get(),
            "content": self.text_of(response),
            "hrefs": [link.url for link in links],
        }
        for link in links:
            yield Request(link.url)
