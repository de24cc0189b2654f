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
from crawler.store.browse import list_directory
from crawler.store.changes import ChangeLog, Selection
from crawler.store.database import storable
from crawler.store.diffs import abridged, for_readers
from crawler.store.search import catchup
from crawler.store.search.hits import search
from crawler.store.search.loose import other_spellings
from crawler.store.search.query import parse_query
from crawler.store.search.snippets import Sought, highlights

PER_PAGE = 30
_TEXT_SHOWN = 100_000
_BEFORE_THE_MATCH = 3000
_MARKED = 10_000
_LINKS_SHOWN = 300
_LINES_OF_A_DIFF = 8
_LONGEST_LINE = 400
# The words of other errors may name a path or a setting of this machine.
_ERRORS_FOR_READERS = ("http_status", "ftp_status", "denied", "not_found", "encrypted", "not_read")
_FOR_READERS = {
    *("kind", "url", "title", "name", "content", "links", "content_type", "size", "modified"),
    *("fetched_at", "first_seen", "changed_at", "location", "fields", "rows", *ABOUT),
}
_NOT_SENT = ("hrefs", "markdown", "page_starts", "places", "outline")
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

    def search(self, query: Query) -> Data:
        self._indexer.hurry()
        only = reading.searched(
            *(query.get(name, "") for name in ("host", "kind", "type", "under"))
        )
        words = query.get("q", "")
        since = reading.moment(query.get("since", ""))
        with self._store() as store:
            behind = catchup.backlog(store, catchup.SEARCHABLE)
            hits = search(store, words, only, PER_PAGE, offset_in(query), True, since)
        page = {"total": hits.total, "per_page": PER_PAGE, "indexing": behind > 0}
        marked = " ".join([words, *hits.read_as.values()]).replace(" or ", " ")[:1000]
        return page | {"hits": hits, "note": hits.note, "marked": marked}

    def record(self, query: Query) -> Data:
        return self._shown(self._find(query))

    def record_view(self, query: Query) -> Data:
        """Returns one record for the page.

        With `at`, its text holds that place, and the words of `q` are marked around it.
        """
        record = self._find(query)
        content = record.get("content") or ""
        links = record.get("links") or []
        place = offset_in(query, "at")
        start = 0
        end = len(content)
        if "whole" not in query:
            if _TEXT_SHOWN - _MARKED < place < end:
                start = (
                    content.find("\n", place - _BEFORE_THE_MATCH, place) + 1
                    or place - _BEFORE_THE_MATCH
                )
            end = min(start + _TEXT_SHOWN, end)
        asked = parse_query(query.get("q", ""))
        near = max(place - _MARKED // 2, start)
        sought = Sought(other_spellings(asked) | dict.fromkeys(asked.shown, 1), asked.literals)
        spans = highlights(content[near : min(near + _MARKED, end)], sought)
        shown = self._shown(record) | {
            "content": content[start:end],
            "links": links[: None if "whole" in query else _LINKS_SHOWN],
        }
        view = {
            "address": urls.windows_path(record["url"]),
            "has_bytes": bool(record.get("path")),
            "highlights": [(a + near - start, b + near - start) for a, b in spans],
            "place": place - start,
            "page": bisect_right(record.get("page_starts") or [], place) if "at" in query else None,
        }
        cut = {
            "before": start,
            "content": len(content) - end,
            "links": len(links) - len(shown["links"]),
        }
        fields = {n: v for n, v in shown.items() if n not in _NOT_SENT}
        return fields | {"view": view, "cut": cut}

    def tree(self, query: Query) -> Data:
        with self._store() as store:
            url = storable(query.get("url", ""))
            found = list_directory(store, url, offset_in(query), with_gone=not self.is_read_only)
        for entry in (*found["entries"], found["itself"]):
            entry["error"] = self._error_of(entry)
        return found

    def latest_changes(self, query: Query) -> Data:
        """Returns the changes before a cursor, the newest first."""
        with self._store() as store:
            log = ChangeLog(store)
            before = offset_in(query, "before") or log.span()[1] + 1
            only = Selection(is_for_readers=self.is_read_only)
            found = list(map(self._brief, log.latest(before, only, PER_PAGE + 1)))
        older = found[PER_PAGE - 1]["cursor"] if found[PER_PAGE:] else None
        return {"changes": found[:PER_PAGE], "older": older}

    def download(self, query: Query) -> tuple[Data, Iterator[bytes]]:
        if not (record := self._find(query)).get("path"):
            raise NotFound("This record has no bytes.")
        with self._store() as store:
            return record, store.files.read(record["sha256"])

    def _find(self, query: Query) -> Data:
        """Finds a record by its key or its URL, which stay the same when a crawl is run anew."""
        with self._store() as store:
            if "url" in query:
                url = read_seed(query["url"], {}).url
                record = store.find_url(urls.with_route(url, query["url"])) or store.find_url(url)
            else:
                is_a_key = re.fullmatch(r"(?:[\da-f]{2})+", key := query.get("key", ""))
                record = store.with_key(bytes.fromhex(key)) if is_a_key else None
        hidden = (DIRECTORY, UNSTORED) if self.is_read_only else (UNSTORED,)
        if (
            record
            and record["kind"] not in hidden
            and not (self.is_read_only and record.get("change") in OUT_OF_SIGHT)
        ):
            return record
        raise NotFound(self._why_not(query))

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

    def _brief(self, change: Data) -> Data:
        brief = {n: change.get(n) for n in ("url", "kind", "change", "changed_at", "cursor")}
        brief["title"] = change.get("title") or change.get("name")
        if self.is_read_only:
            return brief | for_readers(change, _LINES_OF_A_DIFF, _LONGEST_LINE)
        return brief | abridged(change.get("diff", {}), _LINES_OF_A_DIFF, _LONGEST_LINE)


def offset_in(query: Query, name: str = "offset") -> int:
    number = query.get(name, "")
    return int(number) if number.isascii() and number.isdecimal() and len(number) < 16 else 0
