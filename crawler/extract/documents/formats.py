"""Reads one document, by the module for its format, and adds what it says about itself."""

import zipfile
from collections.abc import Iterable
from contextlib import suppress
from io import BytesIO
from typing import Any

import anydoc
import office_oxide
import olefile
from w3lib.encoding import html_to_unicode

from crawler.errors import Fault, FetchError
from crawler.extract.documents import books, outlook, sheets, slides, writings
from crawler.extract.documents.blocks import Block, Paragraph, contents_of
from crawler.extract.documents.contents import Contents
from crawler.extract.documents.kinds import OFFICE
from crawler.extract.documents.ocr import Ocr
from crawler.extract.documents.opendocument import read_opendocument
from crawler.extract.documents.pdf.reading import read_pdf
from crawler.extract.page.html import Page
from crawler.extract.xml import local_name, parse

# In OOXML's core.xml, OpenDocument's meta.xml and an EPUB's package. The earlier wins.
_PROPERTIES = {
    "author": ("initial-creator", "creator"),
    "description": ("description", "subject"),
    "language": ("language",),
    "published": ("created", "creation-date", "date"),
}
_LARGEST_PROPERTIES = 1_000_000
_LARGEST_DECK = 5_000_000


class Encrypted(Exception):
    """The document needs a password."""


def read_document(
    kind: Any, data: bytes, content_type: str, as_markdown: bool, ocr: Ocr | None
) -> Contents:
    if kind == "pdf":
        return read_pdf(data, ocr, as_markdown)
    if kind in ("html", "htm"):
        return _read_html(data, content_type, as_markdown)
    if kind == "xml":
        return _read_xml(parse(data), as_markdown)
    if kind == "ofd":
        return books.read_ofd(data, as_markdown)
    if kind == "csv":
        text = html_to_unicode(content_type, data)[1].rstrip("\0")
        table = sheets.read_csv(text)
        return contents_of(table, as_markdown) if table else Contents(text)
    if data.startswith(b"\xd0\xcf") and "EncryptedPackage".encode("utf-16-le") in data:
        raise Encrypted
    if kind == "ole":
        if not (message := outlook.read_message(data)):
            raise FetchError(Fault.NOT_READ, "no reader knows its format")
        return message
    said = _zipped_properties(data)
    if kind in OFFICE:
        is_large = kind == "pptx" and len(data) > _LARGEST_DECK
        document = office_oxide.Document.from_bytes(
            slides.without_media(data) if is_large else data, kind
        )
        blocks = _read_office(document, kind, data)
        said = said if kind.endswith("x") else _ole_properties(data)
    elif kind in ("odt", "ods", "odp"):
        blocks = read_opendocument(data)
    else:
        blocks = writings.read_writing(data, kind)
    return contents_of(blocks, as_markdown)._replace(**said)


def _read_office(document: Any, kind: str, data: bytes) -> Iterable[Block]:
    if kind.startswith("xls"):
        return sheets.read_workbook(document, data)
    if kind.startswith("ppt"):
        return slides.read_deck(document)
    try:
        return writings.with_missing_lines(writings.read_writing(data, kind), document.plain_text())
    except anydoc.ConvertError:  # It is the stricter of the two.
        return map(Paragraph, document.plain_text().splitlines())


def _read_html(data: bytes, content_type: str, as_markdown: bool) -> Contents:
    page = Page("http://file/", data, content_type)
    metadata = page.metadata()
    said = {name: getattr(metadata, name) for name in _PROPERTIES}
    markdown = page.markdown("body", absolute_only=True) if as_markdown else None
    text = f"{page.title}\n{page.all_text()}"
    return Contents(text, markdown, page.title, shapes=page.shapes, **said)


def _read_xml(root: Any, as_markdown: bool) -> Contents:
    if local_name(root) == "FictionBook":
        return books.read_fictionbook(root, as_markdown)
    return Contents("\n".join(filter(None, map(str.strip, root.itertext()))))


def _zipped_properties(data: bytes) -> dict[str, Any]:
    with suppress(Exception), zipfile.ZipFile(BytesIO(data)) as archive:  # The text counts more.
        names = archive.namelist()
        name = next(n for n in names if n in ("docProps/core.xml", "meta.xml") or n[-4:] == ".opf")
        root = parse(archive.open(name).read(_LARGEST_PROPERTIES))
        return {
            field: next(filter(None, (root.findtext(f".//{{*}}{tag}") for tag in tags)), None)
            for field, tags in (_PROPERTIES | {"title": ("title",)}).items()
        }
    return {}


def _ole_properties(data: bytes) -> dict[str, Any]:
    with suppress(Exception), olefile.OleFileIO(BytesIO(data)) as file:
        said = file.get_metadata()
        texts = {
            "title": said.title,
            "author": said.author,
            "description": said.comments or said.subject,
        }
        found = {
            name: outlook.decoded(text, said.codepage) if isinstance(text, bytes) else text
            for name, text in texts.items()
        }
        return found | {"published": said.create_time and said.create_time.isoformat()}
    return {}
