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

from crawler.api.context import Context
from crawler.api.reading import seed_ids
from crawler.api.status import store_status
from crawler.entries import Requisite
from crawler.errors import CrawlerError
from crawler.extract.documents.ocr import check_tesseract
from crawler.extract.parsers import Caps, Job, Parsers, Reading
from crawler.seeds.options import Options
from crawler.seeds.read_options import ReadOptions
from crawler.store.files import Files
from crawler.store.filters import Filter
from crawler.store.records import Store
from crawler.store.stored import StoredRecord
from crawler.sync.seeds import change_options

_Task = tuple[StoredRecord, ReadOptions]


def reread(context: Context, seed_url: str | None, changes: Mapping[str, Any]) -> dict[str, Any]:
    """Reads stored pages and files again.

    Each record notes how it was read, so a second call takes up only what the first left.
    """
    if unknown := changes.keys() - ReadOptions._fields:
        raise CrawlerError(f"reread takes {', '.join(ReadOptions._fields)}; not {min(unknown)}")
    # An empty value takes an option away.
    changes = {name: value or Options.model_fields[name].default for name, value in changes.items()}
    if languages := Options.checked(changes).ocr:
        check_tesseract(languages)
    only = Filter(kinds=("page", "file"), seed_ids=seed_ids(context, seed_url or ""))
    counts = Counter(
        dict.fromkeys(("read", "up_to_date", "without_html", "needs_spider", "failed"), 0)
    )
    with context.store() as store:
        options_of = _OptionsBySeed(context, store, changes)
        total = sum(1 for _ in _tasks(store, only, options_of, counts))
        if not (total or any(counts.values())):
            what = f"the seed {seed_url}" if seed_url else "this crawl"
            raise CrawlerError(store.why_empty() or f"no page or file is stored for {what}")
        for record, options, reading in _read_all(context, store, _tasks(store, only, options_of)):
            if isinstance(reading, CrawlerError):
                counts["failed"] += 1
                context.say("warning", f"{record.url} stays as it was: {reading}")
            else:
                store.replace_reading(record, reading, options)
                counts["read"] += 1
            done = counts["read"] + counts["failed"]
            context.say("progress", f"Reading again: {done:,} of {total:,}", done=done, total=total)
    return dict(counts) | dict(store_status(context))


class _OptionsBySeed:
    """Saves the changes in each seed that it is asked about, so that later fetches agree."""

    def __init__(self, context: Context, store: Store, changes: Mapping[str, Any]) -> None:
        frontier = context.paired_frontier(create=True, to_change=True, binds=True)
        self.has_had_a_spider = "spider" in frontier.meta
        self._context = context
        self._store = store
        self._changes = changes
        self.get = lru_cache(10_000)(self._get)

    def _get(self, seed_id: str) -> ReadOptions:
        options = change_options(self._store, seed_id, self._changes, _check_ocr)
        self._context.publish()
        return options.read_options


def _check_ocr(options: Options) -> None:
    if options.ocr:
        check_tesseract(options.ocr)


def _tasks(
    store: Store, only: Filter, options_of: _OptionsBySeed, skipped: Counter[str] | None = None
) -> Iterator[_Task]:
    skipped = Counter() if skipped is None else skipped
    for record in store.stored(only):
        if record.kind == "file" and record.purpose == Requisite.name:
            continue
        options = options_of.get(record.seed_id)
        if record.reading == options.fingerprint(record.kind) and not record.has_passed_a_cap:
            skipped["up_to_date"] += 1
        elif record.findings.has_met_own_code or (
            options_of.has_had_a_spider and _is_older(record)
        ):
            skipped["needs_spider"] += 1  # Its hook may have taken something out of the text.
        elif record.has_bytes:
            yield record, options
        elif record.kind == "page":
            skipped["without_html"] += 1


def _is_older(record: StoredRecord) -> bool:
    """Whether it is a page that was stored before records noted who has seen their text."""
    return record.kind == "page" and record.findings.buttons is None


def _read_all(
    context: Context, store: Store, tasks: Iterator[_Task]
) -> Iterator[tuple[StoredRecord, ReadOptions, Reading | CrawlerError]]:
    """Reads on all cores, and yields the readings in the order in which they end."""
    cores = os.cpu_count() or 1
    running = dict[Future[Reading | CrawlerError], _Task]()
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


def _read(
    parsers: Parsers, files: Files, record: StoredRecord, options: ReadOptions
) -> Reading | CrawlerError:
    is_page = record.kind == "page"
    path = files.path(record.sha256)
    declared = record.declared_type or record.content_type or ""
    with tempfile.NamedTemporaryFile(prefix="crawler-") as copy:
        if not Path(path).exists():  # As in a bucket.
            try:
                copy.writelines(files.read(record.sha256))
            except CrawlerError as error:
                return error
            copy.flush()
            path = copy.name
        job = Job(path, record.title or "", declared, options, record.url if is_page else "")
        [reading] = parsers.read([job])
    has_died = reading["content"] is None and reading.get("error_code") == "parse_limit"
    return CrawlerError(reading["error"]) if has_died else reading
