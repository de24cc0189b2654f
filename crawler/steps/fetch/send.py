"""Every request of `sites` goes out through here, so none escapes its seed."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any

from scrapy import Request
from scrapy.http import Response

from crawler import urls
from crawler.bridge.downloader import ScrapyDownloader
from crawler.bridge.faults import diagnose
from crawler.bridge.internals import forget_proxy, has_proxy_from_environment
from crawler.errors import Fault, FetchError, NetworkDown, Outage, ProxyDown
from crawler.http.transfer import Download
from crawler.steps.fetch import credentials
from crawler.steps.fetch.proxies import DEAD_SECONDS, Proxies
from crawler.steps.fetch.wire import Wire
from crawler.steps.visit import Visit

# The URL is sent as it was written, and Scrapy's middlewares let every status through.
OWN_HANDLING = {"verbatim_url": True, "handle_httpstatus_all": True}
_MOST_SUBSTITUTES = 10
_LONGEST_WAIT_SECONDS = 60


def redirect_target(response: Response) -> str | None:
    location = next(filter(None, response.headers.getlist(b"Location")), None)
    if response.status not in (300, 301, 302, 303, 307, 308) or not location:
        return None
    # Whatever their encoding, the bytes go back to the server as they came.
    return urls.resolve(response.url, urls.escape_non_ascii(location.decode("latin-1"), "latin-1"))


class Downloader:
    """Signs a request, passes it through the project's middlewares, and puts it on the
    wire. Secrets are taken off again, since a hook may copy the request.
    """

    def __init__(
        self, scrapy: ScrapyDownloader, wire: Wire, on_full_disk: Callable[[], None]
    ) -> None:
        self._scrapy, self._wire, self._on_full_disk = scrapy, wire, on_full_disk
        self.statuses, self._proxies = scrapy.statuses, Proxies()

    async def download(self, visit: Visit, request: Request) -> Response:
        """On the visit's slot. What the network or the server causes is raised as a FetchError."""
        for _ in range(_MOST_SUBSTITUTES):
            result = await self._download_by_proxy(visit, request)
            if isinstance(result, Response):
                (result.request or request).headers.pop(b"Proxy-Authorization", None)
                return result
            # A middleware wants another request sent. In the queue, that would lose this URL.
            request = result
            await asyncio.sleep(max(visit.slot.delay, min(visit.slot.pause, _LONGEST_WAIT_SECONDS)))
        raise FetchError(Fault.IGNORED, "it keeps asking for another request")

    async def download_again(self, visit: Visit, request: Request) -> Response:
        await asyncio.sleep(visit.slot.delay)
        return await self.download(visit, request.copy())

    async def download_aside(
        self, visit: Visit, url: str, redirects: int, download: Download | None = None, **more: Any
    ) -> Response:
        """Fetch what the visit needs first, such as robots.txt, and follow its redirects."""
        for _ in range(redirects + 1):
            if visit.slot.is_used:
                await asyncio.sleep(visit.slot.delay)
            response = await self.download(
                visit, Request(url, meta=OWN_HANDLING | {"download": download}, **more)
            )
            visit.cookies.publish()
            target = redirect_target(response)
            if not target or not target.startswith("http"):
                break
            # A form is sent on only where the status says so, and never to another host.
            same = response.status in (307, 308) and urls.same_origin(target, url)
            url, more = target, more if same else {}
        return response

    async def _download_by_proxy(self, visit: Visit, request: Request) -> Response | Request:
        """If the seed has proxies, by the first that is alive. A request's own proxy wins."""
        seed, slot = visit.seed.options, visit.slot
        has_own = request.meta.get("proxy") and not has_proxy_from_environment(request)
        try:
            if has_own or not seed.proxy:
                return await self._download_signed(visit, request)
            for tries_left in reversed(range(len(seed.proxy))):
                proxy = self._proxies.choose(seed, slot.lease.host)
                try:
                    with self._proxies.used_for(request, proxy):
                        result = await self._download_signed(visit, request)
                    break
                except ProxyDown:
                    if not tries_left:
                        raise
        except ProxyDown:
            slot.pause = DEAD_SECONDS
            raise
        if isinstance(result, Request) and result.meta.get("proxy") == proxy.url:
            forget_proxy(result)
        return result

    async def _download_signed(self, visit: Visit, request: Request) -> Response | Request:
        signature = credentials.sign(request, visit.seed.options, "request" in visit.entry.extra)
        try:
            result = await self._scrapy.pass_middlewares(
                visit.slot, request, partial(self._wire.send, visit)
            )
        except (FetchError, NetworkDown, ProxyDown):
            raise
        except Outage:
            self._on_full_disk()
            raise
        except Exception as error:
            if not (known := diagnose(error)):
                raise
            known.original = error
            raise known from None
        finally:
            signature.remove_from(request)
        if isinstance(result, Request):
            signature.remove_from(result)
        return result
