"""What the generator of odd responses does not reach: time, size, reuse and resuming."""

import asyncio
import gzip
import random
import socket
from contextlib import nullcontext

import brotli
import pytest

from crawler.errors import Fault, FetchError
from crawler.http.client import HttpClient
from crawler.http.codings import zstd
from crawler.http.transfer import Download
from crawler.net.sinks import Limit, Sink
from tests.support.processes import wait_for
from tests.support.raw import RESET, STAY, RawServer, ask, fetch, head

TEXT = b"<html>" + random.Random(0).randbytes(3000).hex().encode() + b"</html>"
PACKED = gzip.compress(TEXT)
GZIP = "Content-Encoding: gzip"


def fetch_answer(*pieces, **options):
    with RawServer(lambda path, headers: pieces) as server:
        return fetch(server.url + "/", **options)


def fault_of(*pieces, **options):
    with pytest.raises(FetchError) as caught:
        fetch_answer(*pieces, **options)
    return caught.value.fault


@pytest.mark.parametrize("length", [len(TEXT), len(PACKED) + 100, len(PACKED) - 100, None])
def test_a_whole_gzip_stream_needs_neither_the_right_length_nor_a_close(length):
    lines = [GZIP, f"Content-Length: {length}"] if length else [GZIP]
    assert fetch_answer(head(*lines) + PACKED, STAY).body == TEXT


@pytest.mark.parametrize(
    "pieces",
    [
        [head(GZIP, "Content-Length: 1000") + PACKED[:1000], STAY],
        [head(GZIP) + PACKED[:1000]],
        [head(GZIP) + b"x\x9c\xb3\xc9(\xc9\xcd"],
        [
            head(GZIP, "Transfer-Encoding: chunked")
            + b"3e8\r\n"
            + PACKED[:1000]
            + b"\r\n0\r\n\r\n",
            STAY,
        ],
        [head(GZIP, f"Content-Length: {2 * len(PACKED)}") + gzip.compress(TEXT[:3000])],
        [head("Content-Range: bytes 0-5/*", "Content-Length: 6", status="206 Part") + TEXT[:6]],
        [head("Transfer-Encoding: chunked") + b"0x898\r\n" + TEXT[:1000]],
        [head("Content-Encoding: br") + brotli.compress(TEXT)[:1000]],
        [head("Content-Encoding: zstd") + zstd.compress(TEXT)[:1000]],
        [head() + TEXT, 0.2, RESET],
        [
            head(f"Content-Range: bytes 0-5/{len(TEXT)}", "Content-Length: 6", status="206 Part")
            + TEXT[:6]
        ],
    ],
    ids=range(11),
)
def test_a_cut_body_is_an_error(pieces):
    assert fault_of(*pieces) is Fault.CUT_BODY


def test_a_pause_where_a_body_might_end_is_not_its_end():
    first, rest = gzip.compress(TEXT[:3000]), gzip.compress(TEXT[3000:])
    assert fetch_answer(head(GZIP) + first, 3, rest).body == TEXT
    lengths = head("Content-Length: 3000", f"Content-Length: {len(TEXT)}")
    assert fetch_answer(lengths + TEXT[:3000], 3, TEXT[3000:]).body == TEXT


def test_a_wrong_checksum_is_an_error():
    assert fault_of(head(GZIP) + PACKED[:-8] + bytes(8)) is Fault.BAD_RESPONSE


@pytest.mark.parametrize("status", ["301 Moved", "404 Not Found"])
@pytest.mark.parametrize("rest", [[GZIP, "Content-Length: 9"], ["Content-Length: 999"]])
def test_a_broken_body_does_not_hide_a_status(status, rest):
    answer = fetch_answer(
        head("Location: /a", *rest, status=status) + PACKED[:3] + b"\xff" * 6, STAY
    )
    assert (answer.head.status, answer.is_cut) == (int(status[:3]), True)


def test_trailers_are_not_headers():
    chunks = b"1\r\na\r\n0\r\nContent-Type: a/b\r\nSet-Cookie: a=b\r\n\r\n"
    answer = fetch_answer(head("Transfer-Encoding: chunked") + chunks)
    assert list(answer.head.headers) == [b"transfer-encoding"]


def test_a_page_without_a_head_is_taken_and_other_talk_is_not():
    assert fetch_answer(TEXT).body == TEXT
    assert fault_of(b"SSH-2.0-OpenSSH_9.2\r\n") is Fault.NOT_HTTP


def test_an_announced_size_past_the_limit_is_refused_before_the_body():
    download = Download(Sink(Limit(1000, "max_size")))
    assert fault_of(head("Content-Length: 1001"), STAY, download=download) is Fault.TOO_LARGE


@pytest.mark.parametrize("label", ["gzip", "br", "zstd"])
def test_a_bomb_ends_at_a_multiple_of_its_size(label):
    class Counting(Sink):
        async def write(self, chunk):
            self.size += len(chunk)

    pack = {
        "gzip": gzip.compress,
        "br": lambda data: brotli.compress(data, quality=1),
        "zstd": zstd.compress,
    }
    bomb, sink = head(f"Content-Encoding: {label}") + pack[label](bytes(200_000_000)), Counting()
    assert fault_of(bomb, download=Download(sink)) is Fault.TOO_LARGE
    assert sink.size < 70_000_000


