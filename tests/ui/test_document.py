"""The blocks in which the page draws a record."""

from io import BytesIO

import pytest

from crawler.extract.documents.reading import read
from crawler.extract.page.html import Page
from crawler.extract.page.reading import read_page
from crawler.seeds.read_options import ReadOptions
from crawler.ui.document import Document
from tests.extract.test_structure import _xlsx
from tests.support.documents import docx, zipped


def document_of(name, data):
    if name == "page":
        record = read_page(
            Page("http://a.test/", data, "text/html"), ReadOptions(content_css="body")
        )
    else:
        record = read(BytesIO(data), name)
    record |= {"kind": "page" if name == "page" else "file", "name": name}
    return Document(record, record.get("shapes", ()))


def drawn(name, data, start=0):
    """A table is its rows, and any other block its type and its text."""

    def brief(block):
        if block["type"] == "table":
            return [[cell.text.strip() for cell in row] for row in (block["head"], *block["rows"])]
        return block["type"], block.get("text", block.get("name"))

    return list(map(brief, document_of(name, data).blocks(start, 10**6)))


def in_html(*tables):
    rows = ("".join("<tr>" + "".join(f"<td>{c}" for c in row) for row in each) for each in tables)
    return "".join(f"<table>{each}</table>" for each in rows).encode()


def in_word(*tables):
    def row(cells):
        return "".join(f"<w:tc><w:p><w:r><w:t>{c}</w:t></w:r></w:p></w:tc>" for c in cells)

    rows = ("".join(f"<w:tr>{row(cells)}</w:tr>" for cells in each) for each in tables)
    return docx("<w:p/>".join(f"<w:tbl>{each}</w:tbl>" for each in rows))


@pytest.mark.parametrize(
    ("name", "write"), [("page", in_html), ("a.html", in_html), ("a.docx", in_word)]
)
def test_each_value_stays_under_its_own_heading(name, write):
    first = [["", "Q1", "Q2"], ["North", "", "2"], ["West", "", ""], ["South", "3", "4"]]
    second = [["Name", "Room", "Floor"], ["Ann", "7", "1"]]
    first_as_drawn = [*first[:2], ["West"], first[3]]
    assert drawn(name, write(first, second)) == [first_as_drawn, second]


def test_a_table_that_is_shown_from_its_middle_has_its_head():
    data = ",Q1,Q2\n" + "".join(f"Row {n},,{n}\n" for n in range(100))
    [table] = drawn("a.csv", data.encode(), start=500)
    assert (table[0], table[-1], len(table) < 60) == (["", "Q1", "Q2"], ["Row 99", "", "99"], True)


def test_an_archive_has_its_members_sheets():
    blocks = drawn("a.zip", zipped({"a.xlsx": _xlsx(), "b.txt": "Plain"}))
    assert ("sheet", "Staff") in blocks
    assert [["Name", "Code"], ["Ann", "00007"]] in blocks
    assert blocks[-2:] == [("h", "b.txt"), ("text", "Plain")]


def test_tabs_in_a_text_file_make_no_table():
    assert drawn("a.txt", b"all:\tone\ntwo:\tthree") == [
        ("text", "all:\tone"),
        ("text", "two:\tthree"),
    ]


def test_markdown_is_drawn_without_its_marks():
    text = b"## #1 thing\n\n- a **bold** item\n\n| A | B |\n|---|---|\n| - | - |\n\n"
    text += b"```\n| x |\n|-|\n```"
    assert drawn("a.md", text) == [
        ("h", "#1 thing"),
        ("li", "a **bold** item"),
        [["A", "B"], ["-", "-"]],
        ("code", "| x |"),
        ("code", "|-|"),
    ]
    styles = document_of("a.md", text).styles(0, 99)
    assert [(text[a:b], how) for a, b, how in styles] == [
        (b"**", "hidden"),
        (b"bold", "bold"),
        (b"**", "hidden"),
    ]


def test_what_is_struck_out_does_not_read_as_if_it_held():
    struck = '<w:r><w:rPr><w:strike/></w:rPr><w:t xml:space="preserve">100 </w:t></w:r>'
    data = docx(f"<w:p>{struck}<w:r><w:t>200 euro</w:t></w:r></w:p>")
    assert drawn("a.docx", data) == [("text", "~~100~~ 200 euro")]
    assert (2, 5, "struck") in document_of("a.docx", data).styles(0, 99)
