"""A worker as the supervisor runs it. Its job is one line of JSON on its standard input, and it
stops when that input closes, as it does when the supervisor dies.
"""

import json
import os
import signal
import sys
import threading

from scrapy.crawler import AsyncCrawlerProcess
from scrapy.settings import Settings

from crawler.api.runner.spider_file import load_class, share_import_path
from crawler.spiders.sites import SitesSpider


def _stop_with_parent() -> None:
    while os.read(0, 1024):
        pass
    os.kill(os.getpid(), signal.SIGTERM)


def main() -> int:
    job = json.loads(sys.stdin.readline())
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    share_import_path(job["import_path"])
    settings = Settings()
    settings.setmodule("crawler.settings", "project")
    settings.setdict(job["settings"], "cmdline")
    process = AsyncCrawlerProcess(settings)
    crawling = process.crawl(load_class(job["spider"]) if job["spider"] else SitesSpider)
    process.start()
    if crawling.done() and not crawling.cancelled():
        crawling.result()  # So that the log ends with why it could not start.
    return int(process.bootstrap_failed)


if __name__ == "__main__":
    sys.exit(main())
