import pytest

from crawler.policy import robots
from crawler.policy.addresses import may_reach
from crawler.policy.revisit import is_due
from crawler.policy.scope import in_scope

DAY = 86_400
PRIVATE = """127.0.0.1 10.1.2.3 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 0.0.0.0 224.0.0.1
    :: ::1 fe80::1 fc00::1 ::ffff:127.0.0.1 64:ff9b::a00:1 2002:7f00:1::"""


@pytest.mark.parametrize("address", PRIVATE.split())
def test_a_public_crawl_reaches_a_private_address_only_if_allowed(address):
    assert not may_reach(address, seed_is_private=False, allow_private=None)
    assert not may_reach(address, seed_is_private=True, allow_private=False)
    assert may_reach(address, seed_is_private=True, allow_private=None)
    assert may_reach(address, seed_is_private=False, allow_private=True)


@pytest.mark.parametrize("address", ["93.184.216.34", "2606:4700::1111"])
def test_public_addresses_are_always_allowed(address):
    assert may_reach(address, seed_is_private=False, allow_private=False)


@pytest.mark.parametrize(
    ("scope", "root", "inside", "outside"),
    [
        ("host", "http://a.org/x", "https://www.a.org/y", "http://b.a.org/"),
        ("path", "http://a.org/docs", "http://a.org/docs/x", "http://a.org/docs2/"),
        ("path", "http://a.org/docs/index.html", "http://a.org/docs/x", "http://a.org/x"),
        ("path", "ftp://a.org/v1.2", "ftp://a.org/v1.2/x", "ftp://a.org/v1.3/"),
        ("domain", "http://www.pku.edu.cn/", "http://lib.pku.edu.cn/", "http://fudan.edu.cn/"),
        ("domain", "http://wiki.corp.lan/", "http://git.corp.lan/", "http://other.lan/"),
        ("domain", "http://127.0.0.1/", "http://127.0.0.1:81/", "http://127.1.0.1/"),
    ],
)
def test_scope(scope, root, inside, outside):
    assert in_scope(scope, root, inside)
    assert not in_scope(scope, root, outside)


def test_a_url_is_due_by_its_own_history():
    history = {"first_seen": 0, "checked": 30 * DAY}
    assert is_due(**history, changes=30, now=31 * DAY)
    assert not is_due(**history, changes=0, now=31 * DAY)
    assert is_due(**history, changes=0, now=90 * DAY)


def test_robots_tags_apply_only_to_their_addressee():
    assert "nofollow" in robots.directives(["Crawler: None"], "crawler")
    assert "nofollow" not in robots.directives(
        ["other: nofollow", "max-image-preview:none"], "crawler"
    )
