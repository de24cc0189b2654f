import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crawler import urls
from crawler.entries import Entry, Form, PageLink


def key(url):
    return urls.request_key(urls.resolve(url, url))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("http://host:80/p", "http://HOST/p#top"),
        ("ftps://host:990/a/../b", "ftps://host/b"),
        ("http://h/%7e%d0%b0", "http://h/~а"),
        ("http://h/p?a=1&utm_medium=x&PHPSESSID=9", "http://h/p?a=1"),
        ("http://h/p?sid=0123456789abcdef0123", "http://h/p"),
        ("ftp://user:secret@h/[x]", "ftp://h/%5Bx%5D"),
    ],
)
def test_equal_urls_share_a_key(one, other):
    assert key(one) == key(other)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("http://h/a%2Fb", "http://h/a/b"),
        ("http://h/p?sid=7", "http://h/p?sid=8"),
        ("ftps://h:21/", "ftps://h/"),
        ("http://h/p", "https://h/p"),
    ],
)
def test_other_urls_do_not(one, other):
    assert key(one) != key(other)


def test_stored_keys_never_change():
    assert urls.request_key("http://example.org/a?b=c").hex() == "dca93bba90ad0a3bd3d403803cc24a0d"


@pytest.mark.parametrize(
    "href", ["mailto:a@b", "javascript:x()", "file:///etc/passwd", "http://[x"]
)
def test_what_cannot_be_crawled_does_not_resolve(href):
    assert urls.resolve("http://h/", href) is None


@given(st.binary(min_size=1).filter(lambda name: b"/" not in name and name not in (b".", b"..")))
def test_any_ftp_name_survives_as_a_url(name):
    url = urls.tree_url("ftp://h:2121/", b"/dir/" + name)
    assert urls.resolve(url, url) == urls.identity(url) == url
    assert urls.path_bytes(url) == b"/dir/" + name


@given(st.text(), st.sampled_from([None, "http://h/a b", "http://h.other/", "http://h/"]))
def test_an_entry_survives_as_one_line(body, referrer):
    entry = Entry(
        "http://h/x", "seed", 3, referrer, PageLink(form=Form("POST", body)), "p", "s", False, 12
    )
    assert Entry.decode(entry.encode()) == entry
    assert "\n" not in entry.encode()


def test_a_login_in_a_url_is_never_taken_for_its_host():
    url = "ftp://mine.test:21@other.test:2121/a"
    assert (urls.hostname(url), urls.site(url), urls.port(url)) == (
        "other.test",
        "other.test:2121",
        2121,
    )


_PARTS = (
    "/",
    "/",
    "//",
    ".",
    "..",
    "a",
    "B",
    "7",
    "-",
    "_",
    "~",
    "xn--",
    "0x",
    "test",
    "%2e",
    "\\",
    "\t",
    ":80",
)


@given(
    st.sampled_from(["/", "//", "http://a.test", "https://a.", "https://"]),
    st.lists(st.sampled_from(_PARTS), max_size=7).map("".join),
)
@settings(max_examples=1000)
def test_the_short_way_for_plain_links_agrees_with_the_parser(start, rest):
    base = "https://b.test:8443/x/y?z"
    assert urls.resolve_if_plain(base, start + rest) in (None, urls.resolve(base, start + rest))
    assert urls.resolve_if_plain(base, "/a/b.html") == "https://b.test:8443/a/b.html"
