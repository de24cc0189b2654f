"""A web server's directory index as a tree. Names come from its links, since labels are cut."""

import re
from html import unescape
from urllib.parse import quote

from turbohtml import parse
from w3lib.encoding import html_to_unicode

from crawler import urls
from crawler.errors import Fault
from crawler.schemes import INDEX_TITLE
from crawler.trees.base import Listed, Listing, Refused
from crawler.trees.web import WebClient, fingerprint

_ROW_END = re.compile(r"</tr>|<br\s*/?>|\n(?=\s*<(?:a|img|li)\b)|</pre>", re.I)
_LINK = re.compile(r"""<a\s[^<>]*?href=(["'])([^<>]*?)\1[^<>]*>.*?</a>""", re.I | re.S)
_TAG = re.compile(r"<[^<>]*>")
# Apache, nginx and IIS all write the size after the time. One such as 1.2K is of no use.
_SIZE = re.compile(r"\d:\d\d(?::\d\d)?(?: [AP]M)?\s+(\d{1,19})(?:\s|$)")
_TIME = re.compile(r"\d:\d\d")


class IndexClient(WebClient):
    """An index gives dates without a zone, so they come from each file's own headers."""

    async def list(self, path: bytes) -> Listing:
        answer = await self.fetch_listing("GET", path, {})
        kind, here = answer.head.first(b"content-type").decode("latin-1"), self.origin + quote(path)
        if kind and "html" not in kind:
            raise Refused(Fault.NOT_AN_INDEX, f"it is {kind}")
        source = html_to_unicode(kind, answer.body, url=here)[1]
        page, rows = parse(source, positions=False), _rows(source)
        entries: dict[bytes, Listed] = {}
        details, others = [], set()
        for href in (link.attr("href") or "" for link in page.select("a[href]")):
            url = urls.resolve(here, href) or ""
            if urls.same_origin(url, here) and (found := self.name_below(path, url)):
                size = _SIZE.search(row := rows.get(href, ""))
                name, is_dir = found
                entries[name] = (
                    Listed(name, "dir") if is_dir else Listed(name, "link", size and int(size[1]))
                )
                details += [row] * bool(_TIME.search(row))
            elif urls.same_origin(url, here) and not here.startswith(url.partition("?")[0]):
                others.add(url)
        title = page.select_one("title")
        is_index = (title and INDEX_TITLE.search(title.text)) or len(entries) > len(others)
        problem = None if is_index else "it is a page and no index, so it may hide files"
        # Only a real index is sure to give each directory its slash.
        listed = [
            e._replace(kind="file") if is_index and e.kind == "link" and b"." in e.name else e
            for e in entries.values()
        ]
        return Listing(listed, problem=problem, fingerprint=fingerprint(listed, "".join(details)))


def _rows(source: str) -> dict[str, str]:
    """By `href`, the text beside each link."""
    rows = {}
    for row in _ROW_END.split(source):
        if len(row) < 10_000 and (links := _LINK.findall(row)):
            rows[unescape(links[-1][1])] = unescape(_TAG.sub(" ", _LINK.sub(" ", row))).strip()
    return rows
