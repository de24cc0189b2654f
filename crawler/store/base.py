"""What every module of the store works on."""

from collections.abc import Iterable, Iterator
from copy import copy
from typing import Any, Self

from crawler.config import Config
from crawler.store import database
from crawler.store.database import Row
from crawler.store.files import open_files

PAGE_ROWS = 100
_BATCH_ROWS = 500
_BATCH_WEIGHT = 4_000_000
# Writers share this lock, and whoever deletes seeds or records has it alone.
DELETING = "deleting"


def by_weight(rows: Iterable[Row]) -> Iterator[list[Row]]:
    """Groups rows so that the texts of a group fit in memory. Each has the `weight` of its own."""
    batch: list[Row] = []
    weight = 0
    for row in rows:
        if batch and (weight + row["weight"] > _BATCH_WEIGHT or len(batch) == _BATCH_ROWS):
            yield batch
            batch = []
            weight = 0
        batch.append(row)
        weight += row["weight"]
    if batch:
        yield batch


class Storage:
    """One crawl's part of a database, and its files. One thread at a time."""

    def __init__(self, config: Config, shares_connection: bool = False) -> None:
        """Connects to nothing yet. In a worker, each thread has one that `shares_connection`."""
        self.crawl = config.crawl_name
        self.crawl_dir = config.crawl_dir
        self.db = database.connect(config.store_location, shares_connection)
        self.files = open_files(config.files_location)

    def of_crawl(self, name: str) -> Self:
        """Returns another crawl of the same store, on the same connection."""
        other = copy(self)
        other.crawl = name
        return other

    def close(self) -> None:
        self.db.close()

    def rows(
        self, columns: str, where: str = "1 = 1", *values: Any, after: int = 0
    ) -> Iterator[Row]:
        """Streams the records that match, a page at a time, with no transaction left open.

        For texts, use `in_batches`.
        """
        # The unary plus keeps the planner on the primary key, or it would sort for every page.
        crawl = "+crawl" if self.db.dialect == "sqlite" else "crawl"
        while page := self.db.query(
            f"SELECT {columns} FROM records WHERE {crawl} = ? AND id > ? AND ({where}) "
            f"ORDER BY id LIMIT {PAGE_ROWS}",
            *(self.crawl, after, *values),
        ):
            yield from page
            after = page[-1]["id"]

    def in_batches(self, columns: str, records: Iterable[Row]) -> Iterator[list[Row]]:
        """Reads large columns of the records whose `id` and `weight` are given, a few at a time."""
        sql = f"SELECT {columns} FROM records WHERE id IN (...) ORDER BY id"
        for batch in by_weight(records):
            yield self.db.query_each(sql, among=(row["id"] for row in batch))

    def rows_of_seed(self, seed_id: str, columns: str, after: int = 0) -> Iterator[Row]:
        """Streams one seed's records as `rows` does."""
        while page := self.db.query(
            f"SELECT {columns} FROM records WHERE crawl = ? AND seed_id = ? AND id > ? "
            f"ORDER BY id LIMIT {PAGE_ROWS}",
            *(self.crawl, seed_id, after),
        ):
            yield from page
            if len(page) < PAGE_ROWS:
                return
            after = page[-1]["id"]
