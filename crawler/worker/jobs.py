"""Jobs: how one starts and ends, and how a worker treats its entries.

Its entries take the same way as a seed's. Redis has its options, and the store its state.
"""

import json
import time
from collections.abc import Mapping
from typing import Any

from crawler import urls
from crawler.config import Config
from crawler.entries import Entry, Sitemap
from crawler.errors import CrawlerError, Forgotten
from crawler.frontier.commands import Command
from crawler.frontier.crawl import Frontier
from crawler.frontier.jobs import JobState
from crawler.frontier.queues import Admission, Mode, Queues
from crawler.omissions import Omission
from crawler.policy.rules import LinkRules
from crawler.policy.score import FIRST
from crawler.seeds.job import Job, safe_regex
from crawler.store.jobs import State, StoredJob, StoredJobs
from crawler.store.records import Store
from crawler.utils.recent import Recent
from crawler.worker.seeds import CompiledSeed, Seeds, first_entry

MOST_RUNNING = 200
_STARTING_SECONDS = 10  # For so long, a job without entries may be one that is being queued.


class TooManyJobs(CrawlerError):
    """A job must wait until others have ended."""


class Jobs:
    """Any process may call it, and none has to stay."""

    def __init__(self, frontier: Frontier, store: Store) -> None:
        self._frontier = frontier
        self._in_redis = JobState(frontier)
        self._stored = StoredJobs(store)

    def start(self, job: Job, most: int, seconds: float, asked: Mapping[str, Any]) -> StoredJob:
        """Queues a job for at most so many documents. It is deleted after `seconds`."""
        if len(self._stored.running()) >= MOST_RUNNING:
            raise TooManyJobs(f"{MOST_RUNNING} jobs are running: try again when one has ended")
        compiled = CompiledJob(job, self._frontier.config)
        now = time.time()
        host = urls.host(job.url)
        row = StoredJob(job.id, host, "running", now, now + seconds, most, 0, 0, json.dumps(asked))
        self._stored.add(row)  # First, so that whatever follows is deleted with it.
        entries = [first_entry(job), *(Entry(url, job.id) for url in job.other_urls)]
        admissions = [compiled.admission(entry, FIRST) for entry in entries]
        redis = self._frontier.redis
        redis.all([self._in_redis.save(job)], replicate=True)
        redis.all(Queues(self._frontier).admit(admissions), replicate=True)
        return row

    def look_at(self, job_id: str) -> StoredJob | None:
        """Returns a job as it stands. If it has no work left, that ends it."""
        job = self._stored.get(job_id)
        if not job or job.expires_at < time.time():
            return None
        # An entry that both counts miss has come and gone meanwhile, and left a record.
        if job.state != "running" or any(self._in_redis.open_entries(job_id) for _ in range(2)):
            return job
        if self._stored.get(job_id) == job:
            self._stored.end(job_id, "completed" if self._in_redis.is_known(job_id) else "failed")
        return self._stored.get(job_id)

    def end(self, job_id: str, state: State) -> None:
        """Stops it. Its records stay until it expires."""
        self._stored.end(job_id, state)
        self._in_redis.delete(job_id)

    def tidy(self) -> bool:
        """Deletes some that have expired, and returns whether there were any."""
        now = time.time()
        for job in self._stored.running():
            if job.started_at < now - _STARTING_SECONDS:
                self.look_at(job.id)
        expired = [job.id for job in self._stored.expired(now)]
        for job_id in expired:
            self._in_redis.delete(job_id)
        self._stored.delete(expired)
        return bool(expired)


class JobRules(LinkRules):
    """Adds the job's patterns for paths."""

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._whole_url = job.paths_are_urls
        self._only = list(map(safe_regex, job.only_paths))
        self._never = list(map(safe_regex, job.never_paths))

    def refusal(self, entry: Entry, text: str = "", anywhere: bool = False) -> Omission | None:
        if (reason := super().refusal(entry, text, anywhere)) or isinstance(entry.purpose, Sitemap):
            return reason
        path = entry.url if self._whole_url else urls.split(urls.without_query(entry.url))[2]
        spellings = {path, urls.readable(path)}
        if any(each.isinstance_python(text) for each in self._never for text in spellings):
            return Omission.DENY
        is_way = entry.listed.kind == "dir"
        matches = (each.isinstance_python(text) for each in self._only for text in spellings)
        return None if is_way or not self._only or any(matches) else Omission.ALLOW


class CompiledJob(CompiledSeed):
    """Its links stay out of the Bloom filter, and go before those of seeds."""

    def __init__(self, job: Job, config: Config, has_own_values: bool = False) -> None:
        super().__init__(job, config, has_own_values)
        self._job = job
        self.rules = JobRules(job)
        self.follows_pages = not job.only_sitemaps

    def admission(self, entry: Entry, rank: int, mode: Mode = "new") -> Admission:
        if self._job.drops_queries and entry.is_found_link and not entry.redirects:
            entry.url = urls.without_query(entry.url)
        is_alone = not (entry.depth or self._job.other_urls)  # Somebody waits for just this one.
        admission = super().admission(entry, FIRST + (not is_alone), "once")
        return admission._replace(key=None) if mode == "again" else admission

    def listing(self, entry: Entry, frontier: Frontier) -> Command | None:
        if not (self._job.only_lists and entry.is_found_link) or entry.listed.kind == "dir":
            return None
        return JobState(frontier).list_link(entry.seed_id, entry.url)


class SeedsAndJobs(Seeds):
    """Also finds the job of an entry."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self._jobs: Recent[str, CompiledJob] = Recent(MOST_RUNNING)
        self._ended: Recent[str, bool] = Recent(1000)

    async def of(self, entry: Entry) -> CompiledSeed:
        if not entry.is_of_a_job:
            return await super().of(entry)
        if not self._ended.get(job_id := entry.seed_id):
            job = await self._recorder.call(lambda store: StoredJobs(store).get(job_id))
            if job and job.state == "running":
                return await self.of_fetched(entry)
        self._ended[job_id] = True
        raise Forgotten

    async def reread(self, entry: Entry) -> CompiledSeed:
        return await (self.of_fetched(entry) if entry.is_of_a_job else super().reread(entry))

    async def of_fetched(self, entry: Entry) -> CompiledSeed:
        if not entry.is_of_a_job:
            return await super().of_fetched(entry)
        if not (compiled := self._jobs.get(entry.seed_id)):
            frontier = self._client.frontier
            load = JobState(frontier).load(entry.seed_id)
            if not (saved := await self._client.call(lambda: frontier.redis.one(load))):
                raise Forgotten
            job = Job.model_validate_json(saved)
            compiled = CompiledJob(job, self._config, self._has_own_values)
            self._jobs[entry.seed_id] = compiled
        return compiled
