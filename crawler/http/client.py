"""The client as a whole."""

import asyncio
import ssl
from contextlib import nullcontext, suppress
from dataclasses import replace

from crawler import urls
from crawler.errors import FetchError
from crawler.http.pool import HttpRequest, Pool
from crawler.http.transfer import Answer, Download, Transfer
from crawler.net.proxies import Proxy
from crawler.net.sinks import Limit, Sink
from crawler.utils.recent import Recent

# OpenSSL's codes for "no issuer for this certificate".
_ISSUER_IS_MISSING = (20, 21)
_CERTIFICATE_LIMIT = Limit(100_000, "the limit for a certificate")


class HttpClient:
    """Raises FetchError, ProxyDown, or the OSError of a connection that failed or timed out."""

    def __init__(self) -> None:
        self._pool = Pool()
        self._working: Recent[Proxy, bool] = Recent(10_000)

    async def fetch(self, request: HttpRequest, download: Download, timeout: float) -> Answer:
        proxy = request.route.proxy
        async with proxy.blamed_if_dead() if proxy else nullcontext():
            try:
                answer = await Transfer(self._pool, request, download, timeout).run()
            except ssl.SSLCertVerificationError as error:
                is_incomplete = error.verify_code in _ISSUER_IS_MISSING
                if not (is_incomplete and await self._complete_chain(request, download, timeout)):
                    raise
                answer = await Transfer(self._pool, request, download, timeout).run()
        if proxy:
            await self._check_proxy(proxy, request, answer)
        return answer

    def close(self) -> None:
        self._pool.close()

    async def _check_proxy(self, proxy: Proxy, request: HttpRequest, answer: Answer) -> None:
        """Raises ProxyDown if the answer is the proxy's refusal, or was cut by its death."""
        head = answer.head
        # A site may say 407 too. tinyproxy answers a wrong password with 401.
        is_its_own = b"proxy-authenticate" in head.headers or not self._working.get(proxy)
        is_tinyproxys = head.status == 401 and b"tinyproxy" in head.first(b"server")
        if request.is_forwarded and ((head.status == 407 and is_its_own) or is_tinyproxys):
            raise proxy.down("it refuses the user or password")
        if answer.ends_by_close:
            await proxy.check_alive()
        self._working[proxy] = True

    async def _complete_chain(
        self, request: HttpRequest, download: Download, timeout: float
    ) -> bool:
        """Fetches the certificates that a server leaves out of its chain, as browsers do."""
        from crawler.net.chains import missing_intermediates

        route = request.route

        async def get(named: str) -> bytes:
            with suppress(FetchError, OSError):
                if url := urls.resolve(named, named):
                    addresses = await download.addresses_of(url) if download.addresses_of else ()
                    way = replace(route, host=urls.hostname(url), addresses=tuple(addresses))
                    wish = Download(Sink(_CERTIFICATE_LIMIT))
                    transfer = Transfer(
                        self._pool, HttpRequest("GET", url, {}, b"", way), wish, timeout
                    )
                    return (await transfer.run()).body
            return b""

        # Only to read the certificate: no request is sent on this connection.
        async with asyncio.timeout(timeout):
            peek = await self._pool.connect(request._replace(route=replace(route, verifies=False)))
        leaf = peek.transport.get_extra_info("ssl_object").getpeercert(binary_form=True)
        peek.close()
        if intermediates := await missing_intermediates(leaf or b"", get):
            route.tls.complete_chain(route.tls_name, intermediates)
        return bool(intermediates)
