"""SQLite and PostgreSQL behind one small interface. SQL is written once, with `?` placeholders."""

import os
import re
import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from functools import cache
from itertools import chain
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

from crawler import urls
from crawler.errors import CrawlerError, Outage, SetupError
from crawler.utils import private
from crawler.utils.extras import missing_extra

Row = dict[str, Any]  # For this package alone. What leaves it has a type of its own.
Statement = tuple[str, Sequence[Any]]
_SQLITE_ROWS_PER_INSERT = 16
_POSTGRES_ROWS_PER_MESSAGE = 500
# Far below both databases' limits on parameters.
_VALUES_PER_QUERY = 2000
_FROZEN_SECONDS = 30
_SHARING_SECONDS = 5
# PostgreSQL's classes of errors about transactions, statements, tables, rights and its own state.
_NOT_A_ROWS_FAULT = ("25", "26", "3D", "3F", "42501", "42703", "42P01", "42P05", "XX")
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


class Overtaken(Exception):
    """Another transaction has just inserted the same row. This one must start again."""


def placeholders(values: Sequence[Any]) -> str:
    return ", ".join("?" * len(values))


def storable(text: str) -> str:
    """Replaces each NUL, which PostgreSQL refuses, and each lone surrogate with U+FFFD."""
    try:
        if text.isascii() or text.encode():
            return text.replace("\0", "\ufffd")
    except UnicodeEncodeError:
        pass
    return _UNSTORABLE.sub("\ufffd", text)


class Database(ABC):
    """Connects when it is first used, and again after an outage. One thread at a time."""

    dialect: str
    # Ends a query, so that nobody else changes its rows until the commit. SQLite has one writer.
    locking = ""
    _BEGIN_SNAPSHOT: str

    def __init__(self, url: str) -> None:
        self.url = url
        self.label = urls.redact(url.removeprefix("sqlite:///"))
        self._connection: Any = None
        self._is_in_transaction = False

    def query(self, sql: str, *values: Any) -> list[Row]:
        with self._cursor() as cursor:
            cursor.execute(self._in_own_style(sql), values)
            return _rows_of(cursor)

    def query_each(self, sql: str, *values: Any, among: Iterable[Any]) -> list[Row]:
        """Runs a query whose last placeholders are `IN (...)`, for any number of values."""
        rows = []
        wanted = list(among)
        for start in range(0, len(wanted), _VALUES_PER_QUERY):
            some = wanted[start : start + _VALUES_PER_QUERY]
            rows += self.query(sql.replace("(...)", f"({placeholders(some)})"), *values, *some)
        return rows

    def query_by_index(self, sql: str, *values: Any) -> list[Row]:
        return self.query(sql, *values)

    def run_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        if rows := list(rows):
            with self._cursor() as cursor:
                cursor.executemany(self._in_own_style(sql), rows)

    def insert(self, into: str, rows: Sequence[Sequence[Any]], on_conflict: str) -> None:
        if rows:
            self.run_many(
                f"INSERT INTO {into} VALUES ({placeholders(rows[0])}) {on_conflict}", rows
            )

    def insert_new(self, into: str, rows: Sequence[Sequence[Any]]) -> None:
        """Inserts rows that this transaction has found to be absent, or raises Overtaken."""
        self.insert(into, rows, "")

    @contextmanager
    def transaction(self, *exclusive: str, shared: str | None = None) -> Iterator[None]:
        """Runs a block as one transaction, under named locks.

        It excludes all others that give one of its `exclusive` names in either way.
        """
        with self._in_use():
            try:
                self._is_in_transaction = True
                self._begin(exclusive, shared)
                yield
                if self._is_in_transaction:
                    self.commit()
            except BaseException:
                self.close()  # Which rolls back, whatever state the connection is in.
                raise
            finally:
                self._is_in_transaction = False

    def commit(self, *last: Statement) -> list[Row]:
        """Ends the transaction with these statements, and returns the rows of the last of them.

        They reach the server together with the commit. So a process that freezes cannot keep the
        locks that they take.
        """
        rows = self._run_and_commit(last)
        self._is_in_transaction = False
        return rows

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Makes all reads in a block see the store at one moment. Writers go on meanwhile."""
        with self._in_use():
            try:
                self.query(self._BEGIN_SNAPSHOT)
                yield
            finally:
                self.close()

    def checkpoint(self) -> None:  # noqa: B027
        """Brings the database's own file up to date, for whoever copies only that."""

    def close(self) -> None:
        connection = self._connection
        self._connection = None
        if connection is not None:
            with suppress(Exception):
                connection.close()

    @contextmanager
    def _cursor(self) -> Iterator[Any]:
        with self._in_use():
            try:
                if self._connection is None:
                    self._connection = self._connect()
                # Left open by an error, a cursor would keep SQLite's lock even after `close`.
                with closing(self._new_cursor()) as cursor:
                    yield cursor
            except Exception as error:
                if problem := self._diagnose(error):
                    self.close()
                    cause = " ".join(str(error).split())
                    raise problem(f"cannot use the store at {self.label}: {cause}") from None
                raise

    def _in_use(self) -> AbstractContextManager[None]:
        """Wraps each use of the connection. Uses may be nested."""
        return nullcontext()

    def _new_cursor(self) -> Any:
        return self._connection.cursor()

    def _in_own_style(self, sql: str) -> str:
        return sql

    def _run_and_commit(self, statements: Sequence[Statement]) -> list[Row]:
        rows: list[Row] = []
        for sql, values in statements:
            rows = self.query(sql, *values)
        self.query("COMMIT")
        return rows

    @abstractmethod
    def has_table(self, name: str) -> bool: ...

    @abstractmethod
    def _connect(self) -> Any: ...

    @abstractmethod
    def _begin(self, exclusive: Sequence[str], shared: str | None) -> None: ...

    @abstractmethod
    def _diagnose(self, error: Exception) -> type[CrawlerError] | None:
        """Returns Outage if waiting may help, SetupError if the set-up is wrong, None for a bad
        row.
        """


