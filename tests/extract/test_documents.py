import gzip
import io
import json
import re
import tarfile
import zipfile
from email.message import EmailMessage
from types import SimpleNamespace

import office_oxide
import pytest

from crawler.extract.documents import reading as documents
from crawler.extract.documents.ocr import Ocr
from crawler.extract.documents.pdf.hyphens import Joiner
from crawler.extract.parsers import Caps, Job, Parsers
from tests.support.documents import compound_file, rar, scan_of, seven_zip, written_pdf
from tests.support.processes import ROOT, program

SHARED = ROOT.parent / "shared/documents"
RUSSIAN = "Весенний паводок на реке прошёл спокойно, и вода уже спала."
CHINESE = "长江今年夏天的水位比去年高，沿岸的城市都做好了准备。"


def read(data, name="file"):
    return SimpleNamespace(**documents.read(io.BytesIO(data), name, as_markdown=True))


def zipped(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def tarred(members, compression):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode=f"w:{compression}") as archive:
        for name, data in members.items():
            (info := tarfile.TarInfo(name)).size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return buffer.getvalue()


@pytest.mark.outside
@pytest.mark.parametrize("named", [True, False], ids=["by name", "by content alone"])
def test_every_sample_document_gives_its_phrase_or_its_error(crawl, serve, named):
    if not SHARED.exists():
        pytest.skip(f"{SHARED} is absent")
    expected = json.loads((SHARED / "expected.json").read_text())
    paths = {name: f"/{name if named else number}" for number, name in enumerate(expected)}
    site = serve({path: (SHARED / name).read_bytes() for name, path in paths.items()})
    records = crawl.run(*(site.url + path for path in paths.values()))
    for name, phrase in expected.items():
        record = records[paths[name]]
        assert phrase in (record["content"] or "") if phrase else "encrypted" in record["error"], (
            name
        )
        assert record["path"]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [(RUSSIAN, name) for name in ("utf-8", "utf-8-sig", "utf-16", "cp1251", "koi8-r", "cp866")]
    + [
        (CHINESE, "gbk"),
        (CHINESE, "utf-8"),
        ("長江今年夏天的水位比去年高，沿岸城市都做好了準備。", "big5"),
    ],
)
def test_plain_text_in_its_usual_encodings(text, encoding):
    got = read(text.encode(encoding), "a.txt")
    assert (got.content, got.content_type, got.error) == (text, "text/plain", None)
    assert got.language == ("ru" if text == RUSSIAN else "zh")


def test_equal_bytes_are_stored_once_and_read_once(crawl, serve):
    site = serve(dict.fromkeys(["/a.xml", "/b.txt"], b"<a>words</a>"))
    crawl.run(f"{site.url}/a.xml")
    # Read again under its own name, the second would keep its tags.
    assert crawl.run(f"{site.url}/b.txt")["/b.txt"]["content"] == "words"
    assert len(list(crawl.folder.glob("crawl-data/files/*/*"))) == 1


def test_markup_and_mail():
    assert (
        read(f'<?xml version="1.0" encoding="gbk"?><a><b>{CHINESE}</b></a>'.encode("gbk")).content
        == CHINESE
    )
    assert read(b"<html><script>no()</script><p>yes").content == "yes"
    mail = EmailMessage()
    mail["Subject"] = "Отчёт"
    mail.set_content(RUSSIAN, charset="koi8-r")
    mail.add_attachment(zipped({"a.txt": CHINESE}), "application", "zip", filename="a.zip")
    assert all(text in read(bytes(mail)).content for text in ("Отчёт", RUSSIAN, CHINESE))


