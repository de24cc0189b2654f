"""Fetches a directory or a file with a tree client: over FTP, SFTP or SMB, or from a folder."""

from collections import OrderedDict
from collections.abc import Awaitable, Callable
from functools import partial

from scrapy import Request
from scrapy.http import Response

from crawler import urls
from crawler.errors import FetchError
from crawler.net.sinks import FileSink
from crawler.steps.fetch.listed import ListedFiles
from crawler.steps.fetch.send import OWN_HANDLING
from crawler.steps.visit import Fetched, Visit
from crawler.store.spool import Spool
from crawler.trees.base import Elsewhere
from crawler.trees.job import File, TreeJob

_PARTIAL_FILES_KEPT = 16
Run = Callable[[Visit, Request, TreeJob], Awaitable[Response]]


class TreeFetcher:
    """A large file streams into the spool. A broken one resumes if this worker gets it again."""

    def __init__(self, run: Run, spool: Spool, listed: ListedFiles, retry_times: int) -> None:
        self._listed = listed
        self._run = run
        self._spool = spool
        self._retry_times = retry_times
        self._partial: OrderedDict[bytes, FileSink] = OrderedDict()

    async def fetch(self, visit: Visit) -> Fetched:
        entry = visit.entry
        seed = visit.seed.options
        listed = entry.listed
        known = entry.known or {}
        begun = self._partial.pop(entry.key, None) if self._partial else None
        sink = begun or FileSink(self._spool.new_path())
        job = TreeJob(
            urls.path_bytes(entry.url),
            listed.kind,
            sink if seed.download else None,
            listed=File(listed.size, listed.modified),
            wants_date=not listed.is_exact,
            known=File(known["size"], known["modified"]) if "size" in known else None,
            max_size=seed.max_size,  # A listing gives no size for a link.
            min_size=seed.min_size or 0,
            wants_lineage=listed.parents is None,
            is_revisit=entry.known is not None,
            compare=partial(self._listed.with_unchanged, visit) if entry.check else None,
        )
        try:
            request = Request(entry.url, meta=OWN_HANDLING)
            response = await self._run(visit, request, job)
        except Elsewhere as link:
            moved = Response(entry.url, 302, {"Location": link.url}, request=request)
            return Fetched(visit, moved)
        except BaseException as error:
            self._keep_or_discard(visit, sink, error)
            raise
        return Fetched(visit, response, sink=sink, in_tree=job.result)

    def _keep_or_discard(self, visit: Visit, sink: FileSink, error: BaseException) -> None:
        attempts = visit.entry.attempts
        is_last = isinstance(error, FetchError) and error.is_final(attempts, self._retry_times)
        if sink.size and not is_last:
            self._partial[visit.entry.key] = sink
            if len(self._partial) <= _PARTIAL_FILES_KEPT:
                return
            _, sink = self._partial.popitem(last=False)
        self._spool.discard(sink.path)
