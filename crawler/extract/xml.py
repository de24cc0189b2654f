"""XML as sites and programs really write it, made fit for a parser."""

import html
import re
from html.entities import html5
from typing import Any

from lxml import etree
from w3lib.encoding import html_to_unicode

_DECLARATION = re.compile(r"^\s*<\?xml[^>]*>")
_CDATA = r"<!\[CDATA\[(.*?)(?:\]\]>|\Z)"
_CDATA_OR_AMPERSAND = re.compile(
    rf"{_CDATA}|&(?!(?:amp|lt|gt|quot|apos|#[0-9]+|#x[0-9a-fA-F]+);)(\w{{1,32}};)?", re.S
)
_XHTML_PREFIX = re.compile(r"""xmlns:([\w.-]+)\s*=\s*["']http://www\.w3\.org/1999/xhtml["']""")
_XHTML_TOKEN = re.compile(
    rf"""<!--.*?(?:-->|\Z)|{_CDATA}|<([A-Za-z][\w:.-]*+)((?:[^<>"'/]++|"[^"<]*+"|'[^'<]*+')*+)/>""",
    re.S,
)


def mended(body: bytes) -> bytes:
    """Returns the XML in a form that libxml2 reads to its end.

    That is in UTF-8: libxml2 stops at the first character that "gb2312" lacks. And after one bare
    ampersand or unknown entity, it drops every later one.
    """
    text = _DECLARATION.sub("", html_to_unicode(None, body)[1])
    return _CDATA_OR_AMPERSAND.sub(_escaped, text).encode()


def _escaped(found: re.Match[str]) -> str:
    if found[0].startswith("<"):
        return found[0]
    return html.escape(html5.get(found[2] or "", found[0]))


def xhtml_as_html(source: str) -> str:
    """Rewrites what only XML means, so that an HTML parser builds the tree that a browser would.

    Left as it is, `<script/>` would swallow the rest of the page. Unlike an XML parser, this does
    not mind a document that is not well-formed.
    """
    if prefix := _XHTML_PREFIX.search(source, 0, 4096):
        source = re.sub(rf"(</?){re.escape(prefix[1])}:", r"\1", source)
    return _XHTML_TOKEN.sub(_as_html, source)


def _as_html(token: re.Match[str]) -> str:
    data, name, attributes = token.groups()
    if data is not None:
        return html.escape(data, quote=False)
    # To HTML, </br> is a second <br>.
    return f"<{name}{attributes}></{name}>" if name and name != "br" else token[0]


def parse(data: bytes) -> Any:
    """Returns the root element, and passes over what is broken."""
    return etree.fromstring(mended(data), etree.XMLParser(recover=True, resolve_entities=False))


def local_name(element: Any) -> str:
    """Returns an element's name without its namespace. A comment has none."""
    return element.tag.rpartition("}")[2] if isinstance(element.tag, str) else ""
