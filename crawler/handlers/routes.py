"""How a Scrapy request reaches its server: directly or by a proxy, and with which TLS rules."""

from base64 import b64decode
from contextlib import suppress
from dataclasses import replace
from ipaddress import ip_address, ip_network
from urllib.request import getproxies, proxy_bypass

from scrapy import Request
from scrapy.settings import BaseSettings

from crawler import urls
from crawler.bridge.internals import forget_proxy, has_proxy_from_environment
from crawler.errors import Fault, FetchError
from crawler.net.proxies import Proxy
from crawler.net.route import Route
from crawler.net.tls import Tls


class Routes:
    """Makes a route from the settings, and from Scrapy's meta keys `proxy` and `bindaddress`."""

    def __init__(self, settings: BaseSettings) -> None:
        versions = (settings[f"DOWNLOAD_TLS_{end}_VERSION"] for end in ("MIN", "MAX"))
        self._tls = Tls(settings["DOWNLOADER_CLIENT_TLS_CIPHERS"], *versions)
        self._local_address = settings["DOWNLOAD_BIND_ADDRESS"]
        self._connect_timeout = settings.getfloat("CONNECT_TIMEOUT") or None
        # Scrapy's default is not to verify. Here, only a project that says so goes without.
        name = "DOWNLOAD_VERIFY_CERTIFICATES"
        self._verifies = settings.getbool(name) or not settings.getpriority(name)

    def of(self, request: Request, addresses: tuple[str, ...] = (), verifies: bool = True) -> Route:
        local = request.meta.get("bindaddress") or self._local_address
        if local:
            local = (local, 0) if isinstance(local, str) else tuple(local)
        return Route(
            urls.hostname(request.url),
            self._tls,
            addresses,
            _parsed_proxy(request) if proxy_of(request) else None,
            self._verifies and verifies,
            local,
            self._connect_timeout,
        )


def proxy_of(request: Request) -> str | None:
    """Returns the request's proxy. It first drops the environment's if `no_proxy` says so."""
    # Scrapy applies no_proxy to HTTP alone, and knows neither ports nor ranges in it.
    if has_proxy_from_environment(request) and _is_in_no_proxy(request.url):
        forget_proxy(request)
    return request.meta.get("proxy")


def _is_in_no_proxy(url: str) -> bool:
    """Whether NO_PROXY names the URL's host.

    As in curl, a range such as 10.0.0.0/8 holds for the URLs that are written as addresses.
    """
    name = urls.hostname(url)
    for exempt in getproxies().get("no", "").split(","):
        with suppress(ValueError):
            if ip_address(name) in ip_network(exempt.strip(), strict=False):
                return True
    return bool(proxy_bypass(name) or proxy_bypass(f"{name}:{urls.port(url)}"))


def _parsed_proxy(request: Request) -> Proxy:
    try:
        proxy = Proxy.parse(request.meta["proxy"])
    except ValueError as error:
        raise FetchError(Fault.PROXY, error) from None
    # This is where Scrapy's proxy middleware leaves the login.
    kind, _, login = (request.headers.get(b"Proxy-Authorization") or b"").partition(b" ")
    with suppress(ValueError):
        if kind.lower() == b"basic":
            user, _, password = b64decode(login).decode(errors="surrogateescape").partition(":")
            return replace(proxy, user=user, password=password)
    return proxy