def test_the_time_limit_is_on_progress():
    steady = [piece for _ in range(8) for piece in (0.5, b"x" * 5000)]
    assert len(fetch_answer(head("Content-Length: 40000"), *steady, timeout=3).body) == 40_000
    with pytest.raises(TimeoutError):
        fetch_answer(head("Content-Length: 40000"), *[b"x", 0.1] * 600, timeout=1)


def test_connections_are_reused_but_none_is_left_by_a_post_or_trusted_after_junk():
    answers = {"/": [head("Content-Length: 1") + b"a", STAY]}
    answers["/junk"] = [head(status="204 None"), 0.3, b"<html>a body that it must not have", STAY]

    async def run(server):
        client = HttpClient()
        for _ in range(5):
            await ask(client, server.url + "/")
            await ask(client, server.url + "/", method="POST")
        await asyncio.to_thread(wait_for, lambda: len(server.connections) == 1)
        await ask(client, server.url + "/junk")
        assert (await ask(client, server.url + "/")).body == b"a"
        client.close()

    with RawServer(lambda path, _: answers[path]) as server:
        asyncio.run(run(server))


def test_a_second_address_is_tried_while_the_first_is_silent():
    with (
        RawServer(lambda *_: head() + b"a") as server,
        socket.socket() as deaf,
        socket.socket() as filler,
    ):
        # Once a listener's queue is full, the system drops further SYNs.
        deaf.bind(("127.0.0.2", server.server_address[1]))
        deaf.listen(0)
        filler.connect(deaf.getsockname())
        assert fetch(server.url + "/", addresses=("127.0.0.2", "127.0.0.1"), timeout=5).body == b"a"


class Ranges:
    """A file whose first answers break off after 1,000 bytes."""

    def __init__(self, cuts, validator='ETag: "1"', ending=(), heeds_if_range=True):
        self.body, self.cuts, self.validator, self.ending = TEXT, cuts, validator, ending
        self.heeds_if_range, self.after_cut = heeds_if_range, lambda: None

    def __call__(self, path, headers):
        is_same = self.validator.encode().endswith(headers.get("if-range", b"?"))
        start = (
            int(headers["range"][6:-1])
            if "range" in headers and (is_same or not self.heeds_if_range)
            else 0
        )
        lines = [self.validator, f"Content-Length: {len(self.body) - start}"]
        lines += [f"Content-Range: bytes {start}-{len(self.body) - 1}/{len(self.body)}"] * bool(
            start
        )
        answer, rest = head(*lines, status="206 Part" if start else "200 OK"), self.body[start:]
        if not self.cuts:
            return answer + rest
        self.cuts -= 1
        self.after_cut()
        return [answer + rest[:1000], *self.ending]

    def change(self):
        self.body, self.validator = TEXT.upper(), 'ETag: "2"'


@pytest.mark.parametrize(
    "options",
    [{}, {"validator": "Last-Modified: Mon, 01 Jan 2024 00:00:00 GMT"}, {"ending": [0.2, RESET]}],
)
def test_a_broken_body_is_resumed(options):
    with RawServer(Ranges(2, **options)) as server:
        answer = fetch(server.url + "/")
    assert (answer.head.status, answer.body) == (200, TEXT)
    assert [headers.get("range") for _, headers in server.requests] == [
        None,
        b"bytes=1000-",
        b"bytes=2000-",
    ]


def test_a_stalled_body_is_resumed():
    stalling = Ranges(1, ending=[(TEXT * 20)[1000:70_000], 60])
    stalling.body = TEXT * 20
    with RawServer(stalling) as server:
        assert fetch(server.url + "/", timeout=2).body == TEXT * 20


def test_two_versions_of_a_file_are_never_joined():
    heeding, careless = Ranges(1), Ranges(1, heeds_if_range=False)
    heeding.after_cut, careless.after_cut = heeding.change, careless.change
    with RawServer(heeding) as server:
        assert fetch(server.url + "/").body == TEXT.upper()
    with RawServer(careless) as server, pytest.raises(FetchError, match="whole body"):
        fetch(server.url + "/")


@pytest.mark.parametrize("validator", ['ETag: W/"1"', "X-None: 1"])
def test_without_a_strong_validator_nothing_is_resumed(validator):
    with RawServer(Ranges(1, validator)) as server, pytest.raises(FetchError, match="whole body"):
        fetch(server.url + "/")
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("status", "said", "is_whole"),
    [
        ("200 OK", f"Content-Range: bytes 1000-/{len(TEXT)}".replace("-/", "-9/"), True),
        ("206 Part", "Content-Range: bytes 1000-9/*", True),
        ("200 OK", "X-None: 1", False),
    ],
)
def test_an_odd_answer_to_a_resume_is_never_taken_for_the_whole(status, said, is_whole):
    def answer(path, headers):
        if "range" not in headers:
            return head('ETag: "1"', f"Content-Length: {len(TEXT)}") + TEXT[:1000]
        return (
            head('ETag: "1"', said, f"Content-Length: {len(TEXT) - 1000}", status=status)
            + TEXT[1000:]
        )

    with RawServer(answer) as server, nullcontext() if is_whole else pytest.raises(FetchError):
        assert fetch(server.url + "/").body == TEXT


def test_a_limit_that_was_asked_for_replaces_the_ratio():
    answer = fetch_answer(
        head(GZIP) + gzip.compress(bytes(70_000_000)), download=Download(Sink(Limit(10**9)))
    )
    assert len(answer.body) == 70_000_000
