"""Keeps a wrong password from locking its account: it is tried by one fetch at a time, over all
workers, and after a refusal by none.
"""

import asyncio
import json
import secrets
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from enum import StrEnum
from typing import NamedTuple

from crawler.errors import Fault, FetchError
from crawler.frontier.commands import command
from crawler.frontier.shared import SharedState
from crawler.seeds.seed import Seed
from crawler.utils.recent import Recent
from crawler.worker.exchange.frontier_client import FrontierClient

# Unless `crawler retry` runs. A guest has no account to lock, and may only have met a full server.
_REFUSAL_SECONDS = 86_400
_REFUSAL_OF_A_GUEST_SECONDS = 60
# For so long after it has worked, a worker sends a password without taking a turn.
_TRUST_SECONDS = 5
_ASK_AGAIN_SECONDS = 1
_LOOK_SECONDS = 0.05


class Reach(StrEnum):
    """How much of a site has refused a password."""

    ALL = "all"
    # The seed's own URL needs no password, so others may need none either.
    PART = "part"
    # One folder, which may only be closed to this user. So another one gets a single try.
    FOLDER = "folder"


class Refusal(NamedTuple):
    """Why a password is not to be sent."""

    reach: Reach
    message: str = ""  # For the failures that it causes.
    folder: str = ""  # A URL.

    def encode(self) -> str:
        return json.dumps(self)

    @classmethod
    def decode(cls, stored: bytes) -> "Refusal":
        reach, message, folder = json.loads(stored)
        return cls(Reach(reach), message, folder)


class Passwords:
    """What a worker knows about the passwords of its sessions."""

    def __init__(self, client: FrontierClient) -> None:
        self._client = client
        self._shared = SharedState(client.frontier)
        self._worked_at: Recent[str, float] = Recent(2000)
        self._refusals: Recent[str, tuple[float, Refusal | None]] = Recent(2000)
        client.add_cache(self._worked_at.clear)
        client.add_cache(self._refusals.clear)

    def has_just_worked(self, seed: Seed) -> bool:
        worked_at = self._worked_at.get(seed.session_id)
        return worked_at is not None and time.monotonic() < worked_at + _TRUST_SECONDS

    def note_success(self, seed: Seed) -> None:
        self._worked_at[seed.session_id] = time.monotonic()

    def distrust(self, seed: Seed) -> None:
        self._worked_at.forget(seed.session_id)

    async def refusal(self, seed: Seed) -> Refusal | None:
        """Returns why the password is not to be sent, as Redis has said within the last second."""
        until, refusal = self._refusals.get(key := self._shared.password_key(seed)) or (0, None)
        if time.monotonic() > until:
            stored = await self._client.ask(command("GET", key))
            refusal = Refusal.decode(stored) if stored else None
            self._refusals[key] = time.monotonic() + _ASK_AGAIN_SECONDS, refusal
        return refusal

    async def refuse(self, seed: Seed, refusal: Refusal) -> None:
        """Tells all workers not to send the password. Call it during a turn."""
        seconds = _REFUSAL_SECONDS if seed.session_id else _REFUSAL_OF_A_GUEST_SECONDS
        self._refusals.forget(key := self._shared.password_key(seed))
        await self._client.ask(self._shared.publish(key, refusal.encode(), seconds))

    async def clear_auth_failure(self, seed: Seed) -> None:
        """Takes a refusal back. Call it during a turn."""
        self._refusals.forget(key := self._shared.password_key(seed))
        await self._client.ask(command("DEL", key))

    @asynccontextmanager
    async def turn(self, seed: Seed) -> AsyncIterator[Refusal | None]:
        """Waits until nobody else is trying the password. Gives its refusal, if it has one now."""
        if not seed.session_id:
            yield await self.refusal(seed)
            return
        key = self._shared.password_key(seed)
        holder = secrets.token_hex(8)
        while not await self._client.ask(self._shared.lock(f"{key}:turn", holder)):
            await asyncio.sleep(_LOOK_SECONDS)
        try:
            self._refusals.forget(key)
            yield await self.refusal(seed)
        finally:
            self._client.tell(self._shared.unlock(f"{key}:turn", holder))

    @asynccontextmanager
    async def logging_in(self, seed: Seed) -> AsyncIterator[None]:
        """Wraps each login to the seed's file server."""
        async with self.turn(seed) as refusal:
            if refusal:
                raise FetchError(Fault.LOGIN_REFUSED, refusal.message, 401)
            try:
                yield
            except FetchError as error:
                if error.fault is Fault.LOGIN_REFUSED:
                    await self.refuse(seed, Refusal(Reach.ALL, str(error)))
                raise
