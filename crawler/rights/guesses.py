"""Limits wrong passwords, so that nobody can use the page to lock a colleague's account."""

import math
import re
import time
import unicodedata
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from crawler.errors import CrawlerError
from crawler.utils.recent import Recent

# Windows and Samba forget wrong passwords after at most 30 minutes, counted from the last one.
_NAME_SECONDS = 31 * 60
_TRIES_AN_ADDRESS = 20
_ADDRESS_SECONDS = 10 * 60


class TooManyGuesses(CrawlerError):
    """A sign-in must wait. Its password has not been sent."""

    def __init__(self, seconds: float) -> None:
        self.seconds = math.ceil(seconds)
        minutes = math.ceil(seconds / 60)
        super().__init__(
            f"too many wrong passwords: try again in {minutes} min. This keeps the account from "
            "being locked on its server"
        )


@dataclass
class _Failures:
    by_server: Counter[str] = field(default_factory=Counter)
    until: float = 0


def account_of(user: str) -> str:
    r"""Returns what a name's spellings share, such as `OFFICE\Ann` and `ann@office.example`."""
    name = re.split("[/|+]", user.rpartition("\\")[2].partition("@")[0])[-1] or user
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", name.casefold())))


class Guesses:
    """Counts by name over all servers, since those may share their accounts, and by address.

    An address from which a person has signed in has a count of its own for that name. So guesses
    from elsewhere do not keep that person out of the page either.
    """

    def __init__(self, tries_a_name: int) -> None:
        self._tries_a_name = tries_a_name
        self._failures = defaultdict[tuple[str | None, str | None], _Failures](_Failures)
        self._own_addresses: Recent[tuple[str, str], bool] = Recent(50_000)

    def check(self, user: str, address: str) -> None:
        """Raises if this sign-in must wait."""
        now = time.monotonic()
        limits = (None, address, _TRIES_AN_ADDRESS), (*self._key(user, address), self._tries_a_name)
        for name, place, most in limits:
            failures = self._failures[name, place]
            if now > failures.until:
                failures.by_server.clear()
            if failures.by_server.total() >= most:
                raise TooManyGuesses(failures.until - now)

    def note_failure(self, user: str, address: str, server: str) -> int:
        """Returns how many tries that name has left."""
        counts = {self._key(user, address): _NAME_SECONDS, (None, address): _ADDRESS_SECONDS}
        for key, seconds in counts.items():
            failures = self._failures[key]
            failures.by_server[server] += 1
            # An office may share one address, so its time runs from the first failure.
            if key[0] is not None or failures.by_server.total() == 1:
                failures.until = time.monotonic() + seconds
        return self._tries_a_name - self._failures[self._key(user, address)].by_server.total()

    def note_success(self, user: str, address: str, server: str) -> None:
        """Forgets that name's failures on that server, as the server has."""
        name = account_of(user)
        self._own_addresses[name, address] = True
        for place in (None, address):
            del self._failures[name, place].by_server[server]

    def tidy(self) -> None:
        now = time.monotonic()
        for key in [key for key, failures in self._failures.items() if now > failures.until]:
            del self._failures[key]

    def _key(self, user: str, address: str) -> tuple[str, str | None]:
        name = account_of(user)
        return name, address if self._own_addresses.get((name, address)) else None
