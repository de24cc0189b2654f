"""Fetches from an HTTP index or a WebDAV server. Each request is sent as any other on the web."""

import asyncio
import hashlib
import re
import time
from functools import partial
from typing import Any

from scrapy import Request
from scrapy.http import Response

from crawler import urls
from crawler.bridge.faults import describe_status, header, login_hint, redirect_target
from crawler.entries import TreeEntry
from crawler.errors import Fault, FetchError, UrlEffect
from crawler.extract.media_types import type_of_name
from crawler.handlers.tree import index_page
from crawler.http.head import Head
from crawler.http.transfer import Download
from crawler.items import iso_date
from crawler.net.sinks import FileSink, Limit, SecondReading, Sink
from crawler.schemes import scheme_of
from crawler.steps.fetch.bodies import Bodies
from crawler.steps.fetch.listed import ListedFiles
from crawler.steps.fetch.send import OWN_HANDLING
from crawler.steps.fetch.subrequests import Subrequests
from crawler.steps.fetch.web import WebFetcher
from crawler.steps.visit import Fetched, Visit
from crawler.trees import listings
from crawler.trees.job import Directory, File, StoredFile, is_too_fresh, may_be_torn

_LISTING_LIMIT = Limit(64_000_000, "the limit for a listing")
_PROPFIND_HEADERS = {"Content-Type": "application/xml; charset=utf-8"}
# Sizes are those of the file, and not of a compressed copy.
_AS_IT_IS = {"Accept-Encoding": "identity"}
_MOST_REDIRECTS = 10
# Linux follows up to 40 links in one path, and servers refuse long paths.
_MOST_STEPS = 24
_MOST_CHARACTERS = 800
_FEWEST_ROUNDS = 6
_COMPRESSED_NAME = re.compile(r"\.(?:gz|tgz|svgz|br|zst|z)$", re.I)
# How servers, and signed URLs, turn down a HEAD where a GET would work.
_NO_HEAD = (400, 403, 405, 501)


