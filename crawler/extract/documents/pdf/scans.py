"""Pages that are pictures of text."""

from typing import Any

from pypdfium2 import raw

from crawler.extract.documents.ocr import Ocr

# A scan may have a page number as text. One that fills its page may have a whole stamp.
_PAGE_NUMBER = 60
_STAMP = 500
_MUCH_OF_A_PAGE = 0.3
_A_WHOLE_PAGE = 0.7
_DOTS_A_POINT = 300 / 72
_LONGEST_SIDE = 5000


def is_a_scan(page: Any, text: str) -> bool:
    if (length := len(text.strip())) >= _STAMP:
        return False
    boxes = (picture.get_bounds() for picture in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]))
    covered = sum((right - left) * (top - bottom) for left, bottom, right, top in boxes)
    least = _MUCH_OF_A_PAGE if length < _PAGE_NUMBER else _A_WHOLE_PAGE
    if covered <= least * page.get_width() * page.get_height():
        return False
    # Invisible text is what an earlier OCR has found.
    modes = map(raw.FPDFTextObj_GetTextRenderMode, page.get_objects([raw.FPDF_PAGEOBJ_TEXT]))
    return length < _PAGE_NUMBER or raw.FPDF_TEXTRENDERMODE_INVISIBLE not in modes


def with_recognized(page: Any, text: str, ocr: Ocr) -> str:
    """Adds the text that OCR finds on a page. Its own text stays, unless OCR has read the same."""
    found = _recognized(page, ocr)
    letters = "".join(found.split())
    others = [line for line in text.splitlines() if "".join(line.split()) not in letters]
    return "\n".join([found, *others]).strip()


def _recognized(page: Any, ocr: Ocr) -> str:
    with ocr.budget():
        scale = min(_DOTS_A_POINT, _LONGEST_SIDE / max(page.get_size()))
        bitmap = page.render(scale=scale, grayscale=True)
        # As a PGM file. A bitmap's rows may end in padding.
        dots = bytes(bitmap.buffer)
        starts = range(0, bitmap.stride * bitmap.height, bitmap.stride)
        rows = (dots[start : start + bitmap.width] for start in starts)
        return ocr.read(b"P5 %d %d 255\n" % (bitmap.width, bitmap.height) + b"".join(rows))
