"""WebDAV (RFC 4918) as a tree."""

import re
from collections.abc import Iterator
from urllib.parse import quote
from xml.etree import ElementTree

from crawler import urls
from crawler.errors import Fault, FetchError
from crawler.trees.base import Listed, Listing, Refused
from crawler.trees.web import WebClient, fingerprint, iso_date

_PROPFIND = b"""<?xml version="1.0" encoding="utf-8"?><propfind xmlns="DAV:">
<prop><resourcetype/><getcontentlength/><getlastmodified/></prop></propfind>"""
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufeff]")
_DAV = {"": "DAV:"}


class DavClient(WebClient):
    """Asks for one level at a time, since most servers refuse an infinite depth."""

    async def list(self, path: bytes) -> Listing:
        entries = {}
        for url, entry in await self._describe(path, depth=1):
            if found := self.name_below(path, url):
                entries[found[0]] = entry._replace(name=found[0])
        listed = [*entries.values()]
        return Listing(listed, fingerprint=fingerprint(listed))

    async def is_directory(self, path: bytes) -> bool:
        return any(entry.kind == "dir" for _, entry in await self._describe(path, depth=0))

    async def _describe(self, path: bytes, depth: int) -> Iterator[tuple[str | None, Listed]]:
        headers = {b"Depth": [b"%d" % depth], b"Content-Type": [b"application/xml; charset=utf-8"]}
        try:
            answer = await self.fetch_listing("PROPFIND", path, headers, _PROPFIND)
        except Refused as refusal:
            raise (
                Refused(Fault.NOT_DAV, status=405) if refusal.status in (405, 501) else refusal
            ) from None
        if answer.head.status != 207:
            raise Refused(Fault.NOT_DAV)
        try:
            # Some servers put a name's own bytes, in any encoding, beside its escaped address.
            root = ElementTree.fromstring(_NOT_XML.sub("", answer.body.decode(errors="replace")))
        except ElementTree.ParseError as error:
            raise FetchError(Fault.BAD_RESPONSE, f"its listing is not XML: {error}") from None
        here = self.origin + quote(path)
        return (_entry(here, response) for response in root.iterfind("response", _DAV))


def _entry(here: str, response: ElementTree.Element) -> tuple[str | None, Listed]:
    def value(name: str) -> str:
        texts = (found.text for found in response.iterfind(f"propstat/prop/{name}", _DAV))
        return next(filter(None, texts), "").strip()

    # An address is only a path here, so these two are part of a name.
    href = response.findtext("href", "", _DAV).strip().replace("?", "%3F").replace("#", "%23")
    is_dir = response.find("propstat/prop/resourcetype/collection", _DAV) is not None
    size, date = value("getcontentlength"), iso_date(value("getlastmodified"))
    if is_dir:
        return urls.resolve(here, href), Listed(b"", "dir", None, date)
    length = int(size) if size.isdecimal() and len(size) < 20 else None
    return urls.resolve(here, href), Listed(b"", "file", length, date, exact=bool(date))
