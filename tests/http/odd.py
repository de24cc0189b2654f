"""A generator of odd responses, each made of quirks that real servers have."""

import gzip
import random
import zlib
from typing import NamedTuple

import brotli

from crawler.http.codings import zstd
from tests.support.raw import STAY


def _bare_deflate(data):
    return zlib.compress(data, wbits=-15)


def _named_gzip(data):
    packed = gzip.compress(data)
    return packed[:3] + b"\x1c" + packed[4:10] + b"\x02\0abname\0note\0" + packed[10:]


# A label, and what is really done to the body.
CODINGS = [
    *[(None, bytes)] * 5,
    *((label, gzip.compress) for label in ("gzip", "GZIP", "x-gzip", "identity, gzip", "deflate")),
    ("gzip", _named_gzip),
    ("gzip", lambda data: gzip.compress(data) + b"\r\n<!-- 0.02 s -->"),
    ("gzip", lambda data: gzip.compress(data)[:-8]),
    ("gzip", lambda data: b"\xef\xbb\xbf\n" + gzip.compress(data)),
    ("gzip", lambda data: gzip.compress(data[:9]) + gzip.compress(data[9:])),
    ("gzip", zlib.compress),
    ("deflate", zlib.compress),
    ("deflate", lambda data: zlib.compress(data)[:-4]),
    ("deflate", _bare_deflate),
    ("br", brotli.compress),
    ("zstd", zstd.compress),
    ("gzip, gzip", lambda data: gzip.compress(gzip.compress(data))),
    ("deflate, br", lambda data: brotli.compress(zlib.compress(data))),
    *((label, bytes) for label in ("identity", "none", "UTF-8", "", "gzip", "deflate", "br")),
]
STATUS_LINES = [
    *[b"HTTP/1.1 200 OK"] * 4,
    *(
        b"HTTP/1.0 200 OK",
        b"HTTP/1.1 200",
        b"HTTP/1.1 200 ",
        b"HTTP/1.1  200  OK",
        b"http/1.1 200 ok",
    ),
    *(b"HTTP/1.1 200 \xd5\xee\xf0\xee\xf8\xee", b"HTTP/1.1 203 Whatever", b"HTTP/1.1 200OK"),
    *(b"HTTP 200 OK", b"HTTP/2 200", b"\r\nHTTP/1.1 200 OK", b"\xef\xbb\xbfHTTP/1.1 200 OK"),
]
HEADERS = [
    *(b"Content-Type: text/html", b"content-type:text/html", b"Content-Type : text/html"),
    *(b"X-Title: " + "标题".encode("gbk"), "Заголовок: да".encode(), b"X Y: z", b"X(1): z", b": z"),
    *(b"PHP Warning without a colon", b"X-Fold: a\r\n  b\r\n\tc", b"X-Empty:", b"X-Nul: a\0b"),
    *(b"X-Ctl: \x01\x7f", b"X-Cr: a\rb", b"X-Long: " + b"x" * 70_000, b"HTTP/1.1 200 OK"),
    *(b"Connection: keep-alive, close", b"Upgrade: h2,h2c\r\nConnection: Upgrade", b"Status: 200"),
]
PRELUDES = [
    *[b""] * 6,
    b"HTTP/1.1 100 Continue\r\n\r\n",
    b"HTTP/1.1 103 Hints\r\nLink: <a>\r\n\r\n" * 2,
]


class Odd(NamedTuple):
    body: bytes  # What the server meant.
    pieces: list
    is_surely_cut: bool  # Whether it was cut in a way that a client can notice.


def _chunked(data, dice):
    end, size_line = (
        dice.choice([b"\r\n", b"\r\n", b"\n"]),
        dice.choice([b"%x", b"%X", b"%08x", b"%x ", b"%x;a=b"]),
    )
    step = dice.choice([7, 500, 100_000]) + len(data) // 200
    chunks = (data[start : start + step] for start in range(0, len(data), step))
    body = b"".join(size_line % len(chunk) + end + chunk + end for chunk in chunks)
    return body, b"0" + end + dice.choice([end, end, b"Content-Type: a/b" + end + end, b""])


def _framed(body, data, is_coded, dice):
    """Header lines, what follows them, its ending, and whether a client can tell where it ends."""
    chunks, ending = _chunked(data, dice)
    length, chunked = b"Content-Length: %d" % len(data), b"Transfer-Encoding: chunked"
    return dice.choice(
        [
            *[([length], data, b"", True)] * 3,
            ([length, length], data, b"", True),
            ([length + b", %d" % len(data)], data, b"", True),
            ([length + b" "], data, b"\r\n", True),
            ([b"Content-Length: %d" % (len(data) + 5), length], data, b"", False),
            ([], data, b"", False),
            ([b"Content-Length: " + dice.choice([b"", b"-1", b"unknown"])], data, b"", False),
            ([b"Content-Length: %d" % len(body if is_coded else data)], data, b"", False),
            ([b"Transfer-Encoding: identity", length], data, b"", True),
            *[([chunked], chunks, ending, True)] * 3,
            ([b"Transfer-Encoding: Chunked", b"Content-Length: 3"], chunks, ending, True),
            ([chunked, chunked], chunks, ending, True),
            ([chunked], data, b"", False),
        ]
    )


def odd_response(seed):
    dice = random.Random(seed)
    words = (
        dice.choice(["river", "река", "河流", str(dice.random())])
        for _ in range(dice.choice([9, 300, 30_000]))
    )
    body = f"<html><p>{' '.join(words)}</p></html>".encode()
    label, code = dice.choice(CODINGS)
    lines, data, ending, has_an_end = _framed(body, code(body), code is not bytes, dice)
    lines += [] if label is None else [f"Content-Encoding: {label}".encode()]
    lines += dice.sample(HEADERS, dice.randint(0, 3))
    dice.shuffle(lines)
    end = dice.choice([b"\r\n", b"\r\n", b"\n"])
    head = dice.choice(PRELUDES) + end.join([dice.choice(STATUS_LINES), *lines, b"", b""])
    if is_cut := dice.random() < 0.2:
        data, ending = data[: dice.randint(len(data) // 2, len(data) * 2 // 3)], b""
    wire = head + data + ending
    cuts = sorted(dice.sample(range(len(wire)), 3))
    pieces = [
        piece
        for a, b in zip([0, *cuts], [*cuts, None], strict=True)
        for piece in (wire[a:b], 0.002)
    ]
    stays = has_an_end and not is_cut and ending[-2:] != b"0\n" and ending[-3:] != b"0\r\n"
    return Odd(
        body,
        pieces + [STAY] * (stays and dice.random() < 0.5),
        is_cut and (has_an_end or code is not bytes),
    ), is_cut
