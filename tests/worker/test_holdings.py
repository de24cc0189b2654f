"""What becomes of the leases that wait in line for a slot."""

import math

import pytest

from crawler.entries import Entry
from crawler.frontier.queues import Lease, Pace
from crawler.worker.holdings import Holdings


@pytest.fixture
def held():
    """Two lines of three on one host."""
    held = Holdings(32, may_claim=lambda: True, hurry=lambda seconds: None)
    for line in ("abc", "xyz"):
        entries = {name: Entry(f"ftp://h/{name}", "seed") for name in line}
        leases = [
            Lease(name, "p", "ftp://h", 0, entries[name], 0, Pace(0, 2), "", []) for name in line
        ]
        held.accept(leases, math.inf)
    return held


def end_download(held, health):
    visit = held.next_visit()
    visit.health, visit.line_ends_at = health, math.inf
    visit.started_at = math.inf  # However slow this machine is, the download was quick.
    held.release(visit)
    return visit


def names(visits):
    return "".join(visit.lease.id for visit in visits)


def test_a_good_download_hands_its_slot_on(held):
    assert end_download(held, "well").release() == ("hand_over", "a", "b")
    assert (names(held.ready), held.finished) == ("xb", [])


@pytest.mark.parametrize("health", ["ill", "crowded"])
def test_a_host_in_trouble_gets_all_its_lines_back(held, health):
    assert end_download(held, health).release()[0] == "release"
    assert names(held.finished) == "cbzy"
    assert {visit.outcome for visit in held.finished} == {"requeue"}
