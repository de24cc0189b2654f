"""Which records somebody may see. rights/ has a reader's sight, and this has the SQL for it."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from crawler.items import DIRECTORY
from crawler.seeds.readers import NO_CHECK
from crawler.store.base import Storage
from crawler.store.database import placeholders
from crawler.store.filters import IS_IN_SIGHT, Condition, below
from crawler.store.schema import FROM_A_TREE, HAS_OWN_REQUEST, ON_THE_WEB, indexed_url
from crawler.store.seeds import StoredSeed, StoredSeeds

_NEIGHBOURS_READ = 50


class Sight:
    """The operator's, which is all records. Whatever shows records to a reader takes a `Sight`."""

    is_whole = True
    # Whether `among` leaves out more than `narrowed` does. Then no query can count what is seen.
    asks_servers = False

    def narrowed(self, store: Storage, where: Condition) -> Condition:
        """Returns the condition without the records that are surely out of sight."""
        return where

    def among(self, store: Storage, ids: Iterable[int]) -> Iterator[int]:
        """Yields the records that may be seen, in their order. Take only as many as are needed."""
        return iter(ids)

    def is_outdated(self, record_id: int) -> bool:
        """Whether a record that `among` has given may be seen only by its name."""
        return False

    def trimmed(self, record_id: int, record: dict[str, Any]) -> dict[str, Any]:
        """Returns what may be seen of a record that `among` has given."""
        return record

    @property
    def note(self) -> str:
        """Says what has been left out for a cause that the reader may know."""
        return ""

    @property
    def gaps(self) -> dict[str, Any]:
        """What `note` says, as values."""
        return {}


WHOLE = Sight()


class Guarded(NamedTuple):
    """A record as it was fetched, to compare with what its server gives a reader."""

    id: int
    checked_by: str  # Of its seed.
    url: str
    kind: str
    size: int | None
    modified: str | None
    sha256: str | None
    seen_at: float
    is_rendered: bool
    has_own_request: bool  # Such as a POST, which is never sent again for a reader.

    @property
    def is_a_directory(self) -> bool:
        return self.kind == DIRECTORY or (self.kind == "failure" and self.url.endswith("/"))

    @property
    def can_open(self) -> bool:
        return (self.is_a_directory or self.kind in ("page", "file")) and not self.has_own_request

    @property
    def version(self) -> tuple[object, ...]:
        return self.url, self.kind, self.size, self.modified, self.sha256


class Checkers:
    """Says who decides on each record: its seed's `checked_by`, or that of a seed inside that one.

    A record stays with the seed that has stored it first. So `readers`, where it is given, also
    holds for what wider seeds have stored below its own seed's URL.
    """

    def __init__(self, store: Storage) -> None:
        seeds = StoredSeeds(store)
        self.revision = seeds.last_revision()
        self.all = seeds.checkers()
        self._cases = Condition("", [])
        for inner in sorted(seeds.with_readers_among_others(), key=lambda seed: -len(seed.url)):
            if owners := [each.id for each in seeds.around(inner) if _overrules(inner, each)]:
                is_below, *values = below(inner.url)
                case = f"WHEN seed_id IN ({placeholders(owners)}) AND {is_below} THEN ? "
                values = [*self._cases.values, *owners, *values, inner.checked_by]
                self._cases = Condition(self._cases.sql + case, values)

    def open_to(self, store: Storage, servers: Collection[str]) -> Condition:
        """Returns the condition for the records that need no check, or one of these servers."""
        allowed = [NO_CHECK, *servers]
        others = f"checked_by <> '' AND checked_by NOT IN ({placeholders(allowed)})"
        sql = f"records.seed_id NOT IN (SELECT id FROM seeds WHERE crawl = ? AND {others})"
        if not self._cases.sql:
            return Condition(sql, [store.crawl, *allowed])
        inner = f"CASE {self._cases.sql}END IN ({placeholders(allowed)})"
        values = [*self._cases.values, *allowed, store.crawl, *allowed]
        return Condition(f"coalesce({inner}, {sql})", values)

    def guarded(self, store: Storage, ids: Iterable[int]) -> list[Guarded]:
        """Returns these records. Those that all may see are `checked_by` nobody."""
        inner = f"CASE {self._cases.sql}END, " if self._cases.sql else ""
        rows = store.db.query_each(
            f"SELECT records.id, coalesce({inner}checked_by, '') AS checked_by, records.url, kind, "
            "size, modified, sha256, coalesce(at, fetched_at) AS seen_at, "
            f"coalesce(scripts, '') LIKE '%run' AS is_rendered, "
            f"{HAS_OWN_REQUEST} AS has_own_request "
            "FROM records LEFT JOIN seeds ON seeds.crawl = records.crawl AND seeds.id = seed_id "
            "LEFT JOIN confirmations ON confirmations.id = records.id WHERE records.id IN (...)",
            *self._cases.values,
            among=ids,
        )
        return [Guarded(**row) for row in rows]


def _overrules(inner: StoredSeed, owner: StoredSeed) -> bool:
    """Whether a seed decides on another's records. It opens only what its own login has fetched."""
    if inner.checked_by:
        return not owner.checked_by
    logins = [(s.lacks, *map(s.values.get, ("user", "login_url"))) for s in (inner, owner)]
    return bool(owner.checked_by) and logins[0] == logins[1]


def text_of(store: Storage, record: Guarded) -> str:
    rows = store.db.query("SELECT title, content FROM records WHERE id = ?", record.id)
    return "\n".join(text or "" for row in rows for text in row.values())


def neighbours(store: Storage, record: Guarded) -> list[int]:
    """Returns some other pages and files of a record's own folder."""
    folder = record.url[: record.url.partition("?")[0].rfind("/") + 1]
    url = indexed_url(store.db)
    sides = ((">", "<", f"{folder}\x7f", "ASC"), ("<", ">=", folder, "DESC"))
    rows = (
        row
        for origin in (FROM_A_TREE, ON_THE_WEB)
        for beyond, within, end, order in sides
        for row in store.db.query(
            f"SELECT id, url FROM records WHERE {origin} AND crawl = ? AND {url} {beyond} ? "
            f"AND {url} {within} ? AND kind IN ('page', 'file') AND {IS_IN_SIGHT} "
            f"ORDER BY {url} {order} LIMIT {_NEIGHBOURS_READ}",
            *(store.crawl, record.url, end),
        )
    )
    # Every home has the same `.bashrc`.
    names = {row["id"]: row["url"].removeprefix(folder) for row in rows}
    return [id_ for id_, name in names.items() if "/" not in name and not name.startswith(".")]


def first_urls(store: Storage, seed_ids: Sequence[str], most: int) -> list[str]:
    """Returns the URLs of the first pages, files and directories that each seed has found."""
    sql = (
        "SELECT url FROM records WHERE crawl = ? AND seed_id = ? AND kind IN ('page', 'file', "
        f"'{DIRECTORY}') AND NOT {HAS_OWN_REQUEST} AND {IS_IN_SIGHT} ORDER BY id LIMIT {most:d}"
    )
    return [row["url"] for id_ in seed_ids for row in store.db.query(sql, store.crawl, id_)]
