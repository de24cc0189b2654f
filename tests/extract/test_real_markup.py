"""What sites really send."""

import pytest

from crawler.extract.documents.kinds import is_html
from crawler.extract.media_types import download_name
from crawler.extract.page import forms
from crawler.extract.page.html import Page
from crawler.extract.sitemaps import read_sitemap


@pytest.mark.parametrize(
    ("value", "name"),
    [
        (b"attachment; filename=my report.csv", "my report.csv"),
        (b"attachment; filename=%E6%8A%A5%E5%91%8A.doc", "报告.doc"),
        ('attachment; filename="年度报告.doc"'.encode("gbk"), "年度报告.doc"),
        (b"attachment; filename=a.doc; filename*=windows-1251''%FF.doc", "я.doc"),
        (b"attachment; filename*", None),
    ],
)
def test_download_names(value, name):
    assert download_name(value, "http://example.cn/") == name


@pytest.mark.parametrize("body", [b"\r\n%PDF-1.4", b"\xef\xbb\xbfPK\x03\x04", b"Rar!\x1a\x07"])
def test_a_download_that_claims_to_be_html_is_a_file(body):
    assert not is_html("text/html", body)


def test_a_feed_with_a_bare_ampersand_and_a_character_outside_its_encoding():
    feed = """<?xml version="1.0" encoding="gb2312"?><rss><title>朱镕基</title>
        <item><link>/a?x=1&y=2</link></item><item><link>/b?x=1&amp;y=2</link></item>
        <item><link><![CDATA[/c?x=1&y=2]]></link></item></rss>"""
    expected = [f"http://h/{name}?x=1&y=2" for name in "abc"]
    assert read_sitemap("http://h/feed", feed.encode("gbk")).urls == expected


def test_a_refresh_outside_the_head_is_a_link():
    page = Page("http://h/", b'<body><p>Moved<meta http-equiv=refresh content="0;url=/x">')
    assert [link.url for link in page.links()] == ["http://h/x"]


def test_a_form_without_an_action_goes_to_its_own_page():
    page = Page("http://h/login", b'<base href="/other/"><form method=post><input name=a></form>')
    submission = forms.submit(page, forms.login_form(page, None, ["a"]), {"a": "1"})
    assert submission == ("http://h/login", "POST", "a=1")
