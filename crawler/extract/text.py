"""Fetched bytes as text."""

import chardet
from w3lib.encoding import html_to_unicode


def decode(body: bytes, content_type: str = "") -> tuple[str, str]:
    """The encoding and the text: by byte order mark, header or declaration, else by the bytes."""
    return html_to_unicode(
        content_type,
        body,
        auto_detect_fun=lambda data: chardet.detect(data, prefer_superset=True)["encoding"],
    )
