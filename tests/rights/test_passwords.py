"""What becomes of a reader's password."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from starlette.requests import Request

from crawler.rights import guesses
from crawler.rights.guesses import Guesses, TooManyGuesses
from crawler.ui.guards import TrustedProxies, may_carry_a_password
from tests.support.ftp import write_tree
from tests.support.office import Office, Reader, password_of, start_page
from tests.support.processes import wait_for
from tests.support.site import behind_basic, page


def test_guesses_lock_no_account_and_keep_nobody_out(crawl, ftp_root):
    def guess(user, address="192.0.2.66"):
        proxied = Reader(page, X_Forwarded_For=address, X_Forwarded_Proto="https")
        return proxied.try_password(user, "a guess")

    office = Office(write_tree(ftp_root, {"a.txt": b"zebra"}))
    with office.samba() as server:
        office.lock_accounts_at(3)
        crawl.run(office.seed(f"{server}/share/"))
        page = start_page(crawl, "--read-only")
        ann = Reader(page).sign_in("ann").wait_for_index()
        assert (guess("bob"), office.wrong_passwords_of("bob")) == (401, 1)
        spellings = ["ann", "ANN", " Ann ", "OFFICE\\ann", "NAS\\ann", "ann@office.test"] * 3
        with ThreadPoolExecutor(len(spellings)) as pool:
            statuses = list(pool.map(guess, spellings, (f"192.0.2.{n}" for n in range(99))))
        assert sorted(statuses) == [401] * 2 + [429] * 16
        assert [guess(name) for name in ("ann:x", "a\\ann\\b", "ann\n2", "")] == [400] * 4
        assert office.read_by_smbclient("ann", ["a.txt"])
        assert len(ann.hits("zebra")) == len(Reader(page).sign_in("ann").hits("zebra")) == 1

    kept = [path.read_bytes() for path in crawl.folder.rglob("*") if path.is_file()]
    typed = password_of("ann").encode(), b"a guess"
    assert not [text for text in typed for data in kept if text in data]


def test_a_password_needs_https_or_this_machine_and_a_sign_in_ends(crawl, serve):
    site = serve(behind_basic({"/": page(text="zebra")}))
    crawl.run(site.url, "--user", "crawl", "--password", "any")
    crawl.settings["API_TOKEN"] = "a-token-for-programs"
    page_url = start_page(crawl, "--read-only", "--token", "a-token-for-readers")
    assert Reader(page_url).try_password("ann", "any") == 401
    reader = Reader(page_url, Authorization="Bearer a-token-for-readers").wait_for_index()
    site.hits.clear()
    own = {"Host": "search.test", "Origin": "http://search.test"}
    for headers in (
        own,
        {"Host": "search.test"},
        {"X_Forwarded_For": "192.0.2.1"},
        {"X_Forwarded_For": "192.0.2.1", "X_Forwarded_Proto": "http"},
        {"Forwarded": "for=192.0.2.1"},
        {"Origin": "http://search.test", "Sec_Fetch_Site": "same-origin"},
        {"Origin": "https://other.test", "Sec_Fetch_Site": "cross-site"},
    ):
        assert reader.try_password("ann", "any", **headers) == 403, headers
    assert site.hits == []
    for headers in (
        {"X_Forwarded_For": "192.0.2.1", "X_Forwarded_Proto": "https"},
        {"Origin": "https://search.test", "Sec_Fetch_Site": "same-origin"},
    ):
        earlier = reader.cookie
        assert reader.try_password("ann", "any", **headers) == 200
        assert all(word in reader.set_cookie for word in ("HttpOnly", "Secure", "SameSite=strict"))
    program = Reader(page_url, Authorization="Bearer a-token-for-programs")
    for cookie, total in (("", 0), (earlier, 0), (reader.cookie, 1)):
        program.cookie = cookie
        assert json.loads(program.tool("search", query="zebra"))["total"] == total
    reader.send("/api/v1/sign-out", {})
    assert json.loads(program.tool("search", query="zebra"))["total"] == 0

    crawl.settings |= {"SIGN_IN_HOURS": 0.001, "API_TOKEN": None}
    reader = Reader(start_page(crawl, "--read-only")).sign_in("ann")
    wait_for(lambda: reader.get("status")["servers"] == [{"server": site.url, "user": None}])
    assert reader.hits("zebra") == set()


def test_a_name_waits_until_its_server_has_forgotten(monkeypatch):
    now = 0
    monkeypatch.setattr(guesses.time, "monotonic", lambda: now)
    limits = Guesses(2)
    for now in (0, 29 * 60):  # noqa: B007
        limits.check("ann", "a")
        limits.note_failure("ann", "a", "smb://nas")
    limits.note_success("ann", "b", "ftp://another")
    now += 30 * 60
    with pytest.raises(TooManyGuesses, match="try again in 1 min"):
        limits.check("Ann", "c")
    now += 61
    limits.check("ann", "c")
    assert limits.note_failure("ann", "c", "smb://nas") == 1
    for number in range(20):
        limits.check(f"user{number}", "d")
        limits.note_failure(f"user{number}", "d", "smb://nas")
    with pytest.raises(TooManyGuesses):
        limits.check("bob", "d")


@pytest.mark.parametrize(("proxies", "is_believed"), [((), False), (("192.0.2.0/24",), True)])
def test_only_a_proxy_that_is_named_may_say_that_it_has_had_https(proxies, is_believed):
    async def app(scope, receive, send):
        answers.append(may_carry_a_password(Request(scope)))

    answers = []
    for claim in ((b"x-forwarded-proto", b"https"), (b"origin", b"https://a.test"), (b"a", b"b")):
        scope = {"type": "http", "scheme": "http", "path": "/", "query_string": b""}
        scope |= {"client": ("192.0.2.7", 1), "headers": [(b"host", b"localhost"), claim]}
        asyncio.run(TrustedProxies(app, proxies)(scope, None, None))
    assert answers == [is_believed] * 3
