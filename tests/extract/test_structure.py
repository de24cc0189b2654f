"""Documents keep their headings, tables, numbers and places."""

import struct
from email.message import EmailMessage

import office_oxide
import pytest

from crawler.chunks.passages import Layout
from tests.extract.test_documents import CHINESE, RUSSIAN, read
from tests.support.documents import compound_file, docx, written_pdf, zipped
from tests.support.site import prose

OOXML = "http://schemas.openxmlformats.org"
ROWS = [["Part", "Size", "Note"], ["Bolt", "", "steel"], ["Nut", "M8", ""]]
TABLE = "| Part | Size | Note |\n| --- | --- | --- |\n| Bolt |  | steel |\n| Nut | M8 |  |"


def sentences(name, count):
    return " ".join(f"{prose([name, n], 12).capitalize()}." for n in range(count))


@pytest.mark.parametrize("is_tagged", [True, False], ids=["tagged", "bare"])
def test_a_printed_page_reads_as_it_was_written(tab, is_tagged):
    texts = [sentences(n, 45) for n in range(4)]
    cells = "".join(f"<tr>{''.join(f'<td>{cell}' for cell in row)}" for row in ROWS)
    tab.set_content(
        "<title>The handbook</title><style>td {border: 1px solid; padding: 4px 14px} "
        "table {border-collapse: collapse}</style>"
        f"<h1>Handbook</h1><p>{texts[0]}<h2>Parts</h2><table>{cells}</table><p>{texts[1]}"
        f"<h2>Assembly</h2><p>{texts[2]}<pre>if ready:\n    tighten(bolt)</pre><p>{texts[3]}"
    )
    head = "<span style='font-size: 9px; margin: auto'>Acme, page <span class=pageNumber></span>"
    margin = dict.fromkeys(("top", "bottom", "left", "right"), "2cm")
    printing = {"display_header_footer": True, "header_template": head, "footer_template": "<i>"}
    found = read(tab.pdf(tagged=is_tagged, outline=is_tagged, margin=margin, **printing))
    assert (found.title, len(found.page_starts) > 2) == ("The handbook", True)
    headings = [line for line in found.markdown.splitlines() if line.startswith("#")]
    assert headings == ["# Handbook", "## Parts", "## Assembly"]
    assert [text in found.content.splitlines() for text in texts] == [True] * 4
    assert TABLE in found.markdown
    assert "```\nif ready:\n    tighten(bolt)\n```" in found.markdown
    assert "Acme" not in found.content


def test_a_pdf_of_one_line_keeps_it():
    assert read(written_pdf("Invoice 7")).content == "Invoice 7"


def test_clauses_have_the_numbers_that_word_shows():
    levels = "".join(
        f'<w:lvl w:ilvl="{n}"><w:start w:val="1"/><w:numFmt w:val="decimal"/>'
        f'<w:lvlText w:val="{shown}"/></w:lvl>'
        for n, shown in enumerate(("%1.", "%1.%2"))
    )
    numbering = f'<w:abstractNum w:abstractNumId="0">{levels}</w:abstractNum>'
    numbering += '<w:num w:numId="1"><w:abstractNumId w:val="0"/></w:num>'
    clauses = (0, "Scope"), (1, "Goods"), (0, "Price"), (1, "Tax")
    body = "".join(
        f'<w:p><w:pPr><w:numPr><w:ilvl w:val="{level}"/><w:numId w:val="1"/></w:numPr></w:pPr>'
        f"<w:r><w:t>{text}</w:t></w:r></w:p>"
        for level, text in clauses
    )
    found = read(docx(body, numbering=numbering))
    assert found.content.split() == ["1.", "Scope", "1.1", "Goods", "2.", "Price", "2.1", "Tax"]
    assert "2.1 Tax" in found.markdown


