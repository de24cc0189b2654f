"""Real pages with their expected main text, from ../shared/pages. Its README has their sources."""

import json
import lzma
import re
from collections import Counter
from typing import NamedTuple
from urllib.parse import urlsplit
from zlib import crc32

from tests.support.processes import ROOT

CONTENT_TYPE = "text/html; charset=utf-8"
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+")


class Case(NamedTuple):
    set: str
    type: str
    url: str
    body: bytes
    text: str
    published: str | None
    author: str | None

    @property
    def site(self):
        return (urlsplit(self.url).hostname or "").removeprefix("www.")

    @property
    def lot(self):
        return crc32(self.site.encode())

    @property
    def is_held_out(self):
        """A third of the sites. Nothing is trained or tuned on them."""
        return self.lot % 3 == 0


def cases():
    for name in ("wcxb", "magic-html"):
        with lzma.open(ROOT.parent / f"shared/pages/{name}.jsonl.xz") as lines:
            for page in map(json.loads, lines):
                url = page["url"] if "://" in (page["url"] or "") else "http://unknown.test/"
                body, said = page["html"].encode(errors="replace"), ("published", "author")
                yield Case(name, page["type"], url, body, page["text"], *map(page.get, said))


def words(text):
    return _WORD.findall(text.lower())


def runs(words, length):
    return Counter(zip(*(words[start:] for start in range(length)), strict=False))
