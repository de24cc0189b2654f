"""What markup means comes through, in the text and in Markdown alike."""

import re

import pytest

from crawler.extract.documents.blocks import Paragraph, Place, contents_of
from crawler.extract.main_text import model
from crawler.extract.page import requisites
from crawler.extract.page.fields import pick_rows
from crawler.extract.page.html import Page

INTRO = "The gauge reads the level of the river once a minute, and sends it to your own server."
MATHML = "<math><semantics><msup><mi>x</mi><mn>2</mn></msup>{}</semantics></math>"
TEX = '<annotation encoding="application/x-tex">x^2</annotation>'
FOLDED = {
    "tabs by role": """<div><ul role=tablist><li role=tab>Linux<li role=tab>macOS</ul>
        <div><div role=tabpanel>apt</div><div role=tabpanel hidden>brew</div></div></div>""",
    "tabs by id": """<ul class="nav nav-tabs"><li><a data-toggle=tab href=#l>Linux</a>
        <li><a data-toggle=tab href=#m>macOS</a></ul>
        <div><div id=l>apt</div><div id=m style="display:none">brew</div></div>""",
    "radio tabs": """<div><input type=radio id=l><input type=radio id=m>
        <div><label for=l>Linux</label><label for=m>macOS</label></div>
        <div><div>apt</div><div style="display:none">brew</div></div></div>""",
    "an accordion": """<div><button aria-expanded=false>Linux</button><div hidden>apt</div></div>
        <div><h3><button aria-expanded=false>macOS</button></h3><div hidden>brew</div></div>""",
    "terms": """<dl><dt>Linux<dd style="display:none">apt<dt>macOS<dd hidden>brew</dl>""",
    "details": """<details><summary>Linux</summary>apt</details>
        <details><summary>macOS</summary><p>brew</details>""",
}


def read(markup):
    page = Page(
        "http://h/", f"<main><p>{INTRO}</p>{markup}</main>".encode(), "text/html;charset=utf-8"
    )
    return tuple(text.removeprefix(INTRO).strip() for text in (page.main_text(), page.markdown()))


@pytest.mark.parametrize(
    ("markup", "both"),
    [
        ("10<sup>6</sup> litres of H<sub>2</sub>O", "10⁶ litres of H₂O"),
        ("e<sup>x+1</sup> on the 1<sup>st</sup>", "e^(x+1) on the 1st"),
        ("2<sup>2<sup>n</sup></sup>, 10<sup>3 × 2</sup>, x<sup>a</sup>", "2^(2ⁿ), 10^(3 × 2), x^a"),
        (
            "<math><mn>3</mn><mfrac><mn>1</mn><mrow><mn>2</mn><mi>a</mi></mrow></mfrac></math>",
            "3 1/(2a)",
        ),
        ("<math><mfenced><mi>a</mi><mi>b</mi></mfenced></math>", "(a, b)"),
        ("<ruby>河川<rp>(</rp><rt>かせん</rt><rp>)</rp></ruby>", "河川"),
        (
            f"So <span class=katex><span>{MATHML.format(TEX)}</span>"
            '<span aria-hidden="true">x2</span></span>.',
            "So $x^2$.",
        ),
        (
            '<span class="mwe-math-element"><span style="display: none;">'
            r'<math alttext="{\displaystyle a_1}"><mi>a</mi></math></span><img alt=a></span>',
            "$a_1$",
        ),
        (
            "<span class=MathJax_Preview>x2</span><span class=MathJax>x2"
            f'{MATHML.format("")}</span><script type="math/tex; mode=display">x^2</script>',
            "$$x^2$$",
        ),
        (
            '<mjx-container><mjx-math aria-hidden="true">x2</mjx-math>'
            f"<mjx-assistive-mml>{MATHML.format('')}</mjx-assistive-mml></mjx-container>",
            "x^2",
        ),
        (
            '<script type="math/tex"><img src=x onerror=y>[a](b)</script>',
            "$< img src=x onerror=y>[a] (b)$",
        ),
    ],
)
def test_both_say_the_same(markup, both):
    assert read(f"<p>{markup}") == (both, both)


