"""scrapy-playwright as its documentation uses it. Like us, it loads no pictures or fonts."""

from scrapy import Request, Spider
from scrapy_playwright.page import PageMethod


class Rendered(Spider):
    name = "rendered"
    custom_settings = {
        "DOWNLOAD_HANDLERS": {"http": "scrapy_playwright.handler.ScrapyPlaywrightDownloadHandler"},
        "PLAYWRIGHT_ABORT_REQUEST": lambda r: r.resource_type in ("image", "font", "media"),
        "CONCURRENT_REQUESTS": 4,
        "CONCURRENT_REQUESTS_PER_DOMAIN": 4,
        "DOWNLOAD_DELAY": 0,
        "LOG_LEVEL": "WARNING",
        "TELNETCONSOLE_ENABLED": False,
        "REMOTE_CONTROL_ENABLED": False,
    }

    async def start(self):
        for number in range(int(self.pages)):
            wait = PageMethod("wait_for_selector", ".markdown-section h1")
            meta = {"playwright": True, "playwright_page_methods": [wait]}
            yield Request(f"{self.url}/#/{number}", meta=meta, dont_filter=True)

    def parse(self, response):
        yield {"url": response.url, "content": response.xpath("normalize-space(//body)").get()}
