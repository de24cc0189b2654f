"""Parts of a crawl that a person has paused or dropped."""

from hashlib import blake2b
from typing import Literal, NamedTuple

from crawler import urls
from crawler.omissions import Omission


class Hold(NamedTuple):
    """A pause or a drop of a seed, of a host, or of the URLs that hold a text."""

    reason: Omission  # PAUSE or DROP.
    kind: Literal["seed", "host", "text"]
    target: str  # A seed's id, a host or host:port without `www.`, or a part of a normal URL.

    @property
    def label(self) -> str:
        """The label under which its links are parked."""
        return self.reason.label(blake2b(self.rule.encode(), digest_size=6).hexdigest())

    @property
    def rule(self) -> str:
        """Its kind and its target, as frontier/lua/holds.lua reads them."""
        return f"{self.kind} {self.target}"

    @property
    def is_drop(self) -> bool:
        return self.reason is Omission.DROP

    @property
    def as_pause(self) -> "Hold":
        return self._replace(reason=Omission.PAUSE)

    def applies_to(self, url: str, seed_id: str) -> bool:
        """Whether it stops a request for `url` under that seed. holds.lua decides the same."""
        if self.kind == "host":
            return self.target in (urls.site(url), urls.hostname(url).removeprefix("www."))
        if self.kind == "text":
            return self.target in url
        return self.target == seed_id

    def covers_seed(self, url: str, seed_id: str) -> bool:
        """Whether it is on the seed itself, or on the seed's own host."""
        return self.kind != "text" and self.applies_to(url, seed_id)


def labels_of_seed(seed_id: str) -> list[str]:
    """Returns the labels under which only this seed's links are set aside."""
    drop = Hold(Omission.DROP, "seed", seed_id)
    return [Omission.MAX_PAGES.label(seed_id), Omission.NEW_OPTIONS.label(seed_id), drop.label]
