"""The route of a Scrapy request, from its meta and the settings."""

from base64 import b64decode
from contextlib import suppress
from dataclasses import replace
from urllib.request import proxy_bypass

from scrapy import Request
from scrapy.settings import BaseSettings

from crawler.bridge.internals import has_proxy_from_environment
from crawler.errors import Fault, FetchError
from crawler.net.proxies import Proxy
from crawler.net.route import Route
from crawler.net.tls import Tls


class Routes:
    """Reads Scrapy's `proxy` and `bindaddress`, and our `checked_addresses` and `dont_verify`."""

    def __init__(self, settings: BaseSettings) -> None:
        versions = (settings[f"DOWNLOAD_TLS_{end}_VERSION"] for end in ("MIN", "MAX"))
        self._tls = Tls(settings["DOWNLOADER_CLIENT_TLS_CIPHERS"], *versions)
        self._local_address = settings["DOWNLOAD_BIND_ADDRESS"]
        self._connect_timeout = settings.getfloat("CONNECT_TIMEOUT") or None
        # Scrapy's default is not to verify. Here, only a project that says so goes without.
        name = "DOWNLOAD_VERIFY_CERTIFICATES"
        self._verifies = settings.getbool(name) or not settings.getpriority(name)

    def to(self, host: str, request: Request) -> Route:
        meta = request.meta
        local = meta.get("bindaddress") or self._local_address
        if local:
            local = (local, 0) if isinstance(local, str) else tuple(local)
        return Route(
            host,
            self._tls,
            tuple(meta.get("checked_addresses", ())),
            _proxy(host, request) if meta.get("proxy") else None,
            self._verifies and not meta.get("dont_verify"),
            local,
            self._connect_timeout,
        )


def _proxy(host: str, request: Request) -> Proxy | None:
    # Scrapy applies no_proxy to HTTP alone.
    if has_proxy_from_environment(request) and proxy_bypass(host):
        return None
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