def test_epub_odt_xlsx_and_pptx(tmp_path):
    package = """<package xmlns="http://www.idpf.org/2007/opf"><metadata/><manifest>
        <item id="c" href="c.xhtml" media-type="application/xhtml+xml"/></manifest>
        <spine><itemref idref="c"/></spine></package>"""
    container = '<container><rootfiles><rootfile full-path="p.opf"/></rootfiles></container>'
    epub = {
        "mimetype": "application/epub+zip",
        "META-INF/container.xml": container,
        "p.opf": package,
    }
    assert (
        read(zipped(epub | {"c.xhtml": f"<html><body><p>{CHINESE}</p></body></html>"})).content
        == CHINESE
    )
    spaces = " ".join(
        f'xmlns:{n}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"' for n in ("office", "text")
    )
    body = f"<office:body><office:text><text:p>{RUSSIAN}</text:p></office:text></office:body>"
    odt = {"mimetype": "application/vnd.oasis.opendocument.text"}
    odt["content.xml"] = f"<office:document-content {spaces}>{body}</office:document-content>"
    assert read(zipped(odt)).content == RUSSIAN
    for kind in ("xlsx", "pptx"):
        office_oxide.create_from_markdown(f"# Title\n\n{CHINESE}", kind, tmp_path / f"a.{kind}")
        assert CHINESE in read((tmp_path / f"a.{kind}").read_bytes()).content


@pytest.mark.parametrize("compression", ["", "gz", "bz2", "xz"])
def test_a_damaged_member_costs_only_itself(compression):
    members = {
        "bad.pdf": b"%PDF-1.4 torn",
        "in.zip": zipped({"a.txt.gz": gzip.compress(b"deep words")}),
    }
    got = read(tarred(members, compression))
    assert "deep words" in got.content
    assert (got.error[:16], got.error_code) == ("bad.pdf: damaged", "damaged")


def test_limits_are_named(monkeypatch):
    nested = b"core"
    for _ in range(5):
        nested = zipped({"n.zip": nested})
    assert "nested deeper" in read(nested).error
    monkeypatch.setattr(documents, "MAX_MEMBERS", 3)
    assert "more members" in read(zipped({str(n): "x" for n in range(5)})).error
    monkeypatch.setattr(documents, "MAX_UNPACKED_BYTES", 1000)
    for bomb in (
        zipped({"a": bytes(5000)}),
        gzip.compress(bytes(5000)),
        tarred({"a": bytes(5000)}, "gz"),
    ):
        assert "unpacks to more" in read(bomb).error


def test_unknown_bytes_have_no_text_and_no_error():
    got = read(b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 9, "a.png")
    assert (got.content, got.content_type, got.error) == (None, "image/png", None)


@pytest.mark.parametrize("pack", [rar, seven_zip])
def test_rar_and_7z_are_read_under_the_same_limits(pack, monkeypatch):
    archive = pack({"отчёт.txt": RUSSIAN.encode("cp1251"), "in.zip": zipped({"a.txt": CHINESE})})
    assert read(archive).content.split("\n\n") == ["отчёт.txt", RUSSIAN, "in.zip", "a.txt", CHINESE]
    assert read(archive[:60]).error_code == "damaged"
    monkeypatch.setattr(documents, "MAX_UNPACKED_BYTES", 1000)
    assert "unpacks to more" in read(pack({"a": bytes(500_000)})).error


def test_an_encrypted_rar_says_so():
    assert read(rar({"a.txt": bytes(32)}, is_encrypted=True)).error_code == "encrypted"


@pytest.mark.outside
def test_documents_give_their_properties_and_structure():
    if not SHARED.exists():
        pytest.skip(f"{SHARED} is absent")
    with (SHARED / "testWORD.docx").open("rb") as file:
        got = documents.read(file, "a.docx", as_markdown=True)
    assert (got["author"], got["published"]) == ("Keith Bennett", "2008-12-11")
    assert "# Heading Level 1" in got["markdown"]
    assert read((SHARED / "TestChineseProperties.doc").read_bytes()).author == "雅虎"
    assert read((SHARED / "testPDF.pdf").read_bytes()).published == "2007-09-15"


@pytest.mark.parametrize(
    ("seconds", "memory_mb", "setting"),
    [(0.5, 2048, "PARSE_SECONDS"), (60, 200, "PARSE_MEMORY_MB")],
)
def test_a_parser_past_its_caps_costs_one_file(tmp_path, monkeypatch, seconds, memory_mb, setting):
    monkeypatch.setenv("COLD_START", "1")  # A warm parent's memory would count.
    (bomb := tmp_path / "bomb").write_bytes(gzip.compress(bytes(10_000_000)) * 40)
    (empty := tmp_path / "empty").write_bytes(b"")
    parsers = Parsers(Caps(seconds, memory_mb))
    try:
        harmless = Job(str(empty), "empty.txt", "")
        before, failed, after = parsers.read([harmless, Job(str(bomb), "bomb.gz", ""), harmless])
        assert setting in failed["error"]
        assert failed["error_code"] == "parse_limit"
        assert before["error"] is after["error"] is None
    finally:
        parsers.close()


