from urllib.parse import quote

import pytest

from crawler.config import Config
from crawler.policy.robots import Robots

SITE = "http://a.test"


@pytest.mark.parametrize(
    "user_agent",
    [
        "MyBot",
        "MyBot/1.0 (+http://x/bot)",
        "MyBot (admin@x)",
        "Mozilla/5.0 (compatible; MyBot/1.0; +http://x)",
        "Mozilla/5.0 (compatible; MyBot; +http://x/bot.html)",
        "Mozilla/5.0 AppleWebKit/537.36 (KHTML, like Gecko; compatible; MyBot/2.1) Chrome/9",
        "Mozilla/5.0 (X11; Linux x86_64) Gecko/20100101 Firefox/128.0 MyBot/1.0",
    ],
)
def test_our_name_is_found_in_a_user_agent(user_agent):
    assert Config.load({"USER_AGENT": user_agent}).robots_agent == "mybot"


@pytest.mark.parametrize(
    ("group", "is_ours"), [("MYBOT", True), ("MyBot/2.0", True), ("My", False), ("MyBot2", False)]
)
def test_a_group_is_ours_by_its_whole_name(group, is_ours):
    robots = Robots(
        SITE, f"User-agent: {group}\nDisallow: /a\n\nUser-agent: *\nDisallow: /b".encode(), "mybot"
    )
    assert (robots.allows(f"{SITE}/a"), robots.allows(f"{SITE}/b")) == (not is_ours, is_ours)


@pytest.mark.parametrize(
    ("closed", "opened", "legacy"), [("закрыто", "открыто", "cp1251"), ("内部", "公开", "gbk")]
)
@pytest.mark.parametrize("written", ["legacy", "utf-8", "utf-8-sig", "utf-16", "escaped"])
def test_a_rule_holds_however_it_and_the_link_are_encoded(closed, opened, legacy, written):
    text = f"User-agent: *\rDisallow: /{closed}/ # {opened}\rAllow: /{closed}/{opened}"
    body = text.encode(legacy if written in ("legacy", "escaped") else written)
    robots = Robots(
        SITE, quote(body, bytes(range(128))).encode() if written == "escaped" else body, "crawler"
    )
    for encoding in ("utf-8", legacy):
        paths = f"/{closed}/a", f"/{opened}/a", f"/{closed}/{opened}"
        links = (SITE + quote(path, encoding=encoding) for path in paths)
        assert [robots.allows(link.lower()) for link in links] == [False, True, True]


@pytest.mark.parametrize(
    "rule", ["Disallow:\xa0/a", "\xa0Disallow: /a\xa0", "Disallow:\u3000/a", "Disallow /a"]
)
def test_any_kind_of_space_is_a_space(rule):
    assert not Robots(SITE, f"User-agent: *\n{rule}".encode(), "crawler").allows(f"{SITE}/a")
