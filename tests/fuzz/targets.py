"""The parsers that we wrote, each as a function of any bytes. It may raise nothing but FetchError.

To fuzz one: pip install atheris, and then `python -m tests.fuzz.run NAME -max_total_time=180`.
"""

import asyncio
import gzip
import zlib
from contextlib import suppress

import brotli

from crawler.errors import FetchError
from crawler.extract.media_types import content_type
from crawler.extract.page.html import refresh_url
from crawler.extract.sitemaps import read_sitemap
from crawler.extract.xml import mended, xhtml_as_html
from crawler.http.body import Body
from crawler.http.codings import zstd
from crawler.http.head import HeadReader
from crawler.policy.cookies import Jar
from crawler.policy.robots import Robots
from crawler.trees.ftp import listing
from crawler.trees.ftp.control import Control

URL = "https://a.b.test/d/p"
_LOOP = asyncio.new_event_loop()


def _pieces(data):
    """The first byte says how the network cuts the rest."""
    step = (data[0] if data else 0) or len(data) + 1
    return [data[start : start + step] for start in range(1, len(data), step)]


def http(data):
    reader, pieces = HeadReader(), iter(_pieces(data))
    with suppress(FetchError):
        head = next(filter(None, map(reader.feed, pieces)), None) or reader.close()
        content_type(head.headers.get(b"content-type", []))
        refresh_url(head.first(b"refresh").decode("latin-1"), URL)
        body, _ = Body(head), (head.range, head.validator, head.keeps_alive)
        for piece in (bytes(reader.rest), *pieces):
            assert all(len(out) < 2 << 20 for out in body.feed(piece))
            if body.is_whole:
                return
        list(body.close(is_clean=True))


def ftp_replies(data):
    class Transport:
        def abort(self):
            pass

    async def read():
        control = Control()
        control.connection_made(Transport())
        for piece in _pieces(data):
            control.data_received(piece)
        control.connection_lost(None)
        with suppress(FetchError, ConnectionError):
            while True:
                listing.timestamp((await control.reply())[4:])

    _LOOP.run_until_complete(read())


def ftp_listings(data):
    for is_mlsd in (False, True):
        entries, unparsed = listing.parse(data, is_mlsd)
        for entry in entries + listing.guess(unparsed).entries:
            assert entry.name not in (b"", b".", b"..")
            assert b"/" not in entry.name


def sitemaps(data):
    assert all(url.isascii() for url in read_sitemap(URL, data).urls)
    xhtml_as_html(mended(data).decode())


def cookies(data):
    jar = Jar([])
    jar.take(data.split(b"\n"), URL)
    changes = jar.take_changes()
    "".join(changes).encode()  # Redis must be able to take the keys.
    for cookie in Jar(filter(None, changes.values())).cookies_for(URL):
        assert not set(cookie.pair) & set(b"\r\n\0;")


def robots(data):
    Robots("https://a.b.test", data, "crawler").allows(URL + "%E7%D0%B0")


_OK = b"\0HTTP/1.1 200 OK\r\nContent-Type: text/html; charset=gbk\r\nRefresh: 0;url=/a\r\n"
_CODED = {
    b"gzip": gzip.compress,
    b"deflate": zlib.compress,
    b"br": brotli.compress,
    b"zstd": zstd.compress,
}
# Inputs to start from, and those that have once failed.
SAMPLES = {
    http: [
        _OK + b"Transfer-Encoding: chunked\r\n\r\n3;a\r\nabc\r\n0\r\nA: b\r\n\r\n",
        b"\7HTTP/1.1 100 Go\n\nHTTP/1.0 206\nContent-Range: bytes 0-2/3\nContent-Length:3,4\n\nabc",
        *(
            _OK + b"Content-Encoding: %s\r\n\r\n%s" % (n, pack(b"a" * 999))
            for n, pack in _CODED.items()
        ),
        _OK + b"Content-Encoding: gzip,gzip\r\n\r\n" + gzip.compress(gzip.compress(b"a") * 2),
    ],
    ftp_replies: [b"\x05220-a\r\n b\r\n220 c\r\n213 20210305140207\r\n"],
    ftp_listings: [
        b"total 8\n-rw-r--r-- 1 a b 7 Mar  5 14:02 a\nlrwxrwxrwx 1 a b 7 5 Mar 2021 a -> b\n",
        b"-rw-r--r-- 1 a b 7 2021-03-05 14:02 a\n-rw-r--r-- 1 a b 7 3\xd4\xc2 5\xc8\xd5 2021 a\n",
        b"03-05-21  02:02PM  <DIR>  a\n2021/03/05  14:02  1,000 b\n+/,\tc\n 1 A 03-05-21 14:02 d",
        b"type=file;size=7;modify=20210305140207; a\nQ 1 03/05/21 14:02:07 *DIR a/\n",
    ],
    sitemaps: [
        b'<?xml version="1.0" encoding="gbk"?><urlset><url><loc>/a?&amp;&#38;</loc></url></urlset>',
        b'<feed><entry><link rel="alternate" href="/a"/><![CDATA[a]]><!-- b --></entry></feed>',
        gzip.compress(b"http://a.test/\nhttp://b.test/"),
    ],
    cookies: [
        b"a=1; Domain=.b.test; Path=/d; Secure; Max-Age=5\nb; Expires=Thu, 01-Jan-70 00:00:01 GMT",
        b"\xd2=\xff; Domain=\xd1\x8f.test; Expires=Fri Dec 31 23:59:59 9999",
    ],
    robots: [
        b"User-agent: *\nDisallow: /\xe7\xe0*$\nAllow: /%D0%B0\nCrawl-delay: 1\nSitemap: /\xff"
    ],
}
