"""Firecrawl's routes. Their URLs come from other people's users, so `_job` trusts nothing."""

import asyncio
import json
import time
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request

from crawler import urls
from crawler.api import reading, status, steering
from crawler.api.context import Context
from crawler.api.jobs import ONE_URL, new_job, open_jobs
from crawler.browser.chromium import find_chromium
from crawler.entries import JOB_MARK
from crawler.errors import CrawlerError, Fault
from crawler.frontier.jobs import JobState
from crawler.items import iso_time
from crawler.seeds.job import Job
from crawler.seeds.options import VARIABLE, SeedError
from crawler.seeds.seed import Seed
from crawler.store.database import storable
from crawler.store.jobs import Kind, StoredJob
from crawler.store.sight import Sight
from crawler.ui.firecrawl import options
from crawler.ui.firecrawl.documents import document
from crawler.ui.guards import Denied, Json
from crawler.ui.reader import NotFound, ReaderView
from crawler.ui.readers import Readers
from crawler.ui.routes import ERRORS

Data = dict[str, Any]
Skip = Annotated[int, Query(ge=0, le=10**15)]
_LARGEST_FILE = "100MB"
_MOST_ERRORS = 10_000
# The result of a job that is waited for outlasts its request by this long.
_SPARE_SECONDS = 60
_FIRST_LOOK_SECONDS = 0.01
_LONGEST_LOOK_SECONDS = 0.25
_STATUS_OF = {Fault.PRIVATE_ADDRESS.code: 403, Fault.ROBOTS.code: 403, Fault.TIMEOUT.code: 408}
_LOST = "Redis has lost the job's queue: start it again"


