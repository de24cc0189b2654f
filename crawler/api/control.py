"""Looking at a crawl as a whole, and deleting it."""

import socket
import time
from typing import Any

from crawler.api import steering
from crawler.api.context import Context
from crawler.api.omissions import left_out
from crawler.errors import CrawlerError
from crawler.frontier.crawl import UNPAIRED, Frontier
from crawler.frontier.overview import overview
from crawler.frontier.parking import Parking, Why
from crawler.frontier.seeds import SeedRegistry
from crawler.store import reports

# Workers learn of a pause with their next heartbeat.
_NOTICE_SECONDS = 1


def status(context: Context) -> dict[str, Any]:
    context.paired_frontier()  # Where there is no crawl, this says so before a store is made.
    return status_with(context, store_status(context))


def status_with(context: Context, of_store: dict[str, Any]) -> dict[str, Any]:
    frontier = context.frontier()
    now = overview(frontier) | of_store | {"holds": _holds(frontier)}
    return now | {"left_out": left_out(now)}


def _holds(frontier: Frontier) -> list[dict[str, Any]]:
    named = steering.named_holds(frontier)
    links = {parked.label: parked.links for parked in Parking(frontier).summary()} if named else {}
    return [
        {
            "name": name,
            "state": "paused" if hold.why is Why.PAUSE else "dropped",
            "links": links.get(hold.label, 0),
        }
        for hold, name in named.items()
    ]


def store_status(context: Context) -> dict[str, Any]:
    with context.store(create=True) as store:
        places = {"store": store.db.label, "files": store.files.location}
        return (
            store.summary()
            | reports.count_scripts(store)
            | places
            | {
                "why_empty": store.why_empty(),
                "noindex": reports.count_noindex(store),
                "index_seed": reports.first_index(store),
            }
        )


def check(context: Context) -> None:
    workers = context.frontier().pulse().workers
    here = [worker for worker in workers if worker["machine"] == socket.gethostname()]
    if all(worker["problem"] for worker in here):
        raise CrawlerError(here[0]["problem"] if here else "no worker runs on this machine")
    with context.store(create=True) as store:  # An idle worker does not notice that it is away.
        store.db.query("SELECT 1")


def reset(context: Context) -> None:
    frontier = context.frontier()
    with context.store(create=True) as store:
        frontier.switch("paused", True)
        # What workers have in hand would come back as links and records afterwards.
        deadline = time.monotonic() + frontier.config.lease_seconds
        while frontier.pulse().workers and time.monotonic() < deadline:
            time.sleep(_NOTICE_SECONDS)
            if not frontier.tally().leased:
                break
        SeedRegistry(frontier).discard_waiting()
        # Once neither has its seed, the record of a fetch that has outlasted this is refused.
        frontier.redis.unlink([frontier.key("seeds"), frontier.keys.events])
        frontier.switch(UNPAIRED, False)
        store.delete()
        frontier.delete()
