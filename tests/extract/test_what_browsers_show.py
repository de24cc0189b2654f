import gzip

import pytest

from crawler.extract.documents.kinds import is_html
from crawler.extract.media_types import content_type, type_of_name
from crawler.extract.page.html import Page, refresh_url
from crawler.extract.sitemaps import read_sitemap

SITE = "http://a.test"
NOTICE = '<noscript>Please enable <a href="/help">JavaScript</a>.</noscript>'


def read(markup, media_type="text/html"):
    page = Page(f"{SITE}/", markup.encode(), media_type)
    return [link.url.removeprefix(SITE) for link in page.links()], page.main_text()


@pytest.mark.parametrize(
    "markup",
    [
        '<embed src="d.pdf"><embed src="m" type="video/mp4">',
        '<object data="d.pdf" type="application/pdf"></object>',
        '<object><param name="SRC" value="d.pdf"><param name="zoom" value="2"></object>',
        '<frameset><frame src=" d.pdf "></frameset>',
        '<iframe srcdoc="<base href=/x/><a href=d.pdf>a</a>" src="unused"></iframe>',
        '<svg><a xlink:href="d.pdf"><text>a</text></a></svg>',
        '<div><template shadowrootmode="open"><a href="d.pdf">a</a></template></div>'
        '<template><a href="no">',
    ],
)
def test_every_element_that_shows_a_document_links_to_it(markup):
    assert read(markup)[0] == ["/d.pdf"]


def test_a_forum_in_noscript_gives_its_text_and_links():
    posts = '<noscript><p>First post.</p><p>Second post.</p><a href="/2">next</a></noscript>'
    assert read(f'<div id="app"></div>{posts}{NOTICE}') == (
        ["/2", "/help"],
        "First post.\nSecond post.",
    )


@pytest.mark.parametrize(
    "notice",
    [NOTICE, "<noscript><p>请启用浏览器的脚本</p></noscript>", "<noscript>Включите JS</noscript>"],
)
def test_a_notice_about_scripts_stays_out_wherever_it_stands(notice):
    for markup in (
        f"<body>{notice}<p>Words.",
        f"<head>{notice}<title>T</title></head><body><p>Words.",
    ):
        assert read(markup)[1] == "Words."


@pytest.mark.parametrize("media_type", ["application/xhtml+xml", "application/xml"])
@pytest.mark.parametrize("prefix", ["", "h:"])
def test_xhtml_is_read_as_xml_means_it(media_type, prefix):
    markup = (
        f'<?xml version="1.0"?><@html xmlns{":h" * bool(prefix)}="http://www.w3.org/1999/xhtml">'
        '<@head><@title/><@script src="a/b.js"/></@head>'
        '<@body><@iframe src="/f"/><@textarea/><@p><@a id="x"/>One&nbsp;'
        '<![CDATA[<two> &]]><@br/>three, which is <@a href="/l">here</@a>.</@p></@body></@html>'
    ).replace("@", prefix)
    assert is_html(media_type, markup.encode())
    assert read(markup, media_type) == (["/l", "/f"], "One <two> &\nthree, which is here.")


@pytest.mark.parametrize(
    "value", ["0; url=/a", "0;URL='/a'", '5, url = "/a" x', "0 /a", "0.5;/a", "0;url='/a", "url=/a"]
)
def test_a_refresh_in_any_spelling(value):
    assert (refresh_url(value, SITE), refresh_url("30", SITE)) == (f"{SITE}/a", None)


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ([b"TEXT/HTML;Charset='GBK'"], "text/html; charset=GBK"),
        ([b"text/html; charset=gbk", b"text/html"], "text/html; charset=gbk"),
        ([b"text/plain; charset=gbk, text/html, */*, junk"], "text/html"),
        ([b"text/html charset=gbk"], "text/html; charset=gbk"),
        ([b"html"], ""),
    ],
)
def test_content_types(headers, expected):
    assert content_type(headers)[1] == expected


def test_types_by_sniffing_and_by_name():
    assert (
        is_html("", b" <TABLE>"),
        is_html("text/plain", b"<html>"),
        is_html("text/xml", b"<a/>"),
    ) == (True, False, False)
    assert list(map(type_of_name, ["A.RTF", "a.md", "a.tar.gz", "rtf"])) == [
        "application/rtf",
        "text/markdown",
        "application/x-tar",
        None,
    ]


LOCS = f"<url><loc>{SITE}/?a=1&b;c=2</loc></url><url><loc> {SITE}/?x=1&amp;y=2&copy=3 </loc></url>"
SITEMAP = f'<?xml version="1.0"?>\n<urlset xmlns="x">{LOCS}</urlset>'


@pytest.mark.parametrize(
    "body",
    [
        SITEMAP.encode(),
        SITEMAP.encode("utf-8-sig"),
        SITEMAP.encode("utf-16"),
        f"<br />\n<b>Warning</b>: a & b < c {'x' * 9000}<br />\n{SITEMAP}<p>0.2 s".encode(),
        gzip.compress(gzip.compress(SITEMAP.encode())) + b"junk",
        SITEMAP.replace("<url>", "<url><!-- <loc>/no</loc> -->\x0b<lastmod>").encode(),
        SITEMAP.replace(
            "</url>", "<image:image><image:loc>/no</image:loc></image:image></url>"
        ).encode(),
        SITEMAP.replace("<u", "<s:u").replace("</", "</s:").replace("<l", "<s:l").encode(),
        f"<urlset><url><loc><![CDATA[{SITE}/?a=1&b;c=2]]></loc><LOC>/?x=1&#38;y=2&copy=3</url></urlset>".encode(),
        f"\ufeff{SITE}/?a=1&b;c=2\r\n\r\n{SITE}/?x=1&y=2&copy=3".encode(),
    ],
    ids=range(10),
)
def test_a_sitemap_gives_every_location_intact(body):
    assert read_sitemap(f"{SITE}/s", body, "text/html") == (
        [f"{SITE}/?a=1&b;c=2", f"{SITE}/?x=1&y=2&copy=3"],
        False,
        None,
    )


def test_a_cut_sitemap_gives_its_whole_locations_and_says_so():
    sitemap = read_sitemap(f"{SITE}/s", SITEMAP[:-30].encode())
    assert (sitemap.urls, "breaks off" in sitemap.problem) == ([f"{SITE}/?a=1&b;c=2"], True)


def test_markup_in_a_feed_does_not_hide_its_links():
    feed = b'<feed><entry><summary><source src=a.mp4></summary><link href="/a?q=>"/></entry></feed>'
    assert read_sitemap(f"{SITE}/s", feed).urls == [f"{SITE}/a?q=%3E"]
