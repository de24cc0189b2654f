"""Several leases that use one slot in turn."""

import pytest

from crawler.errors import HostEffect
from crawler.frontier.commands import command
from crawler.frontier.queues import Pace

TWO = Pace(0, 2)


@pytest.fixture
def quick(frontier):
    """A host with two slots and 20 entries, of whose downloads three fit into a batch."""
    shared = frontier()
    shared.admit(*(f"ftp://a.test/{n}" for n in range(21)), pace=TWO)
    [first] = shared.claim(1)
    shared.settle(first, first.release(HostEffect.ANSWERED, TWO, batch=3), first.ack())
    return shared


def test_a_batch_holds_one_slot_until_its_last_download_ends(quick):
    a, b, c, *other_batch = quick.claim()
    assert len(other_batch) == 3
    quick.settle(a, a.hand_over(b), a.ack(), b.hand_over(c), b.ack())
    assert quick.claim() == []
    quick.settle(c, c.release(HostEffect.ANSWERED, TWO))
    assert len(quick.claim()) == 1


def test_a_slot_is_not_handed_to_a_lease_that_has_expired(quick):
    a, b, *_ = quick.claim()
    quick.redis.one(command("ZADD", b.partition + "leases", 0, b.id))
    assert quick.claim() == []
    quick.settle(a, a.hand_over(b), a.ack())
    assert len(quick.claim()) == 3


def test_the_last_entries_are_shared_among_the_slots(frontier):
    shared = frontier()
    shared.admit(*(f"ftp://a.test/{n}" for n in range(5)), pace=TWO)
    [first] = shared.claim(1)
    shared.settle(first, first.release(HostEffect.ANSWERED, TWO, batch=25), first.ack())
    assert len(shared.claim(1)) == 2


def test_a_host_with_a_delay_gets_no_batches(quick):
    quick.admit("ftp://a.test/slow", pace=Pace(1, 1), mode="revive")
    assert len(quick.claim()) == 1
