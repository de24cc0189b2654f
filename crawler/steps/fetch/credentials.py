"""A seed's headers, passwords and meta, put on a request."""

import re
from typing import Any, NamedTuple

from scrapy import Request
from w3lib.http import basic_auth_header

from crawler import urls
from crawler.bridge.internals import has_proxy_from_environment
from crawler.errors import Fault, FetchError
from crawler.schemes import scheme_of
from crawler.seeds.options import SeedError, reveal
from crawler.seeds.seed import Seed


class Signature(NamedTuple):
    """The names of what `sign` has added, which must go to no other host."""

    headers: list[str]
    meta: list[str]

    def remove_from(self, request: Request) -> None:
        for name in self.headers:
            request.headers.pop(name.title().encode(), None)
        for name in self.meta:
            request.meta.pop(name, None)


def sign(request: Request, seed: Seed, keep_own: bool = False) -> Signature:
    """Secrets go only to the seed's own host. With `keep_own`, the request's values win."""
    shared, headers, login = dict(seed.meta), {}, {}
    if scheme_of(request.url).is_tree:
        shared |= _given(ftp_passive=seed.ftp_passive, ftp_encoding=seed.ftp_encoding)
        login = _tree_login(seed) if seed.owns(request.url) else {}
    elif (seed.headers or seed.http_user) and seed.owns(request.url):
        headers = _headers(seed)
    if not seed.verify and urls.site(request.url) == urls.site(seed.url):
        login["dont_verify"] = True
    if keep_own:
        # In a copy of an earlier request, the proxy has lost its login. It is set anew.
        was_seeds = request.meta.get("proxy") == re.sub("//.*@", "//", str(shared.get("proxy")))
        if was_seeds or has_proxy_from_environment(request):
            request.meta.pop("proxy", None)
        headers = {name: value for name, value in headers.items() if name not in request.headers}
        login = {name: value for name, value in login.items() if name not in request.meta}
        shared = shared | request.meta
    request.meta.update(shared | login)
    if headers:
        request.headers.update(headers)
    return Signature(list(headers), list(login))


def revealed(secret: str) -> str:
    try:
        return reveal(secret)
    except SeedError as error:
        raise FetchError(Fault.BAD_SEED, error) from None


def _headers(seed: Seed) -> dict[str, str | bytes]:
    headers: dict[str, str | bytes] = {name: revealed(text) for name, text in seed.headers.items()}
    if seed.http_user:
        user, password = revealed(seed.http_user), revealed(seed.http_pass or "")
        headers["Authorization"] = basic_auth_header(user, password, "utf-8")
    return headers


def _tree_login(seed: Seed) -> dict[str, Any]:
    return _given(
        ftp_tls=seed.ftp_tls,
        ssh_key=seed.ssh_key and revealed(seed.ssh_key),
        ftp_user=seed.ftp_user and revealed(seed.ftp_user),
        ftp_password=seed.ftp_password and revealed(seed.ftp_password),
    )


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}
