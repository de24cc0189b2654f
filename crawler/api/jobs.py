"""Jobs for the server, and `fetch`, which runs one in a crawl of its own."""

import tempfile
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from crawler import urls
from crawler.api import running, seeding
from crawler.api.context import Context
from crawler.api.runner.embedded import embedded_redis
from crawler.browser.chromium import find_chromium
from crawler.errors import CrawlerError
from crawler.extract.documents.ocr import check_tesseract
from crawler.seeds.job import Job
from crawler.store.jobs import StoredJobs
from crawler.store.records import Store
from crawler.utils import extras
from crawler.worker.jobs import Jobs

# The options of a job for one page or file.
ONE_URL = {"depth": 0, "sitemaps": False, "requisites": False, "search_terms": []}
_LOOK_SECONDS = 0.01
_FETCH_SECONDS = 86_400


def new_job(options: Mapping[str, Any]) -> Job:
    """Returns a job with an id of its own. What it learns of traps would hold for seeds too."""
    return Job.checked(
        {"robots_meta": False, **options, "traps": False, "job_id": str(uuid.uuid4())}
    )


@contextmanager
def open_jobs(context: Context) -> Iterator[tuple[Jobs, StoredJobs]]:
    """The threads that wait for jobs share one connection to PostgreSQL."""
    with closing(Store(context.config, shares_connection=True)) as store:
        yield Jobs(context.frontier(), store), StoredJobs(store)


def fetch(context: Context, url: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the record of one page or file. It uses the settings of `context`, and no more."""
    is_here = "://" not in url and Path(url).is_file()
    seed = seeding.read_seed(str(Path(url).absolute()) if is_here else url, options)
    own = seed.model_dump(exclude_unset=True)
    job = new_job({"markdown": True, **own, **ONE_URL, "warc": False, "keep_html": False})
    scheme = job.url.partition(":")[0]
    extras.provide(scheme, f"{scheme}://", lambda text: context.say("warning", text))
    if job.ocr:
        check_tesseract(job.ocr)
    if job.renders:
        find_chromium(context.config.chromium_path)
    with (
        _scratch_crawl(context, job) as scratch,
        running.supervisor(scratch, running.WorkerOptions(1, None)) as workers,
    ):
        scratch.paired_frontier(create=True)
        with open_jobs(scratch) as (jobs, stored):
            jobs.start(job, 1, _FETCH_SECONDS, {})
            while (row := jobs.look_at(job.id)) and row.state == "running":
                workers.check(0)
                time.sleep(_LOOK_SECONDS)
            found = stored.records(job.id, "document") or stored.records(job.id, "failure")
        workers.kill()
    if not found:
        raise CrawlerError(f"{urls.readable(job.url)} has led to no page or file")
    if (record := found[0])["kind"] == "failure":
        raise CrawlerError(f"{urls.readable(record['url'])}: {record['error']}")
    return {name: value for name, value in record.items() if name not in ("number", "asked_url")}


@contextmanager
def _scratch_crawl(context: Context, job: Job) -> Iterator[Context]:
    with tempfile.TemporaryDirectory(prefix="crawler-") as name:
        folder = Path(name)
        with embedded_redis(folder / "redis", context.config.redis_maxmemory) as redis:
            settings = context.settings | {
                "CRAWL_DIR": folder,
                "REDIS_URL": redis.url,
                "STORE_URL": f"sqlite:///{folder}/crawl.sqlite",
                "FILES_STORE": folder / "files",
                "FILE_ROOTS": ["/"] if job.url.startswith("file:") else [],
                "PARTITIONS": 1,
                # Somebody waits for just one page, and is told at once if its server is down.
                "DOWNLOAD_DELAY": 0,
                "RETRY_TIMES": context.settings.get("RETRY_TIMES", 0),
            }
            with closing(Context(settings, None)) as scratch:
                scratch.embedded = redis
                yield scratch
