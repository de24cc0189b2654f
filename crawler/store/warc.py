"""Rotating WARC 1.1 files. A file is named *.warc.gz only once it is closed, and whole."""

import os
import re
import secrets
import time
import zlib
from contextlib import suppress
from http.client import responses
from io import BytesIO
from pathlib import Path
from typing import IO, Any, NamedTuple

from warcio.statusandheaders import StatusAndHeaders
from warcio.warcwriter import WARCWriter

from crawler import urls
from crawler.store.files import writing_to
from crawler.store.spool import abandoned, hold
from crawler.utils import private

# Cookies are credentials. The others describe the body before it was decoded.
_DROPPED_HEADERS = {"set-cookie", "content-encoding", "transfer-encoding", "content-length"}
# Any other header of a request may be a secret.
_PLAIN_HEADER = re.compile(r"accept.*|user-agent|referer|content-type|if-.*", re.I)


class Capture(NamedTuple):
    """A request and its response. Headers are their bytes, read as Latin-1."""

    url: str
    date: str
    method: str
    request_headers: list[tuple[str, str]]
    request_body: bytes
    status: int
    headers: list[tuple[str, str]]
    body: bytes
    path: str | None = None  # Of the body, if it is on disk.
    earlier: list[str] | None = None  # What `Warc.write` returned for the URL before.


class _Head(StatusAndHeaders):  # type: ignore[misc]
    """warcio would escape bytes outside ASCII, and so change a file's name or a redirect."""

    def compute_headers_buffer(self, header_filter: object = None) -> None:
        self.headers_buff = f"{self.to_str()}\r\n".encode("latin-1")


def _response_head(capture: Capture, size: int) -> _Head:
    kept = [header for header in capture.headers if header[0].lower() not in _DROPPED_HEADERS]
    status = f"{capture.status} {responses.get(capture.status, 'Unknown')}"
    return _Head(status, [*kept, ("Content-Length", str(size))], protocol="HTTP/1.1")


class Warc:
    """One worker's WARC files. A new one is begun when the last has passed its size."""

    def __init__(self, folder: Path, max_bytes: int) -> None:
        self._folder = folder
        self._max_bytes = max_bytes
        self._file: IO[bytes] | None = None
        self._path = folder
        self._builder = WARCWriter(None, warc_version="1.1")

    def write(self, capture: Capture) -> list[str]:
        """Returns the digest and the date of the `response` record that has its body, if any."""
        size = Path(capture.path).stat().st_size if capture.path else len(capture.body)
        with Path(capture.path).open("rb") if capture.path else BytesIO(capture.body) as body:
            if not capture.url.startswith("http"):
                kind = "application/octet-stream"
                self._write(self._record(capture, "resource", body, size, warc_content_type=kind))
                return []
            head = _response_head(capture, size)
            record = self._record(capture, "response", body, size, http_headers=head)
            archived = [record.rec_headers.get_header("WARC-Payload-Digest"), capture.date]
            if capture.earlier and (capture.status == 304 or capture.earlier[0] == archived[0]):
                archived = capture.earlier
                record = self._revisit(capture, archived, None if capture.status == 304 else head)
            self._write(record, self._request(capture, record))
        return archived

    def close(self) -> None:
        if self._file:
            self._path.rename(self._path.with_suffix(""))
            self._file.close()
            self._file = None

    def _record(self, capture: Capture, kind: str, body: IO[bytes], size: int, **more: Any) -> Any:
        date = {"WARC-Date": capture.date}
        return self._builder.create_warc_record(
            capture.url, kind, body, size, warc_headers_dict=date, **more
        )

    def _revisit(self, capture: Capture, archived: list[str], head: StatusAndHeaders | None) -> Any:
        """Builds a revisit record.

        Without a head, a replay takes that of the earlier response too.
        """
        (digest, date), now = archived, {"WARC-Date": capture.date}
        return self._builder.create_revisit_record(
            capture.url, digest, capture.url, date, head, now
        )

    def _request(self, capture: Capture, response: Any) -> Any:
        _, host, target = urls.split(capture.url)
        kept = [pair for pair in capture.request_headers if _PLAIN_HEADER.fullmatch(pair[0])]
        kept += [("Content-Length", str(size))] if (size := len(capture.request_body)) else []
        head = _Head(
            f"{capture.method} {target} HTTP/1.1", [("Host", host), *kept], is_http_request=True
        )
        record = self._record(
            capture, "request", BytesIO(capture.request_body), size, http_headers=head
        )
        record.rec_headers.add_header("WARC-Concurrent-To", response.rec_headers["WARC-Record-ID"])
        return record

    def _write(self, *records: Any) -> None:
        with writing_to(self._folder):
            file = self._file or self._open()
            for record in records:
                self._append(file, record)
            if file.tell() >= self._max_bytes:
                self.close()

    def _open(self) -> IO[bytes]:
        private.make_folder(self._folder)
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
    """Returns where the last complete gzip member ends. Each record is one."""
    end = 0
    member = zlib.decompressobj(zlib.MAX_WBITS | 16)
    with path.open("rb") as file, suppress(zlib.error):
        while chunk := file.read(16_384):
            member.decompress(chunk)
            if member.eof:
                end = file.seek(-len(member.unused_data), os.SEEK_CUR)
                member = zlib.decompressobj(zlib.MAX_WBITS | 16)
    return end
