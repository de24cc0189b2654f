"""Crawlee's ParselCrawler, storing in memory. Prints how many pages it got."""

import asyncio
import re
import sys

from crawlee import ConcurrencySettings
from crawlee.crawlers import ParselCrawler
from crawlee.storage_clients import MemoryStorageClient


async def main(url, follow, concurrency):
    crawler = ParselCrawler(
        storage_client=MemoryStorageClient(),
        concurrency_settings=ConcurrencySettings(
            desired_concurrency=concurrency, max_concurrency=concurrency
        ),
        configure_logging=False,
    )

    @crawler.router.default_handler
    async def parse(context):
        page = context.selector
        title, text = page.css("title::text").get(), page.xpath("normalize-space(//body)").get()
        await context.push_data({"url": context.request.url, "title": title, "content": text})
        await context.enqueue_links(strategy="same-origin", include=[re.compile(follow)])

    print((await crawler.run([url])).requests_finished)


asyncio.run(main(sys.argv[1], sys.argv[2], int(sys.argv[3])))
