"""Connections to file servers, kept between fetches."""

import ssl
import time
from collections.abc import Callable
from functools import cache
from pkgutil import resolve_name

from crawler.errors import Fault, FetchError
from crawler.recent import Recent
from crawler.schemes import SCHEMES
from crawler.trees.client import Account, Refused, Route, TreeClient
from crawler.trees.fetch import Directory, Fetch, File
from crawler.trees.watchdog import Watchdog

# Short, because each idle connection takes a place that another worker may need.
IDLE_SECONDS = 2
_REFUSAL_SECONDS = 60


class Pool:
    """Runs each fetch on an idle connection or a new one. One that is out of step is closed."""

    def __init__(self, tls_context: Callable[[], ssl.SSLContext]) -> None:
        self._tls_context = cache(tls_context)  # Loading the certificates takes a while.
        self._idle: dict[Account, list[tuple[float, TreeClient]]] = {}
        self._working: Recent[Account, bool] = Recent(1000)
        self._refusals: Recent[Account, tuple[float, str]] = Recent(1000)

    async def run(
        self, fetch: Fetch, account: Account, address: str, timeout: float
    ) -> Directory | File:
        client = self._take_idle(account) or await self._log_in(account, address, timeout)
        try:
            async with client.watchdog:
                result = await fetch.run(client)
        except Refused:
            self._keep(client)
            raise
        except BaseException:
            client.close()  # Its next command might read a stale reply.
            raise
        self._keep(client)
        return result

    def close_idle(self, seconds: float = IDLE_SECONDS) -> None:
        limit = time.monotonic() - seconds
        for account, idle in list(self._idle.items()):
            while idle and idle[0][0] <= limit:
                idle.pop(0)[1].close()
            if not idle:
                del self._idle[account]

    def _keep(self, client: TreeClient) -> None:
        self._idle.setdefault(client.account, []).append((time.monotonic(), client))

    def _take_idle(self, account: Account) -> TreeClient | None:
        while self._idle.get(account):
            _, client = self._idle[account].pop()
            if not client.is_stale:
                return client
            client.close()
        return None

    async def _log_in(self, account: Account, address: str, timeout: float) -> TreeClient:
        # A server may ban whoever insists on a password that it has just refused.
        until, cause = self._refusals.get(account) or (0, "")
        if time.monotonic() < until:
            raise FetchError(Fault.LOGIN_REFUSED, cause, 401)
        client_class: type[TreeClient] = resolve_name(str(SCHEMES[account.scheme].tree_client))
        client = client_class(account, Watchdog(timeout))
        route = Route(address, self._tls_context, has_worked=bool(self._working.get(account)))
        try:
            async with client.watchdog:
                await client.open(route)
        except BaseException as error:
            client.close()
            if isinstance(error, FetchError) and error.fault is Fault.LOGIN_REFUSED:
                self._refusals[account] = time.monotonic() + _REFUSAL_SECONDS, str(error)
            raise
        self._working[account] = True
        return client
