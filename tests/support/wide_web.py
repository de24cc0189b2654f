"""Any number of hosts, good and bad, with their name server. It runs inside `own_network`.

The host `KIND-N.test` has the address 127.K.x.y, and behaves as its kind says.
"""

import asyncio
import json
import random
import socket
import struct
import sys
import urllib.request
from collections import Counter
from contextlib import contextmanager
from functools import cache

from tests.support.network import name_server
from tests.support.processes import ROOT, Process
from tests.support.site import page, prose

KINDS = {
    "well": "answers after the web's latency",
    "refuses": "has a closed port",
    "hangs": "takes the connection, and never answers",
    "trickles": "sends a byte a second",
    "silent": "drops every packet",
    "slow": "answers after 3 to 8 seconds",
    "busy": "answers 500 to every other request",
    "nameless": "its name server never answers",
    "unknown": "its name does not exist",
    "shared": "is well, and shares its address with all of its kind",
    "mapped": "has a sitemap",
    "heavy": "has one body of 60 MB",
    "moving": "moves to another address when the name server is told so",
}
_NUMBERS = {kind: number for number, kind in enumerate(KINDS, 1)}
_PORTS = {"refuses": ":81", "silent": ":82"}
# Of the hosts that links lead to. The shares are a guess at a list of domains that is a year old.
MIX = {"well": 70, "slow": 5, "busy": 2, "unknown": 8, "refuses": 4, "silent": 4, "hangs": 3}
MIX |= {"trickles": 2, "nameless": 2}
_MIXED = [kind for kind, share in MIX.items() for _ in range(share)]


def url(kind, number):
    return f"http://{kind}-{number}.test{_PORTS.get(kind, '')}/"


def urls(**counts):
    """In an order that mixes the kinds."""
    listed = [url(kind, number) for kind, count in counts.items() for number in range(count)]
    random.Random(0).shuffle(listed)
    return listed


def mixed_url(number):
    return url(_MIXED[number * 37 % len(_MIXED)], number)


@contextmanager
def serving(folder, pages=5, latency=0, sitemap=50_000, hosts=0):
    """Each host has so many `pages`. With `hosts`, they are of a real page's size, and link to so
    many other hosts of all kinds. Gives a function that sends a word to the server: see `control`.
    """
    options = json.dumps({"pages": pages, "latency": latency, "sitemap": sitemap, "hosts": hosts})
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with Process([sys.executable, "-m", __name__, options], folder / "web.log", 80, cwd=ROOT):
        yield lambda word="": json.load(direct.open(f"http://127.0.0.1/{word}"))


