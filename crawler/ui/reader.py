"""What the page can ask about the stored records. It needs no Redis, and changes nothing."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Self

from crawler import urls
from crawler.api import reading
from crawler.api.context import Context
from crawler.api.runner.indexer import Indexer
from crawler.api.seeding import read_seed
from crawler.errors import CrawlerError, Outage, SetupError
from crawler.items import ABOUT, DIRECTORY, OUT_OF_SIGHT, UNSTORED
from crawler.store.browse import Browser
from crawler.store.changes import ChangeLog, Cursor, Selection
from crawler.store.diffs import abridged, for_readers
from crawler.store.filters import Filter
from crawler.store.folders import find_folder, has_any
from crawler.store.records import Store
from crawler.store.search import catchup
from crawler.store.search.hits import search
from crawler.store.search.loose import other_spellings
from crawler.store.search.query import MAX_CHARACTERS, parse_query
from crawler.store.search.snippets import Sought, highlights, telling
from crawler.store.sight import Sight
from crawler.ui.document import Document
from crawler.ui.guards import Denied

PER_PAGE = 30
_TEXT_SHOWN = 100_000
_BEFORE_THE_MATCH = 3000
_MARKED = 100_000
_LINKS_SHOWN = 300
# The most lines, and the most characters of each.
_OF_A_DIFF = 8, 400
_OF_A_WHOLE_DIFF = 2000, 20_000
_OF_HITS = ("total", "has_uncounted", "complete", "read_as", "empty_folder")
# The words of other errors may name a path or a setting of this machine.
_ERRORS_FOR_READERS = ("http_status", "ftp_status", "denied", "not_found", "encrypted", "not_read")
_FOR_READERS = {
    *("kind", "url", "title", "name", "content", "links", "content_type", "size", "modified"),
    *("fetched_at", "first_seen", "changed_at", "location", "fields", "rows", *ABOUT),
    *("error_code", "is_outdated"),
}
_NOT_SENT = ("content", "hrefs", "markdown", "page_starts", "places", "outline")
Query = Mapping[str, str]
Data = dict[str, Any]


class NotFound(CrawlerError):
    """The page has asked for a record or for bytes that the store does not have."""


class ReaderView:
    """The page under `--read-only`. It shows no disk path, seed option or former text.

    `LiveView` adds what an operator needs. Any thread may call either.
    """

    is_read_only: ClassVar[bool] = True

    def __init__(self, context: Context) -> None:
        self._context = context
        self._store = context.store
        self._indexer = Indexer(context, knows_workers=not self.is_read_only)

    def __enter__(self) -> Self:
        with self._store(create=not self.is_read_only):  # A wrong set-up is raised here.
            self._indexer.__enter__()
        return self

    def __exit__(self, *error: object) -> None:
        self._indexer.__exit__()

    def words_for(self, error: Exception) -> str:
        """Returns what the page is told of an error."""
        if self.is_read_only and isinstance(error, Outage | SetupError):
            self._context.say("warning", str(error))
            return "The stored records or files cannot be read just now."
        return str(error)

    def status(self, query: Query) -> Data:
        return {"name": self._context.config.crawl_name, "read_only": True}

    def search(self, query: Query, sight: Sight) -> Data:
        self._indexer.hurry()
        only = reading.searched(
            *(query.get(name, "") for name in ("host", "kind", "type", "under"))
        )
        words = query.get("q", "")
        since = reading.moment(query.get("since", ""))
        with self._store() as store:
            behind = catchup.backlog(store, catchup.SEARCHABLE)
            hits = search(store, words, only, PER_PAGE, offset_in(query), True, since, sight)
        asked = parse_query(words)
        for hit in hits:
            del hit["id"]  # It would count the records that are out of sight.
            for passage in (hit, *hit["passages"]):
                passage["highlights"] = telling(passage["snippet"], passage["highlights"], asked)
        meant = [word for each in hits.read_as.values() for word in each.split(" or ")]
        found = {name: getattr(hits, name) for name in _OF_HITS}
        return found | {
            "hits": hits,
            "per_page": PER_PAGE,
            "indexing": behind > 0,
            "marked": " ".join([*meant, words])[:MAX_CHARACTERS],
            **_gaps_in(sight, hits.note),
        }

    def record(self, query: Query, sight: Sight) -> Data:
        return self._shown(self._find(query, sight))

    def record_view(self, query: Query, sight: Sight) -> Data:
        """Returns one record for the page, with the blocks around `at` and the words of `q`."""
        record = self._find(query, sight)
        content = record.get("content") or ""
        links = record.get("links") or []
        place = min(offset_in(query, "at"), len(content))
        start, end = _part_to_show(content, place, query)
        asked = parse_query(query.get("q", ""))
        sought = Sought(other_spellings(asked) | dict.fromkeys(asked.shown, 1), asked.literals)
        near = max(place - _MARKED // 2, start)
        marked = content[near : min(near + _MARKED, end)]
        spans = telling(marked, highlights(marked, sought), asked)
        with self._store() as store:
            document = Document(record, store.shapes_of(record) if content else ())
        shown_links = links[: None if "all_links" in query else _LINKS_SHOWN]
        page = bisect_right(record.get("page_starts") or [], place)
        view = {
            "address": urls.windows_path(record["url"])
            or urls.readable(record["url"], record.get("encoding", "utf-8")),
            "has_bytes": bool(record.get("path")),
            "blocks": document.blocks(start, end),
            "styles": document.styles(start, end),
            "contents": document.contents(),
            "is_plain": document.is_plain,
            "highlights": [(a + near, b + near) for a, b in spans],
            "page": page if page and spans and "at" in query else None,
            "start": start,
            "end": end,
            "length": len(content),
            "more_links": len(links) - len(shown_links),
        }
        fields = {n: v for n, v in self._shown(record).items() if n not in _NOT_SENT}
        return fields | {"links": shown_links, "view": view}

    def tree(self, query: Query, sight: Sight) -> Data:
        with self._store() as store:
            browser = Browser(store, with_gone=not self.is_read_only, sight=sight)
            found = browser.page(query.get("url", ""), offset_in(query), query.get("match", ""))
        for entry in (*found["entries"], found["itself"]):
            entry["error"] = self._error_of(entry)
        return found | _gaps_in(sight)

    def latest_changes(self, query: Query, sight: Sight) -> Data:
        """Returns the changes before a cursor, the newest first, or one of them `whole`."""
        only = Selection(
            since=reading.moment(query.get("since", "")) or 0,
            until=reading.moment(query.get("until", "")),
            is_for_readers=self.is_read_only,
            sight=sight,
        )
        is_whole = "whole" in query
        with self._store() as store:
            only = only._replace(
                records=_site_or_folder(store, query.get("under", "").strip(), sight)
            )
            log = ChangeLog(store)
            cursor = log.unsealed(query.get("whole" if is_whole else "before", ""))
            before = Cursor.parse(cursor).number + is_whole if cursor else log.span()[1] + 1
            changes = log.latest(before, only, 1 if is_whole else PER_PAGE + 1)
            found = [
                self._brief(change, is_whole) | {"cursor": log.sealed(change["cursor"])}
                for change in changes
                if not is_whole or change["cursor"] == cursor
            ]
        older = found[PER_PAGE - 1]["cursor"] if found[PER_PAGE:] else None
        return {"changes": found[:PER_PAGE], "older": older} | _gaps_in(sight)

    def download(self, query: Query, sight: Sight) -> tuple[Data, Iterator[bytes]]:
        if not (record := self._find(query, sight)).get("path"):
            raise NotFound("This record has no bytes.")
        with self._store() as store:
            return record, store.files.read(record["sha256"])

    def _find(self, query: Query, sight: Sight) -> Data:
        """Finds a record by its key or its URL, which stay the same when a crawl is run anew."""
        with self._store() as store:
            if "url" in query:
                url = read_seed(query["url"], {}).url
                routed = urls.with_route(url, query["url"])
                record = store.find_url(routed, sight) or store.find_url(url, sight)
            else:
                is_a_key = re.fullmatch(r"(?:[\da-f]{2})+", key := query.get("key", ""))
                record = store.with_key(bytes.fromhex(key), sight) if is_a_key else None
        hidden = (DIRECTORY, UNSTORED) if self.is_read_only else (UNSTORED,)
        if (
            record
            and record["kind"] not in hidden
            and not (self.is_read_only and record.get("change") in OUT_OF_SIGHT)
        ):
            return record
        reason = f"{self._why_not(query)} {sight.note}".strip()
        raise Denied(404, reason, code="not_found", **sight.gaps)

    def _why_not(self, query: Query) -> str:
        return (
            "No record has this address. It may be cut short, or the record may have been removed."
        )

    def _shown(self, record: Data) -> Data:
        if not self.is_read_only:
            return record
        shown = {name: value for name, value in record.items() if name in _FOR_READERS}
        stale = "this text may be out of date."
        return shown | {
            "error": self._error_of(record),
            "last_error": stale if record.get("last_error") else None,
        }

    def _error_of(self, row: Data) -> str | None:
        if row.get("error") and self.is_read_only and row["error_code"] not in _ERRORS_FOR_READERS:
            return f"It could not be read whole ({row['error_code']})."
        return row.get("error")

    def _brief(self, change: Data, is_whole: bool) -> Data:
        brief = {name: change.get(name) for name in ("url", "kind", "change", "changed_at")}
        brief["title"] = change.get("title") or change.get("name")
        encoding = change.get("encoding", "utf-8")
        brief["address"] = urls.windows_path(change["url"]) or urls.readable(
            change["url"], encoding
        )
        limits = _OF_A_WHOLE_DIFF if is_whole else _OF_A_DIFF
        if self.is_read_only:
            return brief | for_readers(change, *limits)
        return brief | abridged(change.get("diff", {}), *limits)


def _gaps_in(sight: Sight, note: str = "") -> Data:
    return sight.gaps | {"note": f"{note} {sight.note}".strip()}


def _site_or_folder(store: Store, typed: str, sight: Sight) -> Filter | None:
    if not typed:
        return None
    if "/" not in typed and has_any(store, host := Filter(host=typed), sight):
        return host
    under = reading.searched("", "", "", typed).under
    return Filter(under=find_folder(store, under, sight) or under)


def _part_to_show(content: str, place: int, query: Query) -> tuple[int, int]:
    start = 0
    if "start" in query:
        start = min(offset_in(query, "start"), len(content))
    elif place > _TEXT_SHOWN - _BEFORE_THE_MATCH:
        start = place - _BEFORE_THE_MATCH
    end = max(offset_in(query, "end") or start + _TEXT_SHOWN, start)
    # Both move to the edge of their line, unless that is far.
    line_start = content.rfind("\n", max(start - _BEFORE_THE_MATCH, 0), start) + 1
    line_end = content.find("\n", end, end + _BEFORE_THE_MATCH)
    return line_start or start, line_end if line_end >= 0 else min(end, len(content))


def offset_in(query: Query, name: str = "offset") -> int:
    number = query.get(name, "")
    return int(number) if number.isascii() and number.isdecimal() and len(number) < 16 else 0
