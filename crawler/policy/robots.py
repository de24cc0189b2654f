"""robots.txt (RFC 9309) and robots tags."""

import itertools
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from urllib.parse import quote

from protego import Protego
from w3lib.encoding import read_bom

from crawler import urls

LIFETIME_SECONDS = 24 * 3600
MAX_BYTES = 500 * 1024
MAX_REDIRECTS = 5
_DIRECTIVES_WITH_VALUES = ("max-", "unavailable_after")
_AGENT_LINE = re.compile(rb"\s*+user[- ]?agent\s*+:?\s*+([^/#]*)", re.I)
_RULE_LINE = re.compile(rb"(\s*+(?:allow|di\w{4,7})\s*+:?\s*+)(\S.*)", re.I | re.S)
_HIGH_ESCAPE = re.compile(rb"%([89a-fA-F][0-9a-fA-F])")
# A site's links may spell a name in UTF-8 or in its own encoding, and so may its robots.txt.
_LEGACY_ENCODINGS = ("cp1251", "koi8-r", "gbk", "big5", "shift_jis", "euc-kr", "cp1252")
_MOST_RESPELT_RULES = 1000  # Any further ones hold only as they are written.
# Protego reads escapes as UTF-8. So that it compares bytes, each high byte is given a letter.
_AS_LETTERS = {byte: 0x100 + byte for byte in range(0x80, 0x100)}


class Robots:
    """One origin's robots.txt, as it applies to our user agent."""

    def __init__(self, origin: str, body: bytes, agent: str) -> None:
        self._agent = agent
        encoding, bom = read_bom(body)
        if encoding and bom:
            body = body[len(bom) :].decode(encoding, "replace").encode()
        respelt = itertools.count()
        lines = (new for line in body.splitlines() for new in _rewritten(line, agent, respelt))
        self._rules = Protego.parse("\n".join(lines)) if body else None
        self.delay = float((self._rules and self._rules.crawl_delay(agent)) or 0)
        written = self._rules.sitemaps if self._rules else ()
        self.sitemaps = [url for text in written if (url := urls.resolve(f"{origin}/", text))]

    def allows(self, url: str) -> bool:
        if self._rules is None:
            return True
        return self._rules.can_fetch(
            _letters(_unescaped(url.encode())) if "%" in url else url, self._agent
        )


def _rewritten(line: bytes, agent: str, respelt: Iterator[int]) -> Iterator[str]:
    key, colon, value = line.partition(b"#")[0].partition(b":")
    # Editors leave no-break and ideographic spaces.
    bare = (part.decode(errors="surrogateescape").strip() for part in (key, value))
    line = colon.decode().join(bare).encode(errors="surrogateescape")
    if named := _AGENT_LINE.match(line):
        # Protego would take the group `crawl` for `crawler`, and miss `Crawler/2.0`.
        name = named[1].decode(errors="replace").strip().lower()
        is_ours = f"{agent}-".startswith(f"{name.strip('*')}-") and name != "*"
        yield f"User-agent: {agent if is_ours else '*' if name == '*' else '(another)'}"
    elif (rule := _RULE_LINE.match(line)) and not (path := _unescaped(rule[2].strip())).isascii():
        spellings = _spellings(path) if next(respelt) < _MOST_RESPELT_RULES else {path}
        yield from (rule[1].decode() + _letters(spelling) for spelling in spellings)
    else:
        yield quote(line, safe=bytes(range(128)))


def _spellings(path: bytes) -> set[bytes]:
    spellings = {path}
    for encoding in _LEGACY_ENCODINGS:
        for source, target in ((encoding, "utf-8"), ("utf-8", encoding)):
            with suppress(UnicodeError):
                spellings.add(path.decode(source).encode(target))
    return spellings


def _unescaped(text: bytes) -> bytes:
    return _HIGH_ESCAPE.sub(lambda escape: bytes.fromhex(escape[1].decode()), text)


def _letters(text: bytes) -> str:
    return text.decode("latin-1").translate(_AS_LETTERS)


def directives(tags: Iterable[str], agent: str) -> set[str]:
    """Returns what `X-Robots-Tag` values and meta tags, written as `agent: a, b` or `a, b`, ask of
    us.
    """
    found: set[str] = set()
    for tag in map(str.lower, tags):
        addressee = re.match(r"\s*([\w-]+)\s*:", tag)
        if addressee and not addressee[1].startswith(_DIRECTIVES_WITH_VALUES):
            tag = tag[addressee.end() :] if addressee[1] in (agent, "robots") else ""
        found.update(re.split(r"[\s,]+", re.sub(r"max-[\w-]+\s*:\s*[^\s,]+", "", tag)))
    return found | {"noindex", "nofollow"} if "none" in found else found
