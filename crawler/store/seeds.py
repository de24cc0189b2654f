"""The crawl's seeds. The store owns them, and Redis has copies."""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from operator import attrgetter
from typing import Any, Self

from crawler import urls
from crawler.seeds.readers import NO_CHECK
from crawler.seeds.seed import Seed
from crawler.store.base import Storage
from crawler.store.crawls import CrawlState
from crawler.store.filters import IS_REQUISITE

ANY_SITE = "*"
_AT_A_TIME = 500
_to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


@dataclass(slots=True)
class StoredSeed:
    """A seed without its typed passwords, which only Redis keeps."""

    id: str
    url: str
    site: str  # Its host without `www.`, or ANY_SITE if its scope is wider.
    reach: str  # Its `Seed.reach`.
    tag: str | None
    options: str | None  # JSON. None if it is forgotten, or if only its records tell of it.
    lacks: str = ""  # The names of the options that were left out as secrets.
    secrets_stamp: str = ""  # Redis keeps those under this random stamp.
    revision: int = 0
    is_forgotten: int = 0  # The row stays, so that an older Redis hears of that.
    due_at: float | None = None  # When its next pass starts, by `every`.
    checked_by: str = NO_CHECK  # Who says which readers see its records: see seeds/readers.py.

    @classmethod
    def of(cls, seed: Seed, values: Mapping[str, Any], lacks: Iterable[str], stamp: str) -> Self:
        """Returns the row of a seed.

        `values` are the seed's without the secret options, which `lacks` names.
        """
        site = ANY_SITE if seed.scope in ("domain", "any") else urls.site(seed.url)
        options = _to_json(values)
        return cls(seed.id, seed.url, site, seed.reach, seed.tag, options, " ".join(lacks), stamp)

    @property
    def values(self) -> dict[str, Any]:
        values: dict[str, Any] = json.loads(self.options) if self.options else {"url": self.url}
        return values

    @property
    def is_whole(self) -> bool:
        return self.options is not None and not self.lacks

    @property
    def why_unusable(self) -> str:
        """Says what to do when Redis does not have its secrets."""
        what = self.lacks.replace(" ", " and ") or "options"
        return f"Redis has lost it, and the store does not keep its {what}: give it again"


_COLUMNS = [field.name for field in fields(StoredSeed)]
_SELECT = f"SELECT {', '.join(_COLUMNS)} FROM seeds WHERE crawl = ?"


