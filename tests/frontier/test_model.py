"""The scripts against a model, under any order of events."""

from collections import Counter

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    Bundle,
    RuleBasedStateMachine,
    invariant,
    multiple,
    rule,
    run_state_machine_as_test,
)

from crawler import urls
from crawler.entries import Entry
from crawler.errors import HostEffect
from crawler.frontier.commands import as_dict, command
from crawler.frontier.parking import Parking
from crawler.frontier.passes import Passes
from crawler.frontier.queues import Lane, Pace
from tests.support.frontier import Scripts

PACES = {"one.test": Pace(0, 1), "three.test": Pace(0, 3), "slow.test": Pace(3600, 4)}


class Model(RuleBasedStateMachine):
    leases = Bundle("leases")

    def __init__(self, url):
        super().__init__()
        self.real = Scripts(url, PARTITIONS=2, BLOOM_CAPACITY=16, LEASE_SECONDS=3600)
        self.ranks, self.queued, self.done = {}, set(), set()
        self.live, self.on_host, self.resting, self.expiries = {}, set(), set(), Counter()

    @rule(host=st.sampled_from(sorted(PACES)), page=st.integers(0, 12), rank=st.integers(-1, 1))
    def admit(self, host, page, rank):
        url = f"http://{host}/{page}"
        entry = Entry(url, seed_id="seed")
        assert self.real.admit(entry, rank=rank, pace=PACES[host]) == (url not in self.ranks)
        if url not in self.ranks:
            self.ranks[url] = rank
            self.queued.add(url)

    @rule(target=leases, want=st.integers(1, 5))
    def claim(self, want):
        claimed = self.real.claim(want)
        for lease in claimed:
            url = lease.entry.url
            assert url in self.queued
            assert lease.rank == min(self.ranks[u] for u in self.queued if lease.host in u)
            assert self.may_fetch(lease.host)
            assert lease.entry.expiries == self.expiries[url]
            self.queued.remove(url)
            self.live[lease.id] = lease
            self.on_host.add(lease.id)
        assert len(claimed) == want or not any(self.may_fetch(urls.host(u)) for u in self.queued)
        return multiple(*claimed)

    def may_fetch(self, host):
        active = sum(self.live[name].host == host for name in self.on_host)
        return host not in self.resting and active < PACES[host].slots

    def leave_host(self, lease):
        if lease.id in self.on_host:
            self.on_host.remove(lease.id)
            self.resting |= {lease.host} if PACES[lease.host].delay else set()

    def end(self, lease, into):
        """An update to a lease that has ended already must change nothing."""
        if lease.id in self.live:
            self.leave_host(lease)
            into.add(self.live.pop(lease.id).entry.url)

    @rule(lease=leases)
    def release(self, lease):
        self.real.settle(lease, lease.release(HostEffect.ANSWERED, PACES[lease.host]))
        self.leave_host(lease)

    @rule(lease=leases)
    def ack(self, lease):
        self.real.settle(lease, lease.ack())
        self.end(lease, self.done)

    @rule(lease=leases)
    def requeue(self, lease):
        self.real.settle(lease, lease.requeue())
        self.end(lease, self.queued)

    @rule(lease=leases)
    def renew(self, lease):
        assert bool(self.real.settle(lease, lease.renew())) == (lease.id not in self.live)

    @rule(lease=leases)
    def park_and_release(self, lease):
        self.real.settle(lease, lease.park())
        assert Parking(self.real.frontier).release("seed") == (lease.id in self.live)
        self.end(lease, self.queued)

    @rule(lease=leases)
    def expire(self, lease):
        self.real.redis.one(command("ZADD", lease.partition + "leases", "XX", 0, lease.id))
        assert self.real.claim(0) == []
        self.expiries[lease.entry.url] += lease.id in self.live
        self.end(lease, self.queued)

    @rule()
    def let_the_delay_pass(self):
        prefix = self.real.frontier.keys.partition("slow.test")
        if self.resting:
            self.real.redis.one(command("HSET", prefix + "host:slow.test", "next", 0))
            for lane in Lane:
                self.real.redis.one(command("ZADD", prefix + lane, "XX", 0, "slow.test"))
            self.resting.clear()

    @invariant()
    def every_seen_url_is_in_exactly_one_place(self):
        tally = self.real.frontier.tally()
        assert (tally.queued, tally.leased, tally.done) == (
            len(self.queued),
            len(self.live),
            len(self.done),
        )
        assert tally.queued + tally.leased + tally.done == len(self.ranks)
        assert Passes(self.real.frontier).open_entries()["seed"] == tally.queued + tally.leased
        assert self.real.frontier.drained() == (len(self.done) == len(self.ranks))

    @invariant()
    def slots_are_counted_exactly(self):
        for host in PACES:
            key = f"{self.real.frontier.keys.partition(host)}host:{host}"
            active = int(as_dict(self.real.redis.one(command("HGETALL", key))).get("active", 0))
            assert active == sum(self.live[name].host == host for name in self.on_host)

    @invariant()
    def a_seeds_work_is_counted_exactly(self):
        for host in PACES:
            prefix = self.real.frontier.keys.partition(host)
            work = sum(urls.host(url) == host for url in self.ranks.keys() - self.done)
            assert (
                int(self.real.redis.one(command("HGET", f"{prefix}work:{host}", "seed")) or 0)
                == work
            )
            assert work or not self.real.redis.one(command("EXISTS", f"{prefix}paces:{host}"))

    def teardown(self):
        self.real.__exit__()


@pytest.mark.slow
def test_the_frontier_keeps_its_invariants(redis_server):
    many = settings(max_examples=150, stateful_step_count=60)
    run_state_machine_as_test(lambda: Model(redis_server.url), settings=many)


def test_no_worker_takes_more_than_its_share_of_a_host(frontier):
    shared = frontier()
    shared.admit(*(f"http://a.test/{n}" for n in range(10)), pace=Pace(0, 4))
    assert len(shared.claim(workers=2)) == 2
    assert shared.claim(workers=2, held={"a.test": 2}) == []
    assert len(shared.claim(workers=2)) == 2
