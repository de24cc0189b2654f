"""The seed options that say how a page or a file is read. `reread` can change them afterwards."""

import json
import re
from hashlib import blake2b
from typing import NamedTuple

# Goes up when the same bytes and options come to give another text.
_RULES = 2
_XPATH = re.compile(r"\s*(?:\.{0,2}/|\(|[\w-]+\()")


class ReadOptions(NamedTuple):
    """docs/text.md describes them."""

    markdown: bool = False
    content_css: str | None = None
    fields: dict[str, str] | None = None
    ocr: str | None = None

    def mark(self, kind: str) -> str:
        """The same for two readings of a page, or of a file, if they must agree."""
        own = (self.content_css, self.fields or None) if kind == "page" else (self.ocr,)
        if not (self.markdown or any(own)):
            return str(_RULES)
        return blake2b(
            json.dumps([_RULES, self.markdown, *own]).encode(), digest_size=8
        ).hexdigest()


def is_xpath(selector: str) -> bool:
    """No CSS selector starts with a slash, a bracket or a function."""
    return bool(_XPATH.match(selector))
