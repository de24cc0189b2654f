"""The text of one document, by the library that reads its format."""

from typing import Any

import anydoc
import office_oxide
import pypdfium2
from lxml import etree

from crawler.extract.html import Page
from crawler.extract.kinds import OFFICE
from crawler.extract.xml import mended


class Encrypted(Exception):
    """The document needs a password."""


def document_text(kind: Any, data: bytes, content_type: str) -> str:
    if kind == "pdf":
        pages = (page.get_textpage().get_text_range() for page in pypdfium2.PdfDocument(data))
        # U+FFFE marks a hyphen at the end of a line.
        return "\n\n".join(pages).replace("\ufffe", "").replace("\r\n", "\n")
    if kind in ("html", "htm"):
        page = Page("http://file/", data, content_type)
        return f"{page.title}\n{page.all_text()}"
    if kind == "xml":
        root = etree.fromstring(mended(data), etree.XMLParser(recover=True, resolve_entities=False))
        return "\n".join(filter(None, map(str.strip, root.itertext())))
    if data.startswith(b"\xd0\xcf") and "EncryptedPackage".encode("utf-16-le") in data:
        raise Encrypted
    if kind in OFFICE:
        return office_oxide.Document.from_bytes(data, kind).plain_text()
    return "" if kind == "ole" else anydoc.to_markdown_bytes(data, kind, ocr="reject")
