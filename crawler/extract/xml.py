"""XML as sites and programs really write it, made fit for a parser."""

import re

from w3lib.encoding import html_to_unicode

_DECLARATION = re.compile(r"^\s*<\?xml[^>]*>")
_CDATA_OR_BARE_AMPERSAND = re.compile(r"(<!\[CDATA\[.*?(?:\]\]>|\Z))|&(?!#?\w+;)", re.S)


def mended(body: bytes) -> bytes:
    """In UTF-8: libxml2 stops at the first character that "gb2312" lacks. And after one bare
    ampersand, it drops every later one.
    """
    text = _DECLARATION.sub("", html_to_unicode(None, body)[1])
    return _CDATA_OR_BARE_AMPERSAND.sub(lambda found: found[1] or "&amp;", text).encode()
