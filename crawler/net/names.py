"""Host names to addresses, by the system's resolver, so that hosts files and intranets work."""

import asyncio
import socket
import threading
import time
from contextlib import suppress
from ipaddress import ip_address

from crawler.utils.recent import Recent

# The system does not say how long an answer holds. Browsers take a minute too.
LIFETIME_SECONDS = 60
_Answer = tuple[str, ...] | Exception

_known: Recent[str, tuple[tuple[str, ...], float]] = Recent(10_000)
_pending: dict[tuple[asyncio.AbstractEventLoop, str], asyncio.Future[_Answer]] = {}


def is_address(host: str) -> bool:
    with suppress(ValueError):
        return bool(ip_address(host))
    return False


async def look_up(host: str, timeout: float | None = None) -> tuple[str, ...]:
    """Returns the host's addresses, IPv4 first. Raises the resolver's OSError."""
    if (known := _known.get(host)) and known[1] > time.monotonic():
        return known[0]
    addresses = (host,) if is_address(host) else await look_up_anew(host, timeout)
    _known[host] = addresses, time.monotonic() + LIFETIME_SECONDS
    return addresses


async def look_up_anew(name: str, timeout: float | None = None) -> tuple[str, ...]:
    """Asks the resolver, and not the cache.

    Each name gets a thread of its own, so one that is never answered holds up no other.
    """
    key = asyncio.get_running_loop(), name
    pending = _pending[key] = _pending.get(key) or _ask_in_thread(name)
    try:
        await asyncio.wait([pending], timeout=timeout)
    finally:
        if _pending.get(key) is pending:  # A query may have been lost, so the next asks again.
            del _pending[key]
    if not pending.done():
        raise socket.gaierror(socket.EAI_AGAIN, "no answer in time")
    if isinstance(answer := pending.result(), Exception):
        raise answer
    return answer


def forget(host: str) -> None:
    """Forgets a host whose addresses have failed, since it may have moved."""
    _known.forget(host)


def _ask_in_thread(name: str) -> asyncio.Future[_Answer]:
    loop = asyncio.get_running_loop()
    future: asyncio.Future[_Answer] = loop.create_future()

    def ask() -> None:
        answer = _ask_system(name)
        with suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(future.set_result, answer)

    threading.Thread(target=ask, daemon=True).start()
    return future


def _ask_system(name: str) -> _Answer:
    try:
        found = socket.getaddrinfo(name, None, type=socket.SOCK_STREAM)
    except Exception as error:
        return error
    addresses = dict.fromkeys(str(info[4][0]) for info in found)
    return tuple(sorted(addresses, key=lambda address: ":" in address))
