"""Rotating WARC 1.1 files. A file is named *.warc.gz only once it is closed, and whole."""

import os
import secrets
import time
import zlib
from contextlib import suppress
from http.client import responses
from pathlib import Path
from typing import IO, Any

from warcio.statusandheaders import StatusAndHeaders
from warcio.warcwriter import WARCWriter

from crawler.store.files import writing_to
from crawler.store.spool import abandoned, hold

# Cookies are credentials. The others describe the body before it was decoded.
_DROPPED_HEADERS = {"set-cookie", "content-encoding", "transfer-encoding", "content-length"}


class Warc:
    """One worker's WARC files. A new one is begun when the last has passed its size."""

    def __init__(self, folder: Path, max_bytes: int) -> None:
        self._folder, self._max_bytes = folder, max_bytes
        self._file: IO[bytes] | None = None
        self._path = folder
        self._builder = WARCWriter(None, warc_version="1.1")

    def write_response(
        self,
        url: str,
        date: str,
        status: int,
        headers: list[tuple[str, str]],
        body: IO[bytes],
        size: int,
    ) -> None:
        kept = [header for header in headers if header[0].lower() not in _DROPPED_HEADERS]
        kept.append(("Content-Length", str(size)))
        phrase = responses.get(status, "Unknown")
        http = StatusAndHeaders(f"{status} {phrase}", kept, protocol="HTTP/1.1")
        self._write(url, "response", date, body, size, http_headers=http)

    def write_resource(self, url: str, date: str, payload: IO[bytes], size: int) -> None:
        kind = "application/octet-stream"
        self._write(url, "resource", date, payload, size, warc_content_type=kind)

    def close(self) -> None:
        if self._file:
            self._path.rename(self._path.with_suffix(""))
            self._file.close()
            self._file = None

    def _write(
        self, url: str, kind: str, date: str, payload: IO[bytes], length: int, **more: Any
    ) -> None:
        record = self._builder.create_warc_record(
            url, kind, payload, length, warc_headers_dict={"WARC-Date": date}, **more
        )
        with writing_to(self._folder):
            file = self._file or self._open()
            self._append(file, record)
            if file.tell() >= self._max_bytes:
                self.close()

    def _open(self) -> IO[bytes]:
        self._folder.mkdir(parents=True, exist_ok=True)
        name = f"{time.strftime('%Y%m%d%H%M%S', time.gmtime())}-{secrets.token_hex(4)}.warc.gz"
        self._path = self._folder / f"{name}.open"
        self._file = hold(self._path)
        about = {"software": "crawler", "format": "WARC File Format 1.1"}
        self._append(self._file, self._builder.create_warcinfo_record(name, about))
        return self._file

    @staticmethod
    def _append(file: IO[bytes], record: Any) -> None:
        start = file.tell()
        try:
            with os.fdopen(os.dup(file.fileno()), "wb") as out:
                WARCWriter(out, gzip=True, warc_version="1.1").write_record(record)
        except OSError:
            file.truncate(start)
            file.seek(start)
            raise


def close_abandoned(folder: Path) -> None:
    """Cut a killed worker's last, partial record off its file, and give the file its name."""
    for path in abandoned(folder, "*.warc.gz.open"):
        if length := _whole_length(path):
            os.truncate(path, length)
            path.rename(path.with_suffix(""))
        else:
            path.unlink()


def _whole_length(path: Path) -> int:
    """Where the last complete gzip member ends. Each record is one."""
    end, member = 0, zlib.decompressobj(zlib.MAX_WBITS | 16)
    with path.open("rb") as file, suppress(zlib.error):
        while chunk := file.read(16_384):
            member.decompress(chunk)
            if member.eof:
                end = file.seek(-len(member.unused_data), os.SEEK_CUR)
                member = zlib.decompressobj(zlib.MAX_WBITS | 16)
    return end
