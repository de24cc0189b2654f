"""The seed options that say how a page or a file is read. `reread` can change them afterwards."""

import json
import re
from hashlib import blake2b
from typing import NamedTuple

# Goes up when the same bytes and options come to give another text.
_RULES = 4
JSON = "json:"  # Before a selector that is JMESPath.
_XPATH = re.compile(r"\s*(?:\.{0,2}/|\(|[\w-]+\()")
_STRING = re.compile(r"'[^']*'" r'|"[^"]*"')
# XPath 1.0's functions, node tests and operators, and Scrapy's `has-class`.
_BEFORE_A_BRACKET = """
    last position count id local-name namespace-uri name string concat starts-with contains
    substring-before substring-after string-length normalize-space translate boolean not true false
    lang number sum floor ceiling round node text comment processing-instruction and or div mod
    substring has-class
"""


class ReadOptions(NamedTuple):
    """docs/text.md describes them."""

    markdown: bool = False
    content_css: str | None = None
    fields: dict[str, str] | None = None
    ocr: str | None = None
    rows: str | None = None

    @property
    def json_fields(self) -> dict[str, str]:
        return {name: text for name, text in (self.fields or {}).items() if text.startswith(JSON)}

    def fingerprint(self, kind: str) -> str:
        """Returns a text that two readings of a page, or of a file, share if they must agree.

        The part before its slash stands for all that decides `content`.
        """
        markdown = "m" if self.markdown else ""
        if kind != "page":
            return f"{_RULES}{_short(self.ocr)}/{markdown}{_short(self.json_fields)}"
        picked = _short(self.fields) + _short(self.rows and [("rows", self.rows)])
        return f"{_RULES}{_short(self.content_css)}/{markdown}{picked}"


def have_same_text(one: str | None, other: str) -> bool:
    """Whether two readings of the same bytes must agree in `content`."""
    return (one or "").partition("/")[0] == other.partition("/")[0]


def _short(value: object) -> str:
    return f".{blake2b(json.dumps(value).encode(), digest_size=6).hexdigest()}" if value else ""


def unknown_function(xpath: str) -> str | None:
    called = re.findall(r"(?<![\w:-])([a-z][\w-]*)\s*\(", _STRING.sub("", xpath))
    return next((name for name in called if name not in _BEFORE_A_BRACKET.split()), None)


def is_xpath(selector: str) -> bool:
    """Whether a selector is XPath. No CSS selector starts with a slash, a bracket or a function."""
    return bool(_XPATH.match(selector))
