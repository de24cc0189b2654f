from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import pytest

from crawler import urls
from crawler.errors import CrawlerError
from crawler.frontier.commands import command
from tests.support.frontier import Scripts


def links(start, count, hosts):
    return [f"http://h{n % hosts}.test/{n}" for n in range(start, start + count)]


def seen(frontier, batch):
    tests = [frontier.bloom.test_and_add(urls.host(url), urls.request_key(url)) for url in batch]
    return frontier.redis.all(tests)


@pytest.mark.parametrize("hosts", [1, 1000])
def test_the_error_rate_holds_at_ten_times_the_capacity(frontier, hosts):
    small = frontier(BLOOM_CAPACITY=10_000, BLOOM_ERROR_RATE=0.01)
    small.admit(*links(0, 100_000, hosts))
    assert small.admit(*links(0, 5000, hosts)) == 0
    false_positives = sum(seen(small, links(100_000, 20_000, hosts))) / 20_000
    assert false_positives <= 0.01
    assert small.bloom.size().error_rate == pytest.approx(false_positives, rel=0.35)


@pytest.mark.parametrize("hosts", [1, 1000])
def test_a_full_filter_takes_at_most_five_bytes_a_url(frontier, hosts):
    full = frontier(BLOOM_CAPACITY=100_000)
    assert full.admit(*links(0, 100_000, hosts)) >= 99_999
    shards = [
        key for page in full.redis.scan(full.frontier.keys.pattern + "bloom:*") for key in page
    ]
    assert sum(full.redis.all([command("STRLEN", key) for key in shards])) <= 5 * 100_000


def race(url, name):
    racer = Scripts(url, CRAWL_NAME=name)
    batch = links(0, 10_000, 50)
    return sum(racer.admit(*batch[start : start + 50]) for start in range(0, len(batch), 50))


def test_four_processes_admit_each_url_once(frontier, redis_server):
    shared = frontier(BLOOM_CAPACITY=1000)
    with ProcessPoolExecutor(4, get_context("spawn")) as pool:
        admitted = pool.map(race, [redis_server.url] * 4, [shared.frontier.config.crawl_name] * 4)
        assert sum(admitted) == shared.frontier.tally().queued == 10_000


def test_request_seen_and_admit_use_one_filter(frontier):
    shared = frontier()
    shared.admit("http://a.test/admitted")
    assert seen(shared, ["http://a.test/admitted", "http://a.test/asked"]) == [1, 0]
    assert shared.admit("http://a.test/asked") == 0


def test_later_workers_adopt_the_parameters_and_refuse_a_newer_format(frontier):
    first = frontier(PARTITIONS=4, BLOOM_CAPACITY=500)
    name = first.frontier.config.crawl_name
    later = frontier(CRAWL_NAME=name)
    assert (len(later.frontier.keys.partitions), later.bloom.parameters[0]) == (4, 125)
    first.frontier.advance("format")
    with pytest.raises(CrawlerError, match="upgrade crawler"):
        frontier(CRAWL_NAME=name)
