"""Walks any file server: each entry of a directory becomes a URL that any worker may take."""

from collections import OrderedDict

from scrapy import Request
from scrapy.http import Response

from crawler import urls
from crawler.errors import Fault, FetchError
from crawler.extract.media_types import type_of_name
from crawler.items import DIRECTORY, UNCHANGED, UNSTORED, Record
from crawler.net.sinks import FileSink
from crawler.schemes import scheme_of
from crawler.steps.fetch.send import OWN_HANDLING, Downloader, redirect_target
from crawler.steps.fetch.web import Web
from crawler.steps.read.links import LINKS_AT_A_TIME, Links
from crawler.steps.store.records import attach_bytes, record_of
from crawler.steps.visit import Fetched, Visit
from crawler.store.spool import Spool
from crawler.trees.base import Moved
from crawler.trees.fetch import Directory, Fetch, File

_PARTIAL_FILES_KEPT = 16


class Trees:
    """The source of every scheme that has a tree client. A large file streams into the spool, and
    a broken one resumes if its next attempt is on this worker.
    """

    def __init__(self, downloader: Downloader, spool: Spool, retry_times: int, web: Web) -> None:
        self._web = web
        self._downloader, self._spool = downloader, spool
        self._retry_times = retry_times
        self._partial: OrderedDict[bytes, FileSink] = OrderedDict()

    async def fetch(self, visit: Visit) -> Fetched:
        entry, seed = visit.entry, visit.seed.options
        robots = (
            None if scheme_of(entry.url).is_tree else await self._web.get_leave(visit, entry.url)
        )
        size, modified, is_exact = entry.extra.get("listed", (None, None, False))
        known = entry.extra.get("known")
        begun = self._partial.pop(entry.key, None) if self._partial else None
        sink = begun or FileSink(self._spool.new_path())
        fetch = Fetch(
            urls.path_bytes(entry.url),
            entry.extra.get("file_type"),
            sink if seed.download else None,
            listed=File(size, modified),
            wants_date=not is_exact,
            known=File(known["size"], known["modified"]) if known and "size" in known else None,
            max_size=seed.max_size,  # A listing gives no size for a link.
            min_size=seed.min_size or 0,
            wants_lineage="parents" not in entry.extra,
        )
        request = Request(entry.url, meta=OWN_HANDLING | {"tree_fetch": fetch})
        try:
            response = await self._downloader.download(visit, request)
        except Moved as moved:
            self._spool.discard(sink.path)
            headers = {"Location": moved.detail}
            del request.meta["tree_fetch"]
            return Fetched(
                visit, Response(entry.url, moved.status or 302, headers, request=request), robots
            )
        except BaseException as error:
            self._keep_or_discard(visit, sink, error)
            raise
        del response.meta["tree_fetch"]  # A hook may copy the meta into a request of its own.
        return Fetched(visit, response, robots, fetch)

    async def read(self, fetched: Fetched, links: Links) -> Record:
        result = fetched.tree and fetched.tree.result
        if isinstance(result, Directory):
            return await _read_directory(fetched.visit, result, links)
        if not fetched.tree and (location := redirect_target(fetched.response)):
            links.redirect(location, file_type=fetched.visit.entry.extra.get("file_type"))
            return record_of(fetched.visit, "redirect", fetched.response.status, location=location)
        if (
            isinstance(result, File)
            and (result.size or 0) < (fetched.visit.seed.options.min_size or 0)
            and result.size is not None
        ):
            links.skip("min_size")  # Its listing gave no size.
            return record_of(fetched.visit, UNSTORED, 200)
        if isinstance(result, File):
            return _read_file(fetched, result)
        raise FetchError(Fault.IGNORED, "it answered in place of the server")

    def _keep_or_discard(self, visit: Visit, sink: FileSink, error: BaseException) -> None:
        attempts = visit.entry.attempts
        is_last = isinstance(error, FetchError) and error.is_final(attempts, self._retry_times)
        if sink.size and not is_last:
            self._partial[visit.entry.key] = sink
            if len(self._partial) <= _PARTIAL_FILES_KEPT:
                return
            _, sink = self._partial.popitem(last=False)
        self._spool.discard(sink.path)


def _read_file(fetched: Fetched, file: File) -> Record:
    visit, sink = fetched.visit, fetched.tree and fetched.tree.sink
    if file.outcome == "unchanged":
        return record_of(visit, UNCHANGED, 304)
    name = urls.file_name(visit.entry.url, visit.seed.options.ftp_encoding or "utf-8")
    record = record_of(visit, "file", 200, name=name, content=None, content_type=None)
    record |= {"size": file.size, "sha256": None, "modified": file.modified}
    record |= dict.fromkeys(("path", "error", "error_code"))
    if file.outcome == "downloaded" and isinstance(sink, FileSink):
        attach_bytes(record, fetched.response, sink)
        # Not otherwise: a recrawl with `download` on must not call it unchanged.
        record.known = {"size": file.size or 0, "modified": file.modified}
    else:
        record["content_type"] = type_of_name(name)
    return record


async def _read_directory(visit: Visit, directory: Directory, links: Links) -> Record:
    here = visit.entry
    if directory.path.rstrip(b"/") != urls.path_bytes(here.url).rstrip(b"/"):
        # A link. Its target meets the scope and the filter, and so every loop ends.
        location = urls.tree_url(here.url, directory.path)
        links.redirect(location, file_type="dir")
        return record_of(visit, "redirect", 302, location=location)
    parents = here.extra.get("parents", list(directory.lineage))
    if directory.fingerprint:
        digest, times = directory.fingerprint
        if parents.count(digest) >= times:
            links.refuse("loop")
            return record_of(visit, DIRECTORY, 200)
        parents = [*parents, digest]
    for number, listed in enumerate(directory.entries, 1):
        if number % LINKS_AT_A_TIME == 0:
            await links.pass_on()
        path = directory.path + listed.name + b"/" * (listed.kind == "dir")
        entry = here.child(urls.tree_url(here.url, path))
        if listed.kind == "file":
            entry.extra["file_type"] = "file"
            entry.extra["listed"] = [listed.size, listed.modified, listed.exact]
        elif listed.kind == "dir":
            # Some servers show a link as a directory, and give it away only by this fact.
            if listed.unique in parents:
                links.refuse("loop")
                continue
            entry.extra["file_type"] = "dir"
            entry.extra["parents"] = [*parents, listed.unique] if listed.unique else parents
        if directory.fingerprint and listed.kind != "dir":
            # So the store knows it as a tree's. One of unknown kind may be a directory, too.
            entry.extra["parents"] = parents if listed.kind == "link" else []
        links.follow(entry)
    if directory.problem:
        raise FetchError(Fault.CUT_LISTING, directory.problem)
    return record_of(visit, DIRECTORY, 200)