class Firecrawl:
    """Each public method is a route."""

    def __init__(
        self, context: Context, view: ReaderView, readers: Readers, allow_private: bool
    ) -> None:
        self._context = context
        self._view = view
        self._readers = readers
        self._allow_private = allow_private
        self.router = router = APIRouter(prefix="/v2", tags=["Firecrawl"], responses=ERRORS)
        router.post("/search")(self.search)
        if view.is_read_only:
            return
        router.post("/scrape")(self.scrape)
        router.post("/map")(self.map)
        for path, start in (("/crawl", self.crawl), ("/batch/scrape", self.batch)):
            router.post(path)(start)
            router.get(path + "/{job_id}")(self.progress)
            router.get(path + "/{job_id}/errors")(self.errors)
            router.delete(path + "/{job_id}")(self.cancel)

    async def scrape(self, asked: options.Scrape) -> Json:
        """One page or file, now."""
        job = await asyncio.to_thread(self._job, asked.for_job())
        row = await self._run(job, 1, asked.timeout / 1000, lambda: False)
        return Json(await asyncio.to_thread(self._scraped, row, asked))

    async def map(self, asked: options.Map) -> Json:
        """The URLs in a site's sitemaps and on the page that is named."""
        job = await asyncio.to_thread(self._job, asked.for_job(_seed(asked.url).url))
        most = options.MOST_LINKS if asked.search else asked.limit
        links: list[str] = []

        def has_enough() -> bool:
            return JobState(self._context.frontier()).count_links(job.id) >= most

        def take_links() -> None:
            links.extend(JobState(self._context.frontier()).links(job.id, most))

        row = await self._run(job, options.MOST_PAGES, asked.timeout / 1000, has_enough, take_links)
        own = await asyncio.to_thread(self._records, row.id, "document")
        failure = await asyncio.to_thread(self._failure, row)
        if failure and not (own or links):
            raise failure
        found = list(dict.fromkeys([*(record["url"] for record in own), *links]))
        if words := asked.search.lower().split():
            counts = {url: sum(map(urls.readable(url).lower().count, words)) for url in found}
            found = sorted(filter(counts.get, found), key=lambda url: -counts[url])
        answer = {"success": True, "links": [{"url": url} for url in found[: asked.limit]]}
        is_short = failure and len(links) < most
        return Json(answer | ({"warning": f"More may exist: {failure}"} if is_short else {}))

    def crawl(self, asked: options.Crawl, request: Request) -> Json:
        """Starts a job for a site or a directory."""
        job = self._job(asked.for_job(self._context.config.download_delay))
        return Json(self._start(job, asked.limit, asked.scrape_options, request))

    def batch(self, asked: options.Batch, request: Request) -> Json:
        """Starts a job for a list of URLs."""
        valid: dict[str, None] = {}
        invalid = []
        for url in asked.urls:
            try:
                if (seed := _seed(url)).user:
                    raise SeedError("a URL in a batch cannot hold a login")
                valid[seed.url] = None
            except SeedError as error:
                problem = error
                invalid.append(url)
        if invalid and not (valid and asked.ignore_invalid_urls):
            raise problem
        first, *others = valid
        job = self._job(asked.for_job() | ONE_URL | {"url": first, "other_urls": others})
        return Json(self._start(job, len(valid), asked, request) | {"invalidURLs": invalid})

    def progress(self, job_id: str, request: Request, skip: Skip = 0) -> Json:
        """A job's state, and up to 100 documents. `next` leads to the rest."""
        row = self._find(job_id)
        with open_jobs(self._context) as (_, stored):
            records = stored.records(row.id, "document", skip)
            last = records[-1]["number"] if records else skip
            has_more = row.state == "running" or stored.has_more(row.id, "document", last)
        is_running = row.state == "running"
        left = JobState(self._context.frontier()).open_entries(row.id) if is_running else 0
        answer = {
            "success": True,
            "status": "scraping" if is_running else row.state,
            "completed": row.documents,
            "total": min(row.documents + left, row.most),
            "creditsUsed": 0,
            "expiresAt": iso_time(row.expires_at),
            "next": str(request.url.include_query_params(skip=last)) if has_more else None,
            "data": [document(record, **json.loads(row.asked)) for record in records],
        }
        warning = self._why_it_waits(row) if is_running else None
        if not (is_running or row.documents) or row.state == "failed":
            warning = str(self._failure(row) or "")
        return Json(answer | ({"warning": warning} if warning else {}))

    def errors(self, job_id: str) -> Json:
        """The URLs of a job that have failed."""
        row = self._find(job_id)
        failures: list[Data] = []
        while len(failures) < _MOST_ERRORS and (
            more := self._records(row.id, "failure", failures[-1]["number"] if failures else 0)
        ):
            failures += more
        errors = [
            {"id": str(each["number"]), "timestamp": each["fetched_at"], "url": each["asked_url"]}
            | {"code": each["error_code"], "error": each["error"]}
            for each in failures
        ]
        is_cut = bool(failures and self._records(row.id, "failure", failures[-1]["number"]))
        return Json(
            ({"warning": f"Only the first {len(failures):,} are listed."} if is_cut else {})
            | {
                "errors": [each for each in errors if each["code"] != Fault.ROBOTS.code],
                "robotsBlocked": [e["url"] for e in errors if e["code"] == Fault.ROBOTS.code],
            }
        )

    def cancel(self, job_id: str) -> Json:
        """Stops a job. What it has fetched stays until it expires."""
        if (row := self._find(job_id)).state not in ("running", "cancelled"):
            raise Denied(409, f"the job has already {row.state}")
        self._end(row.id)
        return Json({"success": True, "status": "cancelled"})

    async def search(self, asked: options.Search, request: Request) -> Json:
        """Searches those of the crawl's records that the caller may see."""
        return await self._readers.show(request, partial(self._search, asked))

    def _search(self, asked: options.Search, sight: Sight) -> Json:
        only = reading.searched(storable("".join(asked.include_domains)), "", "", "")
        hits = reading.search(
            self._context, asked.query, only, asked.limit, 0, True, asked.since, sight
        )
        found = []
        for position, hit in enumerate(hits, 1):
            brief = {"url": hit["url"], "title": hit.get("title") or hit.get("name")}
            brief |= {"description": hit["snippet"], "position": position}
            if asked.scrape_options:
                brief |= document(hit | {"error": None}, asked.scrape_options.formats)
            found.append(brief)
        warning = f"{hits.note} {sight.note}".strip()
        note = {"warning": warning} if warning else {}
        return Json({"success": True, "data": {"web": found}} | note)

    def _job(self, given: Mapping[str, Any]) -> Job:
        _seed(given["url"])
        if given.get("render") and not self._can_render:
            raise CrawlerError("waitFor needs Chromium, which this server lacks")
        guards = {"allow_private": self._allow_private, "max_size": _LARGEST_FILE}
        job = new_job({"render": "auto" if self._can_render else None, **given, **guards})
        if VARIABLE.search(job.to_json()):
            raise SeedError("a job cannot use ${...}, since that would read the server's variables")
        return job

    @cached_property
    def _can_render(self) -> bool:
        try:
            return bool(find_chromium(self._context.config.chromium_path))
        except CrawlerError:
            return False

    def _start(self, job: Job, most: int, asked: options.ScrapeOptions, request: Request) -> Data:
        with open_jobs(self._context) as (jobs, _):
            jobs.start(job, most, self._context.config.job_hours * 3600, asked.for_documents())
        place = request.url.replace(path=f"{request.url.path}/{job.job_id}", query="")
        return {"success": True, "id": job.job_id, "url": str(place)}

    async def _run(
        self,
        job: Job,
        most: int,
        seconds: float,
        has_enough: Callable[[], bool],
        before_its_end: Callable[[], None] = lambda: None,
    ) -> StoredJob:
        """Runs a job for so long at most, and returns it as it was then. No thread waits for it."""

        def start() -> StoredJob:
            with open_jobs(self._context) as (jobs, _):
                return jobs.start(job, most, seconds + _SPARE_SECONDS, {})

        row = await asyncio.to_thread(start)
        while row.state == "running" and (waited := time.time() - row.started_at) < seconds:
            await asyncio.sleep(min(max(waited / 20, _FIRST_LOOK_SECONDS), _LONGEST_LOOK_SECONDS))
            row = await asyncio.to_thread(self._find, job.job_id)
            if job.only_lists and await asyncio.to_thread(has_enough):
                break
        await asyncio.to_thread(before_its_end)
        await asyncio.to_thread(self._end, row.id)
        return row

    def _scraped(self, row: StoredJob, asked: options.Scrape) -> Data:
        records = self._records(row.id, "document") or self._records(row.id, "failure")
        # As with Firecrawl, a site's own error is a document with that status.
        if records and (row.documents or records[0]["error_code"] == Fault.HTTP_REFUSAL.code):
            return {"success": True, "data": document(records[0], **asked.for_documents())}
        raise self._failure(row) or Denied(424, "it has led to no page or file")

    def _failure(self, row: StoredJob) -> Denied | None:
        """Returns the first thing that has gone wrong, or that has kept the job from its end."""
        if row.state == "failed":
            return Denied(503, _LOST)
        for failure in self._records(row.id, "failure"):
            cause = failure["error"].replace("(allow_private)", "(--allow-private of the server)")
            return Denied(_STATUS_OF.get(failure["error_code"], 424), f"{failure['url']}: {cause}")
        if row.state == "running":
            return Denied(
                408, self._why_it_waits(row) or "it has not been fetched within its timeout"
            )
        return None

    def _why_it_waits(self, row: StoredJob) -> str | None:
        if not status.count_workers(self._context):
            return "no worker is running: use `crawler serve`, or start `scrapy crawl sites`"
        if steering.is_paused(self._context):
            return "the crawl is paused"
        cause = JobState(self._context.frontier()).trouble_of(row.host)
        return cause and f"{row.host} is left alone for a while: {cause}"

    def _find(self, job_id: str) -> StoredJob:
        with open_jobs(self._context) as (jobs, _):
            if row := jobs.look_at(JOB_MARK + storable(job_id)):
                return row
        raise NotFound("there is no such job, or it has expired")

    def _records(self, job_id: str, kind: Kind, after: int = 0) -> list[Data]:
        with open_jobs(self._context) as (_, stored):
            return stored.records(job_id, kind, after)

    def _end(self, job_id: str) -> None:
        with open_jobs(self._context) as (jobs, _):
            jobs.end(job_id, "cancelled")


def _seed(url: str) -> Seed:
    if (seed := Seed.checked({"url": url})).url.startswith("file:"):
        raise SeedError("a job cannot read the server's folders")
    return seed
