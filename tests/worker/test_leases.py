"""What becomes of the leases that wait in a batch for their slot."""

import asyncio
import math
from contextlib import suppress

import pytest

from crawler.config import Config
from crawler.entries import Entry
from crawler.errors import Fault, FetchError
from crawler.frontier.queues import Lease, Pace
from crawler.worker.leasing.alarm import Alarm
from crawler.worker.leasing.leases import Leases
from crawler.worker.outcomes import Wait


def after_one_fetch(fault=None, received=0):
    """Of two batches of three on one host: the worker's leases, and the one that was fetched."""

    async def fetch():
        leases = Leases(Config.load({}), Alarm(), may_claim=lambda: True, start=lambda: None)
        for batch in ("abc", "xyz"):
            entries = {name: Entry(f"ftp://h/{name}", "seed") for name in batch}
            claimed = [
                Lease(n, "p", "ftp://h", 0, entries[n], 0, Pace(0, 2), "", []) for n in batch
            ]
            leases.accept(claimed, math.inf)
        held = leases.next_ready()
        with suppress(FetchError), leases.slot_of(held) as slot:
            # However slow this machine is, the fetch was quick.
            held.started_at = held.batch_deadline = math.inf
            slot.received = received
            slot.note_request(fault and FetchError(fault))
        return leases, held

    return asyncio.run(fetch())


def names(all_held):
    return "".join(held.lease.id for held in all_held)


def test_a_good_fetch_hands_its_slot_on():
    leases, held = after_one_fetch()
    assert held.release_update() == ("hand_over", "a", "b")
    assert (names(iter(leases.next_ready, None)), leases.settled) == ("xb", [])


@pytest.mark.parametrize("fault", [Fault.TIMEOUT, Fault.FTP_FULL])
def test_a_host_in_trouble_gets_all_its_batches_back(fault):
    leases, held = after_one_fetch(fault)
    assert held.release_update()[0] == "release"
    assert names(held for held, _ in leases.settled) == "cbzy"
    assert {outcome for _, outcome in leases.settled} == {Wait()}


def test_no_fetch_starts_while_too_many_bytes_wait_for_the_store():
    leases, _ = after_one_fetch(received=30_000_000)
    assert (leases.next_ready(), leases.is_fetching) == (None, False)
