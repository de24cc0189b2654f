"""What every module of the store works on."""

from collections.abc import Iterator
from copy import copy
from typing import Any, Self

from crawler.config import Config
from crawler.store import database
from crawler.store.database import Row
from crawler.store.files import open_files

PAGE_ROWS = 100
# Writers share this lock, and whoever deletes seeds or records has it alone.
DELETING = "deleting"


class Storage:
    """One crawl's part of a database, and its files. One thread at a time."""

    def __init__(self, config: Config) -> None:
        self.crawl = config.crawl_name
        self.crawl_dir = config.crawl_dir
        self.db = database.connect(config.store_location)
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
        """Streams the records that match, a page at a time, with no transaction left open."""
        # The unary plus keeps the planner on the primary key, or it would sort for every page.
        crawl = "+crawl" if self.db.dialect == "sqlite" else "crawl"
        while page := self.db.query(
            f"SELECT {columns} FROM records WHERE {crawl} = ? AND id > ? AND ({where}) "
            f"ORDER BY id LIMIT {PAGE_ROWS}",
            *(self.crawl, after, *values),
        ):
            yield from page
            after = page[-1]["id"]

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
