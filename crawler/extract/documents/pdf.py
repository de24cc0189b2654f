"""A PDF's text, page by page."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from ctypes import POINTER, c_ushort, cast, create_string_buffer
from itertools import accumulate
from typing import Any

import pypdfium2
from pypdfium2 import raw

from crawler.errors import Fault, FetchError
from crawler.extract.documents.contents import Contents
from crawler.extract.documents.ocr import Ocr
from crawler.utils.radicals import as_characters

_BETWEEN_PAGES = "\n\n"
# A scan may have a page number as text. One that fills its page may have a whole stamp.
_PAGE_NUMBER = 60
_STAMP = 500
_MUCH_OF_A_PAGE = 0.3
_A_WHOLE_PAGE = 0.7
_DOTS_A_POINT = 300 / 72
_LONGEST_SIDE = 5000
# PDFium writes U+FFFE for a hyphen at the end of a line.
_BROKEN_WORD = re.compile(r"([-/]?)\b(\w*)\ufffe(?=(\w*))")
_COMPOUND = re.compile(r"\b(\w+)-(?=(\w+))")
_LINKING_WORDS = ("of", "the", "to", "and", "by", "на")  # As in state-of-the-art.
_TYPED_FIELDS = (
    raw.FPDF_FORMFIELD_TEXTFIELD,
    raw.FPDF_FORMFIELD_COMBOBOX,
    raw.FPDF_FORMFIELD_LISTBOX,
)
_COMMENTS = (raw.FPDF_ANNOT_TEXT, raw.FPDF_ANNOT_FREETEXT)
_PASSWORD = 1 << 13  # Among a field's flags.


def read_pdf(data: bytes, ocr: Ocr | None) -> Contents:
    document = pypdfium2.PdfDocument(data)
    texts = []
    scans = 0
    document.init_forms()
    problem = None
    for page in document:
        text = page.get_textpage().get_text_range().replace("\r\n", "\n")
        if _is_a_scan(page, text):
            scans += 1
            try:
                text = _with_recognized(page, text, ocr) if ocr and not problem else text
            except FetchError as error:  # The other pages' text is kept.
                problem = error
        texts.append(as_characters("\n".join([text, *_answers_and_comments(page)])))
        page.close()
    texts = _with_words_joined(texts)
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
        attachments=list(_attachments(document)),
    )


def _attachments(document: Any) -> Iterator[tuple[str, bytes]]:
    for attachment in map(document.get_attachment, range(document.count_attachments())):
        with suppress(pypdfium2.PdfiumError):  # It only names a file that lies elsewhere.
            yield attachment.get_name(), bytes(attachment.get_data())


def _with_words_joined(texts: list[str]) -> list[str]:
    """Joins the words that a line's end has split.

    A hyphen at a line's end stays if the document has that compound elsewhere.
    """
    if not any("\ufffe" in text for text in texts):
        return texts
    words = " ".join(word for text in texts for word in text.lower().split() if "-" in word)
    compounds = set(_COMPOUND.findall(words))

    def joined(found: re.Match[str]) -> str:
        sign, start, end = found.groups()
        # No word is broken before a capital or a digit, nor is an address.
        is_a_part = end[:1].isdigit() or (end[:1].isupper() and not (start + end).isupper())
        is_a_part |= sign == "/" or (sign == "-" and start.lower() in _LINKING_WORDS)
        return (
            sign + start + ("-" if is_a_part or (start.lower(), end.lower()) in compounds else "")
        )

    return [_BROKEN_WORD.sub(joined, text).replace("\ufffe", "") for text in texts]


def _answers_and_comments(page: Any) -> Iterator[str]:
    """Yields what was typed into its form or onto it, which is no part of a page's own text."""
    for number in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, number)
        if (kind := raw.FPDFAnnot_GetSubtype(annotation)) in _COMMENTS:
            text = _string(raw.FPDFAnnot_GetStringValue, annotation, b"Contents")
        else:
            text = _answer(page.formenv, annotation) if kind == raw.FPDF_ANNOT_WIDGET else ""
        raw.FPDFPage_CloseAnnot(annotation)
        if text.strip():
            yield "\n".join(text.splitlines())


def _answer(form: Any, field: Any) -> str:
    if not form or raw.FPDFAnnot_GetFormFieldFlags(form, field) & _PASSWORD:
        return ""
    is_typed = raw.FPDFAnnot_GetFormFieldType(form, field) in _TYPED_FIELDS
    if not (is_typed or raw.FPDFAnnot_IsChecked(form, field)):
        return ""
    value = _string(raw.FPDFAnnot_GetFormFieldValue, form, field).strip()
    # A list shows labels for its values, and may have several chosen.
    options = range(raw.FPDFAnnot_GetOptionCount(form, field)) if is_typed else ()
    chosen = [n for n in options if raw.FPDFAnnot_IsOptionSelected(form, field, n)]
    shown = (_string(raw.FPDFAnnot_GetOptionLabel, form, field, n) for n in chosen)
    value = ", ".join(shown) or value
    label = _string(raw.FPDFAnnot_GetFormFieldAlternateName, form, field)
    return value and f"{label or _string(raw.FPDFAnnot_GetFormFieldName, form, field)}: {value}"


def _string(get: Callable[..., int], *arguments: Any) -> str:
    buffer = create_string_buffer(size := get(*arguments, None, 0))
    get(*arguments, cast(buffer, POINTER(c_ushort)), size)
    return buffer.raw.decode("utf-16-le", "replace").rstrip("\0")


def _is_a_scan(page: Any, text: str) -> bool:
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


def _with_recognized(page: Any, text: str, ocr: Ocr) -> str:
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
