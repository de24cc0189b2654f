"""Carries a stopped scrapy-redis crawl over to the add-on: put this first among a spider's bases.

It reads the old queue with scrapy-redis's own class, which unpickles it, and deletes nothing.
"""

from scrapy import signals
from scrapy.exceptions import IgnoreRequest
from scrapy_redis.connection import get_redis_from_settings
from scrapy_redis.dupefilter import RFPDupeFilter
from scrapy_redis.queue import PriorityQueue


class FromScrapyRedis:
    async def start(self):
        self._old_filter = RFPDupeFilter.from_spider(self)
        self.crawler.signals.connect(self._skip_seen, signals.request_scheduled)
        queue = PriorityQueue(get_redis_from_settings(self.settings), self, "%(spider)s:requests")
        for packed, _ in queue.server.zscan_iter(queue.key):
            request = queue._decode_request(packed)
            # As start requests, they are queued once however many workers yield them.
            request.meta["is_start_request"] = True
            yield request.replace(dont_filter=True)

    def _skip_seen(self, request):
        old = self._old_filter
        if not request.dont_filter and old.server.sismember(
            old.key, old.request_fingerprint(request)
        ):
            raise IgnoreRequest
