"""A session belongs to its credentials."""

import sqlite3
from urllib.parse import parse_qsl

import pytest

from crawler import Crawl
from tests.support.ftp import Scripted
from tests.support.in_process import crawl_in_turn
from tests.support.site import Reply, page, redirect
from tests.truth.world import LOGIN_FORM


def blog(hit):
    if hit.path == "/login":
        user = dict(parse_qsl(hit.body.decode())).get("user")
        return Reply("Hello", headers={"Set-Cookie": f"user={user}"}) if user else LOGIN_FORM
    return page("/posts/1/delete", text=f"For {hit.headers['Cookie']}")


def login(user):
    return {"login_url": "/login", "login_fields": {"user": user, "password": "pw"}}


@pytest.mark.parametrize("path", ["/", "/other"], ids=["given again", "a second seed"])
def test_a_seed_without_the_login_gets_none_of_its_cookies(crawl, serve, path):
    site = serve(blog)
    without = {"url": site.url + path, "reset_options": True}
    first, second = crawl_in_turn(crawl, {"url": site.url, **login("ann")}, without)
    assert (first["/"]["content"], second[path]["content"]) == ("For user=ann", "For None")
    assert [hit.headers["Cookie"] for hit in site.hits if "delete" in hit.path] == [None]


def test_another_user_is_another_session_and_the_same_user_is_not(crawl, serve, monkeypatch):
    site = serve(blog)
    *_, records = crawl_in_turn(
        crawl,
        {"url": site.url, **login("ann")},
        {"url": site.url, **login("bob")},
        {"url": f"{site.url}/shared", **login("bob")},
    )
    assert [records[path]["content"] for path in ("/", "/shared")] == ["For user=bob"] * 2
    assert sum(hit.method == "POST" for hit in site.hits) == 2
    for user in ("cat", "dan"):
        monkeypatch.setenv("CRAWLER_USER", user)
        [records] = crawl_in_turn(crawl, {"url": f"{site.url}/{user}", **login("${CRAWLER_USER}")})
        assert records[f"/{user}"]["content"] == f"For user={user}"


def test_the_guard_holds_wherever_the_sessions_cookies_go(crawl, serve):
    other_port = serve(blog)
    site = serve(lambda hit: blog(hit) if hit.path == "/login" else page(other_port.url))
    crawl_in_turn(crawl, {"url": site.url, "scope": "any", **login("ann")})
    assert [(hit.path, hit.headers["Cookie"]) for hit in other_port.hits[1:]] == [("/", "user=ann")]


def test_a_password_that_one_worker_was_refused_is_tried_by_no_other(crawl, stack):
    def refuse(session, verb, argument):
        return verb == "PASS" and session.say("530 Login incorrect")

    server = stack.enter_context(Scripted({"a": b"a"}, script=refuse))
    for name in "abc":  # Each by a new worker.
        [records] = crawl_in_turn(crawl, {"url": f"{server.url}/{name}", "user": "ann"})
    assert [record["error_code"] for record in records.values()] == ["login"] * 3
    assert server.count("PASS") == 1


def test_a_form_stays_out_of_the_store_and_is_still_sent_again(crawl, serve):
    search = (
        "<form method=post action=/find><input name=q><input type=hidden name=token value=t0ken>"
    )
    pages = {"/post": redirect("/end", 307), "/end": Reply("", 403), "/": search, "/find": page()}
    site = serve(pages)
    post = {"url": f"{site.url}/post", "method": "POST", "form": {"password": "hunter2"}}
    with Crawl(settings=crawl.settings) as library:
        library.run(post, {"url": site.url, "search_terms": "river"})
        pages["/end"] = page(text="Done")
        library.retry()
        library.run()
        assert library.recrawl()["changes"] == {"new": 0, "changed": 0, "gone": 0}
    assert crawl.by_path()["/end"]["content"] == "Done"
    bodies = {(hit.path, hit.body) for hit in site.hits if hit.method == "POST"}
    assert bodies == {
        *((path, b"password=hunter2") for path in ("/post", "/end")),
        ("/find", b"token=t0ken&q=river"),
    }
    assert site.fetched.count("/find") == 2
    dump = "".join(sqlite3.connect(crawl.folder / "crawl-data/crawl.sqlite").iterdump())
    assert ("hunter2" in dump, "t0ken" in dump) == (False, False)
