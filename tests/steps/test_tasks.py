import asyncio

from crawler.steps import requeuing
from tests.support import in_process
from tests.support.site import tree_of_pages


def test_relinking_goes_on_from_its_cursor_after_a_stop(crawl, serve, monkeypatch):
    site, cursors = serve(tree_of_pages(260, fan=249)), []
    seed, advance = {"url": f"{site.url}/0", "traps": False}, requeuing.Requeuer.advance
    may_go_on = asyncio.Event()

    async def noted(requeuer, task, now):
        cursors.append(task.after)
        if len(cursors) == 2:
            await may_go_on.wait()  # The worker's stop ends this.
        return await advance(requeuer, task, now)

    async def run():
        async with in_process.worker(crawl.settings) as worker:
            assert len(await worker.crawl(seed | {"depth": 1})) == 250
            unfinished = asyncio.create_task(worker.crawl(seed | {"depth": None}))
            await in_process.until(lambda: len(cursors) == 2)
            unfinished.cancel()
        async with in_process.worker(crawl.settings) as worker:
            return await worker.crawl()

    monkeypatch.setattr(requeuing, "_PART_SECONDS", 0)
    monkeypatch.setattr(requeuing.Requeuer, "advance", noted)
    assert len(asyncio.run(run())) == len(site.fetched) == 260
    assert cursors[:4] == [0, 100, 100, 200]
