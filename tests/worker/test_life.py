"""Whatever goes wrong at whichever step, a URL ends in one record or is still queued."""

import asyncio
import sqlite3
import subprocess
import sys
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crawler import urls
from crawler.errors import CrawlerError, Fault, FetchError, Outage, Postponed
from crawler.frontier.blocks import Blocks
from crawler.frontier.commands import command
from crawler.frontier.overview import whereabouts
from crawler.worker import outages
from tests.worker.conftest import admission, until

URLS = [
    f"{scheme}://h{n}/{m}" for n, scheme in enumerate(["http", "http", "ftp"]) for m in range(3)
]
# Each URL has one parent, so a lost link is a lost branch.
SITE = {url: URLS[2 * n + 1 : 2 * n + 3] for n, url in enumerate(URLS)}
STEPS = ["fetch", "read", "admit", "store", "commit", "stored", "store_failure", "settle"]
ERRORS = st.one_of(
    st.sampled_from(Fault).map(lambda fault: lambda: FetchError(fault, "\ud800")),
    st.sampled_from([ValueError, MemoryError, RecursionError, asyncio.CancelledError]),
    st.sampled_from([Postponed, Outage, CrawlerError]),
)
# At a step of a URL: what is raised, and how many times.
INJECTIONS = st.dictionaries(
    st.tuples(st.sampled_from(STEPS), st.sampled_from(URLS)),
    st.tuples(ERRORS, st.sampled_from([1, 2, 3])),
    min_size=1,
    max_size=12,
)


class Saboteur:
    def __init__(self, injections):
        self.injections, self.hits, self.has_read = injections, Counter(), set()

    def strike(self, step, url):
        error, times = self.injections.get((step, url), (None, 0))
        self.hits[step, url] += 1
        return error() if self.hits[step, url] <= times else None

    async def before(self, step, url):
        if error := self.strike(step, url):
            raise error
        if step == "store":
            self.has_read.add(url)

    def break_commits(self, store):
        write = store.write

        def refusing(items):
            if any(self.strike("commit", item["url"]) for item in items):
                raise sqlite3.IntegrityError("refused")
            write(items)

        store.write = refusing

    def break_redis(self, redis):
        """A call that names the URL gets an error for a reply, and is not run."""
        attempt = redis.attempt

        def is_struck(call):
            text = str(call.args)
            step = "settle" if '["release"' in text or '["requeue"' in text else "admit"
            names = (lambda url: urls.host(url) in text) if step == "settle" else text.__contains__
            return any(self.strike(step, url) for url in URLS if names(url))

        def refusing(calls, epoch=None):
            struck = list(map(is_struck, calls))
            kept = [call for call, hit in zip(calls, struck, strict=True) if not hit]
            replies = iter(attempt(kept, epoch))
            return [CrawlerError("refused") if hit else next(replies) for hit in struck]

        redis.attempt = refusing


@settings(max_examples=60)
@given(INJECTIONS, st.integers(0, 1))
def test_an_error_at_any_step_leaves_one_record_or_a_queued_url(
    new_core, monkeypatch, injections, retries
):
    monkeypatch.setattr("crawler.worker.exchange.loop.RETRY_SECONDS", 0.01)
    monkeypatch.setattr(outages, "RETRY_SECONDS", 0.01)
    saboteur = Saboteur(injections)

    async def crawl():
        async with core.worker(SITE, saboteur.before) as worker:
            saboteur.break_commits(core.store)
            saboteur.break_redis(worker.client.frontier.redis)
            worker.client.admit(admission(URLS[0]))
            await worker.client.flush()
            # Not until it is drained: what waits for a back-off must be found in the queue.
            await until(lambda: saboteur.hits["fetch", URLS[0]] and not worker.leases.all)
            await asyncio.sleep(0.1)
            await until(lambda: not worker.leases.all)

    with new_core(RETRY_TIMES=retries) as core:
        asyncio.run(crawl())
        recorded = Counter(record["url"] for record in core.records())
        reached = {URLS[0], *(link for url in saboteur.has_read for link in SITE[url])}
        blocks = Blocks(core.frontier, None)
        queued = {url for url in URLS if whereabouts(core.frontier, blocks, urls.host(url), url)}
        assert set(recorded.values()) <= {1}
        assert reached <= set(recorded) | queued
        tally = core.frontier.tally()
        assert (tally.leased, tally.done + tally.queued) == (0, tally.admitted)
        assert tally.done == len(set(recorded) - queued)


@pytest.mark.parametrize(
    ("error", "fetches", "code"),
    [
        (FetchError(Fault.HTTP_REFUSAL, "404 Not Found"), 1, "http_status"),
        (FetchError(Fault.CUT_BODY), 2, "incomplete"),
        (ZeroDivisionError("a bug"), 2, "internal"),
    ],
)
def test_the_table_decides_how_often_a_url_is_tried(new_core, error, fetches, code):
    saboteur = Saboteur({("fetch", URLS[0]): (lambda: error, 9)})

    async def crawl():
        async with core.worker(SITE, saboteur.before) as worker:
            worker.client.admit(admission(URLS[0]))
            await until(lambda: worker.is_drained)

    with new_core(RETRY_TIMES=1) as core:
        asyncio.run(crawl())
        assert [record["error_code"] for record in core.records()] == [code]
        assert saboteur.hits["fetch", URLS[0]] == fetches


def test_a_refused_claim_does_not_cost_the_claims_beside_it(core):
    broken = core.frontier.keys.partition("h0")
    healthy = [
        f"http://h{n}/" for n in range(40) if core.frontier.keys.partition(f"h{n}") != broken
    ]

    async def crawl():
        async with core.worker({}) as worker:
            core.frontier.redis.one(command("SET", broken + "leases", "of the wrong type"))
            worker.client.admit(*map(admission, healthy))
            await until(lambda: "WRONGTYPE" in (worker.outages.first or ""))
            await asyncio.sleep(0.6)
            core.frontier.redis.one(command("DEL", broken + "leases"))
            # A claim that was thrown away would come back only after LEASE_SECONDS.
            await until(
                lambda: (
                    worker.is_drained or core.frontier.tally().leased > len(worker.leases.all) + 8
                )
            )
            assert worker.is_drained

    asyncio.run(crawl())
    assert len(core.records()) == len(healthy)


def test_a_question_that_redis_refuses_is_the_askers_problem(core):
    async def ask():
        async with core.worker({}) as worker:
            with pytest.raises(CrawlerError, match="WRONGTYPE"):
                await worker.client.ask(command("GET", core.frontier.key("meta")))
            assert not worker.outages.first

    asyncio.run(ask())


def test_a_stopping_worker_gives_back_a_fetch_that_hangs(core):
    async def hang(step, url):
        await asyncio.Event().wait()

    async def crawl():
        async with core.worker({}, hang) as worker:
            worker.client.admit(admission(URLS[0]))
            await until(lambda: worker.leases.all)

    asyncio.run(crawl())
    assert (core.frontier.tally()[1:3], core.records()) == ((1, 0), [])


def test_the_core_does_not_load_scrapy():
    code = (
        "import sys, crawler.worker.worker, crawler.worker.recorder; print('scrapy' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
