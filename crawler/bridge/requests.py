"""Scrapy requests as entries of the frontier, and back."""

import itertools
import logging
from collections import deque
from collections.abc import Callable
from urllib.parse import quote

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.dupefilters import BaseDupeFilter

from crawler import urls
from crawler.bridge import packing
from crawler.entries import Entry, HookRequest
from crawler.errors import Fault, FetchError, Postponed
from crawler.frontier.queues import Admission, Pace
from crawler.utils.recent import Recent
from crawler.worker.exchange.frontier_client import FrontierClient

logger = logging.getLogger("crawler.scheduler")
# Marks a request that has been through the queue, and its retries and redirects.
_QUEUED = "from_frontier"
_HOLDER_SECONDS = 0.2
_LARGEST_RANK = 10**12  # Beyond it, Lua would write a rank with an exponent.


# Puts a request's admission under the rules of whoever it is made for.
Adopt = Callable[[Admission], Admission]


class RequestQueue:
    """Drops repeats and queues the rest in Redis. A request that cannot be written as JSON is kept
    on this worker, with a warning. If it is adopted, the queue still gets an entry that names it.
    """

    def __init__(
        self, crawler: Crawler, client: FrontierClient, own_filter: BaseDupeFilter | None
    ) -> None:
        """Connects Scrapy's requests to the frontier.

        A project's `own_filter` is asked in place of the Bloom filter.
        """
        assert crawler.spider
        self._crawler = crawler
        self._spider = crawler.spider
        self._client = client
        self._own_filter = own_filter
        self._slots = crawler.settings.getdict("DOWNLOAD_SLOTS")
        self._seen: Recent[bytes, bool] = Recent(100_000)
        client.add_cache(self._seen.clear)
        self._starts: Recent[bytes, int] = Recent(100_000)
        self._adopt: Adopt | None = None
        self._local_requests: dict[str, Request] = {}
        self._names = (f"{client.worker_name}.{number}" for number in itertools.count())
        self.local: deque[Request] = deque()
        self._local_seen: set[bytes] = set()
        self._reported: set[str] = set()

    def crawl(self, request: Request, adopt: Adopt | None = None) -> None:
        """Hand `request` to the engine, which sends its signals and then calls `add`."""
        self._adopt = adopt
        try:
            self._crawler.engine.crawl(request)
        finally:
            self._adopt = None

    def add(self, request: Request) -> bool:
        fingerprint = self._crawler.request_fingerprinter.fingerprint(request)
        if self._is_repeat(request, fingerprint):
            return self._filtered()
        key = self._bloom_key(request, fingerprint)
        entry = Entry(request.url)
        self.describe(entry, request)
        if _local_name(entry) and not self._adopt:
            self.forget(entry)
            return self._keep_local(request, fingerprint)
        rank = int(min(max(-request.priority, -_LARGEST_RANK), _LARGEST_RANK))
        host = urls.host(request.url)
        # It goes to its host's queue, where its Bloom filter is, and then to any `download_slot`.
        pace = self.pace(request if self.queue_of(request) == host else Request(request.url))
        admission = Admission(host, key, entry, rank, pace, "new" if key else "again")
        self._client.admit(self._adopt(admission) if self._adopt else admission)
        if key:
            self._seen[key] = True
        self._crawler.stats.inc_value("scheduler/enqueued")
        return True

    def describe(self, entry: Entry, request: Request) -> None:
        """Put into `entry` what `unpack` needs to give `request` back."""
        try:
            entry.purpose = HookRequest(packing.pack(request, self._spider))
        except (ValueError, RecursionError) as error:
            self._report(request, str(error))
            self._local_requests[name := next(self._names)] = request
            entry.purpose = HookRequest({"held": name})
        if request.method != "GET" or request.body:
            url = urls.resolve(request.url, request.url) or request.url
            entry.fixed_key = urls.request_key(url, request.method, request.body).hex()

    def unpack(self, entry: Entry) -> Request:
        assert isinstance(entry.purpose, HookRequest)
        if not (name := _local_name(entry)):
            request = packing.unpack(entry.purpose.packed, self._spider)
        elif name in self._local_requests:
            request = self._local_requests[name].copy()
        elif name.partition(".")[0] in self._client.living_workers - {self._client.worker_name}:
            raise Postponed("another worker holds it", _HOLDER_SECONDS)
        else:
            raise FetchError(Fault.LOST_REQUEST)
        request.meta[_QUEUED] = True
        return request

    def forget(self, entry: Entry) -> None:
        """Drops the local request of an entry that has its record."""
        self._local_requests.pop(_local_name(entry), None)

    def queue_of(self, request: Request) -> str:
        """Returns the name of the queue that paces `request`: its `download_slot`, or its host."""
        slot = request.meta.get("download_slot")
        # Scrapy's own downloader writes the host's name there.
        is_own = slot is not None and slot != urls.hostname(request.url)
        return f"slot:{quote(str(slot))}" if is_own else urls.host(request.url)

    def pace(self, request: Request) -> Pace:
        config = self._client.frontier.config
        slot = {}
        if self._slots:
            slot = self._slots.get(self._crawler.engine.downloader.get_slot_key(request), {})
        return Pace(
            slot.get("delay", config.download_delay),
            slot.get("concurrency", config.concurrent_requests_per_domain),
        )

    def _is_repeat(self, request: Request, fingerprint: bytes) -> bool:
        """Whether this worker has seen the request. The Bloom filter has the last word."""
        if request.dont_filter:
            return False
        if self._own_filter:
            return self._own_filter.request_seen(request)
        return bool(self._seen.get(fingerprint))

    def _bloom_key(self, request: Request, fingerprint: bytes) -> bytes | None:
        if not request.dont_filter:
            return None if self._own_filter else fingerprint
        if not request.meta.get("is_start_request") or _QUEUED in request.meta:
            return None
        # Every worker yields the same start requests.
        self._starts[fingerprint] = repeat = (self._starts.get(fingerprint) or 0) + 1
        return fingerprint + f"start {repeat} {self._client.frontier.meta.get('round')}".encode()

    def _filtered(self) -> bool:
        self._crawler.stats.inc_value("dupefilter/filtered")
        return False

    def _keep_local(self, request: Request, fingerprint: bytes) -> bool:
        if not request.dont_filter and fingerprint in self._local_seen:
            return self._filtered()
        self._local_seen.add(fingerprint)
        self.local.append(request)
        return True

    def _report(self, request: Request, why: str) -> None:
        self._crawler.stats.inc_value("scheduler/unserializable")
        if why not in self._reported and len(self._reported) < 100:
            self._reported.add(why)
            logger.warning(
                "Cannot serialise %s: %s. It and its like run on this worker only, and a crash "
                "loses them.",
                *(request, why),
            )


def _local_name(entry: Entry) -> str:
    """Returns the name under which a worker holds the entry's request, if one does."""
    return entry.purpose.packed.get("held", "") if isinstance(entry.purpose, HookRequest) else ""
