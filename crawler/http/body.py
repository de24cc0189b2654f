"""Where a body ends, and whether it is whole.

Three things can say so: its length or last chunk, the end of its compressed stream, and the close
of its connection. Servers often get one of them wrong, so each is weighed against the others.
"""

from collections.abc import Iterator

from crawler.errors import Fault, FetchError
from crawler.http.chunks import Chunks, NotChunked
from crawler.http.codings import LABELS, Decoder
from crawler.http.head import Head

_MOST_CODINGS = 4
_TAIL_BYTES = 200
# Past so many bytes, a body may unpack to only so many times its size.
FREELY_UNPACKED_BYTES = 64 * 1024 * 1024
LARGEST_RATIO = 100


class Body:
    """Turns the bytes after a head into the decoded body. It does no I/O."""

    def __init__(self, head: Head, method: str = "GET", unpacks_to: int = 0) -> None:
        """Prepares to read a body. `unpacks_to` bytes may be unpacked, whatever their ratio."""
        self._unpacks_to = max(unpacks_to, FREELY_UNPACKED_BYTES)
        is_empty = method == "HEAD" or head.status in (204, 304)
        transfer = head.tokens(b"transfer-encoding")
        labels = [each for each in head.tokens(b"content-encoding") + transfer if each in LABELS]
        if len(labels) > _MOST_CODINGS:
            raise FetchError(Fault.BAD_RESPONSE, "it is compressed too many times")
        self._decoders = list(map(Decoder, reversed(labels)))
        self._chunks = Chunks() if b"chunked" in transfer and not is_empty else None
        self._lengths = [0] if is_empty else head.lengths
        self.received = 0  # Without the chunks' framing, and before decoding.
        self._size = self._unpacked = 0
        self._has_excess = False
        self._tail = b""

    @property
    def is_coded(self) -> bool:
        return bool(self._decoders)

    @property
    def length(self) -> int | None:
        """As the head announces it."""
        return self._lengths[-1] if self._lengths and not self._chunks else None

    @property
    def is_whole(self) -> bool:
        if self._is_at_framed_end:
            return not self._is_mid_stream
        # The length was taken before the body was compressed.
        return self._has_whole_stream and self._size == self.length

    @property
    def may_have_ended(self) -> bool:
        """The signs disagree. If a short wait brings nothing more, call `close`."""
        return not self._chunks and (self._is_at_framed_end or self._is_a_whole_page)

    @property
    def ends_by_close(self) -> bool:
        """Whether nothing but the close can say that it is whole."""
        return not (self._chunks or self._lengths or self._has_whole_stream)

    @property
    def frees_connection(self) -> bool:
        if self._chunks:
            return self._chunks.has_ended_cleanly
        return self._lengths == [self.received] and not self._has_excess

    def feed(self, data: bytes) -> Iterator[bytes]:
        if self._chunks:
            try:
                data = self._chunks.feed(data)
            except NotChunked as plain:
                self._chunks = None
                data = plain.data
        room = len(data) if self.length is None else max(self.length - self.received, 0)
        yield from self._take(data[:room])
        # The length is too short if the compressed stream goes on.
        if excess := data[room:]:
            self._has_excess = True
            if self._is_mid_stream:
                yield from self._take(excess)
        if self._chunks and self._chunks.has_ended and self._is_mid_stream:
            raise FetchError(Fault.CUT_BODY)

    def close(self, is_clean: bool) -> Iterator[bytes]:
        """Ends the body. Returns what is left, or raises if the body has been cut."""
        yield from self._decode(0, b"", is_last=True)
        is_unframed = not (self._chunks or self._lengths)
        has_a_length = not self._chunks and self.received in self._lengths
        has_ended = self._is_at_framed_end or (is_clean and (is_unframed or has_a_length))
        if self._is_mid_stream or not (has_ended or self._is_a_whole_page):
            raise FetchError(Fault.CUT_BODY)

    @property
    def _is_at_framed_end(self) -> bool:
        if self._chunks:
            return self._chunks.has_ended
        return bool(self._lengths) and self.received >= self._lengths[-1]

    @property
    def _is_mid_stream(self) -> bool:
        return any(decoder.stream.is_open for decoder in self._decoders)

    @property
    def _has_whole_stream(self) -> bool:
        return self.is_coded and self._decoders[0].stream.ends > 0 and not self._is_mid_stream

    @property
    def _is_a_whole_page(self) -> bool:
        """Another stream may follow a whole one, and a longer length may be the true one. So
        either counts as the end only where a page ends there too.
        """
        is_at_an_end = self._has_whole_stream or self.received in self._lengths
        return is_at_an_end and b"</html>" in self._tail.lower()

    def _take(self, data: bytes) -> Iterator[bytes]:
        self.received += len(data)
        return self._decode(0, data, self._is_at_framed_end)

    def _decode(self, stage: int, data: bytes, is_last: bool) -> Iterator[bytes]:
        if stage == len(self._decoders):
            self._size += len(data)
            self._tail = (self._tail + data[-_TAIL_BYTES:])[-_TAIL_BYTES:]
            yield data
            return
        decoder = self._decoders[stage]
        for piece in decoder.feed(data, is_last):
            self._unpacked += len(piece)
            if self._unpacked > max(self._unpacks_to, LARGEST_RATIO * self.received):
                raise FetchError(Fault.TOO_LARGE, f"{LARGEST_RATIO} times its compressed size")
            yield from self._decode(stage + 1, piece, is_last=False)
        if is_last and not decoder.stream.is_open:
            yield from self._decode(stage + 1, b"", is_last=True)