class Sqlite(Database):
    """A file that the workers of one machine share."""

    dialect = "sqlite"
    _BEGIN_SNAPSHOT = "BEGIN"

    def insert(self, into: str, rows: Sequence[Sequence[Any]], on_conflict: str) -> None:
        # Each statement hands the GIL to the event loop and back, which costs more than a row.
        in_groups = len(rows) - len(rows) % _SQLITE_ROWS_PER_INSERT
        for start in range(0, in_groups, _SQLITE_ROWS_PER_INSERT):
            some = rows[start : start + _SQLITE_ROWS_PER_INSERT]
            values = ", ".join([f"({placeholders(some[0])})"] * len(some))
            self.query(f"INSERT INTO {into} VALUES {values} {on_conflict}", *chain(*some))
        super().insert(into, rows[in_groups:], on_conflict)

    def checkpoint(self) -> None:
        self.query("PRAGMA wal_checkpoint(PASSIVE)")

    def has_table(self, name: str) -> bool:
        return bool(self.query("SELECT 1 FROM sqlite_master WHERE name = ?", name))

    def _connect(self) -> Any:
        if sqlite3.sqlite_version_info < (3, 35):  # For RETURNING.
            raise CrawlerError(
                f"SQLite 3.35 or later is needed, and this Python has {sqlite3.sqlite_version}: "
                "use a newer Python build, or PostgreSQL (STORE_URL)"
            )
        path = Path(self.url.removeprefix("sqlite:///"))
        if not path.exists():
            private.make_folder(path.parent)
            private.close_crawl_folder(path.parent)
            path.touch(mode=0o600)  # SQLite gives its other files the same rights.
        elif not os.access(path.parent, os.W_OK):
            # Without a log, SQLite would have to create one even to read.
            how = "mode=ro" if Path(f"{path}-wal").exists() else "immutable=1"
            uri = f"{path.absolute().as_uri()}?{how}"
            return sqlite3.connect(uri, 30, uri=True, isolation_level=None, check_same_thread=False)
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
        return SetupError if is_broken else None


