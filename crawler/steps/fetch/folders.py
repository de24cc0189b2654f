"""Reads a folder of this machine, for its own seed alone.

No download handler serves `file:`, so no page, redirect or hook can lead to the disk.
"""

import asyncio
import os
import time
from enum import Enum, auto
from functools import partial

from scrapy import Request
from scrapy.http import Response

from crawler import urls
from crawler.config import Config
from crawler.errors import Fault, FetchError, Postponed
from crawler.frontier.shared import SharedState
from crawler.steps.visit import Visit
from crawler.trees.base import Refused
from crawler.trees.folder import FolderClient, is_within
from crawler.trees.job import TreeJob
from crawler.trees.watchdog import Watchdog
from crawler.utils.recent import Recent
from crawler.worker.exchange.frontier_client import FrontierClient

_KNOWN_SECONDS = 1
_OTHERS_TURN_SECONDS = 0.5


class _State(Enum):
    """What this node has of a seed's folder."""

    FILES = auto()
    NOTHING = auto()  # It is empty, as a place to mount on is.
    NO_FOLDER = auto()
    NO_RIGHT = auto()


class Folders:
    """A node that lacks a folder leaves it to the others, and never calls its files gone."""

    def __init__(self, client: FrontierClient, timeout: float) -> None:
        config = client.frontier.config
        self._client = client
        self._timeout = timeout
        self._roots = config.file_roots
        self._own_data = _own_data(config)
        self._seen_at: Recent[bytes, float] = Recent(1000)  # When each has last had files.

    async def run(self, visit: Visit, request: Request, job: TreeJob) -> Response:
        seed_url = visit.seed.options.url
        if not (visit.entry.seed_id and seed_url.startswith("file:")):
            raise FetchError(Fault.IGNORED_FOLDER, "only a folder's own seed may lead to it")
        top = urls.path_bytes(seed_url)
        client = FolderClient(top, self._own_data, Watchdog(self._timeout))
        if time.monotonic() > (self._seen_at.get(top) or 0) + _KNOWN_SECONDS:
            await self._check(visit, top)
        try:
            async with client.watchdog:
                await job.run(client)
        except TimeoutError:
            raise FetchError(Fault.TIMEOUT) from None
        except Refused as refusal:
            if refusal.status == 404:  # Its mount may have gone just now.
                await self._check(visit, top)
            raise
        visit.slot.note_request(None)
        return Response(
            request.url, body=await job.sink.finish() if job.sink else b"", request=request
        )

    async def _check(self, visit: Visit, top: bytes) -> None:
        """Raises unless this node is as good as any to read the folder."""
        if (state := await asyncio.to_thread(self._state_of, top)) is _State.FILES:
            self._seen_at[top] = time.monotonic()
            return
        client = self._client
        shared = SharedState(client.frontier)
        note = partial(shared.note_lacking_folder, visit.entry.seed_id, client.worker_name)
        if not await client.call(note):
            raise Postponed("another worker may have its folder", _OTHERS_TURN_SECONDS)
        if state is not _State.NOTHING:
            raise FetchError(Fault.NO_FOLDER if state is _State.NO_FOLDER else Fault.NOT_IN_ROOTS)

    def _state_of(self, top: bytes) -> _State:
        roots = (os.path.realpath(os.fsencode(root.expanduser())) for root in self._roots)
        if b"\0" in top or not any(is_within(os.path.realpath(top), root) for root in roots):
            return _State.NO_RIGHT
        try:
            with os.scandir(top) as entries:
                return _State.FILES if any(entries) else _State.NOTHING
        except (NotADirectoryError, PermissionError):  # Its fetch tells the rest.
            return _State.FILES
        except OSError:
            return _State.NO_FOLDER


def _own_data(config: Config) -> set[bytes]:
    """Returns where the crawl keeps its records, its files and its settings."""
    database = config.store_location.removeprefix("sqlite:///")
    own = [
        str(config.crawl_dir),
        config.files_location.removeprefix("file://"),
        "crawl.toml",
        ".env",
    ]
    own += (database + end for end in ("", "-wal", "-shm", "-journal"))
    return {os.path.realpath(os.fsencode(path)) for path in own}
