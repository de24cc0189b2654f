"""A response's status line and headers. As in a browser, a line that makes no sense is skipped."""

import re
from dataclasses import dataclass
from functools import cached_property

from crawler.errors import Fault, FetchError

MAX_HEAD_BYTES = 300 * 1024
_END = re.compile(rb"\n\r?\n")
# A few stray bytes may stand before it, such as a byte order mark or the last answer's line break.
_MOST_STRAY_BYTES = 16
_STATUS_LINE = re.compile(rb"HTTP(?:/(\d(?:\.\d)?))?\S*(?:[ \t]+(\d{3})(?!\d)|[ \t]*\r?\n)", re.I)
_FIELD = re.compile(rb"^([!-9;-~]+)[ \t]*:(.*)", re.M)
_FOLD = re.compile(rb"\r?\n[ \t]+")
_BARE_PAGE = re.compile(rb"\s*<(?:!doctype|html)", re.I)
_RANGE = re.compile(rb"bytes[ =]+(\d{1,19}) *- *\d+ */ *(\d{1,19}|\*)", re.I)
_AS_SPACE = bytes.maketrans(b"\0\r", b"  ")


@dataclass
class Head:
    """Header names are in lower case, and values are the server's own bytes."""

    status: int
    version: bytes
    headers: dict[bytes, list[bytes]]

    def first(self, name: bytes) -> bytes:
        return self.headers[name][0] if name in self.headers else b""

    def tokens(self, name: bytes) -> list[bytes]:
        """Returns the parts of a header that is a list, however many lines it has."""
        if name not in self.headers:
            return []
        parts = b",".join(self.headers[name]).lower().split(b",")
        return [token for part in parts if (token := part.strip())]

    @cached_property
    def lengths(self) -> list[int]:
        """Each Content-Length that can be read, in rising order. Servers send two that differ."""
        numbers = (token.removeprefix(b"+") for token in self.tokens(b"content-length"))
        return sorted({int(n) for n in numbers if n.isdigit() and len(n) < 20})

    @property
    def keeps_alive(self) -> bool:
        asked = self.tokens(b"connection") + self.tokens(b"proxy-connection")
        return b"close" not in asked and (self.version == b"1.1" or b"keep-alive" in asked)

    @property
    def may_be_page(self) -> bool:
        return b"html" in (self.first(b"content-type").lower() or b"html")

    @property
    def validator(self) -> bytes:
        """What If-Range may name this version of the body by, if anything."""
        etag = self.first(b"etag")
        return etag if etag and not etag.startswith(b"W/") else self.first(b"last-modified")

    @property
    def range(self) -> tuple[int, int | None] | None:
        """Where a 206's bytes begin, and the size of the whole."""
        if found := _RANGE.match(self.first(b"content-range")):
            return int(found[1]), None if found[2] == b"*" else int(found[2])
        return None


class HeadReader:
    """Takes bytes until it has the head of the final response, past any such as 103 Early Hints."""

    def __init__(self, is_first_answer: bool = True) -> None:
        """Prepares to read an answer's head.

        On a connection that has been used, bytes without a head are the last answer's tail.
        """
        self._allows_bare_page = is_first_answer
        self.rest = bytearray()  # In the end, the first bytes of the body.
        self.received = 0

    def feed(self, data: bytes) -> Head | None:
        searched = max(len(self.rest) - 2, 0)
        self.rest += data
        self.received += len(data)
        while (start := self._start()) is not None and (
            end := _END.search(self.rest, max(searched, start))
        ):
            head = _parse(bytes(self.rest[start : end.end()]))
            del self.rest[: end.end()]
            if head.status >= 200:
                return head
            searched = 0
        if self.received > MAX_HEAD_BYTES:
            raise FetchError(Fault.NOT_HTTP, "the headers have no end")
        if start is None and len(self.rest) >= 4 * _MOST_STRAY_BYTES:
            return self._bare_page()
        return None

    def close(self) -> Head:
        """Returns what has come before the connection ended.

        A redirect or an error needs no more than its whole lines.
        """
        if not self.rest:
            raise FetchError(Fault.CONNECTION_LOST)
        if (start := self._start()) is None:
            return self._bare_page()
        lines = bytes(self.rest[start : self.rest.rfind(b"\n") + 1])
        head = _parse(lines) if lines else None
        if not head or not (head.status >= 400 or (head.status >= 300 and head.first(b"location"))):
            raise FetchError(Fault.CONNECTION_LOST)
        self.rest.clear()
        return head

    def _start(self) -> int | None:
        found = self.rest[: _MOST_STRAY_BYTES + 4].upper().find(b"HTTP")
        return found if found >= 0 else None

    def _bare_page(self) -> Head:
        """Reads an answer without a head: HTTP/0.9, as printers and routers still speak it."""
        if not (self._allows_bare_page and _BARE_PAGE.match(self.rest)):
            raise FetchError(Fault.NOT_HTTP, f"it begins with {bytes(self.rest[:20])!r}")
        return Head(200, b"0.9", {})


def _parse(text: bytes) -> Head:
    if not (line := _STATUS_LINE.match(text)):
        raise FetchError(Fault.NOT_HTTP, f"it begins with {text[:20]!r}")
    fields = _FOLD.sub(b" ", text.partition(b"\n")[2]).translate(_AS_SPACE)
    headers: dict[bytes, list[bytes]] = {}
    for name, value in _FIELD.findall(fields.lstrip()):
        headers.setdefault(name.lower(), []).append(value.strip(b" \t"))
    return Head(int(line[2] or 200), line[1] or b"1.0", headers)
