"""Which of a seed's proxies a request goes through."""

import logging
import math
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from zlib import crc32

from scrapy import Request

from crawler.bridge.internals import forget_proxy, has_proxy_from_environment
from crawler.entries import HookRequest
from crawler.errors import Fault, FetchError, ProxyDown
from crawler.net.proxies import Proxy
from crawler.seeds.options import revealed
from crawler.seeds.seed import Seed
from crawler.steps.visit import Visit
from crawler.utils.recent import Recent

logger = logging.getLogger("crawler.worker")
DEAD_SECONDS = 3
_QUIET_SECONDS = 60


class Proxies:
    """A host keeps to one proxy on every worker, and uses the next only while that is dead."""

    def __init__(self) -> None:
        self._dead: Recent[Proxy, tuple[float, ProxyDown]] = Recent(10_000)

    @contextmanager
    def used_for(self, visit: Visit, request: Request) -> Iterator[Proxy | None]:
        """Gives `request` its seed's `meta`, and the first of the seed's proxies that is alive.

        A request's own proxy wins. The seed's is set as Scrapy's middleware would set it, so that
        a project's own handler uses it too.
        """
        options = visit.seed.options
        has_own = request.meta.get("proxy") and not has_proxy_from_environment(request)
        _add_meta(request, options, isinstance(visit.entry.purpose, HookRequest))
        if has_own or not options.proxy:
            yield None
            return
        proxy = self._choose(options, visit.lease.host)
        forget_proxy(request)
        request.meta["proxy"] = proxy.url
        if proxy.authorization:
            request.headers[b"Proxy-Authorization"] = proxy.authorization
        try:
            yield proxy
        except ProxyDown as error:
            if time.monotonic() > (self._dead.get(proxy) or (-math.inf,))[0] + _QUIET_SECONDS:
                logger.warning("Waiting: %s", error)
            self._dead[proxy] = time.monotonic() + DEAD_SECONDS, error
            raise
        finally:
            forget_proxy(request)

    def _choose(self, seed: Seed, host: str) -> Proxy:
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


def _add_meta(request: Request, seed: Seed, keeps_own: bool) -> None:
    """Gives `request` the seed's `meta`, which may name a proxy too."""
    if keeps_own:
        # In a copy of an earlier request, the proxy has lost its login. It is set anew.
        was_seeds = request.meta.get("proxy") == re.sub("//.*@", "//", str(seed.meta.get("proxy")))
        if was_seeds or has_proxy_from_environment(request):
            request.meta.pop("proxy", None)
    meta = seed.request_meta
    request.meta.update(meta | request.meta if keeps_own else meta)
