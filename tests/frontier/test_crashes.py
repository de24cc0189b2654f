"""Steps of several commands, cut short or overtaken."""

import pytest

from crawler.errors import Outage
from crawler.frontier.commands import command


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
