"""A PDF's text, page by page."""

from itertools import accumulate
from typing import Any

import pypdfium2
from pypdfium2.raw import FPDF_PAGEOBJ_IMAGE

from crawler.errors import Fault, FetchError
from crawler.extract.documents.contents import Contents
from crawler.extract.documents.ocr import Ocr
from crawler.utils.radicals import as_characters

_BETWEEN_PAGES = "\n\n"
# A scan may have a page number or a stamp as text.
_MOST_TEXT_OF_A_SCAN, _LEAST_COVER_OF_A_SCAN = 60, 0.3
_DOTS_A_POINT, _LONGEST_SIDE = 300 / 72, 5000


def read_pdf(data: bytes, ocr: Ocr | None) -> Contents:
    document, texts, scans = pypdfium2.PdfDocument(data), [], 0
    problem = None
    for page in document:
        # U+FFFE marks a hyphen at the end of a line.
        text = page.get_textpage().get_text_range().replace("\ufffe", "").replace("\r\n", "\n")
        if len(text.strip()) < _MOST_TEXT_OF_A_SCAN and _is_a_picture(page):
            scans += 1
            try:
                text = (_recognized(page, ocr) if ocr and not problem else "") or text
            except FetchError as error:  # The other pages' text is kept.
                problem = error
        texts.append(as_characters(text))
        page.close()
    if scans and not ocr:
        problem = FetchError(Fault.NEEDS_OCR, f"{scans} of {len(texts)}")
    whole = _BETWEEN_PAGES.join(texts)
    ends = accumulate(len(text) + len(_BETWEEN_PAGES) for text in texts[:-1])
    stripped = len(whole) - len(whole.lstrip())
    said = document.get_metadata_dict()
    return Contents(
        whole.strip(),
        author=said.get("Author"),
        description=said.get("Subject"),
        published=said.get("CreationDate"),
        page_starts=[max(start - stripped, 0) for start in (0, *ends)],
        problem=problem,
    )


def _is_a_picture(page: Any) -> bool:
    boxes = (picture.get_bounds() for picture in page.get_objects([FPDF_PAGEOBJ_IMAGE]))
    covered = sum((right - left) * (top - bottom) for left, bottom, right, top in boxes)
    return bool(covered > _LEAST_COVER_OF_A_SCAN * page.get_width() * page.get_height())


def _recognized(page: Any, ocr: Ocr) -> str:
    with ocr.budget():
        scale = min(_DOTS_A_POINT, _LONGEST_SIDE / max(page.get_size()))
        bitmap = page.render(scale=scale, grayscale=True)
        # As a PGM file. A bitmap's rows may end in padding.
        dots, starts = bytes(bitmap.buffer), range(0, bitmap.stride * bitmap.height, bitmap.stride)
        rows = (dots[start : start + bitmap.width] for start in starts)
        return ocr.read(b"P5 %d %d 255\n" % (bitmap.width, bitmap.height) + b"".join(rows))