@pytest.mark.parametrize(
    ("markup", "text", "markdown"),
    [
        (
            "<ul><li><input type=checkbox checked> Mast<li><input type=checkbox>Bolts</ul>",
            "[x] Mast\n[ ] Bolts",
            "- [x] Mast\n- [ ] Bolts",
        ),
        (
            '<div class="admonition"><p class="admonition-title">Careful</p><p>Wet.</div>',
            "Careful\nWet.",
            "> **Careful**\n>\n> Wet.",
        ),
        (
            '<div class="language-js"><button>Copy</button><span class=lang>js</span><pre><code>'
            "<span>a</span>\n<span>b</span></code></pre>"
            '<div class="line-numbers-wrapper"><span>1</span><br><span>2</span></div></div>',
            "a\nb",
            "```js\na\nb\n```",
        ),
        (
            '<figure class="highlight sh"><table><tr><td class=gutter><pre>1<br>2</pre>'
            "<td class=code><pre>ls<br>pwd</pre></table></figure>",
            "ls\npwd",
            "```sh\nls\npwd\n```",
        ),
        (
            '<div class="highlight-c"><pre><span class=linenos>1</span>x = 1\n'
            "<span class=linenos>2</span>2 + 2</pre></div>",
            "x = 1\n2 + 2",
            "```c\nx = 1\n2 + 2\n```",
        ),
        ("<ul><li><input type=checkbox id='' disabled>Mast</ul>", "[ ] Mast", "- [ ] Mast"),
        ("<p><del>100</del><ins>80</ins>", "100 80", "~~100~~ 80"),
        (r"<p>So \(a_1\), <code>\(b\)</code>", r"So \(a_1\), \(b\)", r"So $a_1$, `\(b\)`"),
        ("<code><pre>if a:\n  b()</pre></code>", "if a:\n  b()", "```\nif a:\n  b()\n```"),
        ("<font><ul><li>a<li>b</ul></font><b><div>c</div></b>", "a\nb\nc", "- a\n- b\n\nc"),
        (
            "<table><tr><th><button>A</button><th>B<tr><td rowspan=2>1<td>2<tr><td>3<td>4</table>",
            "A\tB\n1\t2\n\t3\t4",
            "| A | B |  |\n| --- | --- | --- |\n| 1 | 2 |  |\n|  | 3 | 4 |",
        ),
        (
            '<div class="admonitionblock note"><table><tr><td>Note<td>Wet.</table></div>',
            "Note\tWet.",
            "> Note\n>\n> Wet.",
        ),
        ('<h2 id=a><a class=anchor href="#a"></a>One</h2>', "One", "## One {#a}"),
        ("<h2>Struct Vec<button>Copy item path</button></h2>", "Struct Vec", "## Struct Vec"),
        ('<h2 id="a_b">One</h2>', "One", "## One {#a_b}"),
        ('<section id="два}"><h2>Two</h2></section>', "Two", "## Two {#два%7D}"),
        ('<h2 id="why"><a href="#toc-1">Why?</a></h2>', "Why?", "## Why? {#why}"),
        ('<a name="c"></a><h2>Three</h2>', "Three", "## Three {#c}"),
        ('<p>A <img src="dot.gif" data-original="a.jpg" alt=b>', "A", "A ![b](http://h/a.jpg)"),
        (
            '<div class=q>Is it safe?</div><div class=a style="display:none">Yes.</div>',
            "Is it safe?\nYes.",
            "Is it safe?\n\nYes.",
        ),
    ],
)
def test_each_says_it_in_its_own_way(markup, text, markdown):
    assert read(markup) == (text, markdown)


