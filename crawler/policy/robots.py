"""robots.txt (RFC 9309) and robots tags."""

import re
from collections.abc import Iterable

from protego import Protego

from crawler import urls

LIFETIME_SECONDS = 24 * 3600
MAX_BYTES = 500 * 1024
MAX_REDIRECTS = 5
_DIRECTIVES_WITH_VALUES = ("max-", "unavailable_after")


class Robots:
    """One origin's robots.txt, as it applies to our user agent."""

    def __init__(self, origin: str, body: bytes, agent: str) -> None:
        self._agent = agent
        self._rules = Protego.parse(body.decode("utf-8-sig", "replace")) if body else None
        self.delay = float((self._rules and self._rules.crawl_delay(agent)) or 0)
        written = self._rules.sitemaps if self._rules else ()
        self.sitemaps = [url for text in written if (url := urls.resolve(f"{origin}/", text))]

    def allows(self, url: str) -> bool:
        return self._rules is None or self._rules.can_fetch(url, self._agent)


def directives(tags: Iterable[str], agent: str) -> set[str]:
    """What `X-Robots-Tag` values and meta tags, written as `agent: a, b` or `a, b`, ask of us."""
    found: set[str] = set()
    for tag in map(str.lower, tags):
        addressee = re.match(r"\s*([\w-]+)\s*:", tag)
        if addressee and not addressee[1].startswith(_DIRECTIVES_WITH_VALUES):
            tag = tag[addressee.end() :] if addressee[1] in (agent, "robots") else ""
        found.update(re.split(r"[\s,]+", re.sub(r"max-[\w-]+\s*:\s*[^\s,]+", "", tag)))
    return found | {"noindex", "nofollow"} if "none" in found else found