def _xlsx():
    def sheet(rows, more=""):
        def cell(column, line, value):
            place = f'r="{"AB"[column]}{line}"'
            if isinstance(value, int):
                return f'<c {place} s="1"><v>{value}</v></c>'
            return f'<c {place} t="inlineStr"><is><t>{value}</t></is></c>'

        lines = "".join(
            f'<row r="{n}">{"".join(cell(c, n, v) for c, v in enumerate(row))}</row>'
            for n, row in enumerate(rows, 1)
        )
        return f"<worksheet {main}><sheetData>{lines}</sheetData>{more}</worksheet>"

    def related(*targets):
        links = "".join(
            f'<Relationship Id="r{n}" Type="{relations}/{kind}" Target="{target}"/>'
            for n, (kind, target) in enumerate(targets)
        )
        return f'<Relationships xmlns="{OOXML}/package/2006/relationships">{links}</Relationships>'

    main = f'xmlns="{OOXML}/spreadsheetml/2006/main"'
    relations = f"{OOXML}/officeDocument/2006/relationships"
    kind = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet.main+xml"
    merged = '<mergeCells><mergeCell ref="A1:B1"/></mergeCells>'
    return zipped(
        {
            "[Content_Types].xml": f'<Types xmlns="{OOXML}/package/2006/content-types">'
            f'<Override PartName="/xl/workbook.xml" ContentType="{kind}"/></Types>',
            "_rels/.rels": related(("officeDocument", "xl/workbook.xml")),
            "xl/_rels/workbook.xml.rels": related(
                ("worksheet", "a.xml"), ("worksheet", "b.xml"), ("styles", "styles.xml")
            ),
            "xl/workbook.xml": f'<workbook {main} xmlns:r="{relations}"><sheets>'
            '<sheet name="Staff" sheetId="1" r:id="r0"/>'
            '<sheet name="Pay" sheetId="2" r:id="r1" state="hidden"/></sheets></workbook>',
            "xl/styles.xml": f'<styleSheet {main}><numFmts><numFmt numFmtId="164" '
            'formatCode="00000"/></numFmts><cellXfs><xf numFmtId="0"/>'
            '<xf numFmtId="164" applyNumberFormat="1"/></cellXfs></styleSheet>',
            "xl/a.xml": sheet([["Our people"], ["Name", "Code"], ["Ann", 7]], merged),
            "xl/b.xml": sheet([["Name", "Grade"], ["Ann", "B"]]),
        }
    )


def _ods():
    def sheet(name, style, rows):
        lines = "".join(
            "<table:table-row>"
            + "".join(f"<table:table-cell><text:p>{v}</text:p></table:table-cell>" for v in row)
            + '<table:table-cell table:number-columns-repeated="16000"/></table:table-row>'
            for row in rows
        )
        return f'<table:table table:name="{name}" table:style-name="{style}">{lines}</table:table>'

    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "text", "table", "style")
    )
    content = (
        f"<office:document-content {spaces}><office:automatic-styles>"
        '<style:style style:name="off" style:family="table">'
        '<style:table-properties table:display="false"/></style:style></office:automatic-styles>'
        "<office:body><office:spreadsheet>"
        + sheet("Staff", "on", [["Our people"], ["Name", "Code"], ["Ann", "00007"]])
        + sheet("Pay", "off", [["Name", "Grade"], ["Ann", "B"]])
        + "</office:spreadsheet></office:body></office:document-content>"
    )
    kind = "application/vnd.oasis.opendocument.spreadsheet"
    return zipped({"mimetype": kind, "content.xml": content})


@pytest.mark.parametrize("workbook", [_xlsx, _ods])
def test_a_sheet_is_a_table_under_its_true_head(workbook):
    found = read(workbook())
    assert "Our people\n\n| Name | Code |\n| --- | --- |\n| Ann | 00007 |" in found.markdown
    assert "## Pay (hidden sheet)" in found.markdown
    assert Layout(vars(found)).place_at(found.content.index("Grade")) == "sheet Pay"


@pytest.mark.parametrize(
    ("delimiter", "encoding"), [(",", "utf-8"), (";", "utf-8-sig"), ("\t", "utf-16")]
)
def test_a_csv_file_is_a_table_however_it_was_saved(delimiter, encoding):
    text = "".join(delimiter.join(row) + "\r\n" for row in ROWS)
    for saved in (text, f"sep={delimiter}\r\n{text}", text.replace("\r", f"{delimiter}\r")):
        assert read(saved.encode(encoding), "parts.csv").markdown.strip() == TABLE


