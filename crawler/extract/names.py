"""The name that a server gives a download."""

import re
from urllib.parse import unquote_to_bytes

from w3lib.encoding import html_to_unicode

_ENCODED = re.compile(rb"filename\*\s*=\s*([\w-]*)'[^']*'([^;]+)", re.I)
_PLAIN = re.compile(rb'filename\s*=\s*(?:"([^"]+)"|([^;]+))', re.I)


def download_name(disposition: bytes, url: str) -> str | None:
    """Beside RFC 6266, servers send unquoted spaces, percent escapes and raw GBK or CP1251."""
    if found := _ENCODED.search(disposition):
        charset, name = f"charset={found[1].decode()}", found[2]
    elif found := _PLAIN.search(disposition):
        charset, name = "", found[1] or found[2]
    else:
        return None
    return html_to_unicode(charset, unquote_to_bytes(name), url=url)[1].strip('" ') or None
