"""Reads a PDF: each page's lines and tables, and then the document's headings and paragraphs."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import pypdfium2

from crawler.errors import Fault, FetchError
from crawler.extract.documents.blocks import Block, Paragraph, contents_of
from crawler.extract.documents.contents import Contents
from crawler.extract.documents.ocr import Ocr
from crawler.extract.documents.pdf.forms import answers_and_comments
from crawler.extract.documents.pdf.grids import grids_on
from crawler.extract.documents.pdf.headings import bookmarks_of, find_headings, letters_of
from crawler.extract.documents.pdf.hyphens import Joiner
from crawler.extract.documents.pdf.margins import Page, remove_running_lines
from crawler.extract.documents.pdf.paragraphs import Flow
from crawler.extract.documents.pdf.scans import is_a_scan, with_recognized
from crawler.extract.documents.pdf.tables import parts_of
from crawler.extract.documents.pdf.words import BROKEN, Font, Line, PageText


def read_pdf(data: bytes, ocr: Ocr | None, as_markdown: bool = False) -> Contents:
    document = pypdfium2.PdfDocument(data)
    document.init_forms()
    is_tagged = document.is_tagged()
    pages = []
    texts = []
    additions = []  # For each page, the lines that have no place on it.
    scans = 0
    problem = None
    for page in document:
        text = PageText(page, is_tagged)
        recognized = None
        if is_a_scan(page, text.text):
            scans += 1
            try:
                own = text.text.replace(BROKEN, "")
                recognized = with_recognized(page, own, ocr) if ocr and not problem else None
            except FetchError as error:  # The other pages' text is kept.
                problem = error
        _, top, _, bottom = text.turned(*page.get_bbox())
        parts = parts_of(text, grids_on(page, text)) if text.text and recognized is None else []
        pages.append(Page(parts, top, bottom))
        texts.append(text.text)
        additions.append([*(recognized or "").splitlines(), *answers_and_comments(page)])
        page.close()
    if scans and not ocr:
        problem = FetchError(Fault.NEEDS_OCR, f"{scans} of {len(pages)}")
    contents = contents_of(_blocks(document, pages, Joiner(texts), additions), as_markdown)
    said = document.get_metadata_dict()
    return contents._replace(
        title=said.get("Title"),
        author=said.get("Author"),
        description=said.get("Subject"),
        published=said.get("CreationDate"),
        page_starts=[start for start, _ in contents.places],
        places=(),
        problem=problem,
        attachments=list(_attachments(document)),
    )


def _blocks(
    document: Any, pages: list[Page], joiner: Joiner, additions: list[list[str]]
) -> list[Block]:
    body = _body_font(pages)
    bookmarks = bookmarks_of(document)
    titles = {
        letters_of(re.sub(r"^\W*(?:\w?[\d.]+|\w) ", "", each.title))[:12] for each in bookmarks
    }
    remove_running_lines(pages, body.size, titles)
    parts = [page.parts for page in pages]
    headings = find_headings(parts, bookmarks, body)
    flow = Flow(parts, body, joiner)
    for number, own in enumerate(parts):
        flow.add_page(number, own, headings)
        flow.add(map(Paragraph, additions[number]))
    return flow.blocks()


def _body_font(pages: list[Page]) -> Font:
    """Returns the font that has the most text, code aside."""
    letters = Counter[Font]()
    for line in (part for page in pages for part in page.parts if isinstance(part, Line)):
        letters[line.font] += 1 if line.font.is_fixed else len(line.text)
    return max(letters, key=letters.__getitem__, default=Font("", 10, False, False))


def _attachments(document: Any) -> Iterator[tuple[str, bytes]]:
    for attachment in map(document.get_attachment, range(document.count_attachments())):
        with suppress(pypdfium2.PdfiumError):  # It only names a file that lies elsewhere.
            yield attachment.get_name(), bytes(attachment.get_data())
