"""Seeds that share a host."""

import pytest

from crawler.entries import Entry
from crawler.errors import HostEffect
from crawler.frontier.commands import command
from crawler.frontier.queues import Pace

FAST = Pace(0, 8)


def fetch_one(shared, paces):
    """Returns the lease, once the host's delay has been skipped."""
    prefix = shared.frontier.keys.partition("a.test")
    shared.redis.one(command("HSET", prefix + "host:a.test", "next", 0))
    shared.redis.one(command("ZADD", prefix + "ready", "XX", 0, "a.test"))
    [lease] = shared.claim(1)
    shared.settle(
        lease, lease.release(HostEffect.ANSWERED, paces[lease.entry.seed_id]), lease.ack()
    )
    return lease


@pytest.mark.parametrize("strict", [Pace(60, 1), Pace(0, 2)])
def test_the_stricter_pace_holds_for_as_long_as_its_seed_has_work(frontier, strict):
    shared, paces = frontier(), {"fast": FAST, "slow": strict}
    shared.admit(*(Entry(f"http://a.test/{n}", "fast") for n in range(3)), pace=FAST)
    shared.admit(Entry("http://a.test/slow", "slow"), rank=1, pace=strict)
    shared.admit(*(Entry(f"http://a.test/{n}", "fast") for n in (3, 4)), rank=2, pace=FAST)
    seen = [fetch_one(shared, paces).host_pace for _ in range(6)]
    assert seen == [strict] * 5 + [FAST]


def test_a_seed_that_is_given_a_shorter_delay_does_not_keep_its_old_one(frontier):
    shared = frontier()
    shared.admit(*(Entry(f"http://a.test/{n}", "seed") for n in range(3)), pace=Pace(60, 1))
    assert [fetch_one(shared, {"seed": FAST}).host_pace.delay for _ in range(2)] == [60, 0]
