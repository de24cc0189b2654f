"""The export formats. A new one is a function of an `Export`, and a line in FORMATS."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Literal, NamedTuple, TextIO

from crawler.errors import CrawlerError
from crawler.export.columns import Columns
from crawler.store.filters import Filter
from crawler.store.records import Store
from crawler.utils.extras import missing_extra


@dataclass(frozen=True)
class Export:
    """What a format's function is given. It returns how many lines, rows or files it wrote."""

    store: Store
    only: Filter
    output: Path | TextIO
    chosen_columns: list[str]
    warn: Callable[[str], None]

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
        return self.store.select(self.only)

    def columns(self) -> Columns:
        """The chosen columns, or else all. It reads every record once to find them."""
        return Columns(self.store.extras(self.only), self.chosen_columns)


class Format(NamedTuple):
    """An export format and its traits."""

    function: str  # Its import path, so that a format costs nothing until it is used.
    writes: Literal["text", "file", "folder"] = "text"  # Only text can go to standard output.
    has_columns: bool = False  # It takes `--columns`, and `-o FILE.NAME` chooses it.
    extra: str = ""  # The optional dependencies that it needs.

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
    "links": Format("crawler.export.links:export_links"),
    "broken": Format("crawler.export.links:export_broken"),
    "tree": Format("crawler.export.tree:export", "folder"),
    "mirror": Format("crawler.export.mirror:export", "folder"),
}


def choose_format(name: str | None, output: Path | TextIO, has_columns: bool) -> Format:
    """Returns the named format, or the one for the output's suffix. Raises if it does not fit."""
    tables = [name for name, each in FORMATS.items() if each.has_columns]
    suffix = output.suffix.lower()[1:] if isinstance(output, Path) else ""
    name = name or (suffix if suffix in tables else "jsonl")
    if not (chosen := FORMATS.get(name)):
        raise CrawlerError(f"unknown format {name!r}: choose from {', '.join(FORMATS)}")
    if chosen.writes != "text" and not isinstance(output, Path):
        raise CrawlerError(f"--format {name} needs -o {chosen.writes.upper()}")
    if has_columns and not chosen.has_columns:
        raise CrawlerError(f"--columns is for {', '.join(tables)}, and not for {name}")
    return chosen
