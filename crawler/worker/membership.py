"""Joining and leaving a crawl. Its state is flushed only when no other worker can be using it."""

from crawler.frontier.crawl import Frontier

_FINISHED = "finished"


def join(crawl: Frontier, name: str, state: dict[str, object], persist: bool, flush: bool) -> None:
    with crawl.open().locked():
        alone = not crawl.pulse().workers
        if alone and (crawl.switch(_FINISHED, False) and crawl.drained()):
            # Start requests are fetched once a round, however many workers yield them.
            crawl.advance("round")
            flush = flush or not persist
        if alone and flush:
            crawl.delete()
        crawl.open().pulse(name, state)


def leave(crawl: Frontier, name: str, finished: bool, persist: bool) -> None:
    with crawl.locked():
        crawl.leave(name)
        if finished and crawl.drained():
            crawl.switch(_FINISHED, True)
            if not persist and not crawl.pulse().workers:
                crawl.delete()
