"""A release's index finds what it has found, and its documents get the new reading."""

import json

import pytest

from tests.support.documents import docx, written_pdf
from tests.support.site import page, prose
from tests.upgrades.conftest import RELEASES
from tests.upgrades.test_one_truth import old, redis, upgrade  # noqa: F401

pytestmark = pytest.mark.outside
QUERIES = "реки", "长江", '"brown fox"', "first last", "invoice", "clause"


@pytest.mark.parametrize("release", RELEASES)
def test_its_index_finds_the_same_and_a_new_reading_is_no_change(old, serve, release):  # noqa: F811
    heading = '<w:p><w:pPr><w:outlineLvl w:val="0"/></w:pPr><w:r><w:t>Terms</w:t></w:r></w:p>'
    pages = {
        "/ru": page(text="Мы плыли по широкой реке."),
        "/zh": page(text="长江是亚洲最长的河流。"),
        "/long": page(text=f"first {prose(1, 3000)} the brown fox {prose(2, 3000)} last"),
        "/a.pdf": written_pdf("This invoice has", "two printed lines."),
        "/b.docx": docx(f"{heading}<w:p><w:r><w:t>One clause.</w:t></w:r></w:p>"),
    }
    site = serve(pages | {"/": page(*pages)})
    old.command("run", site.url)

    def found():
        answers = (old.command("search", "--json", query).splitlines() for query in QUERIES)
        return [[json.loads(line)["url"] for line in lines] for lines in answers]

    before = found()
    assert all(before)
    upgrade(old)
    assert found() == before
    fetched, changes = len(site.hits), old.changes()
    old.command("reread")
    assert json.loads(old.command("search", "--json", "clause"))["headings"] == ["Terms"]
    assert (len(site.hits), len(old.changes())) == (fetched, len(changes))
    assert "0 changed" in old.command("recrawl")
