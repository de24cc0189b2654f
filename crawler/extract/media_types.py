"""What a response or a file name says that it is."""

import re
from collections.abc import Iterable
from functools import lru_cache
from urllib.parse import unquote_to_bytes

from w3lib.encoding import html_to_unicode

_TYPE = re.compile(r"\s*([\w!#$%&'*+.^`|~-]+/[\w!#$%&'*+.^`|~-]+)", re.A)
_CHARSET = re.compile(r"""charset\s*=\s*["']?([\w.:-]+)""", re.I | re.A)
_VALUE = re.compile(r'(?:[^,"]|"[^"]*"?)+')
_OFFICE = "application/vnd.openxmlformats-officedocument."
_OPEN = "application/vnd.oasis.opendocument."
# Python's own table differs between its versions and between machines, and records must not.
_BY_TYPE = {
    "application/epub+zip": "epub",
    "application/gzip": "gz tgz",
    "application/java-archive": "jar",
    "application/json": "json",
    "application/msword": "doc dot",
    "application/pdf": "pdf",
    "application/postscript": "ps eps ai",
    "application/rtf": "rtf",
    "application/sql": "sql",
    "application/vnd.android.package-archive": "apk",
    "application/vnd.debian.binary-package": "deb",
    "application/vnd.ms-excel": "xls",
    "application/vnd.ms-htmlhelp": "chm",
    "application/vnd.ms-powerpoint": "ppt pps",
    "application/vnd.rar": "rar",
    "application/x-7z-compressed": "7z",
    "application/x-bzip2": "bz2",
    "application/x-iso9660-image": "iso",
    "application/x-msdos-program": "exe dll bat com",
    "application/x-msi": "msi",
    "application/x-redhat-package-manager": "rpm",
    "application/x-tar": "tar",
    "application/x-xz": "xz",
    "application/xhtml+xml": "xhtml xht",
    "application/xml": "xml",
    "application/yaml": "yaml yml",
    "application/zip": "zip",
    "application/zstd": "zst",
    f"{_OFFICE}presentationml.presentation": "pptx",
    f"{_OFFICE}spreadsheetml.sheet": "xlsx",
    f"{_OFFICE}wordprocessingml.document": "docx",
    f"{_OPEN}presentation": "odp",
    f"{_OPEN}spreadsheet": "ods",
    f"{_OPEN}text": "odt",
    "audio/flac": "flac",
    "audio/mp4": "m4a",
    "audio/mpeg": "mp3",
    "audio/ogg": "ogg opus",
    "audio/x-wav": "wav",
    "font/ttf": "ttf",
    "font/woff": "woff",
    "font/woff2": "woff2",
    "image/avif": "avif",
    "image/bmp": "bmp",
    "image/gif": "gif",
    "image/jpeg": "jpg jpeg",
    "image/png": "png",
    "image/svg+xml": "svg",
    "image/tiff": "tif tiff",
    "image/vnd.djvu": "djvu djv",
    "image/vnd.dwg": "dwg",
    "image/vnd.microsoft.icon": "ico",
    "image/webp": "webp",
    "message/rfc822": "eml",
    "text/calendar": "ics",
    "text/css": "css",
    "text/csv": "csv",
    "text/html": "html htm shtml",
    "text/javascript": "js mjs",
    "text/markdown": "md markdown",
    "text/plain": "txt text log",
    "text/prs.fallenstein.rst": "rst",
    "text/tab-separated-values": "tsv",
    "text/x-chdr": "h",
    "text/x-csrc": "c",
    "text/x-java": "java",
    "text/x-python": "py",
    "text/x-sh": "sh",
    "text/x-tex": "tex",
    "video/mp4": "mp4 m4v",
    "video/mpeg": "mpg mpeg",
    "video/quicktime": "mov",
    "video/webm": "webm",
    "video/x-flv": "flv",
    "video/x-matroska": "mkv",
    "video/x-ms-wmv": "wmv",
    "video/x-msvideo": "avi",
}
_BY_EXTENSION = {each: kind for kind, names in _BY_TYPE.items() for each in names.split()}


def type_of_name(name: str) -> str | None:
    """Returns the media type of what a file holds, so `a.tar.gz` is a tar."""
    name = re.sub(r"(?<=\.tar)\.(gz|bz2|xz)$", "", name.lower())
    return _BY_EXTENSION.get(name.rpartition(".")[2]) if "." in name else None


def content_type(headers: Iterable[bytes]) -> tuple[str, str]:
    """Returns the media type, and the same with its charset.

    Of several, the last counts, as in Fetch.
    """
    return _parse_content_type(b",".join(headers))


@lru_cache(64)
def _parse_content_type(header: bytes) -> tuple[str, str]:
    media_type = charset = ""
    for value in _VALUE.findall(header.decode("latin-1")):
        found = _TYPE.match(value)
        if found and found[1] != "*/*":
            charset = charset if found[1].lower() == media_type else ""
            media_type = found[1].lower()
        if named := _CHARSET.search(value):
            charset = named[1]
    return media_type, f"{media_type}; charset={charset}" if charset else media_type


_ENCODED = re.compile(rb"filename\*\s*=\s*([\w-]*)'[^']*'([^;]+)", re.I)
_PLAIN = re.compile(rb'filename\s*=\s*(?:"([^"]+)"|([^;]+))', re.I)


def download_name(disposition: bytes, url: str) -> str | None:
    """Returns the name under which a server offers a file.

    Beside RFC 6266, servers send unquoted spaces, percent escapes and raw GBK or CP1251.
    """
    if found := _ENCODED.search(disposition):
        charset = f"charset={found[1].decode()}"
        name = found[2]
    elif found := _PLAIN.search(disposition):
        charset = ""
        name = found[1] or found[2]
    else:
        return None
    return html_to_unicode(charset, unquote_to_bytes(name), url=url)[1].strip('" ') or None
