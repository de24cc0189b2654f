"""Opens files as a reader over SMB, SFTP and FTP."""

from hashlib import sha256

from crawler import urls
from crawler.errors import Fault, FetchError, UrlEffect
from crawler.net.sinks import Limit, Sink
from crawler.rights.connection import SILENCE_SECONDS, SMALL_FILE, Connection, Found
from crawler.store.sight import Guarded
from crawler.trees.base import Account, Refused, TreeClient
from crawler.trees.pool import log_in


class TreeConnection(Connection):
    """The crawl's own client, under the reader's account."""

    _client: TreeClient | None = None

    async def open(self) -> None:
        login = self.login
        server = login.server
        seed = server.seed
        account = Account(
            scheme=urls.split(seed.url)[0],
            host=urls.hostname(seed.url),
            port=urls.port(seed.url),
            user=login.user,
            password=login.password,
            tls=seed.ftp_tls,
            passive=seed.ftp_passive is not False,
            encoding=seed.ftp_encoding or "utf-8",
            known_hosts=str(server.config.ssh_known_hosts or Account.known_hosts),
        )
        try:
            self._client = await log_in(account, server.route(seed.url), SILENCE_SECONDS)
        except FetchError as error:
            if error.detail.startswith("530"):  # "Try again" may be about the password.
                raise FetchError(Fault.LOGIN_REFUSED, error.detail) from None
            raise

    async def is_alive(self) -> bool:
        return bool(self._client and not self._client.is_stale)

    async def look_at(self, record: Guarded) -> Found | None:
        if not urls.same_origin(record.url, f"{self.login.server.url}/"):
            return None
        if not self._client:
            await self.open()
        assert self._client
        try:
            async with self._client.watchdog:
                return await self._look_at(self._client, record)
        except Refused:
            return None
        except FetchError as error:
            if error.fault.url is not UrlEffect.FAIL:
                raise
            self.close()  # It may be out of step, so the next record gets a new one.
            return None

    def close(self) -> None:
        if self._client:
            self._client.close()
        self._client = None

    async def _look_at(self, client: TreeClient, record: Guarded) -> Found | None:
        path = urls.path_bytes(record.url)
        if record.is_a_directory:
            return Found() if await client.can_list(path.rstrip(b"/") + b"/") else None
        size, modified, is_proven = await client.open_file(path)
        is_small = (record.size or 0) <= SMALL_FILE and size in (None, record.size)
        if is_proven and not (is_small and record.sha256):
            return Found(size, modified)
        sink = Sink(Limit(SMALL_FILE))
        try:
            await client.read(path, sink.write)
        except FetchError as error:
            if error.fault is Fault.TOO_LARGE:  # Its bytes have begun to come, which is enough.
                self.close()
                return Found(max(size or record.size or 0, SMALL_FILE + 1), modified)
            if error.fault is Fault.LOCKED:  # A server looks at the rights first.
                return Found(size, modified)
            raise
        return Found(
            sink.size, modified, sha256(sink.buffer).hexdigest() if record.sha256 else None
        )