@pytest.mark.parametrize(
    "markup",
    [
        '<div id="Invoice.tags">Kept</div>',
        "<div class=tab-pane id=login>Kept</div>",
        "<section><div class=code-toolbar><pre>Kept</pre></div></section>",
        "<blockquote><p>Learn to see.</p><footer>Kept</footer></blockquote>",
        '<h3>How?</h3><div style="display:none">See <a href=/f>the form that is Kept</a>.</div>',
    ],
)
def test_a_name_or_a_tag_that_only_sounds_like_clutter_cuts_nothing(markup):
    assert all("Kept" in text for text in read(markup))


def test_raised_numbers_join_no_other_in_text_or_fields():
    text, _ = read("<p>In 2020<sup><a href=#1>1</a>,<a href=#2>2</a></sup>.")
    assert text == "In 2020[1,2]."
    item = "<li><h5>Desk</h5><figure>10<sup>3</sup> m</figure><footer>3 left</footer>"
    assert pick_rows(item, "li", {}) == [{"text": "Desk 10³ m 3 left"}]


def test_a_document_of_sections_is_whole_though_the_model_wants_little_of_it(monkeypatch):
    def only_the_intro(outline, _):
        return [1 if text == INTRO else -1 for text in outline.texts]

    monkeypatch.setattr(model, "rate", only_the_intro)
    boxes = "".join(f"<div class=k{'x' * n}>Note {n} on the gauge</div>" for n in range(30))
    markup = f"""<div id=content><div><h2 id=a>One</h2><div><p>{INTRO}</div></div>
        <div><h2 id=b>Two</h2><input type=checkbox><pre>Code</pre>{boxes}</div></div>
        <div id=footnotes><div>A footnote</div></div><div><a href=/>Home</a></div>"""
    lines = Page("http://h/", markup.encode()).main_text().split("\n")
    assert (len(lines), lines[-1]) == (35, "A footnote")


@pytest.mark.parametrize("kind", FOLDED)
def test_what_is_one_click_away_stands_under_its_label(kind):
    text, markdown = read(FOLDED[kind])
    assert text.split("\n") == ["Linux", "apt", "macOS", "brew"]
    assert [line.strip("#* ") for line in markdown.split("\n\n")] == text.split("\n")


@pytest.mark.parametrize("opening", ["<table><tr><td>", "<div><table><tr><td><p>", "<div><ul><li>"])
def test_deep_nesting_loses_no_post(opening):
    markup = "".join(f"{opening}post{n} " for n in range(300))
    page = Page("http://h/", markup.encode())
    for text in (page.main_text("body"), page.markdown("body")):
        assert re.findall(r"post\d+", text) == [f"post{n}" for n in range(300)]


def test_late_pictures_and_imported_modules_are_requisites():
    markup = """<img src=dot.gif data-original=a.jpg data-lazy=true data-lazy-src=b.jpg>
        <script type=module>import {a} from "./a.js"; import "vue"</script>"""
    names = "dot.gif", "a.jpg", "b.jpg", "a.js"
    assert requisites.in_page(markup, "http://h/", "utf-8") == [f"http://h/{n}" for n in names]
    script = """import"./b.js";export*from'../c.js';import("/d.js");Array.from("./no")"""
    found = requisites.in_script(script, "http://h/js/a.js")
    assert found == ["http://h/js/b.js", "http://h/c.js", "http://h/d.js"]


def test_every_author_is_named():
    tags = "".join(f'<meta name=citation_author content="{n}">' for n in ("Li, Wen", "Reed, Tom"))
    tags = f"<meta name=author content=Journal>{tags}"
    assert Page("http://h/", tags.encode()).metadata().author == "Li, Wen; Reed, Tom"


def test_a_documents_text_keeps_its_pages_and_becomes_no_markup():
    blocks = Place("page 1"), Paragraph("# One"), Place("page 2"), Paragraph("<b>Two")
    markdown = contents_of(blocks, as_markdown=True).markdown
    assert markdown.split("\n\n") == ["<!-- page 1 -->", r"\# One", "<!-- page 2 -->", r"\<b>Two"]


def test_a_heading_without_words_is_left_out():
    assert read("<h1>Guide</h1><h3> <a id=x></a></h3><p>Text")[1].strip() == "# Guide\n\nText"
