"""`copy`: a crawl's records, history, seeds and files, into another store."""

import secrets
from contextlib import closing, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from crawler import urls
from crawler.api.context import Context
from crawler.errors import CrawlerError
from crawler.store import copying
from crawler.store.records import Store

_MISSING_SHOWN = 5


def copy(context: Context, to_store: str, to_files: str | None) -> dict[str, Any]:
    """Without `to_files`, the bytes stay where they are, and both stores use them."""
    if not to_store:
        raise CrawlerError("give the store to copy to, such as postgresql://user@host/database")
    places = {"store_url": to_store, "files_store": to_files or context.config.files_location}
    with (
        context.store() as source,
        closing(Store(context.config.model_copy(update=places))) as target,
    ):
        if problem := source.why_empty():
            raise CrawlerError(problem)
        if _is_same(source, target):
            raise CrawlerError(f"{target.db.label} is this crawl's own store")
        copying.check_target(source, target.open())
        _look_at_redis(context)
        records = files = missing = 0
        # The bytes go first, so that no copied record lacks them.
        for error in copying.copy_bytes(source, target.files) if to_files else ():
            files, missing = files + (not error), missing + bool(error)
            if error and missing <= _MISSING_SHOWN:
                context.say("warning", str(error))
            context.say("progress", f"Copying files: {files:,}")
        for count in copying.copy_rows(source, target):
            context.say("progress", f"Copying records: {(records := records + count):,}")
        counts = {
            "records": sum(target.counts().values()),
            "files": files,
            "missing_files": missing,
        }
        has_password = urlsplit(to_store).password or "password=" in to_store.lower()
        shown = urls.redact(to_store) if has_password else to_store
        return counts | {"to_store": shown, "to_files": target.files.location}


def _is_same(source: Store, target: Store) -> bool:
    """Two URLs may name one database. Then a lock that one holds is denied to the other."""
    if source.db.dialect != target.db.dialect:
        return False
    if source.db.dialect == "sqlite":
        return Path(source.db.label).resolve() == Path(target.db.label).resolve()
    name = secrets.token_hex(8)
    with source.db.transaction(name):
        sql = "SELECT pg_try_advisory_xact_lock(hashtext(?)) AS is_free"
        return not target.db.query(sql, f"crawler:{name}")[0]["is_free"]


def _look_at_redis(context: Context) -> None:
    """After an upgrade, the store first needs the seeds from Redis. A copy can do without Redis."""
    with suppress(CrawlerError):
        if context.paired_frontier().pulse().workers:
            context.say(
                "warning",
                "Workers are running, and what they store from now on may not be in the copy. "
                "Before you switch to it, stop them and copy again.",
            )