def test_a_hyphen_at_a_lines_end_stays_only_in_a_compound():
    lines = "A flood-resistant wall needs mainte-", "nance, and so does a flood-", "resistant door."
    words = read(written_pdf(*lines)).content.split()
    assert (words.count("flood-resistant"), words.count("maintenance,")) == (2, 1)


def test_a_filled_form_gives_its_answers():
    widget = "<</Type/Annot/Subtype/Widget/Rect[50 50 200 70]/P 3 0 R {}>>".format
    more = [
        widget("/FT/Tx/T(f1)/TU(Surname)/V(Reed)"),
        widget("/FT/Btn/T(Owner)/V/Yes/AS/Yes/AP<</N<</Yes 4 0 R>>>>"),
        widget("/FT/Btn/T(Tenant)/V/Off/AS/Off/AP<</N<</Yes 4 0 R>>>>"),
        "<</Type/Annot/Subtype/FreeText/Rect[50 90 200 110]/Contents(Typed on top)>>",
    ]
    fields = "6 0 R 7 0 R 8 0 R"
    data = written_pdf(
        "Claim",
        catalog=f"/AcroForm<</Fields[{fields}]>>",
        page=f"/Annots[{fields} 9 0 R]",
        more=more,
    )
    assert read(data).content == "Claim\nSurname: Reed\nOwner: Yes\nTyped on top"


@pytest.mark.parametrize(
    ("rotation", "stamp"),
    [
        (270, None),
        (180, None),
        (0, "Signed by the registry of the county council, number 4711, 2026-03-05"),
    ],
)
def test_a_scan_is_read_however_it_lies_and_whatever_is_stamped_on_it(rotation, stamp):
    program("tesseract")
    lines = ["", "", *["The river board will close the lower gate for repairs in the spring."] * 8]
    data = scan_of(written_pdf(*lines), rotation, stamp)
    assert read(data).error_code == "needs_ocr"
    text = documents.read(io.BytesIO(data), "a.pdf", ocr=Ocr("eng", 100))["content"]
    assert lines[-1] in text
    assert not stamp or stamp in text


def test_an_outlook_message_gives_its_text_and_its_attachments():
    def texts(**values):
        return {f"__substg1.0_{n[1:]}001F": text.encode("utf-16-le") for n, text in values.items()}

    attachment = texts(p3707="план.txt") | {"__substg1.0_37010102": CHINESE.encode() * 60}
    message = texts(p0037="Паводок", p0C1A="Ольга", p1000=RUSSIAN)
    message |= {"__properties_version1.0": b"", "__attach_version1.0_#00000000": attachment}
    found = read(compound_file(message), "a.msg")
    assert found.content.startswith(
        f"From: Ольга\nSubject: Паводок\n\n{RUSSIAN}\n\nплан.txt\n\n{CHINESE}"
    )
    assert (found.author, found.error) == ("Ольга", None)


@pytest.mark.parametrize(
    ("name", "data", "code"),
    [
        ("a.vsd", compound_file({"VisioDocument": b"1"}), "not_read"),
        ("book", b"AT&TFORM\0\0\0\1DJVU", "not_read"),
        ("a.caj", bytes(range(256)), "not_read"),
        ("Thumbs.db", compound_file({"Catalog": b"1"}), None),
    ],
    ids=range(4),
)
def test_a_document_that_no_reader_knows_says_so(name, data, code):
    assert read(data, name).error_code == code


def test_a_hyphen_at_the_end_of_a_pdfs_line_stays_where_no_word_is_broken():
    broken = "mainte-nance COVID-19 Rostov-Don IN-TRO state-of-the-art h/annual-report.pdf"
    broken += " statically-typed"
    lines = re.sub(r"(?<!state)(?<!of)-", "\ufffe", broken)
    assert Joiner([lines]).join([lines]) == broken.replace("e-n", "en").replace("N-T", "NT")