class Web:
    def __init__(self, pages, latency, sitemap, hosts):
        self.pages, self.latency, self.sitemap, self.hosts = pages, latency, sitemap, hosts
        self.counts, self.active, self.switches = Counter(), Counter(), set()
        self.words = prose("vocabulary", 20_011).split()

    def control(self, word):
        """Any word is a switch: `mute` for the name server, and `move`. Returns the counts."""
        self.switches ^= {word}
        return json.dumps(self.counts).encode()

    def address(self, name):
        kind, _, number = name.removesuffix(".test").partition("-")
        if kind not in KINDS or kind == "unknown" or not number.isdecimal():
            return None
        number = 0 if kind == "shared" else int(number) + (kind == "moving" and self.has_moved)
        return bytes(
            [127, _NUMBERS[kind] + 20 * (number // 62_500), number // 250 % 250, 1 + number % 250]
        )

    @property
    def has_moved(self):
        return "move" in self.switches

    def body(self, kind, host, path):
        if path == "/robots.txt":
            return f"Sitemap: http://{host}/sitemap.xml".encode() if kind == "mapped" else None
        if path == "/sitemap.xml":
            places = (
                f"http://{host}/news/{n * 7919 % 10**7}/{self.slug(n)}" for n in range(self.sitemap)
            )
            listed = "".join(f"<url><loc>{place}</loc></url>" for place in places)
            return f"<urlset>{listed}</urlset>".encode()
        if kind == "heavy":
            return _heavy_body()
        dice = random.Random(host + path)
        if not self.hosts:
            links = (f"/{n}" for n in range(1, self.pages)) if path == "/" else ()
            return page(*links, text=self.text(dice, 60)).encode()
        menu = [(f"/section/{self.words[n]}", self.words[n]) for n in range(20)]
        numbers = [dice.randrange(self.pages) for _ in range(15)]
        articles = [(f"/news/{n}/{self.slug(n)}", self.text(dice, 5)) for n in numbers]
        outside = [(mixed_url(dice.randrange(self.hosts)), "a source") for _ in range(5)]
        text = "<p>".join(self.text(dice, 80) for _ in range(12))
        return page(*menu, *articles, *outside, text=text, head=_SCRIPT).encode()

    def slug(self, number):
        return "-".join(self.words[number * step % 20_011] for step in (3, 7, 11, 13))

    def text(self, dice, count):
        start, step = dice.randrange(20_011), dice.randrange(1, 20_011)
        return " ".join([self.words[(start + n * step) % 20_011] for n in range(count)])

    async def serve(self, reader, writer):
        try:
            while await self.answer(await reader.readuntil(b"\r\n\r\n"), writer):
                pass
        except (OSError, EOFError):
            pass
        writer.close()

    async def answer(self, request, writer):
        path = request.split()[1].decode()
        host = request.lower().partition(b"\r\nhost: ")[2].partition(b"\r")[0].decode()
        kind, here = host.partition("-")[0], writer.get_extra_info("sockname")[0]
        if kind in KINDS and socket.inet_aton(here) != self.address(host):
            return False  # It has moved.
        self.counts[kind] += 1
        if kind == "hangs":
            await asyncio.Future()
        if kind == "trickles":
            writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 100000\r\n\r\n")
            while True:
                await asyncio.sleep(1)
                writer.write(b" ")
                await writer.drain()
        self.active[here] += 1
        self.counts["most on one address"] = max(
            self.counts["most on one address"], self.active[here]
        )
        latency = (
            random.uniform(3, 8) if kind == "slow" else self.latency * random.uniform(0.5, 1.5)
        )
        await asyncio.sleep(latency)
        self.active[here] -= 1
        body = self.body(kind, host, path) if kind in KINDS else self.control(path[1:])
        status = 404 if body is None else 500 if kind == "busy" and random.random() < 0.5 else 200
        type_ = (
            "application/octet-stream"
            if kind == "heavy"
            else "text/xml"
            if "." in path
            else "text/html"
        )
        head = f"HTTP/1.1 {status} -\r\nContent-Type: {type_}\r\nContent-Length: {len(body or b'')}"
        writer.write(head.encode() + b"\r\n\r\n" + (body or b"")[:100_000])
        for start in range(100_000, len(body or b""), 100_000):
            await writer.drain()
            writer.write(body[start : start + 100_000])
        return True


_SCRIPT = f"<script>{'var a = document.querySelector(1);' * 300}</script>"


@cache
def _heavy_body():
    return random.randbytes(60_000_000)


class NameServer(asyncio.DatagramProtocol):
    def __init__(self, web):
        self.web = web

    def connection_made(self, transport):
        self.transport = transport

    def datagram_received(self, query, asker):
        labels, place = [], 12
        while length := query[place]:
            labels.append(query[place + 1 : place + 1 + length].decode())
            place += 1 + length
        name, wants_ipv4 = ".".join(labels), query[place + 1 : place + 3] == b"\0\1"
        if name.startswith("nameless") or "mute" in self.web.switches:
            return
        address = self.web.address(name)
        record = (
            b"\xc0\x0c" + struct.pack("!HHIH", 1, 1, 60, 4) + address
            if address and wants_ipv4
            else b""
        )
        head = query[:2] + struct.pack("!5H", 0x8180 if address else 0x8183, 1, bool(record), 0, 0)
        self.transport.sendto(head + query[12 : place + 5] + record, asker)


async def main(web):
    loop, names = asyncio.get_running_loop(), socket.socket(type=socket.SOCK_DGRAM)
    names.setsockopt(socket.SOL_SOCKET, 33, 1 << 24)  # SO_RCVBUFFORCE, for bursts of queries.
    names.bind((name_server(), 53))
    await loop.create_datagram_endpoint(lambda: NameServer(web), sock=names)
    # Once its backlog is full, a port drops what else comes.
    with socket.create_server(("", 82), backlog=0), socket.create_connection(("127.0.0.1", 82)):
        await (await asyncio.start_server(web.serve, "0.0.0.0", 80, backlog=4096)).serve_forever()


if __name__ == "__main__":
    import resource

    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    asyncio.run(main(Web(**json.loads(sys.argv[1]))))
