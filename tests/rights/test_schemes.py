"""Two readers on each other kind of server, and which seeds need a sign-in."""

import json
import time
from base64 import b64decode
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate
from urllib.parse import unquote

import pytest

from crawler.seeds.readers import NO_CHECK, NO_SERVER, checked_by
from crawler.seeds.seed import Seed
from tests.support.ftp import write_tree
from tests.support.office import Office, Reader, password_of, start_page
from tests.support.processes import wait_for
from tests.support.site import Reply, page, prose, redirect

FILES = {
    "menu.txt": b"report of soup",
    "hr/pay.html": page(text="report of pay").encode(),
    "hr/отпуск.txt": b"report of leave",
    "finance/large.txt": b"report of money" + b" and so on" * 10_000,
}
PLAIN = {"Content-Type": "text/plain"}
OF_ANN = {"menu.txt", "pay.html", "отпуск.txt"}
OF_BOB = {"menu.txt", "large.txt"}


def names(urls):
    return {unquote(url).rpartition("/")[2] for url in urls}


def assert_each_has_their_own(page, server, top, domain=""):
    ann, bob = (Reader(page).sign_in(domain + user, server) for user in ("ann", "bob"))
    assert (names(ann.hits("report")), names(bob.hits("report"))) == (OF_ANN, OF_BOB), top
    assert [each.send(f"/download?url={top}/finance/large.txt")[0] for each in (ann, bob)] == [
        404,
        200,
    ]
    if not top.startswith("http"):
        listed = bob.get("tree", url=f"{top}/")["entries"]
        assert [entry["name"] for entry in listed] == ["finance", "menu.txt"], top
    return ann


def test_sftp_and_ftp(crawl, ftp_root):
    office = Office(write_tree(ftp_root, FILES))
    for group in ("hr", "finance"):
        office.give(group, group)
    with office.openssh() as sftp, office.proftpd() as ftp:
        crawl.settings["SSH_KNOWN_HOSTS"] = office.known_hosts
        crawl.run(office.seed(f"{sftp}/"), office.seed(f"{ftp}/"))
        page = start_page(crawl, "--read-only")
        stranger = Reader(page).wait_for_index()
        assert stranger.try_password("ann", password_of("ann")) == 400  # On which?
        assert stranger.try_password("ann", password_of("ann"), "ftp://127.0.0.2:21") == 400
        assert [stranger.try_password("eve", "wrong", each) for each in (sftp, ftp)] == [401, 401]
        assert office.sshd.log.count("Failed ") == 1, office.sshd.log
        assert_each_has_their_own(page, sftp, sftp)
        ann = assert_each_has_their_own(page, ftp, ftp)
        assert len(ann.sign_in("ann", sftp).hits("report")) == 2 * len(OF_ANN)


def test_webdav_and_sites_with_basic_digest_and_ntlm(crawl, ftp_root, stack):
    office = Office(write_tree(ftp_root, FILES))
    kinds = ("digest", True), ("digest", False), ("ntlm", False), ("basic", False)
    tops = [stack.enter_context(office.apache(*kind)) for kind in kinds]
    domains = ["", "", "OFFICE\\", ""]
    crawl.run(
        *(
            office.seed(f"{t}/", user=f"{d}crawl", deny=r"\?")
            for t, d in zip(tops, domains, strict=True)
        )
    )
    page = start_page(crawl, "--read-only")
    stranger = Reader(page).wait_for_index()
    for top, domain in zip(tops, domains, strict=True):
        assert stranger.try_password(f"{domain}eve", "wrong", top) == 401
        stranger.sign_in(f"{domain}eve", top)
        ann = assert_each_has_their_own(page, top, top, domain)
    assert office.apache_log.read_text().count("Password Mismatch") == 1

    # Apache says 401 to a closed URL too, so the records must not each cost the account a try.
    browsers = [ann, *(Reader(page).sign_in("ann", top) for _ in range(3))]
    office.passwords["ann"] = "a new one"
    office.write_passwords()
    with ThreadPoolExecutor(len(browsers)) as pool:
        wait_for(lambda: not any(pool.map(lambda each: each.hits("report"), browsers)))
    assert 2 <= office.apache_log.read_text().count("Password Mismatch") <= 3
    assert not [each for each in browsers[-1].get("status")["servers"] if each["user"]]


