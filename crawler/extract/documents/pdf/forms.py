"""What was typed into a PDF's form, or onto its pages."""

from collections.abc import Callable, Iterator
from ctypes import POINTER, c_ushort, cast, create_string_buffer
from typing import Any

from pypdfium2 import raw

_TYPED_FIELDS = (
    raw.FPDF_FORMFIELD_TEXTFIELD,
    raw.FPDF_FORMFIELD_COMBOBOX,
    raw.FPDF_FORMFIELD_LISTBOX,
)
_COMMENTS = (raw.FPDF_ANNOT_TEXT, raw.FPDF_ANNOT_FREETEXT)
_PASSWORD = 1 << 13  # Among a field's flags.


def answers_and_comments(page: Any) -> Iterator[str]:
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
