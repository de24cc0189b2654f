"""Whatever is done to blocks, in whatever order, every URL comes out once."""

from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crawler.entries import Entry
from crawler.errors import HostEffect
from crawler.frontier.blocks import Blocks
from crawler.frontier.commands import command, script
from crawler.frontier.parking import Parking
from crawler.frontier.passes import Passes
from tests.support.frontier import FREE, Scripts


class Vault:
    def __init__(self):
        self.blocks = {}
        self.put = self.blocks.update

    def get(self, ids):
        return {name: self.blocks[name] for name in ids if name in self.blocks}


def entries(host, numbers):
    return [Entry(f"http://{host}/{number}", seed_id="seed") for number in numbers]


def fetch(scripts, want=100):
    leases = scripts.claim(want)
    for lease in leases:
        scripts.settle(lease, lease.release(HostEffect.ANSWERED, FREE), lease.ack())
    return [lease.entry.url for lease in leases]


def restore(scripts, blocks, head=4, has_room=True):
    for partition in scripts.frontier.keys.partitions:  # No waiting for a worker that has died.
        for shelf in scripts.redis.one(command("ZRANGE", partition + "wanted", 0, -1)):
            scripts.redis.one(command("ZADD", partition + "wanted", 0, shelf))
    return blocks.restore(head, has_room)


def drain(scripts, blocks, head=4, has_room=True):
    fetched = []
    while not scripts.frontier.drained():
        restored, more = restore(scripts, blocks, head, has_room), fetch(scripts)
        assert restored.tickets or more
        fetched += more
    return fetched


_STEPS = st.one_of(
    st.tuples(st.just("admit"), st.sampled_from("abc"), st.integers(1, 60), st.integers(-1, 1)),
    st.tuples(st.just("hosts"), st.integers(100, 300)),
    st.tuples(st.sampled_from(["cut", "cut and die", "restore", "fetch"]), st.integers(1, 9)),
    st.tuples(st.sampled_from(["move", "move and die", "look and die", "park", "release"])),
)


@pytest.mark.slow
@settings(max_examples=60)
@given(steps=st.lists(_STEPS, min_size=8, max_size=25), has_room=st.booleans())
def test_every_url_comes_out_once(redis_server, steps, has_room):
    with Scripts(redis_server.url, PARTITIONS=1) as scripts:
        [partition], vault = scripts.frontier.keys.partitions, Vault()
        blocks, admitted, fetched = Blocks(scripts.frontier, vault), [], []
        for number, step in enumerate(steps):
            new, rank = [], 0
            match step:
                case "admit", host, count, rank:
                    new = entries(f"{host}.test", range(100 * number, 100 * number + count))
                case "hosts", count:
                    new = [e for n in range(count) for e in entries(f"{n}.test", [number])]
                case "cut", head:
                    blocks.cut(head)
                case "cut and die", head:
                    scripts.redis.one(script("cut", partition, f"{number}.", head))
                case "restore", head:
                    restore(scripts, blocks, head, has_room)
                case "fetch", want:
                    fetched += fetch(scripts, want)
                case ("move",):
                    blocks.move_out()
                case ("move and die",):
                    in_redis = redis_server.client.hgetall(partition + "block_bytes")
                    vault.put({name.decode(): data for name, data in in_redis.items()})
                case ("look and die",):
                    scripts.redis.one(script("wanted", partition, 1, 10))
                case ("park",):
                    for lease in scripts.claim(1):
                        scripts.settle(lease, lease.park())
                    scripts.claim(1)
                case ("release",):
                    Parking(scripts.frontier).release("seed")
            assert scripts.admit(*new, rank=rank) == len(new)
            admitted += [entry.url for entry in new]
        Parking(scripts.frontier).release("seed")
        assert scripts.frontier.tally().queued == len(admitted) - len(fetched)
        counted = Passes(scripts.frontier).open_entries()["seed"]
        is_on_its_way = redis_server.client.zcount(partition + "shelf:*", -1, -1)
        assert is_on_its_way or counted == len(admitted) - len(fetched)
        assert Counter(fetched + drain(scripts, blocks, 20, has_room)) == Counter(admitted)
        left = {key.split(b":")[2] for key in redis_server.client.keys(partition + "*")}
        assert left <= {b"counts", b"layers", b"bloom", b"host", b"wanted", b"quiet"}


@pytest.mark.parametrize("vault", [None, Vault()])
def test_better_ranks_still_go_first(frontier, vault):
    scripts = frontier()
    blocks = Blocks(scripts.frontier, vault)
    scripts.admit(*entries("a.test", range(100)), rank=1)
    blocks.cut(4)
    blocks.move_out()
    scripts.admit(*entries("a.test", range(100, 200)), rank=5)
    order = []
    while len(order) < 200:
        restore(scripts, blocks)
        order += [int(url.rpartition("/")[2]) for url in fetch(scripts, 1)]
    assert order == list(range(200))


def test_blocks_that_another_store_has_stay_queued(frontier):
    scripts = frontier()
    ours, theirs = Blocks(scripts.frontier, Vault()), Blocks(scripts.frontier, Vault())
    scripts.admit(*entries("a.test", range(50)))
    ours.cut(4)
    assert ours.move_out() == 1
    assert len(fetch(scripts)) == 4
    assert restore(scripts, theirs).missing == 46
    assert len(drain(scripts, ours)) == 46
