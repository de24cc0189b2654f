"""Boilerplate goes, and nothing else does."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawler.extract.page.html import Page
from tests.support.site import prose

STORY = "Главный вход закрыт на ремонт, 请走东门. " * 12 + "The end."


def main_text(markup):
    return Page("http://h/", markup.encode(), "text/html; charset=utf-8").main_text()


@pytest.mark.parametrize(
    "boilerplate",
    [
        "<nav>Home</nav>",
        "<footer>All rights reserved</footer>",
        '<div class="siteFooter">All rights reserved</div>',
        '<div id="left_menu">Sections</div>',
        '<div role="search">Find</div>',
        '<div style="DISPLAY: none">Sign in</div>',
        "<p hidden>Sign in</p>",
        '<a href="/a">首页</a> | <a href="/b">新闻</a><br>',
        "<script>run()</script><select><option>One</select><svg><title>Icon</title></svg>",
    ],
)
def test_boilerplate_is_left_out(boilerplate):
    assert main_text(f"{boilerplate}<p>{STORY}</p>{boilerplate}") == STORY


@pytest.mark.parametrize(
    "wrapping",
    [
        '<div class="left-of-menu">{}</div>',
        '<form id="aspnetForm"><div style="display:none">{}</div></form>',
        '<table><tr><td><a href="/a">One</a><br><a href="/b">Two</a><br><td><p>{}</table>',
        "<main></main><p>{}",
        "<template><main>Unused</main></template><p>{}",
        "<nav><a href=/a>Never closed</a><p>{}",
        pytest.param("<font size=2>" * 600 + "<script>run()</script><p>{}", id="deep"),
        "<div>Outside</div><main>{}</main>",
    ],
)
def test_content_is_found_however_it_is_wrapped(wrapping):
    assert main_text(wrapping.format(STORY)).strip("\t\n") == STORY


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ('<section id="cookies">On cookies</section>', "On cookies"),
        ('<div class="post category-social">Pensions</div>', "Pensions"),
        ('<p><a href="mailto:a@example.org">a@example.org</a>', "a@example.org"),
        ('<p>See <a href="/a">this</a> for more.', "See this for more."),
        ("<table><tr><th>Name<th>Age<tr><td>Ann<td>31</table>", "Name\tAge\nAnn\t31"),
        ("<noindex><h2>One</h2>Two<hr>Three</noindex>", "One\nTwo\nThree"),
        ("<p>на&nbsp;реке<p>&nbsp;", "на реке"),
        ("<pre>One<br>Two</pre>", "One\nTwo"),
        ('One<div class="share">Like</div>Two', "One\nTwo"),
        ('One<font class="jammer">x</font><span style="display:none">y</span>', "One"),
        ('<h1><a href="/t/1">Как настроить сервер</a></h1>', "Как настроить сервер"),
        ('<table><tr><td><a href="/1">Иванов Иван</a><td>12</table>', "Иванов Иван\t12"),
        ('<p><a href="/1">北京市</a>是<a href="/2">首都</a>。', "北京市是首都。"),
        ("<table><tr><td><p>Ann</p><td><p>31<p>or so</table>", "Ann\t31 or so"),
        ('<h3><a href="/1">Lamp</a></h3><h3><a href="/2">Desk</a></h3>', "Lamp\nDesk"),
        ('<h2>Why?<a href="#why">¶</a><span class="editsection">[edit]</span></h2>', "Why?"),
        (
            '<p>Press <button>Save</button> or <a href="/x#y">#</a> to go on',
            "Press Save or # to go on",
        ),
        ("<aside><p>A note in a box</aside>", "A note in a box"),
        ("<center>One</center><center>Two</center>", "One\nTwo"),
        ('<pre><span class="k">if</span> a &lt; 1:\n    b</pre>', "if a < 1:\n    b"),
    ],
)
def test_what_belongs_to_the_content_stays(markup, text):
    assert main_text(f"<p>{STORY}</p>{markup}") == f"{STORY}\n{text}"


def test_a_thread_of_comments_is_content():
    posts = "".join(f'<div class="comment">{number} {STORY}</div>' for number in range(5))
    assert main_text(f"<h1>Topic</h1>{posts}").count(STORY) == 5


def test_an_index_keeps_its_links_as_text():
    assert main_text('<ul><li><a href="/a">One</a><li><a href="/b">Two</a></ul>') == "One\nTwo"


def test_taking_the_text_loses_no_link():
    page = Page("http://h/", b'<nav><a href="/a">One</a></nav><p>Text')
    assert (page.main_text(), page.links()) == ("Text", [("http://h/a", "One", False)])


TAGS = "a href=x,b,blockquote,br,caption,center,div,dl,font,form,h1,li,ol,p,pre,table,td,tr,ul"


@given(st.lists(st.tuples(st.sampled_from(TAGS.split(",")), st.booleans()), max_size=40))
def test_no_nesting_loses_a_word(tags):
    markup = "".join(f"<{'/' * ends}{tag}> w{n} " for n, (tag, ends) in enumerate(tags))
    words = Page("http://h/", markup.encode()).all_text().split()
    assert {f"w{n}" for n in range(len(tags))} <= set(words)


@given(
    st.lists(st.sampled_from(["<font>", "<span>", "<x-y>", "<pre>", "<div>", "<td>"])),
    st.sampled_from(["div", "p", "h2", "li", "center", "br"]),
)
def test_no_nesting_runs_two_lines_together(wrappers, block):
    markup = f"{''.join(wrappers)}one<{block}>two</{block}>three"
    assert Page("http://h/", markup.encode()).all_text().split() == ["one", "two", "three"]


def test_a_template_is_not_part_of_its_page():
    page = Page("http://h/", b'<template><title>No</title><base href="/no/"></template><a href=a>')
    assert (page.title, page.links()[0].url) == ("", "http://h/a")


def test_on_a_templated_page_the_model_finds_the_article_and_keeps_its_table():
    def menu(name):
        items = (
            f'<li class="{name}-{n}"><a href="/{n}">{prose(name + str(n), 2)}</a>'
            for n in range(25)
        )
        return f'<div class="{name}"><ul>{"".join(items)}</ul></div>'

    story = [f"{prose(n, 30)}, {prose(-n, 20)}." for n in range(1, 7)]
    cells = "<table><tr><th>Year<th>Level<tr><td>2020<td>31</table>"
    article = f"<p>{'<p>'.join(story[:3])}</p><h2>Levels</h2>{cells}<p>{'<p>'.join(story[3:])}"
    markup = f"{menu('top')}<div><h1>Flood</h1><div>{article}</div></div>{menu('bottom')}"
    lines = main_text(markup).removeprefix("Flood\n").split("\n")
    assert lines == [*story[:3], "Levels", "Year\tLevel", "2020\t31", *story[3:]]
