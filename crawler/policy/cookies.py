"""A host's cookies, as the text that travels with each lease."""

import json
from collections.abc import Iterable
from http.cookiejar import Cookie, CookieJar, DefaultCookiePolicy

from crawler import urls


class Jar(CookieJar):
    """A cookie jar that can be saved as text, and can say what has changed in it."""

    def __init__(self, saved: Iterable[bytes]) -> None:
        # By default, a cookie without Domain would go to subdomains too.
        strict = DefaultCookiePolicy.DomainStrictNonDomain
        super().__init__(DefaultCookiePolicy(strict_ns_domain=strict))
        for text in saved:
            self.set_cookie(load_cookie(text))

    def saved(self) -> dict[str, str]:
        return dict(map(save_cookie, self))

    def changes_since(self, before: dict[str, str]) -> dict[str, str | None]:
        """None stands for a cookie that has been deleted."""
        now = self.saved()
        return {name: now.get(name) for name in before | now if now.get(name) != before.get(name)}

    def shared(self, own_url: str, url: str) -> dict[str, str]:
        """The cookies that another host, at `url`, must be sent as well."""
        name = urls.hostname(url)
        is_other_port = name == urls.hostname(own_url)
        return dict(
            save_cookie(cookie)
            for cookie in self
            if is_other_port
            or (
                cookie.domain_specified
                and f".{name}".endswith(cookie.domain)
                # Or a cookie for `.com` would go everywhere.
                and urls.domain(url) == urls.domain(own_url)
            )
        )


def load_cookie(text: str | bytes) -> Cookie:
    return Cookie(**json.loads(text), rest={})


def save_cookie(cookie: Cookie) -> tuple[str, str]:
    fields = {name: value for name, value in vars(cookie).items() if name != "_rest"}
    return f"{cookie.domain} {cookie.path} {cookie.name}", json.dumps(fields)