class Postgres(Database):
    """A server that any number of machines share.

    It keeps no state between transactions, so a pooler may stand in between. Within one, each
    request is a single message. The server's idle timeout does not run between the messages of
    psycopg's pipelines and bound parameters, so a worker that froze there would keep its locks.
    """

    dialect = "postgresql"
    locking = "FOR UPDATE"
    _BEGIN_SNAPSHOT = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"

    def __init__(self, url: str) -> None:
        super().__init__(url)
        try:
            import psycopg
        except ImportError:
            raise missing_extra("PostgreSQL", "postgres") from None
        self._driver = psycopg

    def run_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        statements = [(sql, row) for row in rows]
        for start in range(0, len(statements), _POSTGRES_ROWS_PER_MESSAGE):
            self._run_together(statements[start : start + _POSTGRES_ROWS_PER_MESSAGE])

    def insert(self, into: str, rows: Sequence[Sequence[Any]], on_conflict: str) -> None:
        for start in range(0, len(rows), _POSTGRES_ROWS_PER_MESSAGE):
            some = rows[start : start + _POSTGRES_ROWS_PER_MESSAGE]
            with self._cursor() as cursor:
                literal = self._driver.ClientCursor(cursor.connection).mogrify
                one_row = self._in_own_style(f"({placeholders(some[0])})")
                values = ", ".join(literal(one_row, row) for row in some)
                cursor.execute(f"INSERT INTO {into} VALUES {values} {on_conflict}")

    def insert_new(self, into: str, rows: Sequence[Sequence[Any]]) -> None:
        try:
            super().insert_new(into, rows)
        except self._driver.errors.UniqueViolation:
            raise Overtaken from None

    def query_by_index(self, sql: str, *values: Any) -> list[Row]:
        """Runs a query whose conditions are too dear to test on rows that no index has picked."""
        settings = "enable_seqscan = off", "work_mem = '64MB'", "jit = off"
        return self._run_together(
            [*((f"SET LOCAL {each}", ()) for each in settings), (sql, values)]
        )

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
        # A frozen worker loses its locks when it has sent, or taken, nothing for this long.
        timeouts = "idle_in_transaction_session_timeout", "tcp_user_timeout"
        statements: list[Statement] = [("BEGIN", ())]
        statements += [(f"SET LOCAL {name} = '{_FROZEN_SECONDS}s'", ()) for name in timeouts]
        for name in exclusive:
            statements.append(("SELECT pg_advisory_xact_lock(hashtext(?))", [f"crawler:{name}"]))
        if shared:
            lock = "SELECT pg_advisory_xact_lock_shared(hashtext(?))"
            statements.append((lock, [f"crawler:{shared}"]))
        self._run_together(statements)

    def _run_and_commit(self, statements: Sequence[Statement]) -> list[Row]:
        return self._run_together([*statements, ("COMMIT", ())])

    def _run_together(self, statements: Sequence[Statement]) -> list[Row]:
        """Sends them in one message, and returns the rows of the last that gives any."""
        with self._cursor() as cursor:
            literal = self._driver.ClientCursor(cursor.connection).mogrify
            texts = (literal(self._in_own_style(sql), values) for sql, values in statements)
            cursor.execute("; ".join(texts))
            rows = _rows_of(cursor)
            while cursor.nextset():
                rows = _rows_of(cursor) or rows
            return rows

    def _new_cursor(self) -> Any:
        if self._is_in_transaction:
            return self._driver.ClientCursor(self._connection)
        return self._connection.cursor()

    def _in_own_style(self, sql: str) -> str:
        return sql.replace("%", "%%").replace("?", "%s")

    def _diagnose(self, error: Exception) -> type[CrawlerError] | None:
        errors = self._driver.errors
        if self._connection is None and re.search("authentication|does not exist", str(error)):
            return SetupError
        if isinstance(error, errors.ProgramLimitExceeded):
            return None
        passing = errors.ReadOnlySqlTransaction, errors.IdleInTransactionSessionTimeout
        if isinstance(error, (self._driver.OperationalError, *passing)):
            return Outage
        is_about_store = (getattr(error, "sqlstate", None) or "").startswith(_NOT_A_ROWS_FAULT)
        return SetupError if self._connection is None or is_about_store else None


class SharedPostgres(Postgres):
    """Takes turns on one connection with the process's other threads.

    A server allows only 100 by default. A thread that has waited long opens one for a moment.
    """

    _is_in_use = False

    @contextmanager
    def _in_use(self) -> Iterator[None]:
        if self._is_in_use:
            yield
            return
        shared: SimpleQueue[Any] | None = _shared_connection(self.url)
        try:
            self._connection = _shared_connection(self.url).get(timeout=_SHARING_SECONDS)
        except Empty:
            shared = None
        self._is_in_use = True
        try:
            yield
        finally:
            self._is_in_use = False
            if shared:
                shared.put(self._connection)
                self._connection = None
            self.close()


@cache
def _shared_connection(url: str) -> SimpleQueue[Any]:
    """Returns a queue that holds the connection while nobody uses it. None is not opened yet."""
    queue = SimpleQueue[Any]()
    queue.put(None)
    return queue


def _rows_of(cursor: Any) -> list[Row]:
    names = [column[0] for column in cursor.description or ()]
    return [dict(zip(names, row, strict=True)) for row in cursor] if names else []


def connect(url: str, is_shared: bool = False) -> Database:
    if url.startswith("sqlite:///"):
        return Sqlite(url)
    if url.startswith(("postgresql://", "postgres://")):
        return SharedPostgres(url) if is_shared else Postgres(url)
    raise CrawlerError(f"STORE_URL must start with sqlite:/// or postgresql://: {urls.redact(url)}")