class StoredSeeds:
    """Reads seeds. `save` is the one place that writes them."""

    def __init__(self, store: Storage) -> None:
        self._db = store.db
        self._crawl = store.crawl

    def save(self, state: CrawlState, seeds: Sequence[StoredSeed]) -> None:
        """Gives each the next revision, and writes it. Call it within `StoredCrawl.change`."""
        for seed in seeds:
            seed.revision = state.next_revision()
        update = ", ".join(f"{name} = excluded.{name}" for name in _COLUMNS)
        self._db.insert(
            f"seeds (crawl, {', '.join(_COLUMNS)})",
            [(self._crawl, *values) for values in map(attrgetter(*_COLUMNS), seeds)],
            f"ON CONFLICT (crawl, id) DO UPDATE SET {update}",
        )

    def get(self, ids: Iterable[str], forgotten_too: bool = False) -> dict[str, StoredSeed]:
        rows = self._db.query_each(f"{_SELECT} AND id IN (...)", self._crawl, among=ids)
        return {
            row["id"]: StoredSeed(**row) for row in rows if forgotten_too or not row["is_forgotten"]
        }

    def after(self, seed_id: str, most: int = _AT_A_TIME) -> list[StoredSeed]:
        """Returns the next few, in the order of their ids."""
        return self._select(f"is_forgotten = 0 AND id > ? ORDER BY id LIMIT {most:d}", seed_id)

    def batches(self) -> Iterator[list[StoredSeed]]:
        seeds = self.after("")
        while seeds:
            yield seeds
            seeds = self.after(seeds[-1].id)

    def changed_after(self, revision: int, most: int) -> list[StoredSeed]:
        return self._select(f"revision > ? ORDER BY revision LIMIT {most:d}", revision)

    def named(self, url: str, forgotten_too: bool = False) -> list[StoredSeed]:
        """Returns those with this URL. A form or an FTP user is part of an id, so there may be
        several.
        """
        seeds = self._select("site IN (?, ?) AND url = ?", urls.site(url), ANY_SITE, url)
        return [seed for seed in seeds if forgotten_too or not seed.is_forgotten]

    def mentioning(self, text: str, most: int) -> list[StoredSeed]:
        """Returns some whose URL or options hold `text`."""
        position = "instr" if self._db.dialect == "sqlite" else "strpos"
        return self._select(f"{position}(options, ?) > 0 LIMIT {most:d}", text)

    def due(self, now: float, most: int) -> list[StoredSeed]:
        return self._select(f"due_at <= ? ORDER BY due_at LIMIT {most:d}", now)

    def checkers(self) -> list[str]:
        """Returns each `checked_by` that a seed has. It reads one row for each."""
        sql = "SELECT min(checked_by) AS one FROM seeds WHERE crawl = ? AND checked_by <> ''"
        rows = self._db.query(
            f"WITH RECURSIVE found (one) AS ({sql} UNION ALL SELECT ({sql} AND checked_by > "
            "found.one) FROM found WHERE one IS NOT NULL) SELECT one FROM found",
            *(self._crawl, self._crawl),
        )
        return [row["one"] for row in rows if row["one"]]

    def with_readers_among_others(self) -> list[StoredSeed]:
        """Returns those that give `readers`, and may share records with a seed that differs."""
        checked = "SELECT site FROM seeds WHERE crawl = ? AND checked_by <> ''"
        differs = (
            "SELECT 1 FROM seeds AS other WHERE other.crawl = seeds.crawl AND other.site IN "
            "(seeds.site, ?) AND other.checked_by <> seeds.checked_by AND other.is_forgotten = 0"
        )
        own = f"""site IN ({checked}) AND options LIKE '%"readers":%' AND EXISTS ({differs})"""
        return self._select(own, self._crawl, ANY_SITE)

    def around(self, seed: StoredSeed) -> list[StoredSeed]:
        """Returns the seeds on its site that do not lie below it."""
        site = urls.site(seed.url)
        near = self._select("site IN (?, ?) AND url LIKE ?", site, ANY_SITE, f"%{site}/%")
        return [each for each in near if not each.url.startswith(seed.url)]

    def last_revision(self) -> int:
        sql = "SELECT max(revision) AS n FROM seeds WHERE crawl = ?"
        return int(self._db.query(sql, self._crawl)[0]["n"] or 0)

    def checked_by(self, server: str, most: int) -> list[StoredSeed]:
        own = "checked_by <> '' AND checked_by = ? AND is_forgotten = 0"
        return self._select(f"{own} ORDER BY id LIMIT {most:d}", server)

    def count(self) -> int:
        sql = "SELECT count(*) AS n FROM seeds WHERE crawl = ? AND is_forgotten = 0"
        return int(self._db.query(sql, self._crawl)[0]["n"])

    def count_planned(self) -> int:
        sql = "SELECT count(*) AS n FROM seeds WHERE crawl = ? AND due_at IS NOT NULL"
        return int(self._db.query(sql, self._crawl)[0]["n"])

    def count_reaching(self, sites: Collection[str]) -> int:
        """Counts the seeds whose scope may include these sites."""
        sql = "SELECT count(*) AS n FROM seeds WHERE crawl = ? AND is_forgotten = 0"
        wanted = {ANY_SITE, *sites} if sites else ()
        groups = self._db.query_each(f"{sql} AND site IN (...)", self._crawl, among=wanted)
        return sum(group["n"] for group in groups)

    def count_fetches(self, ids: Iterable[str]) -> dict[str, int]:
        """Counts the records of each seed that its `max_pages` applies to."""
        sql = (
            "SELECT seed_id, count(*) AS n FROM records WHERE crawl = ? AND entry IS NOT NULL "
            f"AND NOT {IS_REQUISITE} AND seed_id IN (...) GROUP BY seed_id"
        )
        return {
            row["seed_id"]: row["n"] for row in self._db.query_each(sql, self._crawl, among=ids)
        }

    def _select(self, condition: str, *values: Any) -> list[StoredSeed]:
        rows = self._db.query(f"{_SELECT} AND {condition}", self._crawl, *values)
        return [StoredSeed(**row) for row in rows]
