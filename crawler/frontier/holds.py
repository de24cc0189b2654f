"""Parts of a crawl that a person has paused or dropped. lua/holds.lua parks their entries."""

from hashlib import blake2b
from typing import Literal, NamedTuple

from crawler import urls
from crawler.frontier.commands import anyway, as_dict, command, script
from crawler.frontier.crawl import Frontier
from crawler.frontier.parking import Parking, Why
from crawler.seeds.seed import Seed

_ENTRIES_A_CALL = 200
_ENDING = "-"  # Before a hold that no longer parks, but may still have links parked.


class Hold(NamedTuple):
    """A pause or a drop of a seed, of a host, or of the URLs that hold a text."""

    why: Why
    kind: Literal["seed", "host", "text"]
    what: str  # A seed's id, a host or host:port without `www.`, or a part of a normal URL.

    @property
    def label(self) -> str:
        return self.why.label(blake2b(self.value.encode(), digest_size=6).hexdigest())

    @property
    def value(self) -> str:
        return f"{self.kind} {self.what}"

    def applies_to(self, url: str, seed_id: str) -> bool:
        """Whether it stops a request for `url` under that seed. lua/holds.lua decides the same."""
        if self.kind == "host":
            return self.what in _names_of_host(url)
        return self.what in url if self.kind == "text" else self.what == seed_id

    def covers(self, seed: Seed) -> bool:
        """Whether it is on the seed, or on the seed's own host."""
        return self.kind != "text" and self.applies_to(seed.url, seed.id)


class Holds:
    """Every partition has a copy of them, so that a claim needs no other."""

    def __init__(self, frontier: Frontier) -> None:
        self._redis, self._partitions = frontier.redis, frontier.keys.partitions
        self._keys = [prefix + "holds" for prefix in self._partitions]
        self._parking = Parking(frontier)

    def drops(self) -> list[Hold]:
        return [hold for hold in self.all() if hold.why is Why.DROP]

    def all(self) -> list[Hold]:
        held = as_dict(self._redis.one(command("HGETALL", self._keys[0])))
        return [
            Hold(Why(label.partition(":")[0]), *value.removeprefix(_ENDING).split(" ", 1))  # type: ignore[arg-type]
            for label, value in sorted(held.items())
        ]

    def add(self, hold: Hold) -> bool:
        """Returns whether it is new."""
        # The first partition's copy is the list. It is written first and cleared last, so that
        # a command that is cut short leaves no hold unlisted.
        first, *others = (anyway("HSET", key, hold.label, hold.value) for key in self._keys)
        is_new = bool(self._redis.one(first))
        self._redis.all(others, replicate=True)
        return is_new

    def remove(self, hold: Hold) -> int:
        """Returns how many links go back to their queues."""
        first, *others = self._keys
        self._redis.all([command("HDEL", key, hold.label) for key in others])
        self._redis.one(anyway("HSET", first, hold.label, _ENDING + hold.value))
        links = self._parking.release(hold.label)
        self._redis.one(command("HDEL", first, hold.label))
        return links

    def discard(self, drop: Hold) -> None:
        """Ends a drop, and leaves its links parked."""
        self._redis.all([command("HDEL", key, drop.label) for key in reversed(self._keys)])

    def sweep(self) -> None:
        """Park what is dropped now. What is leased or in a block is parked when its turn comes."""
        for prefix in self._partitions:
            hosts = [
                h.decode() for h in self._redis.one(command("ZRANGE", prefix + "sizes", 0, -1))
            ]
            ranks = self._redis.all([command("ZRANGE", f"{prefix}ranks:{h}", 0, -1) for h in hosts])
            queues = [(h, r.decode()) for h, own in zip(hosts, ranks, strict=True) for r in own]
            sizes = self._redis.all([command("LLEN", f"{prefix}queue:{r}:{h}") for h, r in queues])
            for (host, rank), size in zip(queues, sizes, strict=True):
                for left in range(size, 0, -_ENTRIES_A_CALL):
                    self._redis.one(script("sweep", prefix, host, rank, min(left, _ENTRIES_A_CALL)))


def own_labels(seed_id: str) -> list[str]:
    """Returns the labels under which only this seed's links are set aside."""
    drop = Hold(Why.DROP, "seed", seed_id)
    return [Why.BUDGET.label(seed_id), Why.RULES.label(seed_id), drop.label]


def _names_of_host(url: str) -> tuple[str, str]:
    return urls.site(url), urls.hostname(url).removeprefix("www.")
