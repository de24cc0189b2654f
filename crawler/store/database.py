"""SQLite and PostgreSQL behind one small interface. SQL is written once, with `?` marks."""

import re
import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any

from crawler import urls
from crawler.errors import CrawlerError, Outage
from crawler.utils.extras import missing_extra

Row = dict[str, Any]
_ROWS_PER_INSERT = 16
# PostgreSQL's classes of errors about transactions, statements, tables, rights and its own state.
_NOT_A_ROWS_FAULT = ("25", "26", "3D", "3F", "42501", "42703", "42P01", "42P05", "XX")
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def marks(values: Sequence[Any]) -> str:
    return ", ".join("?" * len(values))


def storable(text: str) -> str:
    """PostgreSQL takes no NUL, and UTF-8 no lone surrogate: each becomes U+FFFD."""
    try:
        if text.isascii() or text.encode():
            return text.replace("\0", "\ufffd")
    except UnicodeEncodeError:
        pass
    return _UNSTORABLE.sub("\ufffd", text)


class Database(ABC):
    """Connects when it is first used, and again after an outage. One thread at a time."""

    dialect: str

    def __init__(self, url: str) -> None:
        self.url = url
        self.label = urls.redact(url.removeprefix("sqlite:///"))
        self._connection: Any = None

    def query(self, sql: str, *values: Any) -> list[Row]:
        with self._cursor() as cursor:
            cursor.execute(self._marks(sql), values)
            names = [column[0] for column in cursor.description or ()]
            return [dict(zip(names, row, strict=True)) for row in cursor] if names else []

    def run_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        if rows := list(rows):
            with self._cursor() as cursor:
                cursor.executemany(self._marks(sql), rows)

    def insert(self, into: str, rows: Sequence[Sequence[Any]], on_conflict: str) -> None:
        if rows:
            self.run_many(f"INSERT INTO {into} VALUES ({marks(rows[0])}) {on_conflict}", rows)

    @contextmanager
    def transaction(self, *exclusive: str, shared: str | None = None) -> Iterator[None]:
        """It runs apart from all that give one of its `exclusive` names, or its `shared` name as
        an exclusive one.
        """
        try:
            self._begin(exclusive, shared)
            yield
            self.query("COMMIT")
        except BaseException:
            self.close()  # Which rolls back, whatever state the connection is in.
            raise

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            with suppress(Exception):
                connection.close()

    @contextmanager
    def _cursor(self) -> Iterator[Any]:
        try:
            if self._connection is None:
                self._connection = self._connect()
            # Left open by an error, a cursor would keep SQLite's lock even after `close`.
            with closing(self._connection.cursor()) as cursor:
                yield cursor
        except Exception as error:
            if problem := self._diagnose(error):
                self.close()
                cause = " ".join(str(error).split())
                raise problem(f"cannot use the store at {self.label}: {cause}") from None
            raise

    def _marks(self, sql: str) -> str:
        return sql

    @abstractmethod
    def has_table(self, name: str) -> bool: ...

    @abstractmethod
    def _connect(self) -> Any: ...

    @abstractmethod
    def _begin(self, exclusive: Sequence[str], shared: str | None) -> None: ...

    @abstractmethod
    def _diagnose(self, error: Exception) -> type[CrawlerError] | None:
        """Outage if waiting may help, CrawlerError if the set-up is wrong, None for a bad row."""


