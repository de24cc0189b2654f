"""Compares a directory's listing with the store, so that its unchanged files are never queued.

Whatever is not confirmed here is fetched at the end of the pass (store/selections.py). So any doubt
only costs time.
"""

import time
from collections.abc import Sequence
from functools import partial

from crawler import urls
from crawler.entries import Entry
from crawler.policy.robots import Robots
from crawler.steps.read.sifting import Sifter
from crawler.steps.store.bytes import LostBytes
from crawler.steps.visit import Visit
from crawler.store.records import Store
from crawler.store.stored import StoredRecord
from crawler.trees.base import Listed
from crawler.trees.job import AskServer, Directory, StoredFile
from crawler.utils.recent import Recent
from crawler.worker.recorder import Recorder

_FILES_AT_A_TIME = 250
# A directory holds its slot no longer. The rest of its files then share all slots.
_SECONDS_A_DIRECTORY = 10
# Opening so many costs next to nothing, so a small tree never goes by a sample.
_ALWAYS_OPENED = 200


class ListedFiles:
    """Every kind of tree uses it, with its own way to ask the server."""

    def __init__(self, recorder: Recorder, sifter: Sifter, lost_bytes: LostBytes) -> None:
        self._recorder = recorder
        self._sifter = sifter
        self._lost_bytes = lost_bytes
        self._opened: Recent[tuple[str, float], int] = Recent(1000)  # By seed and pass.

    async def with_unchanged(
        self, visit: Visit, directory: Directory, ask: AskServer, robots: Robots | None = None
    ) -> Directory:
        """Returns the directory with the files that need no fetch."""
        entry = visit.entry
        options = visit.seed.options
        # A delay holds for each request, and a WARC file wants each response. A second attempt
        # leaves out what may have broken the first.
        is_in_the_way = visit.slot.delay or entry.attempts or options.archives_revisits(entry.url)
        if is_in_the_way or directory.problem or not (entry.check and entry.check.meets_deferred):
            return directory
        deadline = time.monotonic() + _SECONDS_A_DIRECTORY
        files = [each for each in directory.entries if each.kind != "dir"]
        unchanged: dict[bytes, int] = {}
        for start in range(0, len(files), _FILES_AT_A_TIME):
            if time.monotonic() > deadline:
                break
            some = files[start : start + _FILES_AT_A_TIME]
            alike = await self._like_their_records(visit, directory, some, robots)
            if alike and options.download:
                alike = await ask(self._sampled(entry.seed_id, entry.check.since, alike))
            unchanged |= {each.listed.name: each.record_id for each in alike}
        return directory._replace(unchanged=unchanged)

    async def _like_their_records(
        self, visit: Visit, directory: Directory, files: Sequence[Listed], robots: Robots | None
    ) -> list[StoredFile]:
        """Returns those of which neither the listing nor the store says that they need a fetch."""
        here = visit.entry
        seed = visit.seed
        paths = (directory.path + each.name for each in files)
        keys = [
            urls.request_key(urls.tree_url(here.url, p), ftp_user=here.tree_user) for p in paths
        ]
        records = await self._recorder.call(partial(Store.by_keys, keys=keys))
        lost = await self._lost_bytes.among(list(records.values()))
        holds = await self._sifter.holds()
        has_rules = not seed.rules.takes_all_files_in(here)
        alike = []
        for key, listed in zip(keys, files, strict=True):
            record = records.get(key)
            if not record or key in lost or not self._is_alike(visit, record, listed):
                continue
            url = record.url
            if has_rules and seed.rules.refusal(here.child(url, listed.as_purpose())):
                continue
            is_held = any(hold.applies_to(url, here.seed_id) for hold in holds)
            if not is_held and (not robots or robots.allows(url)):
                path = directory.path + listed.name
                alike.append(StoredFile(record.id, path, listed, record.size or 0, record.modified))
        return alike

    def _is_alike(self, visit: Visit, record: StoredRecord, listed: Listed) -> bool:
        is_own = record.seed_id == visit.entry.seed_id and record.kind == "file"
        if not is_own or record.last_error or not (record.modified and record.is_in_sight):
            return False
        if listed.size not in (None, record.size):
            return False
        if listed.exact and listed.modified != record.modified:
            return False
        if not visit.seed.options.download:
            return listed.exact and listed.size is not None
        return "size" in visit.seed.validators_of(record, Entry(record.url))

    def _sampled(self, seed_id: str, since: float, files: list[StoredFile]) -> list[StoredFile]:
        """Returns them so that the first of a pass have no listed rights, and are all opened."""
        opened = self._opened.get((seed_id, since)) or 0
        self._opened[seed_id, since] = opened + len(files)
        first = files[: max(_ALWAYS_OPENED - opened, 0)]
        without = [each._replace(listed=each.listed._replace(rights=None)) for each in first]
        return without + files[len(first) :]