class WebTreeFetcher:
    """Gives a directory's entries or a file, as `TreeFetcher` does, or else a redirect."""

    def __init__(
        self, web: WebFetcher, subrequests: Subrequests, bodies: Bodies, listed: ListedFiles
    ) -> None:
        self._listed = listed
        self._web = web
        self._subrequests = subrequests
        self._bodies = bodies

    async def fetch(self, visit: Visit) -> Fetched:
        robots = await self._web.prepare(visit, visit.entry.url)
        fetched = await self._file_or_directory(visit)
        if isinstance(directory := fetched.in_tree, Directory) and not directory.is_a_loop:
            ask = partial(self._unchanged_among, visit)
            directory = await self._listed.with_unchanged(visit, directory, ask, robots)
            fetched = fetched._replace(in_tree=directory)
        # A hook and a WARC file know the response by the URL that was listed.
        response = fetched.response
        is_unchanged = isinstance(file := fetched.in_tree, File) and file.outcome == "unchanged"
        if is_unchanged or (fetched.in_tree and response.url != visit.entry.url):
            # Not by `replace`, which would decode a text to find its encoding.
            status = 304 if is_unchanged else response.status
            flags = response.flags
            parts = status, response.headers, response.body, flags, response.request
            response = type(response)(visit.entry.url, *parts)
        return fetched._replace(response=response, robots=robots)

    async def answer(self, visit: Visit, request: Request) -> Response:
        """Answers a hook's request for a WebDAV URL as the FTP handler would."""
        await self._web.prepare(visit, request.url)
        url = _http_url(visit.entry.url)
        depth_one = {**request.headers, **_PROPFIND_HEADERS, "Depth": "1"}
        asked = request.replace(
            url=url, method="PROPFIND", headers=depth_one, body=listings.PROPFIND
        )
        if (response := await self._web.request(visit, asked)).status in (301, 308):
            response = await self._web.request(visit, asked.replace(url=url + "/"))
        if response.status == 207 and listings.is_collection(url, response.body):
            directory = listings.read_propfind(url.rstrip("/") + "/", response.body)
            return index_page(request, directory).replace(request=request)
        response = await self._web.request(visit, request.replace(url=url))
        return response.replace(url=request.url, request=request)

    async def _file_or_directory(self, visit: Visit) -> Fetched:
        if await self._is_directory(visit):
            return await self._list(visit)
        try:
            fetched = await self._file(visit)
        except FetchError as refusal:
            if visit.entry.listed.kind or refusal.fault is not Fault.HTTP_REFUSAL:
                raise
            try:
                return await self._list(visit)
            except FetchError as error:
                raise refusal if error.fault.url is UrlEffect.FAIL else error from None
        target = redirect_target(fetched.response)
        if target and urls.path_bytes(target) == urls.path_bytes(visit.entry.url) + b"/":
            return await self._list(visit)
        return fetched

    async def _is_directory(self, visit: Visit) -> bool:
        """Asks a WebDAV server where nothing else tells, since it may answer a GET for one."""
        entry = visit.entry
        if entry.listed.kind == "dir" or entry.url.endswith("/"):
            return True
        if entry.listed.kind or not scheme_of(entry.url).is_tree:
            return False
        response = await self._propfind(visit, _http_url(entry.url), depth=0)
        return response.status == 207 and listings.is_collection(response.url, response.body)

    async def _list(self, visit: Visit) -> Fetched:
        url = urls.without_query(_http_url(visit.entry.url)).rstrip("/") + "/"
        fetched = await self._listing(visit, url)
        above = visit.entry.listed.parents or []
        if isinstance(found := fetched.in_tree, Directory) and found.fingerprint in above:
            # Real directories may look alike too. Only a loop goes on so for many more rounds.
            steps = url.split("/")[-2 - above[::-1].index(found.fingerprint) : -1]
            loop = "".join(f"{step}/" for step in steps)
            rounds = min(_MOST_STEPS // len(steps), _MOST_CHARACTERS // len(loop))
            deep = await self._listing_if_any(visit, url + loop * max(rounds, _FEWEST_ROUNDS))
            is_a_loop = deep is not None and deep.fingerprint == found.fingerprint
            return fetched._replace(in_tree=found._replace(is_a_loop=is_a_loop))
        return fetched

    async def _listing_if_any(self, visit: Visit, url: str) -> Directory | None:
        try:
            found = (await self._listing(visit, url)).in_tree
        except FetchError as error:
            if error.fault.url is not UrlEffect.FAIL:
                raise
            return None
        return found if isinstance(found, Directory) else None

    async def _listing(self, visit: Visit, url: str) -> Fetched:
        if scheme_of(visit.entry.url).is_tree:
            response = await self._propfind(visit, url, depth=1)
            read = partial(listings.read_propfind, url, response.body)
        else:
            response = await self._send(visit, url, Download(Sink(_LISTING_LIMIT)))
            self._check(response)
            has_a_version = b"ETag" in response.headers or b"Last-Modified" in response.headers
            content_type = header(response, b"Content-Type")
            read = partial(listings.read_index, url, content_type, response.body, has_a_version)
        if response.status >= 300:
            return Fetched(visit, response)
        return Fetched(visit, response, in_tree=await asyncio.to_thread(read))

    async def _propfind(self, visit: Visit, url: str, depth: int) -> Response:
        """Asks for one level at a time, since most servers refuse an infinite depth."""
        headers = _PROPFIND_HEADERS | {"Depth": str(depth)}
        download = Download(Sink(_LISTING_LIMIT))
        body = listings.PROPFIND
        response = await self._send(visit, url, download, "PROPFIND", headers=headers, body=body)
        if response.status in (405, 501):
            raise FetchError(Fault.NOT_DAV, status=405)
        self._check(response)
        if response.status < 300 and response.status != 207:
            raise FetchError(Fault.NOT_DAV)
        return response

    async def _file(self, visit: Visit) -> Fetched:
        """Asks for the size and date first, if those may make the download needless."""
        options = visit.seed.options
        listed = visit.entry.listed
        known = visit.entry.known or {}
        if not options.download and listed.is_exact and listed.size is not None:
            response = Response(
                visit.entry.url, request=Request(visit.entry.url, meta=OWN_HANDLING)
            )
            return Fetched(visit, response, in_tree=File(listed.size, listed.modified))
        if "size" in known or not options.download:
            response = await self._get(visit, Download(Sink()), "HEAD")
            if response.status < 300:
                file = _describe(visit.entry.listed, response)
                if file.modified and file[:2] == (known.get("size"), known.get("modified")):
                    return Fetched(visit, response, in_tree=file._replace(outcome="unchanged"))
                if not options.download:
                    return Fetched(visit, response, in_tree=file)
            elif response.status not in _NO_HEAD:
                return Fetched(visit, self._check(response))
        sink = self._bodies.file_sink(visit)
        try:
            return await self._download(visit, sink)
        except BaseException:
            self._bodies.discard(sink)
            raise

    async def _unchanged_among(self, visit: Visit, files: list[StoredFile]) -> list[StoredFile]:
        """Sends a HEAD for each, since no listing says whether a file may still be read."""
        unchanged = []
        for file in files:
            url = _http_url(urls.tree_url(visit.entry.url, file.path))
            try:
                response = await self._send(visit, url, Download(Sink()), "HEAD", headers=_AS_IT_IS)
            except FetchError as error:
                if error.fault.url is UrlEffect.WAIT:
                    raise
                break
            if response.status not in (200, 403, 404) or visit.slot.pause:
                break  # The fetch of each file knows what to do with any other answer.
            now = _describe(file.listed.as_purpose(), response)
            if response.status == 200 and now[:2] == (file.size, file.modified):
                unchanged.append(file)
        return unchanged

    async def _download(self, visit: Visit, sink: FileSink) -> Fetched:
        options = visit.seed.options
        is_wanted = True
        began = time.time()

        def wants_body(head: Head) -> bool:
            nonlocal is_wanted
            is_plain = head.lengths and not head.first(b"content-encoding")
            is_wanted = options.download and (not is_plain or options.wants_size(head.lengths[-1]))
            return is_wanted

        download = Download(sink, wants_body=wants_body, delay=visit.slot.delay)
        if (response := self._check(await self._get(visit, download))).status >= 300:
            self._bodies.discard(sink)
            return Fetched(visit, response)
        fetched = Fetched(visit, response, sink=sink)
        file = _describe(visit.entry.listed, response)
        if not is_wanted:
            return fetched._replace(in_tree=file)
        listed_size = visit.entry.listed.size
        # Without a length, only the listing can show that the connection closed too early.
        is_short = "partial" in response.flags and fetched.size < (listed_size or 0)
        if is_short or "dataloss" in response.flags:
            raise FetchError(Fault.CUT_FILE, f"{fetched.size} of {listed_size or file.size}")
        # Under a delay, asking again would cost more than a quick download can risk.
        if may_be_torn(sink.size) and time.time() - began >= visit.slot.delay:
            await self._check_whole(visit, sink, response, began)
        return fetched._replace(in_tree=File(fetched.size, file.modified, "downloaded"))

    async def _check_whole(
        self, visit: Visit, sink: FileSink, first: Response, began: float
    ) -> None:
        """Raises if the file was rewritten while it came. A log may have grown."""
        modified = header(first, b"Last-Modified")
        has_tag = b"ETag" in first.headers
        is_fresh = is_too_fresh(iso_date(modified), began) or modified == header(first, b"Date")
        if not modified or (is_fresh and not has_tag):  # It is made anew for each request.
            return
        if not is_fresh:
            now = await self._get(visit, Download(Sink()), "HEAD")
            if now.status in _NO_HEAD:
                now = await self._get(visit, Download(Sink(), wants_body=lambda _: False))
            if now.status >= 300:
                return  # As after a link that works once. Nothing speaks against the file.
            if header(now, b"Last-Modified") in ("", modified):
                return
        digest = hashlib.sha256(first.body).digest() if first.body else sink.digest
        self._check(await self._get(visit, Download(again := SecondReading(sink.size, digest))))
        if not again.is_the_same:
            raise FetchError(Fault.TORN_FILE)

    async def _get(self, visit: Visit, download: Download, method: str = "GET") -> Response:
        """Requests a file, and follows a redirect that only says where its bytes are."""
        download.keeps_coding = partial(_is_itself_compressed, visit)
        send = partial(self._send, download=download, method=method, headers=_AS_IT_IS)
        response = await send(visit, _http_url(visit.entry.url))
        if not (target := redirect_target(response)) or _has_moved(visit, response.status, target):
            return response
        for _ in range(_MOST_REDIRECTS):
            if reason := visit.session.refusal_of(target) if target.startswith("http") else "scope":
                raise FetchError(
                    Fault.REDIRECTS, f"it redirects to a URL that is refused by {reason}"
                )
            await self._subrequests.check(visit, target)
            if not (further := redirect_target(response := await send(visit, target))):
                if _is_something_else(visit, response):
                    raise FetchError(
                        Fault.REDIRECTS,
                        f"it redirects to {urls.without_query(target)}, which is not this file",
                    )
                return response
            target = further
        raise FetchError(Fault.REDIRECTS, "redirect loop")

    async def _send(
        self, visit: Visit, url: str, download: Download, method: str = "GET", **more: Any
    ) -> Response:
        await visit.slot.wait_for_delay()
        # Another port is another server here, though a browser would send it the cookies.
        meta = OWN_HANDLING | {"dont_merge_cookies": urls.site(url) != urls.site(visit.entry.url)}
        return await self._web.request(
            visit, Request(url, method=method, meta=meta, **more), download
        )

    def _check(self, response: Response) -> Response:
        """Raises unless `response` is a success or a redirect."""
        if response.status == 401:
            cause = f"HTTP {describe_status(401)}{login_hint(response)}"
            raise FetchError(Fault.LOGIN_REFUSED, cause, 401)
        if response.status >= 300 and not redirect_target(response):
            raise self._web.statuses.error(response)
        return response


def _http_url(url: str) -> str:
    """Returns the URL to send. In a WebDAV URL, a `?` is part of a name."""
    is_dav = scheme_of(url).is_tree
    return urls.as_http(urls.tree_url(url, urls.path_bytes(url))) if is_dav else url


def _has_moved(visit: Visit, status: int, target: str) -> bool:
    """Whether a redirect names another entry of the tree. If not, it leads to this one's bytes."""
    here = _http_url(visit.entry.url)
    if target.endswith("/") or "?" in target:
        # To a directory, and not to a signed URL or, for now, to a login or a notice.
        is_for_now = status not in (301, 308) and visit.entry.listed.kind == "file"
        return "?" not in target and (target == f"{here}/" or not is_for_now)
    is_renamed = target.rpartition("/")[0] == here.rpartition("/")[0]
    is_in_scope = visit.seed.rules.covers(urls.in_tree(target, visit.entry.url), visit.entry.home)
    return is_renamed or (status in (301, 308) and (is_in_scope or not visit.entry.depth))


def _is_something_else(visit: Visit, response: Response) -> bool:
    """Whether a file's redirect has ended in a notice, such as of maintenance, or in nothing."""
    if response.status >= 300:
        return response.status in (404, 410)
    is_page = "html" in header(response, b"Content-Type").lower()
    has_its_name = urls.file_name(response.url) == urls.file_name(visit.entry.url)
    listed_size = visit.entry.listed.size
    return (is_page and not has_its_name) or listed_size not in (
        None,
        _describe(visit.entry.listed, response).size,
    )


def _describe(listed: TreeEntry, response: Response) -> File:
    length = header(response, b"Content-Length")
    is_plain = length.isdecimal() and b"Content-Encoding" not in response.headers
    modified = iso_date(header(response, b"Last-Modified")) or listed.modified
    return File(int(length) if is_plain else listed.size, modified)


def _is_itself_compressed(visit: Visit, head: Head) -> bool:
    """Whether the file's own bytes are gzip.

    Apache and others may send `log.gz` as it is, and still say `Content-Encoding: gzip`.
    """
    if (size := visit.entry.listed.size) in head.lengths:
        return True
    name = urls.file_name(visit.entry.url)
    # A server that compresses on its own says that it has a choice, or knows the file's type.
    has_a_type = type_of_name(name) or (head.first(b"content-type") or b"").startswith(b"text/")
    is_as_on_disk = head.lengths and not (head.first(b"vary") or has_a_type)
    return bool(_COMPRESSED_NAME.search(name) or (is_as_on_disk and size is None))
