"""The export formats. A new one is a function of an `Export`, and a line in FORMATS."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Literal, NamedTuple, TextIO

from crawler.errors import CrawlerError
from crawler.export.columns import Columns
from crawler.export.folder import Folder, SyncedFolder
from crawler.store.changes import ChangeLog
from crawler.store.filters import Filter
from crawler.store.records import Store
from crawler.store.seeds import StoredSeeds
from crawler.utils.extras import missing_extra

_SMALLEST_CHUNK = 50
_SEEDS_AS_SIGNS = 200


@dataclass(frozen=True)
class Export:
    """What a format's function is given. It returns how many lines, rows or files it wrote."""

    store: Store
    only: Filter
    output: Path | TextIO
    chosen_columns: list[str]
    warn: Callable[[str], None]
    by_rows: bool = False  # Each of a page's `rows` stands for a record, with its `fields`.
    sync: bool = False
    chunk_size: int | None = None

    def open_folder(self, format_name: str) -> Folder:
        """Opens the folder that an export writes to.

        With `sync`, it is kept in step with this format and these filters, apart from others.
        """
        if not self.sync:
            return Folder(self.path)
        if not ChangeLog(self.store).span()[1] and (problem := self.store.why_empty()):
            raise CrawlerError(problem)  # A wrong --dir must not empty the folder.
        only = self.only._replace(match=None, current=False)
        what = (
            format_name,
            self.store.crawl,
            *map(str, only),
            self.only.match and self.only.match.pattern,
        )
        seeds = StoredSeeds(self.store)
        # A crawl keeps its store if it loses its seeds, and its seeds if it is copied or moved.
        signs = {self.store.db.label, *(seed.id for seed in seeds.after("", _SEEDS_AS_SIGNS))}
        folder = SyncedFolder(self.path, repr(what), signs, self.warn)
        if only.seed_ids and not (folder.is_known or seeds.get(only.seed_ids)):
            raise CrawlerError("the store has no such seed: `crawler seeds` lists them")
        return folder

    @property
    def path(self) -> Path:
        """The output of a format that writes a file or a folder."""
        assert isinstance(self.output, Path)
        return self.output

    def open_text(self) -> AbstractContextManager[TextIO]:
        if isinstance(self.output, Path):
            return self.output.open("w", encoding="utf-8", newline="")
        return nullcontext(self.output)

    def records(self) -> Iterator[dict[str, Any]]:
        records = self.store.select(self.only)
        return _rows_of(records) if self.by_rows else records

    def columns(self) -> Columns:
        """Returns the chosen columns, or else all. It reads every record once to find them."""
        if not self.by_rows:
            return Columns(self.store.extras(self.only), self.chosen_columns)
        if not (picked := Columns(_rows_of(self.store.extras(self.only))).picked):
            raise CrawlerError("no page has rows: crawl or `crawler reread` with --rows SELECTOR")
        names = (name if name == "fields.url" else name.removeprefix("fields.") for name in picked)
        chosen = self.chosen_columns or ["url", *names]
        return Columns(_rows_of(self.store.extras(self.only)), chosen)


def _rows_of(records: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    for record in records:
        if isinstance(rows := record.pop("rows", None), list):
            for row in (row for row in rows if isinstance(row, dict)):
                # A row's `title` is meant, and not its page's.
                of_page = {n: v for n, v in record.items() if n not in row or n == "url"}
                yield of_page | {"fields": row}


class Format(NamedTuple):
    """An export format and its traits."""

    function: str  # Its import path, so that a format costs nothing until it is used.
    writes: Literal["text", "file", "folder"] = "text"  # Only text can go to standard output.
    has_columns: bool = False  # It takes `--columns`, and `-o FILE.NAME` chooses it.
    extra: str = ""  # The optional dependencies that it needs.

    def check(self, only: Filter, sync: bool, chunk_size: int | None) -> None:
        if sync and self.writes != "folder":
            folders = (name for name, each in FORMATS.items() if each.writes == "folder")
            raise CrawlerError(
                f"--sync needs a --format that writes a folder: {', '.join(folders)}"
            )
        if sync and only.changed:
            raise CrawlerError("--sync finds what has changed by itself: leave --changed out")
        if chunk_size is not None and self is not FORMATS["chunks"]:
            raise CrawlerError("--chunk-size needs --format chunks")
        if chunk_size is not None and not (
            isinstance(chunk_size, int) and chunk_size >= _SMALLEST_CHUNK
        ):
            raise CrawlerError(f"--chunk-size is a number of characters, {_SMALLEST_CHUNK} or more")

    def load(self) -> Callable[[Export], int]:
        try:
            return resolve_name(self.function)  # type: ignore[no-any-return]
        except ImportError:
            if not self.extra:
                raise
            raise missing_extra(self.extra.title(), self.extra) from None


FORMATS = {
    "jsonl": Format("crawler.export.jsonl:export", has_columns=True),
    "csv": Format("crawler.export.csv:export", has_columns=True),
    "parquet": Format("crawler.export.parquet:export", "file", has_columns=True, extra="parquet"),
    "markdown": Format("crawler.export.markdown:export", "folder"),
    "chunks": Format("crawler.export.chunks:export"),
    "links": Format("crawler.export.links:export_links"),
    "broken": Format("crawler.export.links:export_broken"),
    "tree": Format("crawler.export.tree:export", "folder"),
    "mirror": Format("crawler.export.mirror:export", "folder"),
}


def choose_format(name: str | None, output: Path | TextIO, table_flag: str) -> Format:
    """Returns the named format, or the one for the output's suffix. Raises if it does not fit."""
    tables = [name for name, each in FORMATS.items() if each.has_columns]
    suffix = output.suffix.lower()[1:] if isinstance(output, Path) else ""
    name = name or (suffix if suffix in tables else "jsonl")
    if not (chosen := FORMATS.get(name)):
        raise CrawlerError(f"unknown format {name!r}: choose from {', '.join(FORMATS)}")
    if chosen.writes != "text" and not isinstance(output, Path):
        raise CrawlerError(f"--format {name} needs -o {chosen.writes.upper()}")
    if table_flag and not chosen.has_columns:
        raise CrawlerError(f"{table_flag} is for {', '.join(tables)}, and not for {name}")
    return chosen
