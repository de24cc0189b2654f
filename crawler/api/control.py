"""Looking at a crawl as a whole, and deleting it."""

import socket
import time
from typing import Any

from crawler.api.session import Session
from crawler.errors import CrawlerError
from crawler.frontier.overview import overview
from crawler.frontier.seeds import SeedRegistry

# Workers learn of a pause with their next heartbeat.
_NOTICE_SECONDS = 1


def status(session: Session) -> dict[str, Any]:
    return overview(session.frontier()) | store_status(session)


def store_status(session: Session) -> dict[str, Any]:
    with session.store(create=True) as store:
        places = {"store": store.db.label, "files": store.files.location}
        return store.summary() | places | {"why_empty": store.why_empty()}


def check(session: Session) -> None:
    workers = session.frontier().pulse().workers
    here = [worker for worker in workers if worker["machine"] == socket.gethostname()]
    if all(worker["problem"] for worker in here):
        raise CrawlerError(here[0]["problem"] if here else "no worker runs on this machine")


def reset(session: Session) -> None:
    frontier = session.frontier()
    with session.store(create=True) as store:
        frontier.switch("paused", True)
        # What workers have in hand would come back as links and records afterwards.
        deadline = time.monotonic() + frontier.config.lease_seconds
        while frontier.pulse().workers and time.monotonic() < deadline:
            time.sleep(_NOTICE_SECONDS)
            if not frontier.tally().leased:
                break
        SeedRegistry(frontier).discard_waiting()
        store.delete()
        frontier.delete()
