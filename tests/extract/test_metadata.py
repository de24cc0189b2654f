"""What a page says about itself."""

import json

import pytest

from crawler.extract.page.html import Page
from crawler.extract.page.reading import read_page
from crawler.seeds.read_options import ReadOptions

ENGLISH = "The river rose in the night, and by the morning the bridge had been closed to all cars."
RUSSIAN = "Ночью вода в реке поднялась, и к утру мосты были закрыты для всех машин."
CHINESE = "河水在夜里上涨，到早晨大桥已经对所有车辆关闭。"


def read(markup, url="http://h/a/b", **options):
    page = Page(url, markup.encode(), "text/html; charset=utf-8")
    return read_page(page, ReadOptions(**options))


def json_ld(value):
    return f'<script type="application/ld+json">{json.dumps(value)}</script>'


@pytest.mark.parametrize(
    ("byline", "day"),
    [
        ("2024年3月5日 10:20 来源：新华社", "2024-03-05"),
        ("发布时间：2024-03-05", "2024-03-05"),
        ("7 апреля 2023 г.", "2023-04-07"),
        ("Опубликовано 07.04.2023, 12:00", "2023-04-07"),
        ("Posted on Sept. 3rd, 2021", "2021-09-03"),
        ('<time datetime="2020-01-02T23:00:00-08:00">long ago</time>', "2020-01-02"),
        ("25/12/2020", "2020-12-25"),
        ("01/02/2020", None),
        ("Updated: <time datetime=2020-01-02>2 January 2020</time>", None),
        ("The treaty was signed in Rome on 25 March 1997, at last.", None),
        ("31.02.2020", None),
        ("1 May 2099", None),
    ],
)
def test_a_visible_date(byline, day):
    assert read(f"<h1>Flood</h1><div>{byline}</div><p>{ENGLISH}")["published"] == day


def test_json_ld_wins_and_may_point_to_its_author():
    article = {"@type": "Article", "datePublished": "2020-05-06T01:00Z", "author": {"@id": "#me"}}
    graph = {"@graph": [{"@type": "Person", "@id": "#me", "name": "Ann &amp; Bo"}, article]}
    said = read(
        f"{json_ld(graph)}<meta name=author content=Other><meta name=date content=2001-01-01>"
    )
    assert (said["published"], said["author"]) == ("2020-05-06", "Ann & Bo")


@pytest.mark.parametrize(
    "value", [[[1]], {"author": [[{}], 3], "datePublished": 7, "@type": []}, "x"]
)
def test_odd_json_ld_costs_nothing(value):
    said = read(f'{json_ld(value)}<script type="application/ld+json">{{</script><p>{ENGLISH}')
    assert (said["content"], said["author"], said["published"]) == (ENGLISH, None, None)


def test_meta_tags_and_the_canonical_link():
    said = read(
        '<meta property="og:description" content=" On  floods "><link rel=canonical href=../c>'
        f"<h1>Паводок</h1><p>Автор: Иван Петров<p>{RUSSIAN}"
    )
    assert (said["description"], said["canonical"]) == ("On floods", "http://h/c")
    assert said["author"] == "Иван Петров"


@pytest.mark.parametrize(
    ("declared", "text", "language"),
    [
        ("", ENGLISH, "en"),
        ("", RUSSIAN, "ru"),
        ("", CHINESE, "zh"),
        ("en", RUSSIAN, "ru"),
        ("en", CHINESE, "zh"),
        ("zh_cn", CHINESE, "zh-CN"),
        ("zh-hant-tw", CHINESE, "zh-Hant-TW"),
        ("", "12 345", None),
    ],
)
def test_the_language(declared, text, language):
    assert read(f'<html lang="{declared}"><p>{text}')["language"] == language


def test_markdown_has_structure_and_absolute_links():
    markup = (
        f'<nav>Menu</nav><h2>Use<a href="#use">¶</a></h2><p>{ENGLISH} <a href="c#d">See</a> '
        '<a href="javascript:x()">run</a> &lt;b&gt;<ul><li>One<li>Two</ul>'
        "<pre>if a:\n    b</pre><table><tr><th>A<th>B<tr><td><p>1</p><td>2|3</table>"
    )
    assert read(markup, markdown=True)["markdown"].split("\n\n") == [
        "## Use",
        f"{ENGLISH} [See](http://h/a/c#d) run \\<b>",
        "- One\n- Two",
        "```\nif a:\n    b\n```",
        "| A | B |\n| --- | --- |\n| 1 | 2\\|3 |",
    ]


def test_markdown_has_no_html_for_emphasis_or_spaces():
    markup = "<p>基本的<strong>参数</strong>。 Это <b>важно</b> и&nbsp;<i>верно</i>, a<b> b </b>c"
    assert (
        read(markup, markdown=True)["markdown"]
        == "基本的**参数**。 Это **важно** и *верно*, a **b** c"
    )


def test_content_css_takes_the_place_of_the_rules():
    markup = (
        f"<nav>Menu</nav><div class=a>One<div class=a>Two</div></div><p>{ENGLISH}<b class=a>3</b>"
    )
    assert read(markup, content_css=".a")["content"] == "One\nTwo\n3"
    assert read(markup, content_css="body")["content"].startswith("Menu\n")
    assert read(markup, content_css=".none")["content"] == ""


def test_fields_by_css_and_xpath():
    markup = "<h1>A <b>lamp</b><br>red</h1><table><tr><td>5<td>6</table><a href=/x>x</a>"
    selectors = {"name": "h1", "cells[]": "tbody td", "link": "a::attr(href)", "none": "q"}
    selectors |= {"count": "count(//td)", "href": "//a/@href", "nones[]": "q"}
    assert read(markup, fields=selectors)["fields"] == {
        **{"name": "A lamp red", "cells": ["5", "6"], "link": "/x", "none": None},
        **{"count": "2.0", "href": "/x", "nones": []},
    }


def test_markdown_fills_spans_and_joins_no_words():
    rows = "<tr><th colspan=2>A<th>B<tr><td rowspan=2 onclick=f()>1<td>2<td>3<tr><td>4<td>5"
    lines = read(f"<p>one<b> </b>two<table>{rows}</table>", markdown=True)["markdown"].split("\n")
    assert [line.replace("  ", " ") for line in lines] == [
        *("one two", "", "| A | | B |", "| --- | --- | --- |", "| 1 | 2 | 3 |", "| | 4 | 5 |")
    ]


def test_an_xpath_that_fails_on_a_page_costs_only_its_field():
    assert read("<b>x</b>", fields={"a": "//b[contains(.)]", "b": "b"})["fields"] == {
        "a": None,
        "b": "x",
    }
