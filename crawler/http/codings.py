"""Content codings. The bytes say which one it is, since the label is often wrong."""

import re
import sys
import zlib
from collections.abc import Iterator

import brotli

from crawler.errors import Fault, FetchError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

# Any other label, such as `none` or `UTF-8`, means nothing to a browser either.
LABELS = (b"gzip", b"x-gzip", b"deflate", b"br", b"zstd")
_PIECE_BYTES = 256 * 1024
_SNIFFED_BYTES = 1024
_MAX_GZIP_HEADER_BYTES = 128 * 1024
_GZIP = b"\x1f\x8b\x08"
_ZSTD = b"\x28\xb5\x2f\xfd"
_USUAL_ZLIB = (b"x\x01", b"x\x9c", b"x\xda")
_CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0e-\x1a\x1c-\x1f]")
_ASCII_START = re.compile(rb"(?:\xef\xbb\xbf)?[\t-\r -~]{8}")


def _damaged() -> FetchError:
    return FetchError(Fault.BAD_RESPONSE, "its body is not compressed as its headers say")


class _Stream:
    """Passes bytes through. Its subclasses decompress them, in pieces of bounded size."""

    is_open = False  # It is in the middle of compressed data, so an end here would be a cut.
    ends = 0  # How many whole streams it has read. A gzip or zstd body may be several.

    def feed(self, data: bytes) -> Iterator[bytes]:
        yield data


class _Deflate(_Stream):
    """gzip, zlib or bare deflate. A checksum may be missing, as browsers allow, but not wrong."""

    def __init__(self, wrapper: str) -> None:
        self._wrapper = wrapper
        self._unread = b""
        self._checksum = 0
        self._inflater: zlib._Decompress | None = None
        self._trailer = b""  # What should follow the stream that has just ended.
        self._is_past_the_end = False

    def feed(self, data: bytes) -> Iterator[bytes]:
        self._unread += data
        while self._inflater or self._begin():
            assert self._inflater
            piece = self._inflater.decompress(self._unread, _PIECE_BYTES)
            self._unread = self._inflater.unconsumed_tail
            self._checksum = (zlib.crc32 if self._wrapper == "gzip" else zlib.adler32)(
                piece, self._checksum
            )
            if self._inflater.eof:
                self._end(self._inflater.unused_data)
            elif not piece:
                return
            yield piece

    def _end(self, rest: bytes) -> None:
        self._unread = rest
        self._inflater = None
        self.is_open = False
        self.ends += 1
        if self._wrapper == "gzip":
            self._trailer = self._checksum.to_bytes(4, "little")
        elif self._wrapper == "zlib":
            self._trailer = self._checksum.to_bytes(4, "big")

    def _begin(self) -> bool:
        """Read up to the next compressed data, if that much has come."""
        data = self._unread
        if self.ends:
            if len(data) >= 4 and not data.startswith(self._trailer):
                raise _damaged()
            data = data[8:]
            if self._wrapper != "gzip" or not _GZIP.startswith(data[:3]):
                self._unread = self._unread[:12]  # What follows the end is not kept.
                return False
        self.is_open = bool(data)
        start = (
            _gzip_header_size(data) if self._wrapper == "gzip" else 2 * (self._wrapper == "zlib")
        )
        if start is None:
            return False
        self._unread, self._checksum = data[start:], int(self._wrapper != "gzip")
        self._inflater = zlib.decompressobj(-zlib.MAX_WBITS)
        return True


def _gzip_header_size(data: bytes) -> int | None:
    """Returns the size of a gzip header (RFC 1952), or None while it has not all come."""
    flags = int.from_bytes(data[3:4])
    end = 10
    if flags & 4:
        end += 2 + int.from_bytes(data[10:12], "little")
    for has_text in (flags & 8, flags & 16):
        if has_text:
            end = (data.find(b"\0", end) + 1) or len(data) + 1
    end += flags & 2
    if end > _MAX_GZIP_HEADER_BYTES:
        raise _damaged()
    return end if end <= len(data) else None


class _Brotli(_Stream):
    def __init__(self) -> None:
        self._decoder = brotli.Decompressor()

    def feed(self, data: bytes) -> Iterator[bytes]:
        while not self.ends:
            piece = self._decoder.process(data, output_buffer_limit=_PIECE_BYTES)
            data = b""
            self.ends = int(self._decoder.is_finished())
            self.is_open = not self.ends
            if not piece:
                return
            yield piece


class _Zstd(_Stream):
    def __init__(self) -> None:
        self._decoder = zstd.ZstdDecompressor()

    def feed(self, data: bytes) -> Iterator[bytes]:
        while data or not self._decoder.needs_input:
            piece = self._decoder.decompress(data, _PIECE_BYTES)
            data = b""
            self.is_open = True
            if self._decoder.eof:
                data = self._decoder.unused_data
                self._decoder = zstd.ZstdDecompressor()
                self.is_open, self.ends = False, self.ends + 1
            yield piece


class Decoder:
    """Undoes one coding, and knows whether its stream has ended."""

    def __init__(self, label: bytes) -> None:
        self._label = label
        self._start = b""
        self.stream = _Stream()
        self._has_chosen = False

    def feed(self, data: bytes, is_last: bool = False) -> Iterator[bytes]:
        """Unpacks more data. `is_last` is a hint: more may still follow."""
        if not self._has_chosen:
            data = self._start = self._start + data
            is_clear = data.startswith((_GZIP, _ZSTD)) or len(data) >= _SNIFFED_BYTES
            if not (is_clear or (is_last and data)):
                return
            self._has_chosen = True
            self._start = b""
            self.stream, data = self._choose(data)
        try:
            yield from self.stream.feed(data)
        except (zlib.error, brotli.error, zstd.ZstdError):
            raise _damaged() from None

    def _choose(self, data: bytes) -> tuple[_Stream, bytes]:
        start = data[:_SNIFFED_BYTES]
        control = _CONTROL_BYTE.search(start)
        # A script's warning or byte order mark may stand before it.
        if control and data.startswith(_GZIP, control.start()):
            return _Deflate("gzip"), data[control.start() :]
        if data.startswith(_ZSTD):
            return _Zstd(), data
        if data.startswith(_USUAL_ZLIB) and self._label != b"br":
            return _Deflate("zlib"), data
        has_no_signature = self._label in (b"br", b"deflate")
        if not control and (_ASCII_START.match(start) or not has_no_signature):
            return _Stream(), data
        if self._label == b"br":
            return _Brotli(), data
        if len(data) > 1 and data[0] & 0x8F == 8 and int.from_bytes(data[:2]) % 31 == 0:
            return _Deflate("zlib"), data
        if self._label == b"deflate":
            return _Deflate("bare"), data
        raise _damaged()
