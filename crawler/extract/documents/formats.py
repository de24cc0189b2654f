"""The text of one document, by the library that reads its format."""

import json
import zipfile
from contextlib import suppress
from io import BytesIO
from typing import Any

import anydoc
import office_oxide
from lxml import etree
from w3lib.encoding import html_to_unicode

from crawler.errors import Fault, FetchError
from crawler.extract.documents.contents import Contents
from crawler.extract.documents.kinds import OFFICE
from crawler.extract.documents.ocr import Ocr
from crawler.extract.documents.outlook import read_message
from crawler.extract.documents.pdf import read_pdf
from crawler.extract.page.html import Page
from crawler.extract.page.markdown import markdown_of_text
from crawler.extract.xml import mended

# In OOXML's core.xml, OpenDocument's meta.xml and an EPUB's package. The earlier wins.
_PROPERTIES = {
    "author": ("initial-creator", "creator"),
    "description": ("description", "subject"),
    "language": ("language",),
    "published": ("created", "creation-date", "date"),
}
_LARGEST_PROPERTIES = 1_000_000


class Encrypted(Exception):
    """The document needs a password."""


def read_document(
    kind: Any, data: bytes, content_type: str, as_markdown: bool, ocr: Ocr | None
) -> Contents:
    if kind == "pdf":
        pdf = read_pdf(data, ocr)
        return (
            pdf._replace(markdown=markdown_of_text(pdf.text, pdf.page_starts))
            if as_markdown
            else pdf
        )
    if kind in ("html", "htm"):
        return _read_html(data, content_type, as_markdown)
    if kind == "xml":
        return Contents("\n".join(filter(None, map(str.strip, _parse(data).itertext()))))
    if data.startswith(b"\xd0\xcf") and "EncryptedPackage".encode("utf-16-le") in data:
        raise Encrypted
    if kind in OFFICE:
        document = office_oxide.Document.from_bytes(data, kind)
        said = _zipped_properties(data) if kind.endswith("x") else _ole_properties(document)
        markdown = document.to_markdown() if as_markdown else None
        return Contents(document.plain_text(), markdown, **said)
    if kind == "ole":
        if not (message := read_message(data)):
            raise FetchError(Fault.NOT_READ, "no reader knows its format")
        return message
    text = anydoc.to_markdown_bytes(data, kind, ocr="reject")
    return Contents(text, text if as_markdown else None, **_zipped_properties(data))


def _read_html(data: bytes, content_type: str, as_markdown: bool) -> Contents:
    page = Page("http://file/", data, content_type)
    metadata = page.metadata()
    said = {name: getattr(metadata, name) for name in _PROPERTIES}
    markdown = page.markdown("body", absolute_only=True) if as_markdown else None
    return Contents(f"{page.title}\n{page.all_text()}", markdown, **said)


def _parse(xml: bytes) -> Any:
    return etree.fromstring(mended(xml), etree.XMLParser(recover=True, resolve_entities=False))


def _zipped_properties(data: bytes) -> dict[str, Any]:
    with suppress(Exception), zipfile.ZipFile(BytesIO(data)) as archive:  # The text counts more.
        names = archive.namelist()
        name = next(n for n in names if n in ("docProps/core.xml", "meta.xml") or n[-4:] == ".opf")
        root = _parse(archive.open(name).read(_LARGEST_PROPERTIES))
        return {
            field: next(filter(None, (root.findtext(f".//{{*}}{tag}") for tag in tags)), None)
            for field, tags in _PROPERTIES.items()
        }
    return {}


def _ole_properties(document: Any) -> dict[str, Any]:
    with suppress(Exception):
        said = json.loads(document.to_ir_json())["metadata"]
        texts = {"author": said.get("author"), "description": said.get("description")}
        return {name: _recoded(text) for name, text in texts.items() if text} | {
            "published": said.get("created")
        }
    return {}


def _recoded(text: str) -> str:
    """Decodes a document's property with its own code page.

    The library gives a property's bytes as if they were Latin-1, whatever its code page.
    """
    return html_to_unicode(None, text.encode("latin-1"))[1] if max(text) <= "\xff" else text