def test_an_application_that_answers_each_user_differently(crawl, serve):
    elsewhere = serve(lambda hit: Reply("zebra signed", headers=PLAIN))

    def application(hit):
        if hit.path in ("/", "/robots.txt"):
            return page(
                "/in/news",
                "/in/inbox",
                "/in/board",
                "/in/moved",
                "/in/pay.txt",
                "/in/a.txt",
                text="zebra welcome",
            )
        given = b64decode(hit.headers.get("Authorization", "")[6:]).decode()
        user, _, password = given.partition(":")
        if password != password_of(user):
            return Reply("", 401, {"WWW-Authenticate": 'Basic realm="x"'})
        if hit.path == "/denied":
            return Reply("No", headers={**PLAIN, "Last-Modified": formatdate(usegmt=True)})
        menu = ("/", f"Menu of {user}")
        return {
            "/in/news": page(
                menu, text=f"zebra {prose(1)}. 欢迎{user}于10:0{len(user)}登录 9:15am"
            ),
            "/in/a.txt": Reply("open", headers=PLAIN),
            "/in/pay.txt": Reply("zebra pay", headers=PLAIN)
            if user == "crawl"
            else redirect("/denied"),
            "/in/inbox": page(text=f"zebra {prose(2)} {prose(user, 1)}"),
            "/in/board": page(text="zebra board" if user == "crawl" else "Access denied"),
            "/in/moved": Reply("zebra signed", headers=PLAIN)
            if user == "crawl"
            else redirect(f"{elsewhere.url}/signed"),
        }[hit.path]

    site = serve(application)
    crawl.run(site.url, "--user", "crawl", "--password", password_of("crawl"), "--keep-html")
    ann = Reader(start_page(crawl, "--read-only")).wait_for_index()
    assert ann.try_password("ann", "wrong") == 401  # Though the first page needs none.
    assert names(ann.sign_in("ann").hits("zebra")) == {"", "news", "moved"}
    assert [hit.headers["Authorization"] for hit in elsewhere.hits] == [None]
    assert "Menu of" not in json.dumps(ann.get("records", url=f"{site.url}/in/news"))
    assert ann.send(f"/download?url={site.url}/in/news")[0] == 404


def test_each_part_of_a_site_is_for_other_people(crawl, serve):
    def site(hit):
        part = hit.path.split("/")[1]
        user, _, password = (
            b64decode(hit.headers.get("Authorization", "")[6:]).decode().partition(":")
        )
        if part in owners and not (
            user in ("crawl", owners[part]) and password == password_of(user)
        ):
            return Reply("", 401, {"WWW-Authenticate": 'Basic realm="x"'})
        time.sleep(0.6 * (user == "eve"))  # Longer than one turn on a connection takes.
        return page(
            *(f"/{name}/{n}" for name in owners for n in ("", "a")), text=f"zebra {hit.path}"
        )

    owners = {"finance": "bob", "hr": "ann", "sales": "eve"}
    url = serve(site).url
    crawl.run(url, "--user", "crawl", "--password", password_of("crawl"))
    page_url = start_page(crawl, "--read-only")
    ann, eve = (Reader(page_url).wait_for_index() for _ in range(2))
    assert [ann.try_password("ann", password_of("ann")) for _ in range(3)] == [401, 200, 200]
    assert eve.try_password("eve", password_of("eve")) == 401
    assert eve.sign_in("eve", f"{url}/sales/a").hits("zebra") == {
        f"{url}/{path}" for path in ("", "sales/", "sales/a")
    }


