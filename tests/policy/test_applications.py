import json
from collections import deque

import pytest

from crawler.api.runner.watching import estimate
from crawler.entries import Entry
from crawler.extract.page.emptiness import says_it_is_missing
from crawler.frontier.crawl import Tally
from crawler.policy import traps
from crawler.policy.rules import LinkRules
from crawler.seeds.seed import Seed
from crawler.store.noise import differ_only_by_noise


def refusal(target, text="", **options):
    seed = Seed.parse("http://a.test/", {"cookies": {"s": "1"}} | options)
    return LinkRules(seed).refusal(Entry(seed.url + "wiki/x").child(seed.url + target), text)


ACTING = """
    doku.php?id=a&do=edit index.php?title=A&action=delete ?action=editpost&id=1 posts/7/edit
    posts/7/delete/ cart/add/7 ?add-to-cart=7 cart/add?id=7 vote.php?id=3 ?op=addToCart x?delete=3
    unsubscribe.html?u=1 admin/deleteUser?id=1 x?csrf_token=a1 x?_wpnonce=a1 x?sectok=a1
    forum.php?mod=post&action=reply&formhash=a1 ?act=%D1%83%D0%B4%D0%B0%D0%BB%D0%B8%D1%82%D1%8C
    wiki/Page?action=watch posts/7/like issues/7/close users/7/ban buy/7 cart/clear cart/add/shirt
    delete_post/my-slug ?route=checkout/cart/remove&key=3 ?t=7&watch=topic&hash=a1
"""
SHOWING = """
    doku.php?id=edit blog/how-to-delete-a-file docs/sql-delete.html docs/delete.html watch?v=1
    ?action=view&id=1 credits editorial/7 ?view=edition ?q=delete ?do=index x?sectok=
    address/7 subscribers ?mode=threaded blog/2024/05/vote-results shop/12/toggle-switch
    docs/delete/ docs/publish/intro 2024/archive ?action=archive
"""


@pytest.mark.parametrize("target", ACTING.split())
def test_links_that_act_are_refused_only_with_credentials(target):
    assert refusal(target) == "action"
    assert refusal(target, cookies={}, headers={"Accept-Language": "ru"}) is None
    assert refusal(target, cookies={}, headers={"Authorization": "x"}) == "action"
    assert refusal(target, allow=".*") is None
    assert refusal(target, allow="a.test") == "action"


@pytest.mark.parametrize("target", SHOWING.split())
def test_links_that_only_show_are_followed(target):
    assert refusal(target) is None


@pytest.mark.parametrize(
    ("text", "acts"),
    [
        *((text, True) for text in ("[Edit]", "Add to cart", "Удалить запись", "В корзину")),
        *((text, True) for text in ("删除", "加入购物车", "Vote up", "Edit this page")),
        *(
            (text, False)
            for text in ("How to edit a page", "Editorial", "Купить iPhone 15", "编辑部简介")
        ),
    ],
)
def test_a_label_acts_only_if_it_is_all_command(text, acts):
    assert refusal("x/1", text) == ("action" if acts else None)


def test_patterns_tell_keys_actions_and_directories_apart():
    def pattern(target):
        return traps.pattern("http://h/" + target)

    apart = "r/tree/a/x r/log/a/x r/tree/a/x?id=1 i?id=1 i?id=1&do=a i?id=1&do=b i?cat=1"
    assert len(set(map(pattern, apart.split(" ")))) == 7
    assert pattern("i?id=1&do=a") == pattern("i?do=a&id=2")
    assert pattern("day/2024/1/2") == pattern("day/2025/3/4")


@pytest.mark.parametrize(
    ("old", "new", "is_noise"),
    [
        ("Now: Mon 23:30:05", "Now: Tue 00:30:07", True),
        ("Page generated in 0.012 s", "Page generated in 0.034 s", True),
        ("Posted 5 minutes ago", "Posted an hour ago", True),
        ("Ответ: 5 минут назад", "Ответ: 1 час назад", True),
        ("发表于 3分钟前", "发表于 1小时前", True),
        ("Session 3f2a9c0d1b4e5f6a7c", "Session 9c0d1b4e5f6a7c3f2a", True),
        ("31.12.1969 23:30:05.120", "1.01.1970 00:30:07.450", True),
        ("12月31日 星期三 23:30", "1月1日 星期四 00:30", True),
        ("Made 02:53:01,177 in 0.033 seconds", "Made 03:53:01,912 in 0.120 seconds", True),
        ("Your token: eyJhbG1.eyJzdWI2.c2ln3", "Your token: eyJhbG1.eyJpYXQ9.b3Ro4", True),
        ("Токен доступа: 3f2a9c0d1b4e5f6a7c", "Токен доступа: 9c0d1b4e5f6a7c3f2a", True),
        ("Price: 30 EUR (as of 10:00:00)", "Price: 25 EUR (as of 11:00:00)", False),
        ("Monday 5 March at 10:00", "Friday 19 June at 11:00", False),
        ("Token contract: 0xAb58e1c2d3e4f5a6b7", "Token contract: 0x1111e1c2d3e4f5a6b7", False),
        ("Session: annual-report-2025-final", "Session: budget-proposal-2026-draft", False),
        ("Open from 09:00", "Open from 11:30", False),
        ("Processed in 2 days", "Processed in 14 days", False),
        ("Bake for 20 min.", "Bake for 45 min.", False),
        ("3f2a9c0d1b4e5f6a7c", "9c0d1b4e5f6a7c3f2a", False),
        ("Price: 100", "Price: 120", False),
        ("Deadline: 2026-03-01", "Deadline: 2026-04-01", False),
        ("SHA-1 3f2a9c0d1b4e5f6a7c", "SHA-1 9c0d1b4e5f6a7c3f2a", False),
        ("One line", "One line\nand another", False),
    ],
)
def test_noise_an_hour_later(old, new, is_noise):
    def row(text, time, query):
        links = json.dumps([[f"http://h/?id=7&{query}", "More", False]])
        row = {"title": "T", "content": f"{text}\nMore", "extra": None, "fetched_at": time}
        return row | {"links": links}

    before = row(old, 0, "csrf=aaaa1111")
    assert differ_only_by_noise(before, row(new, 3600, "csrf=bbbb2222")) is is_noise
    assert not differ_only_by_noise(before, row(old, 3600, "page=2"))
    assert not differ_only_by_noise(row(old, 0, "design=blueprint"), row(old, 1, "design=redprint"))


@pytest.mark.parametrize(
    ("text", "is_missing"),
    [
        *((t, True) for t in ("404 Not Found", "Страница не найдена", "抱歉，页面不存在")),
        ("Sorry, this article has been removed.", True),
        ("This page is no longer available while we upgrade. Back at noon.", False),
        ("Страница не найдена: идут технические работы", False),
        ("The tomb was not found until 1922.", False),
        ("Page not found is what a server says. " + "More on that. " * 99, False),
    ],
)
def test_notices_of_a_missing_page(text, is_missing):
    assert says_it_is_missing("Site", text) is is_missing


def test_an_estimate_needs_a_queue_that_shrinks():
    def trend(found):
        return deque((s, Tally(0, 600, 0, found * s, 10 * s, 0, 0)) for s in range(10))

    assert estimate(trend(found=0)) == 60
    assert estimate(trend(found=8)) is None
