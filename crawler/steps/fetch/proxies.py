"""Which of a seed's proxies a request goes through."""

import logging
import math
import re
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from zlib import crc32

from scrapy import Request
from scrapy.http import Response

from crawler.bridge.internals import forget_proxy, has_proxy_from_environment
from crawler.entries import HookRequest
from crawler.errors import Fault, FetchError, ProxyDown
from crawler.net.proxies import Proxy
from crawler.seeds.options import revealed
from crawler.seeds.seed import Seed
from crawler.steps.visit import Visit
from crawler.utils.recent import Recent

logger = logging.getLogger("crawler.worker")
_DEAD_SECONDS = 3
_QUIET_SECONDS = 60


class Proxies:
    """A host keeps to one proxy on every worker, and uses the next only while that is dead."""

    def __init__(self) -> None:
        self._dead: Recent[Proxy, tuple[float, ProxyDown]] = Recent(10_000)

    async def send(
        self,
        visit: Visit,
        request: Request,
        send: Callable[[Request], Awaitable[Response | Request]],
    ) -> Response | Request:
        """Sends by the first of the seed's proxies that is alive. A request's own proxy wins."""
        seed = visit.seed.options
        has_own = request.meta.get("proxy") and not has_proxy_from_environment(request)
        _add_meta(request, seed, isinstance(visit.entry.purpose, HookRequest))
        try:
            if has_own or not seed.proxy:
                return await send(request)
            for tries_left in reversed(range(len(seed.proxy))):
                proxy = self._choose(seed, visit.lease.host)
                try:
                    with self._used_for(request, proxy):
                        result = await send(request)
                    break
                except ProxyDown:
                    if not tries_left:
                        raise
        except ProxyDown:
            visit.slot.pause = _DEAD_SECONDS
            raise
        if isinstance(result, Request) and result.meta.get("proxy") == proxy.url:
            forget_proxy(result)
        return result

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

    @contextmanager
    def _used_for(self, request: Request, proxy: Proxy) -> Iterator[None]:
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
            self._dead[proxy] = time.monotonic() + _DEAD_SECONDS, error
            raise
        finally:
            forget_proxy(request)


def _add_meta(request: Request, seed: Seed, keeps_own: bool) -> None:
    """Gives `request` the seed's `meta`, which may name a proxy too."""
    if keeps_own:
        # In a copy of an earlier request, the proxy has lost its login. It is set anew.
        was_seeds = request.meta.get("proxy") == re.sub("//.*@", "//", str(seed.meta.get("proxy")))
        if was_seeds or has_proxy_from_environment(request):
            request.meta.pop("proxy", None)
    request.meta.update(seed.meta | request.meta if keeps_own else seed.meta)