def test_readers_of_an_inner_seed_holds_for_what_a_wider_one_has_stored(any_crawl, ftp_root):
    def seen():
        found = stranger.get("search", q="report")
        assert found["total"] == len(found["hits"])
        assert stranger.send(f"/download?url={ftp}/hr/pay.html")[0] == 404
        return names(stranger.hits("report"))

    crawl, office = any_crawl, Office(write_tree(ftp_root, FILES))
    with office.proftpd() as ftp:
        crawl.run(office.seed(f"{ftp}/"))
    stranger = Reader(start_page(crawl, "--read-only")).wait_for_index()
    crawl.command("seed", office.seed(f"{ftp}/hr/", user="eve", readers="all"))
    crawl.command("seed", office.seed(f"{ftp}/finance/", readers="all"))
    assert seen() == {"large.txt"}
    crawl.command(
        "seed", office.seed(f"{ftp}/", readers="all"), office.seed(f"{ftp}/hr/", readers="checked")
    )
    assert seen() == {"large.txt", "menu.txt"}


def test_what_cannot_be_checked_is_hidden_until_it_is_given_to_all(crawl, serve):
    def found():
        v2 = program.send("/v2/search", {"query": "zebra"})[1].decode()
        seen = (
            json.dumps(reader.get("search", q="zebra")),
            program.tool("search", query="zebra"),
            v2,
        )
        return [(public.url in each, "secret" in each) for each in seen]

    public = serve({"/": page(text="zebra for all")})
    secret = serve(lambda hit: page(text="zebra secret") if hit.headers["Cookie"] else None)
    crawl.run(public.url, json.dumps({"url": secret.url, "cookies": {"id": "7"}}))
    reader = Reader(start_page(crawl, "--read-only")).wait_for_index()
    assert f"No reader sees {secret.url}/" in crawl.ui.log
    assert 'readers = "all"' in crawl.ui.log
    program = Reader(start_page(crawl))
    assert program.get("search", q="zebra")["total"] == 2  # The operator's page has all.
    assert found() == [(True, False)] * 3
    assert reader.try_password("ann", "any") == 400
    crawl.command(
        "seed", secret.url, "--reset-options"
    )  # What the cookie has fetched is still there.
    assert found() == [(True, False)] * 3
    crawl.command("seed", secret.url, "--readers", "all")
    assert found() == [(True, True)] * 3
    crawl.command("seed", secret.url, "--readers", "checked")
    assert found() == [(True, False)] * 3


@pytest.mark.parametrize(
    ("url", "options", "expected"),
    [
        ("smb://nas/share/", {}, NO_CHECK),
        ("smb://nas/share/", {"readers": "checked"}, "smb://nas"),
        ("smb://nas/share/", {"user": "a", "password": "b", "readers": "all"}, NO_CHECK),
        ("ftp://anonymous:me@a.test/", {}, NO_CHECK),
        ("ftp://a:b@a.test:2121/pub/", {}, "ftp://a.test:2121"),
        ("sftp://a.test/", {"user": "a", "ssh_key": "${CRAWLER_KEY}"}, "sftp://a.test"),
        ("https://a.test/", {"headers": {"Accept-Language": "ru"}}, NO_CHECK),
        ("https://a.test/", {"meta": {"http_user": "a", "http_pass": "b"}}, "https://a.test"),
        ("https://a.test/", {"meta": {"ftp_user": "a", "ftp_password": "b"}}, NO_SERVER),
        ("https://a.test/", {"headers": {"X-Key": "b"}, "user": "a"}, NO_SERVER),
        ("https://a.test/", {"login_url": "/in", "login_fields": {"a": "b"}}, NO_SERVER),
        ("https://a.test/", {"method": "POST", "form": {"pin": "1"}}, NO_SERVER),
        ("https://a.test/", {"user": "a", "render": "always"}, NO_SERVER),
        ("davs://a.test/", {"client_cert": "${CRAWLER_CERT}"}, NO_SERVER),
        ("file:///srv/", {}, NO_CHECK),
        ("file:///srv/", {"readers": "checked"}, NO_SERVER),
    ],
)
def test_who_decides(url, options, expected):
    assert checked_by(Seed.checked({"url": url, **options})) == expected