class Sqlite(Database):
    """A file that the workers of one machine share."""

    dialect = "sqlite"

    def insert(self, into: str, rows: Sequence[Sequence[Any]], on_conflict: str) -> None:
        # Each statement hands the GIL to the event loop and back, which costs more than a row.
        in_groups = len(rows) - len(rows) % _ROWS_PER_INSERT
        for start in range(0, in_groups, _ROWS_PER_INSERT):
            some = rows[start : start + _ROWS_PER_INSERT]
            values = ", ".join([f"({marks(some[0])})"] * len(some))
            self.query(f"INSERT INTO {into} VALUES {values} {on_conflict}", *chain(*some))
        super().insert(into, rows[in_groups:], on_conflict)

    def has_table(self, name: str) -> bool:
        return bool(self.query("SELECT 1 FROM sqlite_master WHERE name = ?", name))

    def _connect(self) -> Any:
        if sqlite3.sqlite_version_info < (3, 35):  # For RETURNING.
            raise CrawlerError(
                f"SQLite 3.35 or later is needed, and this Python has {sqlite3.sqlite_version}: "
                "use a newer Python build, or PostgreSQL (STORE_URL)"
            )
        path = Path(self.url.removeprefix("sqlite:///"))
        path.parent.mkdir(parents=True, exist_ok=True)
        connection = sqlite3.connect(
            path, timeout=30, isolation_level=None, check_same_thread=False
        )
        connection.execute("PRAGMA page_size = 16384")
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA cache_size = -16000")  # KiB. Keys fall all over their index.
        # A lease is acknowledged on the strength of a commit, so it must outlast a power cut.
        connection.execute("PRAGMA synchronous = FULL")
        return connection

    def _begin(self, exclusive: Sequence[str], shared: str | None) -> None:
        self.query("BEGIN IMMEDIATE")

    def _diagnose(self, error: Exception) -> type[CrawlerError] | None:
        code = getattr(error, "sqlite_errorname", "")
        if isinstance(error, OSError) or re.search("BUSY|LOCKED|FULL|IOERR|CANTOPEN", code):
            return Outage
        is_broken = re.search("NOTADB|CORRUPT|READONLY", code) or "no such table" in str(error)
        return CrawlerError if is_broken else None


class Postgres(Database):
    """Keeps no state between transactions, so a pooler may stand in between."""

    dialect = "postgresql"

    def __init__(self, url: str) -> None:
        super().__init__(url)
        try:
            import psycopg
        except ImportError:
            raise missing_extra("PostgreSQL", "postgres") from None
        self._driver = psycopg

    def has_table(self, name: str) -> bool:
        return bool(self.query("SELECT to_regclass(?) AS found", name)[0]["found"])

    def _connect(self) -> Any:
        # Keep-alives notice a server that has gone without closing the connection.
        limits: dict[str, Any] = {"connect_timeout": 5, "keepalives_idle": 30}
        # No prepared statements: behind PgBouncer, the next transaction may be on another server.
        return self._driver.connect(
            self.url, autocommit=True, client_encoding="utf8", prepare_threshold=None, **limits
        )

    def _begin(self, exclusive: Sequence[str], shared: str | None) -> None:
        self.query("BEGIN")
        # A frozen worker must not keep its row locks for good.
        calls = ["set_config('idle_in_transaction_session_timeout', '30s', true)"]
        calls += ["pg_advisory_xact_lock(hashtext(?))"] * len(exclusive)
        calls += ["pg_advisory_xact_lock_shared(hashtext(?))"] * bool(shared)
        names = (f"crawler:{name}" for name in (*exclusive, shared) if name)
        self.query(f"SELECT {', '.join(calls)}", *names)

    def _marks(self, sql: str) -> str:
        return sql.replace("%", "%%").replace("?", "%s")

    def _diagnose(self, error: Exception) -> type[CrawlerError] | None:
        errors = self._driver.errors
        if self._connection is None and re.search("authentication|does not exist", str(error)):
            return CrawlerError
        if isinstance(error, errors.ProgramLimitExceeded):
            return None
        passing = errors.ReadOnlySqlTransaction, errors.IdleInTransactionSessionTimeout
        if isinstance(error, (self._driver.OperationalError, *passing)):
            return Outage
        is_about_store = (getattr(error, "sqlstate", None) or "").startswith(_NOT_A_ROWS_FAULT)
        return CrawlerError if self._connection is None or is_about_store else None


def connect(url: str) -> Database:
    if url.startswith("sqlite:///"):
        return Sqlite(url)
    if url.startswith(("postgresql://", "postgres://")):
        return Postgres(url)
    raise CrawlerError(f"STORE_URL must start with sqlite:/// or postgresql://: {urls.redact(url)}")
