"""Records, search and exports. They need only the store, and work while a crawl runs."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, TextIO

from crawler.api.seeding import read_seed
from crawler.api.session import Session
from crawler.errors import CrawlerError
from crawler.extras import missing_extra
from crawler.items import KINDS
from crawler.store import catchup, markdown, tree
from crawler.store import export as formats
from crawler.store import search as searching
from crawler.store.columns import Columns
from crawler.store.filters import Filter
from crawler.store.records import Store

FORMATS = ("jsonl", "csv", "parquet", "markdown", "links", "broken", "tree", "mirror")
_WITH_COLUMNS, _OF_FOLDERS = FORMATS[:3], ("markdown", "tree", "mirror")


def chosen(
    kind: str | Sequence[str] | None, changed: bool, match: str, host: str, seed: str
) -> Filter:
    try:
        pattern = re.compile(match) if match else None
    except re.error as error:
        raise CrawlerError(f"bad regular expression {match!r}: {error}") from None
    kinds = [kind] if isinstance(kind, str) else list(kind or ())
    return Filter(kinds, changed, host, seed=read_seed(seed, {}) if seed else None, match=pattern)


def records(session: Session, only: Filter) -> Iterator[dict[str, Any]]:
    """Mistakes are raised at the call, and not at the first record."""
    with _open(session) as store:
        _check_kinds(store, only.kinds)
        _catch_up(session, store, catchup.MARKED, "Marking duplicates")

    def stream() -> Iterator[dict[str, Any]]:
        with session.store() as store:
            yield from store.select(only)

    return stream()


def search(
    session: Session, query: str, host: str, kind: str, type_: str, limit: int, offset: int
) -> searching.Hits:
    if kind not in ("", "page", "file"):
        raise CrawlerError(f"only pages and files can be searched, not kind {kind!r}")
    if not isinstance(limit, int) or limit < 1:
        raise CrawlerError(f"limit must be a whole number above 0, not {limit!r}")
    if not isinstance(offset, int) or offset < 0:
        raise CrawlerError(f"offset must be a whole number, 0 or more, not {offset!r}")
    with _open(session) as store:
        _catch_up(session, store, catchup.SEARCHABLE, "Indexing")
        hits = searching.search(store, query, host, kind, type_, limit, offset)
        hits[:] = (
            {name: hit[name] for name in ("readable_url", "page")}
            | record
            | {"snippet": hit["snippet"], "highlights": list(map(list, hit["highlights"]))}
            for hit in list(hits)
            if (record := store.find("id", hit["id"]))
        )
        return hits


def export(
    session: Session,
    output: str | PathLike[str] | TextIO,
    name: str | None,
    only: Filter,
    columns: str | Sequence[str],
) -> int:
    path = Path(output) if isinstance(output, str | PathLike) else None
    suffix = path.suffix.lower()[1:] if path else ""
    name = name or (suffix if suffix in _WITH_COLUMNS else "jsonl")
    names = [each.strip() for each in columns.split(",")] if isinstance(columns, str) else columns
    names = list(filter(None, names))
    if name not in FORMATS:
        raise CrawlerError(f"unknown format {name!r}: choose from {', '.join(FORMATS)}")
    if name in (*_OF_FOLDERS, "parquet") and not path:
        raise CrawlerError(
            f"--format {name} needs -o {'FOLDER' if name in _OF_FOLDERS else 'FILE'}"
        )
    if names and name not in _WITH_COLUMNS:
        raise CrawlerError(f"--columns is for {', '.join(_WITH_COLUMNS)}, and not for {name}")
    with _open(session) as store:
        _check_kinds(store, only.kinds)
        if path and name in _OF_FOLDERS:
            return _write_folder(session, store, only, name, path)
        has_columns = names or name in ("csv", "parquet")
        table = Columns(store.extras(only) if has_columns else [], names)
        write_parquet = _parquet_writer() if name == "parquet" else None
        if name in _WITH_COLUMNS and "duplicate_of" in table.types:
            _catch_up(session, store, catchup.MARKED, "Marking duplicates")
        selected = store.select(only)
        if path and write_parquet:
            return write_parquet(selected, table, path)
        writers: dict[str, Callable[[Any], int]] = {
            "jsonl": partial(formats.write_jsonl, map(table.of, selected) if names else selected),
            "csv": partial(formats.write_csv, selected, columns=table),
            "links": partial(formats.write_links, selected),
            "broken": partial(formats.write_broken, store, selected),
        }
        with path.open("w", encoding="utf-8", newline="") if path else nullcontext(output) as out:
            return writers[name](out)


def _write_folder(session: Session, store: Store, only: Filter, name: str, path: Path) -> int:
    if name == "tree":
        return tree.write_tree(store.select(only), store.files, path)
    if name == "mirror":
        return _write_mirror(session, store, only, path)
    count, plain = markdown.write_markdown(store.select(only), path)
    if plain:
        session.say(
            "warning",
            f"{plain:,} of them have plain text only, since they were read without --markdown. "
            "`crawler reread --markdown` adds it, or says how to.",
        )
    return count


def _write_mirror(session: Session, store: Store, only: Filter, path: Path) -> int:
    from crawler.api.mirror import Mirror

    written = Mirror(store, only).write(path)
    if written.without_html:
        lacking = f"{written.without_html:,} pages are left out"
        session.say("warning", f"{lacking}: they say noindex, or were stored without --keep-html.")
    if written.in_the_way:
        session.say(
            "warning",
            f"{written.in_the_way:,} names were taken, and links still lead to the older files: "
            "export to an empty folder.",
        )
    return written.files


def _parquet_writer() -> Callable[[formats.Records, Columns, Path], int]:
    try:
        from crawler.store import parquet
    except ImportError:
        raise missing_extra("Parquet", "parquet") from None
    return parquet.write


@contextmanager
def _open(session: Session) -> Iterator[Store]:
    with session.store() as store:
        if hint := store.why_empty():
            session.say("warning", hint)
        yield store


def _check_kinds(store: Store, kinds: Sequence[str]) -> None:
    if set(kinds) - set(KINDS):
        known = sorted({*KINDS, *store.counts()})
        if unknown := [each for each in kinds if each not in known]:
            raise CrawlerError(f"unknown kind {unknown[0]!r}: choose from {', '.join(known)}")


def _catch_up(session: Session, store: Store, goal: catchup.Goal, title: str) -> None:
    total, done = catchup.backlog(store, goal), 0
    try:
        for steps in catchup.catch_up(store, goal):
            done += steps
            session.say("progress", f"{title}: {min(done / max(total, 1), 1):.0%}")
    except CrawlerError as error:
        # As under a role that may only read. If the store is away, the next query says so.
        session.say("warning", f"{title} is left undone for the newest records: {error}")
