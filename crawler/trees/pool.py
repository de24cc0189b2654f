"""Connections to file servers, kept between fetches."""

import time
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from pkgutil import resolve_name

from crawler.errors import Fault, FetchError
from crawler.net.route import Route
from crawler.schemes import SCHEMES
from crawler.trees.base import Account, Refused, TreeClient
from crawler.trees.job import Directory, File, TreeJob
from crawler.trees.watchdog import Watchdog
from crawler.utils import extras
from crawler.utils.recent import Recent

# Short, because each idle connection takes a place that another worker may need.
IDLE_SECONDS = 2
_REFUSAL_SECONDS = 60
Guard = Callable[[], AbstractAsyncContextManager[None]]


class Pool:
    """Runs each fetch on an idle connection or a new one. One that is out of step is closed."""

    def __init__(self) -> None:
        self._idle: dict[tuple[Account, Route], list[tuple[float, TreeClient]]] = {}
        self._working: Recent[Account, bool] = Recent(1000)
        self._refusals: Recent[Account, tuple[float, str]] = Recent(1000)

    async def run(
        self,
        job: TreeJob,
        account: Account,
        route: Route,
        timeout: float,
        guard: Guard | None = None,
    ) -> Directory | File:
        """Runs a job on a connection of the pool.

        `guard` wraps a login. Without one, a refused password rests for a minute.
        """
        async with route.proxy.blamed_if_dead() if route.proxy else nullcontext():
            if not (client := self._take_idle(account, route)):
                async with guard() if guard else self._unless_refused(account):
                    client = await log_in(account, route, timeout, bool(self._working.get(account)))
                    self._working[account] = True
            try:
                async with client.watchdog:
                    result = await job.run(client)
            except Refused:
                self._keep(client, route)
                raise
            except BaseException:
                client.close()  # Its next command might read a stale reply.
                raise
        self._keep(client, route)
        return result

    def close_idle(self, seconds: float = IDLE_SECONDS) -> None:
        limit = time.monotonic() - seconds
        for key, idle in list(self._idle.items()):
            while idle and idle[0][0] <= limit:
                idle.pop(0)[1].close()
            if not idle:
                del self._idle[key]

    def _keep(self, client: TreeClient, route: Route) -> None:
        self._idle.setdefault((client.account, route), []).append((time.monotonic(), client))

    def _take_idle(self, account: Account, route: Route) -> TreeClient | None:
        while idle := self._idle.get((account, route)):
            _, client = idle.pop()
            if not client.is_stale:
                return client
            client.close()
        return None

    @asynccontextmanager
    async def _unless_refused(self, account: Account) -> AsyncIterator[None]:
        # A server may ban whoever insists on a password that it has just refused.
        until, cause = self._refusals.get(account) or (0, "")
        if time.monotonic() < until:
            raise FetchError(Fault.LOGIN_REFUSED, cause, 401)
        try:
            yield
        except FetchError as error:
            if error.fault is Fault.LOGIN_REFUSED:
                self._refusals[account] = time.monotonic() + _REFUSAL_SECONDS, str(error)
            raise


async def log_in(
    account: Account, route: Route, timeout: float, has_worked: bool = False
) -> TreeClient:
    """Returns a new connection of the account's scheme."""
    if extras.lacks(account.scheme):
        raise FetchError(
            Fault.BAD_SEED, extras.missing_extra(f"{account.scheme}://", account.scheme)
        )
    client_class: type[TreeClient] = resolve_name(str(SCHEMES[account.scheme].tree_client))
    if route.proxy and not client_class.supports_proxy:
        raise FetchError(Fault.PROXY, f"{account.scheme} cannot go through one")
    client = client_class(account, Watchdog(timeout))
    try:
        async with client.watchdog:
            await client.open(route, has_worked)
    except BaseException:
        client.close()
        raise
    return client
