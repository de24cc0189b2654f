"""Records, search and exports. They need only the store, and work while a crawl runs."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, TextIO

from crawler.api.session import Session
from crawler.errors import CrawlerError
from crawler.items import KINDS
from crawler.store import catchup, tree
from crawler.store import export as formats
from crawler.store import search as searching
from crawler.store.records import Store

FORMATS = ("jsonl", "csv", "links", "broken", "tree")


def records(session: Session, kind: str | Sequence[str], changed: bool) -> Iterator[dict[str, Any]]:
    """Mistakes are raised at the call, and not at the first record."""
    with _open(session) as store:
        kinds = _checked_kinds(store, kind)
        _catch_up(session, store, catchup.MARKED, "Marking duplicates")

    def stream() -> Iterator[dict[str, Any]]:
        with session.store() as store:
            yield from store.records(kinds, changed)

    return stream()


def search(
    session: Session, query: str, host: str, kind: str, type_: str, limit: int
) -> list[dict[str, Any]]:
    if kind not in ("", "page", "file"):
        raise CrawlerError(f"only pages and files can be searched, not kind {kind!r}")
    if not isinstance(limit, int) or limit < 1:
        raise CrawlerError(f"limit must be a whole number above 0, not {limit!r}")
    with _open(session) as store:
        _catch_up(session, store, catchup.SEARCHABLE, "Indexing")
        return [
            record | {"snippet": hit["snippet"], "highlights": list(map(list, hit["highlights"]))}
            for hit in searching.search(store, query, host, kind, type_, limit)
            if (record := store.find("id", hit["id"]))
        ]


def export(
    session: Session,
    output: str | PathLike[str] | TextIO,
    name: str | None,
    kind: str | Sequence[str],
    changed: bool,
) -> int:
    path = Path(output) if isinstance(output, str | PathLike) else None
    name = name or ("csv" if path and path.suffix.lower() == ".csv" else "jsonl")
    if name not in FORMATS:
        raise CrawlerError(f"unknown format {name!r}: choose from {', '.join(FORMATS)}")
    if name == "tree" and not path:
        raise CrawlerError("--format tree needs -o FOLDER")
    with _open(session) as store:
        kinds = _checked_kinds(store, kind)
        if name in ("jsonl", "csv"):
            _catch_up(session, store, catchup.MARKED, "Marking duplicates")
        if path and name == "tree":
            return tree.write_tree(store.records(kinds, changed), store.files, path)
        writers: dict[str, Callable[[formats.Records, Any], int]] = {
            "jsonl": formats.write_jsonl,
            "csv": formats.write_csv,
            "links": formats.write_links,
            "broken": partial(formats.write_broken, store),
        }
        with path.open("w", encoding="utf-8", newline="") if path else nullcontext(output) as out:
            return writers[name](store.records(kinds, changed), out)


@contextmanager
def _open(session: Session) -> Iterator[Store]:
    with session.store() as store:
        if hint := store.why_empty():
            session.say("warning", hint)
        yield store


def _checked_kinds(store: Store, kind: str | Sequence[str] | None) -> list[str]:
    kinds = [kind] if isinstance(kind, str) else list(kind or ())
    if set(kinds) - set(KINDS):
        known = sorted({*KINDS, *store.counts()})
        if unknown := [each for each in kinds if each not in known]:
            raise CrawlerError(f"unknown kind {unknown[0]!r}: choose from {', '.join(known)}")
    return kinds


def _catch_up(session: Session, store: Store, goal: catchup.Goal, title: str) -> None:
    total, done = catchup.backlog(store, goal), 0
    try:
        for steps in catchup.catch_up(store, goal):
            done += steps
            session.say("progress", f"{title}: {min(done / max(total, 1), 1):.0%}")
    except CrawlerError as error:
        # As under a role that may only read. If the store is away, the next query says so.
        session.say("warning", f"{title} is left undone for the newest records: {error}")
