"""`reread`: stored pages and files, read again with other options. Nothing is fetched."""

import os
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing
from functools import lru_cache
from pathlib import Path
from typing import Any

from crawler.api import control
from crawler.api.context import Context
from crawler.api.reading import seed_ids
from crawler.entries import Entry
from crawler.errors import CrawlerError
from crawler.extract.documents.ocr import check_tesseract
from crawler.extract.parsers import Caps, Job, Parsers, Reading
from crawler.frontier.seeds import SeedRegistry
from crawler.seeds.options import Options
from crawler.seeds.read_options import ReadOptions
from crawler.seeds.seed import Seed
from crawler.store.database import Row
from crawler.store.files import Files
from crawler.store.filters import IS_REQUISITE, Filter
from crawler.store.records import PASSED_A_CAP, Store
from crawler.store.seeds import StoredSeeds

_COLUMNS = "id, kind, url, title, sha256, has_bytes, entry, reading, declared_type, content_type"
_Task = tuple[Row, ReadOptions]


def reread(context: Context, seed_url: str | None, changes: Mapping[str, Any]) -> dict[str, Any]:
    """Each record notes how it was read, so a second call takes up only what the first left."""
    if unknown := changes.keys() - ReadOptions._fields:
        raise CrawlerError(f"reread takes {', '.join(ReadOptions._fields)}; not {min(unknown)}")
    # An empty value takes an option away.
    changes = {name: value or Options.model_fields[name].default for name, value in changes.items()}
    if languages := Options.checked(changes).ocr:
        check_tesseract(languages)
    only = Filter(kinds=("page", "file"), seed_ids=seed_ids(context, seed_url or ""))
    counts = Counter(dict.fromkeys(("read", "up_to_date", "without_html", "failed"), 0))
    with context.store() as store:
        options_of = _OptionsBySeed(context, store, changes)
        total = sum(1 for _ in _tasks(store, only, options_of, counts))
        if not (total or any(counts.values())):
            what = f"the seed {seed_url}" if seed_url else "this crawl"
            raise CrawlerError(store.why_empty() or f"no page or file is stored for {what}")
        for row, options, reading in _read_all(context, store, _tasks(store, only, options_of)):
            if isinstance(reading, CrawlerError):
                counts["failed"] += 1
                context.say("warning", f"{row['url']} stays as it was: {reading}")
            else:
                store.replace_reading(row, reading, options)
                counts["read"] += 1
            done = counts["read"] + counts["failed"]
            context.say("progress", f"Reading again: {done:,} of {total:,}", done=done, total=total)
    return dict(counts) | control.store_status(context)


class _OptionsBySeed:
    """Saves the changes in each seed that it is asked about, so that later fetches agree."""

    def __init__(self, context: Context, store: Store, changes: Mapping[str, Any]) -> None:
        self._registry = SeedRegistry(context.paired_frontier(create=True))
        self._stored, self._changes = StoredSeeds(store), changes
        self.get = lru_cache(10_000)(self._get)

    def _get(self, seed_id: str) -> ReadOptions:
        [seed] = self._registry.get([seed_id])
        if not seed:
            return Options.checked(self._changes).read_options
        changed = Seed.checked(seed.model_dump(exclude_defaults=True) | dict(self._changes))
        if changed.ocr:
            check_tesseract(changed.ocr)
        if changed.read_options != seed.read_options:
            self._registry.save([changed])
            self._stored.save([changed])
        return changed.read_options


def _tasks(
    store: Store, only: Filter, options_of: _OptionsBySeed, skipped: Counter[str] | None = None
) -> Iterator[_Task]:
    skipped = Counter() if skipped is None else skipped
    where = only.condition(store)
    for row in store.rows(
        f"{_COLUMNS}, {PASSED_A_CAP} AS is_cut",
        f"{where.sql} AND NOT {IS_REQUISITE}",
        *where.values,
    ):
        options = options_of.get(Entry.decode(row["entry"]).seed_id if row["entry"] else "")
        is_as_asked = row["reading"] == options.mark(row["kind"]) and not row["is_cut"]
        if is_as_asked or _has_lost_its_charset(row):
            skipped["up_to_date"] += 1
        elif row["has_bytes"]:
            yield row, options
        else:
            skipped["without_html"] += row["kind"] == "page"


def _has_lost_its_charset(row: Row) -> bool:
    """Store schema 1 kept no Content-Type header, so the text that it has is the better one."""
    is_text = (row["content_type"] or "").startswith("text/") and row["url"].startswith("http")
    return row["kind"] == "file" and is_text and row["reading"] is None


def _read_all(
    context: Context, store: Store, tasks: Iterator[_Task]
) -> Iterator[tuple[Row, ReadOptions, Reading | CrawlerError]]:
    """On all cores, in the order in which they end."""
    cores, running = os.cpu_count() or 1, dict[Future[Reading | CrawlerError], _Task]()
    with (
        ThreadPoolExecutor(cores) as pool,
        closing(Parsers(Caps.of(context.config), cores)) as parsers,
    ):
        try:
            while True:
                while len(running) < 4 * cores and (task := next(tasks, None)):
                    running[pool.submit(_read, parsers, store.files, *task)] = task
                if not running:
                    return
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    yield *running.pop(future), future.result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            parsers.kill()


def _read(parsers: Parsers, files: Files, row: Row, options: ReadOptions) -> Reading | CrawlerError:
    is_page, path = row["kind"] == "page", files.path(row["sha256"])
    declared = row["declared_type"] or row["content_type"] or ""
    with tempfile.NamedTemporaryFile(prefix="crawler-") as copy:
        if not Path(path).exists():  # As in a bucket.
            try:
                copy.writelines(files.read(row["sha256"]))
            except CrawlerError as error:
                return error
            copy.flush()
            path = copy.name
        job = Job(path, row["title"] or "", declared, options, row["url"] if is_page else "")
        [reading] = parsers.read([job])
    has_died = reading["content"] is None and reading.get("error_code") == "parse_limit"
    return CrawlerError(reading["error"]) if has_died else reading
