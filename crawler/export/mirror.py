"""`export --format mirror`: a folder that opens from disk."""

import posixpath
from collections.abc import Callable, Iterator
from hashlib import sha256
from urllib.parse import unquote

from turbohtml import Document, Element, parse
from w3lib.encoding import html_to_unicode

from crawler import urls
from crawler.errors import CrawlerError
from crawler.export.folder import File, Folder, SyncedFolder, safe_name
from crawler.export.paths import Paths, segments
from crawler.export.registry import Export
from crawler.extract.page import requisites
from crawler.extract.page.html import refresh_url
from crawler.store.filters import Filter
from crawler.store.records import Store
from crawler.store.stored import StoredRecord

# From disk, a browser knows a file's type only by its name.
_SUFFIXES = {"text/css": (".css",), "image/svg+xml": (".svg",), "page": (".html", ".htm")}
_LINKS = {"a": "href", "area": "href", "link": "href", "form": "action", "object": "data"}
_LINKS |= dict.fromkeys(("frame", "iframe", "embed", "video", "audio", "source", "track"), "src")


def export(job: Export) -> int:
    return Mirror(job.store, job.only).write(job.open_folder("mirror"), job.warn)


class Mirror:
    """Gives each stored page and file a path first, so that a link can name it."""

    def __init__(self, store: Store, only: Filter) -> None:
        self._store = store
        self._only = only
        self._without_html = 0
        wanted = {}
        redirects = {}
        for record in self._records():
            if record.kind == "redirect":
                redirects[urls.identity(record.url)] = record.location or ""
            elif record.has_bytes:
                wanted[urls.identity(record.url)] = _path_for(record)
            else:
                self._without_html += record.kind == "page"
        self._paths = Paths(dict(sorted(wanted.items())), redirects)

    def write(self, folder: Folder, warn: Callable[[str], None]) -> int:
        if self._without_html and not any(
            record.kind == "page" and record.has_bytes for record in self._records()
        ):
            raise CrawlerError(
                "a mirror needs the bytes of pages: run again with --keep-html --requisites"
            )
        files = in_the_way = 0
        with folder:
            for record in self._records():
                if record.has_bytes and (path := self._paths.own(record.url)):
                    in_the_way += not folder.write(path.split("/"), self._file(record, path))
                    files += 1
        if self._without_html:
            lacking = f"{self._without_html:,} pages are left out"
            warn(f"{lacking}: they say noindex, or were stored without --keep-html.")
        if in_the_way and not isinstance(folder, SyncedFolder):
            warn(
                f"{in_the_way:,} names were taken, and links still lead to the older files: "
                "export to an empty folder, and with --sync from then on."
            )
        return files

    def _records(self) -> Iterator[StoredRecord]:
        return (record for record in self._store.stored(self._only) if record.is_in_sight)

    def _file(self, record: StoredRecord, path: str) -> File:
        chunks = self._store.files.read(record.sha256)
        if record.kind == "page":
            data = self._page(record, b"".join(chunks), path)
        elif record.content_type == "text/css":
            css = b"".join(chunks).decode(errors="surrogateescape")
            css = requisites.rewrite_css(css, lambda href: self._paths.link(record.url, href, path))
            data = css.encode(errors="surrogateescape")
        else:
            return File(chunks, record.sha256, record.modified)
        return File([data], sha256(data).hexdigest(), record.modified)

    def _page(self, record: StoredRecord, body: bytes, path: str) -> bytes:
        encoding, source = html_to_unicode(record.declared_type, body, url=record.url)
        page = parse(source, positions=False)
        given = page.select_one("base[href]")
        base = (given and urls.resolve(record.url, given.attr("href") or "")) or record.url

        def rewrite(href: str) -> str:
            return self._paths.link(base, href, path, encoding)

        # Those that are rewritten as requisites must not be rewritten again.
        links = [(e, e.attr(_LINKS[e.tag])) for e in page.iter_elements(tuple(_LINKS))]
        requisites.rewrite_tree(page, rewrite)
        for element, href in links:
            if href:
                element.attrs[_LINKS[element.tag]] = rewrite(href.strip())
        for meta in page.select("meta[http-equiv=refresh i]"):
            if target := refresh_url(meta.attr("content") or "", base, encoding):
                delay = (meta.attr("content") or "").partition(";")[0]
                meta.attrs["content"] = f"{delay if delay.isdigit() else 0}; url={rewrite(target)}"
        _make_fit_for_disk(page)
        return page.html.encode(errors="replace")


def _path_for(record: StoredRecord) -> str:
    url, _, route = record.url.partition("#")
    *folders, name = segments(url)
    is_page = record.kind == "page"
    stem, suffix = posixpath.splitext(name or "index")
    # In a style sheet's address, a query is mostly a version. Two of them get two names anyway.
    more = [url.partition("?")[2] * is_page, route.strip("!/")]
    stem = "_".join([stem, *map(unquote, filter(None, more))])
    suffixes = _SUFFIXES.get("page" if is_page else record.content_type or "", (suffix.lower(),))
    name = stem + suffix + suffixes[0] * (suffix.lower() not in suffixes)
    return "/".join(map(safe_name, [*folders, name]))


def _make_fit_for_disk(page: Document) -> None:
    """Takes out what keeps a page from working as a local file.

    A file has no origin and no headers, and a rewritten style sheet has another checksum.
    """
    unfit = "meta[http-equiv=content-type i], meta[http-equiv=content-security-policy i]"
    for element in page.select(f"base, meta[charset], {unfit}"):
        element.extract()
    for element in page.select("[integrity], [crossorigin]"):
        for name in ("integrity", "crossorigin"):
            element.attrs.pop(name, None)
    if head := page.select_one("head"):
        head.insert(0, Element("meta", {"charset": "utf-8"}))
