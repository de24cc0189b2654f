"""`copy`: a crawl into another store, as a backup, to move it, or to join two parts of it."""

from contextlib import closing, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from crawler import urls
from crawler.api.context import Context
from crawler.errors import CrawlerError
from crawler.frontier.crawl import HANDOVER, STORE
from crawler.store import copying, file_marker, merging
from crawler.store.crawls import StoredCrawl
from crawler.store.records import Store

_MISSING_SHOWN = 5


def copy(context: Context, to_store: str, to_files: str | None, merge: bool) -> dict[str, Any]:
    """Copies the crawl to another store.

    Without `to_files`, the bytes stay where they are, and both stores use them.
    """
    if not to_store:
        raise CrawlerError("give the store to copy to, such as postgresql://user@host/database")
    files = to_files or _files_beside(to_store, merge) or context.config.files_location
    config = context.config.model_copy(update={"store_url": to_store, "files_store": files})
    with context.store() as source, closing(Store(config)) as target:
        if not copying.has_crawl(source) and (problem := source.why_empty()):
            raise CrawlerError(problem)
        if copying.is_same_database(source, target):
            raise CrawlerError(f"{target.db.label} is this crawl's own store")
        if merge and copying.has_crawl(target.open()):
            file_marker.check_files(target, has_workers=False)
            counts = _copy_bytes(context, source, target)
            records = _merge(context, source, target)
        else:
            copying.check_target(source, target.open())
            _look_at_redis(context)
            StoredCrawl(source).state()  # Its row must be there before the snapshot.
            with source.db.snapshot():
                counts = _copy_bytes(context, source, target)
                records = _copy_rows(context, source, target)
        has_password = urlsplit(to_store).password or "password=" in to_store.lower()
        shown = urls.redact(to_store) if has_password else to_store
        return (
            {"records": records} | counts | {"to_store": shown, "to_files": target.files.location}
        )


def _files_beside(store_url: str, merge: bool) -> str | None:
    """Returns the files in the folder of another node's crawl, which a merge is to add to."""
    folder = Path(store_url.removeprefix("sqlite:///")).parent / "files"
    return str(folder) if merge and store_url.startswith("sqlite:///") and folder.exists() else None


def _copy_bytes(context: Context, source: Store, target: Store) -> dict[str, int]:
    """Copies the files. They go before the records, so that no copied record lacks them."""
    files = missing = 0
    is_elsewhere = source.files.location != target.files.location
    for error in copying.copy_bytes(source, target.files) if is_elsewhere else ():
        if error:
            missing += 1
            if missing <= _MISSING_SHOWN:
                context.say("warning", str(error))
        else:
            files += 1
        context.say("progress", f"Copying files: {files:,}")
    return {"files": files, "missing_files": missing}


def _copy_rows(context: Context, source: Store, target: Store) -> int:
    rows = 0
    for count in copying.copy_rows(source, target, copying.mark_files(source, target)):
        rows += count
        context.say("progress", f"Copying records: {rows:,}")
    return sum(target.counts().values())


def _merge(context: Context, source: Store, target: Store) -> int:
    records = 0
    for count in merging.merge(source, target):
        records += count
        context.say("progress", f"Merging records: {records:,}")
    return records


def _look_at_redis(context: Context) -> None:
    """Opens Redis if it is there.

    A copy can do without Redis. But after an upgrade, the store first needs its seeds.
    """
    with suppress(CrawlerError):
        if context.frontier().meta.get(STORE) == HANDOVER:
            context.paired_frontier()
        if context.frontier().pulse().workers:
            context.say(
                "warning",
                "Workers are running, so the copy is of this moment. To move the crawl to it, stop "
                "them and copy again.",
            )
