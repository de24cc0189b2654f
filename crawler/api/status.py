"""A crawl as a whole: what Redis and the store say about it."""

import socket
from typing import TypedDict

from crawler.api import steering
from crawler.api.context import Context
from crawler.errors import CrawlerError
from crawler.frontier.overview import QueueStatus, overview
from crawler.frontier.parking import Parking
from crawler.store import reports
from crawler.store.crawls import StoredCrawl
from crawler.store.passes import StoredPasses
from crawler.store.reports import StoreStatus


class HoldStatus(TypedDict):
    """A pause or a drop."""

    name: str
    state: str  # "paused" or "dropped".
    links: int


class Status(QueueStatus, StoreStatus):
    """What `status --json` prints, but for the sentences that left_out.py makes of it."""

    holds: list[HoldStatus]


def status(context: Context, of_store: StoreStatus | None = None) -> Status:
    """Returns the status. A caller that asks often may bring an earlier `store_status`."""
    frontier = context.paired_frontier()  # Where there is no crawl, this says so.
    of_queue = overview(frontier)
    named = steering.named_holds(context)
    links = Parking(frontier).count([hold.label for hold in named])
    holds = [
        HoldStatus(name=name, state=hold.reason.value, links=links[hold.label])
        for hold, name in named.items()
    ]
    if of_queue["passes_waiting"]:
        with context.store(create=True) as store:
            new = StoredPasses(store).count_waiting_seeds(StoredCrawl(store).state().queued)
        of_queue["seeds_waiting"] += new
        of_queue["passes_waiting"] = max(of_queue["passes_waiting"] - new, 0)
    return Status(**of_queue, **(of_store or store_status(context)), holds=holds)


def store_status(context: Context) -> StoreStatus:
    with context.store(create=True) as store:
        return reports.status(store)


def check(context: Context) -> None:
    """Raises unless a worker on this machine is well."""
    workers = context.frontier().pulse().workers
    here = [worker for worker in workers if worker["machine"] == socket.gethostname()]
    if all(worker["problem"] for worker in here):
        raise CrawlerError(here[0]["problem"] if here else "no worker runs on this machine")
    with context.store(create=True) as store:
        store.ping()


def count_workers(context: Context) -> int:
    return len(context.frontier().pulse().workers)