def test_slides_are_places_also_in_an_attachment(tmp_path):
    slides = "\n\n".join(f"# Topic {n}\n\n{prose(n, 9)}" for n in (1, 2, 3))
    office_oxide.create_from_markdown(slides, "pptx", path := tmp_path / "deck.pptx")
    deck = read(path.read_bytes())
    layout, place = Layout(vars(deck)), deck.content.index(prose(3, 9))
    assert (layout.place_at(place), layout.headings_at(place)[-1].text) == ("slide 3", "Topic 3")
    untitled = {"content": "Title\nText", "outline": [[0, 2, "Title"]]}
    assert not Layout(untitled | {"places": [[0, "slide 1"], [6, "slide 2"]]}).headings_at(7)
    mail = EmailMessage()
    mail.set_content("See the deck.")
    mail.add_attachment(path.read_bytes(), "application", "octet-stream", filename=path.name)
    sent = read(bytes(mail), "a.eml")
    assert "slide 3" in Layout(vars(sent)).place_at(sent.content.index(prose(3, 9)))


def test_a_mailbox_is_decoded():
    messages = []
    for text, charset in ((RUSSIAN, "koi8-r"), (CHINESE, "gb2312")):
        (mail := EmailMessage()).set_content(text, charset=charset, cte="base64")
        mail["Subject"] = text[:8]
        messages.append(b"From ann@a.test Thu Mar  5 06:00:12 2026\n" + bytes(mail) + b"\n")
    found = read(b"".join(messages), "Inbox").content
    assert all(t in found and f"Subject: {t[:8]}" in found for t in (RUSSIAN, CHINESE))


def test_an_outlook_message_is_read_in_the_code_page_that_it_names():
    properties = bytes(32) + struct.pack("<I4xI4x", 0x3FFD0003, 936)
    texts = {"__substg1.0_0C1A001E": "李娜", "__substg1.0_1000001E": CHINESE}
    streams = {name: text.encode("gbk") for name, text in texts.items()}
    found = read(compound_file(streams | {"__properties_version1.0": properties}), "a.msg")
    assert (found.author, found.content) == ("李娜", f"From: 李娜\n\n{CHINESE}")


def test_fictionbook_and_ofd():
    book = (
        '<?xml version="1.0" encoding="windows-1251"?><FictionBook xmlns="urn:x"><description>'
        "<title-info><book-title>Река</book-title></title-info></description><body><section>"
        f"<title><p>Весна</p></title><p>{RUSSIAN}</p></section></body>"
        '<binary id="cover">QUJD</binary></FictionBook>'
    )
    found = read(book.encode("cp1251"), "a.fb2")
    assert (found.title, found.markdown.strip()) == ("Река", f"## Весна\n\n{RUSSIAN}")
    space = 'xmlns="http://www.ofdspec.org/2016"'
    drawn = "<PathObject><AbbreviatedData>M 0 0 L 9 9</AbbreviatedData></PathObject><TextObject "
    drawn += f'Boundary="9 9 90 5"><TextCode X="0" Y="4">{CHINESE}</TextCode></TextObject>'
    members = {
        "OFD.xml": f"<OFD {space}><DocBody><DocRoot>D/Document.xml</DocRoot></DocBody></OFD>",
        "D/Document.xml": f'<Document {space}><Pages><Page BaseLoc="p.xml"/></Pages></Document>',
        "D/p.xml": f"<Page {space}><Content><Layer>{drawn}</Layer></Content></Page>",
    }
    assert read(zipped(members), "a.ofd").content == CHINESE


@pytest.mark.parametrize(
    ("text", "language"),
    [
        ("Q3 Revenue\nEMEA,Plan\nAgenda,Questions", "en"),
        ("Товар,Цена\nБолт,12\nГайка,7\nСтол,900", "ru"),
        (f"{RUSSIAN},{RUSSIAN}", "ru"),
    ],
)
def test_a_guess_at_the_language_is_right_or_null(text, language):
    assert read(text.encode(), "a.csv").language in (language, None)
