"""File bytes on S3. The endpoint and the keys come from the usual AWS_ variables."""

import os
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar
from urllib.error import HTTPError
from urllib.parse import urlsplit

from obstore.exceptions import BaseError, PermissionDeniedError
from obstore.store import S3Store

from crawler.errors import Outage
from crawler.store.files import CHUNK_BYTES, MARKER, Files, name_of, writing_to

_T = TypeVar("_T")
# S3's smallest part, and the most parts that an object may have.
_PART_BYTES = 5 << 20
_MOST_PARTS = 10_000
# The wait for an answer includes sending a part. A whole download may take as long as it needs.
_CLIENT: Any = {"allow_http": True, "read_timeout": "10min", "timeout": "7days"}


class Bucket(Files):
    """Keeps the bytes in a bucket. It needs only the rights to get, put and delete objects."""

    lookups_at_once = 8

    def __init__(self, location: str) -> None:
        super().__init__(location)
        self._store = self._connect()

    def has(self, sha256: str) -> bool:
        try:
            self._call(lambda store: store.head(name_of(sha256)))
        except (FileNotFoundError, _Denied):  # A role that may not list gets 403 for 404.
            return False
        return True

    def put(self, sha256: str, source: str) -> None:
        with writing_to(self.location):
            name = name_of(sha256)
            path = Path(source)
            part = max(_PART_BYTES, path.stat().st_size // _MOST_PARTS + 1)
            self._call(lambda store: store.put(name, path, chunk_size=part, max_concurrency=4))

    def read(self, sha256: str) -> Iterator[bytes]:
        try:
            found = self._call(lambda store: store.get(name_of(sha256)))
        except (FileNotFoundError, _Denied):
            raise self._missing(sha256) from None
        with self._reaching():
            yield from map(bytes, found.stream(CHUNK_BYTES))

    def delete(self, sha256: str) -> None:
        with suppress(FileNotFoundError):
            self._call(lambda store: store.delete(name_of(sha256)))

    def read_marker(self) -> bytes | None:
        try:
            return self._call(lambda store: bytes(store.get(MARKER).bytes()))
        except (FileNotFoundError, _Denied):
            return None

    def write_marker(self, data: bytes, replace: bool) -> None:
        if replace or self.read_marker() is None:  # Not every S3 server has conditional writes.
            self._call(lambda store: store.put(MARKER, data))

    def _connect(self, **options: Any) -> S3Store:
        return S3Store.from_url(
            self.location,
            client_options=_CLIENT,
            retry_config={"max_retries": 2},
            disable_bulk_delete=True,  # Not every S3 server has DeleteObjects.
            **options,
        )

    def _call(self, request: Callable[[S3Store], _T]) -> _T:
        store = self._store
        with self._reaching():
            try:
                return request(store)
            except PermissionDeniedError:
                raise
            except BaseError:
                if (region := self._region()) in (None, store.config.get("region")):
                    raise
            self._store = self._connect(region=region)
            return request(self._store)

    def _region(self) -> str | None:
        """Returns the bucket's region.

        S3 tells anyone where a bucket is, even as it refuses the request.
        """
        own = os.environ.get("AWS_ENDPOINT_URL") or os.environ.get("AWS_ENDPOINT")
        url = f"{(own or 'https://s3.amazonaws.com').rstrip('/')}/{urlsplit(self.location).netloc}"
        try:
            answer = urllib.request.urlopen(urllib.request.Request(url, method="HEAD"), timeout=10)
        except HTTPError as refusal:
            answer = refusal
        except (OSError, ValueError):
            return None
        with answer:
            return answer.headers.get("x-amz-bucket-region") or None

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except BaseError as error:
            problem = _Denied if isinstance(error, PermissionDeniedError) else Outage
            raise problem(f"cannot use {self.location}: {str(error).splitlines()[0]}") from None


class _Denied(Outage):
    """S3 has answered 403."""
