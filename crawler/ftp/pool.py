"""Idle connections. They close soon, because each takes a place that another worker may need."""

import ssl
import threading
import time
from collections.abc import Callable
from functools import cache

from crawler.ftp.connection import Account, Connection, LoginRefused
from crawler.recent import Recent

IDLE_SECONDS = 2
_REFUSAL_SECONDS = 60


class Pool:
    def __init__(self, tls_context: Callable[[], ssl.SSLContext]) -> None:
        self._tls_context = cache(tls_context)  # Loading the certificates takes a while.
        self._lock = threading.Lock()
        self._idle: dict[Account, list[tuple[float, Connection]]] = {}
        self._working: Recent[Account, bool] = Recent(1000)
        self._refusals: Recent[Account, tuple[float, str]] = Recent(1000)

    def take(self, account: Account, timeout: float) -> Connection:
        """An idle connection, or one that is yet to be opened."""
        with self._lock:
            if idle := self._idle.get(account):
                return idle.pop()[1]
        return Connection(account, self._tls_context(), timeout)

    def open(self, connection: Connection, address: str) -> None:
        """Log in, unless the server has just refused this password: it may ban who insists."""
        until, cause = self._refusals.get(connection.account) or (0, "")
        if time.monotonic() < until:
            raise LoginRefused(cause, 401)
        try:
            connection.open(address, bool(self._working.get(connection.account)))
            self._working[connection.account] = True
        except LoginRefused as refusal:
            self._refusals[connection.account] = time.monotonic() + _REFUSAL_SECONDS, str(refusal)
            raise

    def give_back(self, connection: Connection) -> None:
        """Only for a connection that has read the reply to its every command."""
        with self._lock:
            self._idle.setdefault(connection.account, []).append((time.monotonic(), connection))

    def close_idle(self, seconds: float = IDLE_SECONDS) -> None:
        limit = time.monotonic() - seconds
        with self._lock:
            for account, idle in list(self._idle.items()):
                while idle and idle[0][0] <= limit:
                    idle.pop(0)[1].close()
                if not idle:
                    del self._idle[account]
