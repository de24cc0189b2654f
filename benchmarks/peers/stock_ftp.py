"""Scrapy's own FTP handler, given every file's URL. It stores nothing. Prints files a second."""

import time
from pathlib import Path

from scrapy import Spider


class StockFtp(Spider):
    name = "stock_ftp"
    custom_settings = {
        "CONCURRENT_REQUESTS_PER_DOMAIN": 4,
        "LOG_ENABLED": False,
        "TELNETCONSOLE_ENABLED": False,
        "REMOTE_CONTROL_ENABLED": False,
    }

    def __init__(self, urls, **kwargs):
        super().__init__(**kwargs)
        self.start_urls, self.times = Path(urls).read_text().split(), []

    def parse(self, response):
        self.times.append(time.monotonic())

    def closed(self, reason):
        print(len(self.times), len(self.times) / (self.times[-1] - self.times[0]))
