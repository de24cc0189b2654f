"""A fingerprint of what a document shows beside its text, such as pictures and links.

Saving a document again changes its dates and its bookkeeping, and leaves these parts as they are.
"""

import re
import zipfile
import zlib
from collections.abc import Iterator
from hashlib import blake2b
from io import BytesIO

import olefile

# Markup holds the text. The others are made anew, or are about the machine that has saved it.
_NOT_SHOWN_IN_ZIP = re.compile(
    r"\.(?:xml|rels|rdf|opf|ncx|x?html?)$|thumbnail|printerSettings", re.I
)
_NOT_SHOWN_IN_PDF = re.compile(rb"/(?:Metadata|XRef|ObjStm|Length1|Type1C|CIDFontType0C)\b")
# Where links lead, and what is struck through.
_MEANING_IN_MARKUP = re.compile(
    rb'Target="\w+:[^"]*"|xlink:href="\w+:[^"]*"|<w:d?strike ?/>|line-through-style="solid"'
)
_LARGEST_MARKUP = 20_000_000
_PDF_STREAM = re.compile(rb">>\s*stream\r?\n")
_LONGEST_DICTIONARY = 1000
_HEX_DATA = re.compile(rb"[0-9a-fA-F\r\n]{32,}")


def pictures_of(data: bytes) -> str | None:
    """Returns the fingerprint, or None if the format does not keep those parts apart."""
    if data.startswith(b"PK"):
        parts = _in_zip(data)
    elif data.startswith(b"\xd0\xcf"):
        parts = _in_compound_file(data)
    elif data.startswith(b"{\\rtf"):
        parts = (zlib.crc32(found[0]) for found in _HEX_DATA.finditer(data))
    elif b"%PDF-" in data[:1024]:
        parts = _in_pdf(data)
    else:
        return None
    try:
        return blake2b(repr(sorted(parts)).encode(), digest_size=8).hexdigest()
    except (OSError, zipfile.BadZipFile, zlib.error):  # Its own parser has been more lenient.
        return None


def _in_zip(data: bytes) -> Iterator[int]:
    archive = zipfile.ZipFile(BytesIO(data))
    for member in archive.infolist():
        if member.file_size and not _NOT_SHOWN_IN_ZIP.search(member.filename):
            yield member.CRC
        elif member.filename.endswith((".rels", "document.xml", "content.xml")):
            markup = archive.open(member).read(_LARGEST_MARKUP)
            yield from map(zlib.crc32, _MEANING_IN_MARKUP.findall(markup))


def _in_compound_file(data: bytes) -> Iterator[int]:
    with olefile.OleFileIO(BytesIO(data)) as file:
        for path in file.listdir():
            if not path[-1].startswith("\x05"):  # Such a stream has the properties.
                yield zlib.crc32(file.openstream(path).read())


def _in_pdf(data: bytes) -> Iterator[int]:
    end = 0
    while start := _PDF_STREAM.search(data, end):
        before = data[max(end, start.start() - _LONGEST_DICTIONARY) : start.start()]
        if (end := data.find(b"endstream", start.end())) < 0:
            return
        dictionary = before.rpartition(b" obj")[2]
        if b"/Image" in dictionary or not _NOT_SHOWN_IN_PDF.search(dictionary):
            yield zlib.crc32(memoryview(data)[start.end() : end])
