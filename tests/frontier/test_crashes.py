"""Steps of several commands, cut short or overtaken."""

import pytest

from crawler.entries import Entry
from crawler.errors import Outage
from crawler.frontier.commands import command
from crawler.frontier.parking import Parking
from crawler.frontier.seeds import SeedRegistry
from crawler.seeds.seed import Seed


def test_a_crash_after_saving_a_changed_seed_does_not_strand_its_parked_links(
    frontier, monkeypatch
):
    shared = frontier()
    registry = SeedRegistry(shared.frontier)
    before, after = (Seed.parse("http://a.test/", {"max_pages": n}) for n in (1, 9))
    assert not registry.save([before])
    shared.admit(Entry("http://a.test/more", before.id))
    [lease] = shared.claim()
    shared.settle(lease, lease.park())

    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Parking, "release", lambda *_: 1 / 0)
        registry.save([after])
    assert registry.save([after])
    assert shared.frontier.tally().queued == 1
    assert not registry.save([after])


def test_a_worker_whose_lock_ran_out_leaves_its_successors_lock_and_state_alone(frontier):
    shared = frontier()
    shared.admit("http://a.test/")
    lock = shared.frontier.key("lock")
    with shared.frontier.locked():
        shared.redis.one(command("SET", lock, "successor"))
        with pytest.raises(Outage):
            shared.frontier.delete()
    assert shared.redis.one(command("GETDEL", lock)) == b"successor"
    assert shared.frontier.tally().queued == 1
