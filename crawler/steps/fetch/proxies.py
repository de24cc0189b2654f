"""Which of a seed's proxies a request goes through."""

import logging
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from zlib import crc32

from scrapy import Request

from crawler.bridge.internals import forget_proxy
from crawler.errors import Fault, FetchError, ProxyDown
from crawler.net.proxies import Proxy
from crawler.seeds.seed import Seed
from crawler.steps.fetch.credentials import revealed
from crawler.utils.recent import Recent

logger = logging.getLogger("crawler.worker")
DEAD_SECONDS = 3
_QUIET_SECONDS = 60


class Proxies:
    """A host keeps to one proxy on every worker, and uses the next only while that is dead."""

    def __init__(self) -> None:
        self._dead: Recent[Proxy, tuple[float, ProxyDown]] = Recent(10_000)

    def choose(self, seed: Seed, host: str) -> Proxy:
        """Raises ProxyDown if all have been dead in the last few seconds."""
        try:
            proxies = [Proxy.parse(revealed(url)) for url in seed.proxy]
        except ValueError as error:
            raise FetchError(Fault.BAD_SEED, error) from None
        first = crc32(host.encode()) % len(proxies)
        for proxy in proxies[first:] + proxies[:first]:
            until, cause = self._dead.get(proxy) or (0, None)
            if until < time.monotonic():
                return proxy
        raise ProxyDown(str(cause))

    @contextmanager
    def used_for(self, request: Request, proxy: Proxy) -> Iterator[None]:
        """Sets it as Scrapy's middleware would, so that a project's own handler uses it too."""
        forget_proxy(request)
        request.meta["proxy"] = proxy.url
        if proxy.authorization:
            request.headers[b"Proxy-Authorization"] = proxy.authorization
        try:
            yield
        except ProxyDown as error:
            if time.monotonic() > (self._dead.get(proxy) or (-math.inf,))[0] + _QUIET_SECONDS:
                logger.warning("Waiting: %s", error)
            self._dead[proxy] = time.monotonic() + DEAD_SECONDS, error
            raise
        finally:
            forget_proxy(request)
