"""The chunked transfer coding."""

import re

from crawler.errors import Fault, FetchError

_SIZE_LINE = re.compile(rb"([ \t\r\n]*)(?:0x)?([0-9a-fA-F]{1,32})[ \t]*(?:;[^\n]*|\r*)\n")
_PART_OF_A_SIZE_LINE = re.compile(
    rb"[ \t\r\n]*+(?:0x)?(?:[0-9a-fA-F]{1,32}[ \t]*(?:;[^\n]*|\r*))?\Z"
)
_MAX_LINE_BYTES = 16_384
_TRAILERS = re.compile(rb"(?:[^\r\n][^\n]*\n)*\r?\n")


class NotChunked(Exception):
    """The body does not begin as a chunk, whatever the headers say."""

    def __init__(self, data: bytes) -> None:
        self.data = data


class Chunks:
    """Gives the data in the chunks. Their extensions and the trailers are dropped."""

    def __init__(self) -> None:
        self.has_ended = False
        self._unread = b""
        self._left = 0  # Of the present chunk.
        self._is_first = True

    @property
    def has_ended_cleanly(self) -> bool:
        """Whether nothing more of this response is to come, so the connection can be reused."""
        return self.has_ended and bool(_TRAILERS.fullmatch(self._unread))

    def feed(self, data: bytes) -> bytes:
        data = self._unread + data
        position = 0
        pieces = []
        while position < len(data) and not self.has_ended:
            if self._left:
                pieces.append(piece := data[position : position + self._left])
                position = position + len(piece)
                self._left = self._left - len(piece)
            elif (line := _SIZE_LINE.match(data, position)) and (
                self._is_first or b"\n" in line[1]
            ):
                position = line.end()
                self._left = int(line[2], 16)
                self._is_first = False
                self.has_ended = not self._left
            elif len(data) - position < _MAX_LINE_BYTES and _PART_OF_A_SIZE_LINE.match(
                data, position
            ):
                break
            elif self._is_first:
                raise NotChunked(data)
            else:
                raise FetchError(Fault.BAD_RESPONSE, "a chunk is not as long as it says")
        self._unread = data[position:]
        return b"".join(pieces)
