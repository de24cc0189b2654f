"""What a file is, named by its usual extension."""

import re
import zipfile
from typing import IO

import anydoc
import chardet

from crawler.extract.html import is_html

MAX_DOCUMENT_BYTES = 256_000_000
_HEAD_BYTES = 8192
_CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_SIGNATURES = {
    rb"\s*%PDF-": "pdf",
    rb"\{\\rtf": "rtf",
    rb"\xd0\xcf\x11\xe0": "ole",
    rb"PK\x03\x04|PK\x05\x06": "zip",
    rb"\x1f\x8b\x08": "gz",
    rb"BZh[1-9]": "bz2",
    rb"\xfd7zXZ": "xz",
    rb"(?s).{257}ustar": "tar",
    rb"(?i)(?:[\w-]+:.*\n(?:[ \t].*\n)*)*?(?:received|message-id|mime-version):": "eml",
}
OFFICE = ("doc", "docx", "xls", "xlsx", "ppt", "pptx")
_OPEN_FORMATS = ("odt", "ods", "odp", "epub")
_ZIP_MARKERS = {"[Content_Types].xml", "mimetype"}


def kind_of(file: IO[bytes], name: str) -> str | None:
    """By content where the content tells, else by name."""
    head = file.read(_HEAD_BYTES)
    file.seek(0)
    extension = name.rpartition(".")[2].lower()
    kind = next((kind for mark, kind in _SIGNATURES.items() if re.match(mark, head)), None)
    if kind == "ole" or (kind == "zip" and _is_zipped_document(file)):
        found = anydoc.format_from_bytes(file.read(MAX_DOCUMENT_BYTES))
        file.seek(0)
        # Excel's old format shares the name of its new one there.
        found_here = "xls" if (kind, found) == ("ole", "xlsx") else found
        return found_here or (extension if extension in OFFICE else kind)
    if kind:
        return kind
    if is_html("", head):
        return "html"
    if _CONTROL_BYTE.search(head) and not chardet.detect(head.rstrip(b"\0") or head)["encoding"]:
        # Binary. If its name promises a document, that document's parser says what is wrong.
        return extension if extension in ("pdf", "zip", *OFFICE, *_OPEN_FORMATS) else None
    if extension in ("html", "htm", "eml"):
        return extension
    return "xml" if extension == "xml" or b"<?xml" in head[:16].replace(b"\0", b"") else "txt"


def _is_zipped_document(file: IO[bytes]) -> bool:
    try:
        return bool(_ZIP_MARKERS & set(zipfile.ZipFile(file).namelist()))
    except zipfile.BadZipFile:
        return False
    finally:
        file.seek(0)
