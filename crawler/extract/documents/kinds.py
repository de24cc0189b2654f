"""What a file is, named by its usual extension. Libraries are loaded when a file needs them."""

import re
import zipfile
from typing import IO

from crawler.items import is_litter

MAX_DOCUMENT_BYTES = 256_000_000
_HTML_TYPES = ("text/html", "application/xhtml+xml")
_XML_TYPES = ("text/xml", "application/xml")
_UNKNOWN_TYPES = ("", "unknown/unknown", "application/unknown")
_PROLOGUE = rb"(?:\xef\xbb\xbf)?\s*(?:<\?xml[^>]*>\s*)*+(?:<!--.*?-->\s*)*+"
_STARTS_AS_HTML = re.compile(_PROLOGUE + rb"<(?:!doctype html|html|head|body)", re.I | re.S)
# What the MIME Sniffing standard also takes for HTML, where the server names no type.
_STARTS_WITH_A_TAG = re.compile(
    _PROLOGUE + rb"<(?:script|iframe|h1|div|font|table|a|style|title|b|br|p|meta|frameset)[\s>]",
    re.I | re.S,
)
_STARTS_AS_XHTML = re.compile(
    _PROLOGUE + rb"(?:<!DOCTYPE[^>]*>\s*)?(?:<!--.*?-->\s*)*+<(?:\w+:)?html\s[^>]*1999/xhtml", re.S
)
# Scripts send downloads as text/html, often after a stray line break.
_STARTS_AS_FILE = re.compile(
    rb"(?:\xef\xbb\xbf)?\s*(?:%PDF-|PK\x03\x04|\xd0\xcf\x11\xe0|\{\\rtf|\x1f\x8b|Rar!|7z\xbc\xaf"
    rb"|\x89PNG|\xff\xd8\xff|GIF8|AT&TFORM)"
)
PICTURE = "picture"
UNREAD = "unread"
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
    rb"Rar!\x1a\x07": "rar",
    rb"7z\xbc\xaf\x27\x1c": "7z",
    rb"(?s)\x89PNG\r\n|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*|RIFF.{4}WEBP|BM.{4}\0{4}": PICTURE,
    rb"(?s)AT&TFORM|ITSF\x03|\xffWPC|%!PS-|.{60}BOOKMOBI": UNREAD,
    rb"(?s).{257}ustar": "tar",
    rb"From \S+ .*\d\d:\d\d.*\n[\w-]+:": "mbox",
    rb"(?i)(?:[\w-]+:.*\n(?:[ \t].*\n)*)*?(?:received|message-id|mime-version):": "eml",
}
_COMPILED_SIGNATURES = [(re.compile(signature), kind) for signature, kind in _SIGNATURES.items()]
OFFICE = ("doc", "docx", "xls", "xlsx", "ppt", "pptx")
_OPEN_FORMATS = ("odt", "ods", "odp", "epub", "ofd")
# Documents that no reader here knows. Their records say so, as those of programs or films need not.
_UNREAD_FORMATS = """
    accdb azw azw3 caj ceb chm djv djvu dps dvi dwg et hlp hwp indd kdh lit lwp mdb mobi msg nh one
    ost pdg pst sep sdw wpd wps wri
"""
_NO_DOCUMENTS = ("db", "msi", "msp", "mst", "suo")  # They only share a document's container.
_ZIP_MARKERS = {"[Content_Types].xml", "mimetype"}


def is_html(media_type: str, body: bytes) -> bool:
    if media_type in _HTML_TYPES:
        return not _STARTS_AS_FILE.match(body, 0, 1024)
    if media_type in _XML_TYPES:
        return bool(_STARTS_AS_XHTML.match(body, 0, 4096))
    if media_type in _UNKNOWN_TYPES and _STARTS_WITH_A_TAG.match(body, 0, 4096):
        return True
    is_vague = media_type in (*_UNKNOWN_TYPES, "application/octet-stream")
    return is_vague and bool(_STARTS_AS_HTML.match(body, 0, 4096))


def kind_of(file: IO[bytes], name: str) -> str | None:
    """Returns a file's format: by content where the content tells, else by name."""
    head = file.read(_HEAD_BYTES)
    file.seek(0)
    # The name of Office's lock file promises a document, and it is none.
    extension = "db" if is_litter(name) else name.rpartition(".")[2].lower()
    kind = next((kind for signature, kind in _COMPILED_SIGNATURES if signature.match(head)), None)
    if kind == "ole" and extension in _NO_DOCUMENTS:
        return None
    members = _members_of(file) if kind == "zip" else set()
    if "OFD.xml" in members:
        return "ofd"
    if kind == "ole" or members & _ZIP_MARKERS:
        import anydoc

        found = anydoc.format_from_bytes(file.read(MAX_DOCUMENT_BYTES))
        file.seek(0)
        # Excel's old format shares the name of its new one there.
        found_here = "xls" if (kind, found) == ("ole", "xlsx") else found
        return found_here or (extension if extension in OFFICE else kind)
    if kind:
        return kind
    if _STARTS_AS_HTML.match(head, 0, 4096):
        return "html"
    if _is_binary(head):
        if extension in _UNREAD_FORMATS.split():
            return UNREAD
        # If its name promises a document, that document's parser says what is wrong.
        return extension if extension in ("pdf", "zip", *OFFICE, *_OPEN_FORMATS) else None
    if extension in ("html", "htm", "eml"):
        return extension
    if extension in ("csv", "tsv"):
        return "csv"
    return (
        "xml" if extension in ("xml", "fb2") or b"<?xml" in head[:16].replace(b"\0", b"") else "txt"
    )


def _is_binary(head: bytes) -> bool:
    if not _CONTROL_BYTE.search(head):
        return False
    import chardet

    return not chardet.detect(head.rstrip(b"\0") or head)["encoding"]


def _members_of(file: IO[bytes]) -> set[str]:
    try:
        return set(zipfile.ZipFile(file).namelist())
    except zipfile.BadZipFile:
        return set()
    finally:
        file.seek(0)
