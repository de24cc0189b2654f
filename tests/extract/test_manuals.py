"""Real manuals keep their headings, cells, terms and notes."""

import re
import unicodedata
from pathlib import Path

import pytest
from turbohtml import parse

from benchmarks import sites
from crawler.extract.main_text import choice
from crawler.extract.page.html import Page
from tests.support import servers

PARTS = "h1, h2, h3, h4, h5, th, td, dt, .footnote, .note, .warning, .admonition, .sidebar, pre"
MANUALS = {
    "Python": (servers.PYTHON_MANUAL, "faq/*.html", "[role=main]"),
    "Python's reference": (servers.PYTHON_MANUAL, "reference/*.html", "[role=main]"),
    "PostgreSQL": (
        servers.POSTGRES_MANUAL,
        "functions-[a-j]*.html",
        "body > div:not([class^=nav])",
    ),
    "Debian": (Path("/usr/share/debian-reference"), "ch0[1-4].zh-cn.html", "div.chapter"),
}


def letters(text):
    """Without the signs by which raised text and footnotes are set apart."""
    return re.sub(r"[\s¶^_()\[\]]", "", unicodedata.normalize("NFKC", text).replace("−", "-"))


@pytest.mark.parametrize("name", MANUALS)
def test_a_manual_keeps_its_parts_and_loses_its_frame(name):
    folder, pattern, content = MANUALS[name]
    paths = sorted(folder.glob(pattern)) or pytest.skip(f"{folder} is not installed")
    for path in paths:
        text = Page("http://h/", path.read_bytes()).main_text()
        parts = [p for each in parse(path.read_text()).select(content) for p in each.select(PARTS)]
        whole = letters(text)
        assert [part.text for part in parts if letters(part.text) not in whole] == []
        assert not re.search(r"¶$|^Previous topic|^Prev\tUp", text, re.M)


@pytest.mark.outside
@pytest.mark.parametrize("has_shortcut", [True, False], ids=["as it is", "by the model alone"])
def test_known_documents_come_whole_through_real_generators(monkeypatch, has_shortcut):
    if not sites.SHARED.exists():
        pytest.skip(f"{sites.SHARED} is absent")
    if not has_shortcut:
        monkeypatch.setattr(choice, "_unwanted_in_a_document", lambda _: None)
    pages = sites.pages()
    lost, let_in = zip(*(sites.check(page, sites.main_text(page)) for page in pages), strict=True)
    assert sum(map(len, lost)) <= (0 if has_shortcut else 5)
    assert sum(map(len, let_in)) < 0.05 * sum(len(page["clutter"]) for page in pages)
