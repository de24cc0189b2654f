"""Who is signed in, and to which servers. It is all in memory, so a restart signs everybody out."""

import asyncio
import secrets
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Self
from weakref import WeakValueDictionary

from crawler import urls
from crawler.config import Config
from crawler.errors import CrawlerError
from crawler.net.tls import Tls
from crawler.rights.connection import Login, Server
from crawler.rights.guesses import Guesses, account_of
from crawler.rights.pool import Pool, ServerTrouble, Trouble
from crawler.rights.sight import FRESH_SECONDS, ReaderSight
from crawler.schemes import scheme_of
from crawler.seeds.readers import NO_SERVER
from crawler.seeds.seed import Seed
from crawler.store.records import Store
from crawler.store.seeds import StoredSeeds
from crawler.store.sight import WHOLE, Checkers, Sight, first_urls
from crawler.utils.recent import Recent

_SEEDS_TRIED = 20
_URLS_TRIED_A_SEED = 300
_SEEDS_NAMED = 20
_SESSIONS_AN_ACCOUNT = 100


class WrongPassword(CrawlerError):
    """A server has refused a sign-in."""

    def __init__(self, server: str, tries_left: int, has_parts: bool) -> None:
        hint = ". If it is right, give as server a URL there that you can open" if has_parts else ""
        super().__init__(f"{server} {Trouble.REFUSED}{hint}")
        self.tries_left = tries_left
        self.has_parts = has_parts


class SignIns:
    """A session is a browser's random id, with a login for each server. Any thread may call it."""

    def __init__(
        self,
        config: Config,
        open_store: Callable[[], AbstractContextManager[Store]],
        warn: Callable[[str], None],
    ) -> None:
        self._config = config
        self._store = open_store
        self._tls = Tls()
        self._checkers: Checkers | None = None  # As of the last change to a seed.
        self._pool = Pool(warn, self._tidy)
        # Only the pool's loop changes these.
        self._sessions: dict[str, list[Login]] = {}
        self._guesses = Guesses(config.sign_in_tries)
        # By server and account. On the web, they choose the URL at which a password is tried.
        self._proof_urls: Recent[tuple[str, str], str] = Recent(50_000)
        self._refusals: Recent[tuple[str, str], int] = Recent(50_000)
        self._turns = WeakValueDictionary[str, asyncio.Lock]()

    def __enter__(self) -> Self:
        self._pool.__enter__()
        return self

    def __exit__(self, *error: object) -> None:
        self._pool.__exit__()

    def sight(self, session: str) -> Sight:
        """Returns what a session may see now. Any text will do for one that has not signed in."""
        with self._store() as store:
            checkers = self._checkers
            seeds = StoredSeeds(store)
            now = seeds.last_revision(), seeds.checkers()
            if not checkers or (checkers.revision, checkers.all) != now:
                checkers = self._checkers = Checkers(store)
        return (
            ReaderSight(self._pool, checkers, self._logins_of(session)) if checkers.all else WHOLE
        )

    def servers(self, session: str) -> list[dict[str, Any]]:
        """Returns each server that takes sign-ins, with the session's `user` there or None."""
        users = {login.server.url: login.user for login in self._logins_of(session)}
        with self._store() as store:
            return [{"server": url, "user": users.get(url)} for url in _servers_in(store)]

    def sign_in(self, session: str, address: str, user: str, password: str, named: str) -> str:
        """Tries a password once. Returns the session's new id, since others may know the old."""
        with self._store() as store:
            server = self._server(store, _chosen(_servers_in(store), named))
        login = Login(server, user, password, wanted_url=named.strip())
        return self._pool.run(self._sign_in(session, address, login))

    def sign_out(self, session: str) -> None:
        async def end() -> None:
            self._sessions.pop(session, None)

        self._pool.run(end())

    def hidden_seeds(self) -> list[str]:
        """Returns the URLs of the first seeds that no reader sees, since none can be checked."""
        with self._store() as store:
            return [seed.url for seed in StoredSeeds(store).checked_by(NO_SERVER, _SEEDS_NAMED)]

    async def _sign_in(self, session: str, address: str, login: Login) -> str:
        user = login.user
        url = login.server.url
        # Guesses that come together must be counted one by one.
        async with self._turns.setdefault(account_of(user), asyncio.Lock()):
            self._guesses.check(user, address)
            account = url, account_of(user)
            login.proof_url = self._proof_urls.get(account) or ""
            login.earlier_tries = self._refusals.get(account) or 0
            try:
                await self._pool.look_at(login, [])
            except ServerTrouble as error:
                if not error.may_have_counted:
                    raise
                tries_left = self._guesses.note_failure(user, address, url)
                self._refusals[account] = login.earlier_tries + 1
                if error.trouble is Trouble.REFUSED:
                    raise WrongPassword(url, tries_left, login.server.has_parts) from None
                raise
            self._guesses.note_success(user, address, url)
            self._proof_urls[account] = login.proof_url
        login.expires_at = time.time() + self._config.sign_in_hours * 3600
        others = [each for each in self._logins_of(session) if each.server.url != url]
        self._sessions.pop(session, None)
        alike = {
            id_: each
            for id_ in self._sessions
            for each in self._logins_of(id_)
            if each.has_password_of(login)
        }
        login.shared = next(filter(login.has_password_of, [*alike.values(), *others]), login).shared
        for oldest in list(alike)[: -_SESSIONS_AN_ACCOUNT + 1]:
            del self._sessions[oldest]
        self._sessions[session := secrets.token_urlsafe(32)] = [*others, login]
        return session

    def _logins_of(self, session: str) -> list[Login]:
        logins = self._sessions.get(session, ())
        return [
            each for each in logins if time.time() < each.expires_at and not each.shared.is_refused
        ]

    def _server(self, store: Store, url: str) -> Server:
        rows = StoredSeeds(store).checked_by(url, _SEEDS_TRIED)
        rows.sort(key=lambda row: row.url)
        tops = [row.url for row in rows]
        if scheme_of(url).http_scheme:
            tops += first_urls(store, [row.id for row in rows], _URLS_TRIED_A_SEED)
        seed = Seed.checked(rows[0].values)
        return Server(url, seed, rows[0].lacks.split(), self._config, self._tls, tops)

    def _tidy(self) -> None:
        """Drops the passwords that have expired or been refused, and what has been said to them."""
        self._guesses.tidy()
        for session, logins in list(self._sessions.items()):
            self._sessions[session] = self._logins_of(session)
            if not self._sessions[session]:
                del self._sessions[session]
            for login in logins:
                if time.monotonic() > login.fresh_since + FRESH_SECONDS:
                    login.verdicts = {}


def _servers_in(store: Store) -> list[str]:
    return [url for url in StoredSeeds(store).checkers() if url != NO_SERVER]


def _chosen(servers: list[str], named: str) -> str:
    """Returns the one server that is named by its URL, a URL on it, or its host."""
    if not servers:
        raise CrawlerError("nothing here needs a sign-in")
    typed = named.strip().lower().replace("\\", "/").removeprefix("//")
    fitting = [
        url
        for url in servers
        if not typed
        or f"{typed}/".startswith(
            (f"{url}/", f"{urls.as_http(url)}/", f"{urls.split(url)[1]}/", f"{urls.hostname(url)}/")
        )
    ]
    if len(fitting) != 1:
        raise CrawlerError(f"server must be one of {', '.join(servers[:_SEEDS_NAMED])}")
    return fitting[0]
