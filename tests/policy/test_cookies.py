import json
import time

import pytest

from crawler.policy.cookies import MOST_COOKIES, Jar


def sent(headers, set_at, asked_at=None):
    """After a trip through Redis."""
    jar = Jar([])
    jar.take([each.encode("latin-1") for each in headers], set_at)
    jar = Jar(filter(None, jar.take_changes().values()))
    return b"; ".join(cookie.pair for cookie in jar.cookies_for(asked_at or set_at)).decode(
        "latin-1"
    )


@pytest.mark.parametrize(
    ("header", "set_at", "asked_at", "is_sent"),
    [
        ("a=1; Domain=wiki", "http://wiki/", "http://wiki:8080/x", True),
        ("a=1; Domain=.localhost", "http://localhost/", "http://localhost/", True),
        ("a=1; Domain=10.0.0.1", "http://10.0.0.1/", "http://10.0.0.1/", True),
        ("a=1; Domain=0.0.1", "http://10.0.0.1/", "http://10.0.0.1/", False),
        ("a=1", "http://[::1]/", "http://[::1]/", True),
        ("a=1; DOMAIN=Corp.Local", "http://a.corp.local/", "http://b.corp.local/", True),
        ("a=1", "http://a.co.uk/", "http://sub.a.co.uk/", False),
        ("a=1; Domain=a.co.uk", "http://a.co.uk/", "http://sub.a.co.uk/", True),
        ("a=1; Domain=co.uk", "http://a.co.uk/", "http://a.co.uk/", False),
        ("a=1; Domain=b.test", "http://a.test/", "http://b.test/", False),
        ("a=1; Secure", "https://a.test/", "http://a.test/", False),
        ("a=1", "http://a.test/d/page?x=/y/z", "http://a.test/d", True),
        ("a=1; Path=/d", "http://a.test/", "http://a.test/dd", False),
        ("a=1; Path=/d/", "http://a.test/", "http://a.test/d", False),
        ("a=1; Expires=Thu, 01-Jan-70 00:00:01 GMT", "http://a.test/", None, False),
        ("a=1; Expires=Fri Dec 31 23:59:59 9999", "http://a.test/", None, True),
        ("a=1; Expires=soon; Max-Age=x; Version=1; Port", "http://a.test/", None, True),
        ("a=1; Max-Age=60; Expires=Thu, 01 Jan 1970 00:00:01 GMT", "http://a.test/", None, True),
    ],
)
def test_where_a_cookie_goes(header, set_at, asked_at, is_sent):
    assert sent([header], set_at, asked_at) == "a=1" * is_sent


@pytest.mark.parametrize(
    "pair", ['a="b c"', 'a={"x": [1,2]}', "a=b=c", "bare", "a[]=\xd2\xe2\xa0", "$x="]
)
def test_a_cookie_comes_back_as_it_was_written(pair):
    assert sent([f" {pair} ; Path=/"], "http://a.test/") == pair


def test_cookies_are_ordered_replaced_and_deleted():
    headers = ["a=1", "b=1", "c=1; Path=/d", "a=2", "b=; Max-Age=0"]
    assert sent(headers, "http://a.test/", "http://a.test/d") == "c=1; a=2"


def test_a_server_whose_clock_is_slow_keeps_its_session():
    (jar := Jar([])).take(
        [b"a=1; Expires=Sat, 01 Jan 2000 01:00:00 GMT"], "http://a.test/", time.time() - 946684800
    )
    assert jar.cookies_for("http://a.test/")


def test_a_full_jar_keeps_its_oldest_and_its_newest():
    names = sent([f"c{n}=1" for n in range(1000)], "http://a.test/").split("; ")
    assert (len(names), names[0], names[-1]) == (MOST_COOKIES, "c0=1", "c999=1")


def test_only_a_cookie_with_a_domain_is_shared_with_other_hosts():
    (jar := Jar([])).take([b"own=1", b"wide=2; Domain=a.test"], "http://a.test/")
    assert [json.loads(each)["name"] for each in jar.shared_with("http://b.a.test/").values()] == [
        "wide"
    ]
