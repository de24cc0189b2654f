"""Redis's copies of the pauses and drops. lua/holds.lua parks their entries."""

from collections.abc import Sequence

from crawler.frontier.commands import as_dict, command, script
from crawler.frontier.crawl import Frontier
from crawler.frontier.parking import Parking
from crawler.holds import Hold
from crawler.omissions import Omission

_ENTRIES_A_CALL = 200
_LIFTED = "-"  # Before the rule of a hold that no longer parks, and still has links parked.


class Holds:
    """Every partition has a copy of them, so that a claim needs no other."""

    def __init__(self, frontier: Frontier) -> None:
        self._frontier = frontier
        self._redis = frontier.redis

    def all(self) -> list[Hold]:
        key = self._frontier.keys.partitions[0] + "holds"
        rules = sorted(as_dict(self._redis.one(command("HGETALL", key))).items())
        return [
            Hold(Omission.of_label(label), *rule.split(" ", 1))  # type: ignore[arg-type]
            for label, rule in rules
            if not rule.startswith(_LIFTED)
        ]

    def drops(self) -> list[Hold]:
        return [hold for hold in self.all() if hold.is_drop]

    def replace(self, holds: Sequence[Hold], number: int) -> None:
        """Makes these the crawl's holds, as of its change with this number.

        The links of any other hold return to their queues.
        """
        pairs = [part for hold in holds for part in (hold.label, hold.rule)]
        calls = [
            script("steer", prefix, number, *pairs) for prefix in self._frontier.keys.partitions
        ]
        while lifted := {label.decode() for own in self._redis.all(calls) for label in own}:
            Parking(self._frontier).release(*lifted)
        self._redis.replicate()

    def change(self, add: Sequence[Hold], remove: Sequence[Hold]) -> None:
        """Adds and removes some, for a crawl that has no store to own them."""
        number = self._redis.one(
            command("HGET", self._frontier.keys.partitions[0] + "counts", "steering")
        )
        self.replace([*({*self.all(), *add} - {*remove})], int(number or 0))

    def sweep(self) -> None:
        """Parks what is dropped now. What is leased or in a block is parked when its turn comes."""
        redis = self._redis
        for prefix in self._frontier.keys.partitions:
            hosts = [h.decode() for h in redis.one(command("ZRANGE", prefix + "sizes", 0, -1))]
            ranks = redis.all([command("ZRANGE", f"{prefix}ranks:{h}", 0, -1) for h in hosts])
            queues = [(h, r.decode()) for h, own in zip(hosts, ranks, strict=True) for r in own]
            sizes = redis.all([command("LLEN", f"{prefix}queue:{r}:{h}") for h, r in queues])
            for (host, rank), size in zip(queues, sizes, strict=True):
                for left in range(size, 0, -_ENTRIES_A_CALL):
                    redis.one(script("sweep", prefix, host, rank, min(left, _ENTRIES_A_CALL)))
