"""What is asked of a server in a reader's name. trees.py and web.py ask it."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from crawler import urls
from crawler.config import Config
from crawler.errors import Fault, FetchError
from crawler.net.proxies import Proxy
from crawler.net.route import Route
from crawler.net.tls import Tls
from crawler.rights.guesses import account_of
from crawler.seeds.options import revealed
from crawler.seeds.seed import Seed
from crawler.store.sight import Guarded

# A file of up to this size is compared by its bytes, and a larger one by its size and date.
SMALL_FILE = 64 * 1024
SILENCE_SECONDS = 8  # Some servers take five to refuse a password.
_CONNECT_SECONDS = 3


class Verdict(Enum):
    """What a reader finds at a record's URL."""

    CLOSED = auto()  # Or missing.
    SAME = auto()
    EDITED = auto()  # It differs, and was written after it was fetched.
    ANOTHER = auto()  # Such as the reader's own file, where each account has its own folder.


class Found(NamedTuple):
    """What a server has given a reader. It says only as much as was cheap to learn."""

    size: int | None = None
    modified: str | None = None
    sha256: str | None = None
    words: frozenset[str] | None = None  # Of a page.
    may_be_a_notice: bool = False  # Such as "access denied". Then only the record itself will do.


@dataclass
class Server:
    """A server that readers sign in to. It is reached as one of its seeds says."""

    url: str
    seed: Seed  # Without its secrets.
    lacks: Sequence[str]  # The names of those.
    config: Config
    tls: Tls
    first_urls: Sequence[str] = ()  # On the web, some of these should ask for a password.
    has_parts: bool = False  # Several do, and each may be for other people.
    refuses_strangers: bool | None = None  # With 401, and not with another status. If it is known.

    def route(self, url: str) -> Route:
        if "proxy" in self.lacks:
            cause = "its password is only in Redis: write it as ${CRAWLER_NAME}"
            raise FetchError(Fault.PROXY, cause)
        proxy = Proxy.parse(revealed(self.seed.proxy[0])) if self.seed.proxy else None
        verifies = self.seed.verify or urls.site(url) != urls.site(self.url)
        host = urls.hostname(url)
        return Route(host, self.tls, (), proxy, verifies, connect_timeout=_CONNECT_SECONDS)


@dataclass
class Password:
    """What the logins with one name and password share, over all browsers and servers.

    They take turns, so that only one of them tries a password that has been changed.
    """

    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    is_refused: bool = False


@dataclass(eq=False)
class Login:
    """A reader's account on one server, in one browser. It is only ever in memory."""

    server: Server
    user: str
    password: str = field(repr=False)
    expires_at: float = 0
    shared: Password = field(default_factory=Password)
    # What its server has said since then, by `Guarded.version`. No older connection is used.
    fresh_since: float = field(default_factory=time.monotonic)
    verdicts: dict[object, Verdict] = field(default_factory=dict)
    # On the web: a URL that needs a password and has taken this account's, and how to find one.
    proof_url: str = ""
    wanted_url: str = ""  # The reader says that this one is open to them.
    earlier_tries: int = 0

    def has_password_of(self, other: "Login") -> bool:
        return self.password == other.password and account_of(self.user) == account_of(other.user)


class Connection(ABC):
    """One reader's connection. A failure is a FetchError, an Outage or an OSError."""

    def __init__(self, login: Login) -> None:
        self.login = login
        self.opened_at = self.used_at = time.monotonic()

    @abstractmethod
    async def open(self) -> None:
        """Logs in, with one try. A wrong password is Fault.LOGIN_REFUSED."""

    @abstractmethod
    async def is_alive(self) -> bool:
        """Whether it can be used again."""

    @abstractmethod
    async def look_at(self, record: Guarded) -> Found | None:
        """Opens a record's URL. Returns None if it is closed or missing."""

    @abstractmethod
    def close(self) -> None: ...
