"""Reads a directory's entries from an HTTP index, or from a WebDAV answer (RFC 4918)."""

import re
from hashlib import blake2b
from html import unescape
from xml.etree import ElementTree

from turbohtml import parse
from w3lib.encoding import html_to_unicode

from crawler import urls
from crawler.errors import Fault, FetchError
from crawler.items import iso_date
from crawler.schemes import INDEX_TITLE
from crawler.trees.base import Listed
from crawler.trees.job import Directory

_ROW_END = re.compile(r"</tr>|<br\s*/?>|\n(?=\s*<(?:a|img|li)\b)|</pre>", re.I)
_LINK = re.compile(r"""<a\s[^<>]*?href=(["'])([^<>]*?)\1[^<>]*>.*?</a>""", re.I | re.S)
_TAG = re.compile(r"<[^<>]*>")
# Apache, nginx and IIS all write the size after the time. One such as 1.2K is of no use.
_SIZE = re.compile(r"\d:\d\d(?::\d\d)?(?: [AP]M)?\s+(\d{1,19})(?:\s|$)")
_TIME = re.compile(r"\d:\d\d")
PROPFIND = b"""<?xml version="1.0" encoding="utf-8"?><propfind xmlns="DAV:">
<prop><resourcetype/><getcontentlength/><getlastmodified/></prop></propfind>"""
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufeff]")
# Nothing in its page says that there are more. It takes hidden files out after the cut.
_CADDYS_LIMIT = 10_000
_CADDYS_HIDDEN = 1000
_DAV = {"": "DAV:"}


def read_index(url: str, content_type: str, body: bytes, has_a_version: bool = False) -> Directory:
    """Takes names from the links, since labels are cut, and no dates, since they have no zone.

    A page that `has_a_version` may be a file on the server's disk, which need not list all.
    """
    if content_type and "html" not in content_type:
        raise FetchError(Fault.NOT_AN_INDEX, f"it is {content_type}")
    source = html_to_unicode(content_type, body, url=url)[1]
    path = urls.path_bytes(url)
    page = parse(source, positions=False)
    rows = _rows(source)
    entries: dict[bytes, Listed] = {}
    details = []
    others = set()
    strays = set()
    for link in page.select("a[href]"):
        target = urls.resolve(url, href := link.attr("href") or "") or ""
        is_near = urls.same_origin(target, url)
        bare = urls.without_query(target)
        # An entry is labelled with its name, wherever its link leads.
        is_labelled = "." in (label := link.text.strip()) and label == urls.file_name(bare)
        if is_near and (name := _name_below(path, bare if is_labelled else target)):
            size = _SIZE.search(row := rows.get(href, ""))
            is_dir = bare.endswith("/")
            entries[name] = (
                Listed(name, "dir") if is_dir else Listed(name, "link", size and int(size[1]))
            )
            if _TIME.search(row):
                details.append(row)
        elif target and not url.startswith(bare):
            others.update([target] if is_near else [])
            strays.update([bare] if is_labelled else [])
    title = found.text.strip() if (found := page.select_one("title")) else ""
    headings = (title, *(heading.text.strip() for heading in page.select("h1")[:1]))
    is_named_so = INDEX_TITLE.search(title) or any(_names_the_directory(h, path) for h in headings)
    is_index = is_named_so or (len(entries) > len(others) and (details or not has_a_version))
    problem = None if is_index else "it is a page and no index, so it may hide files"
    if is_index and strays:
        problem = f"{len(strays)} of its files lie elsewhere, such as {min(strays)}"
    if 0 <= _CADDYS_LIMIT - len(entries) <= _CADDYS_HIDDEN and "caddy" in source.lower():
        problem = f"Caddy may have cut it at {_CADDYS_LIMIT:,} entries: raise its file_limit"
    # Only a real index is sure to give each directory its slash.
    listed = [
        e._replace(kind="file") if is_index and e.kind == "link" and b"." in e.name else e
        for e in entries.values()
    ]
    return Directory(path, listed, problem, fingerprint=_fingerprint(listed, "".join(details)))


def read_propfind(url: str, body: bytes) -> Directory:
    path = urls.path_bytes(url)
    answers = _described(url, body)
    described = [(target, entry) for target, entry in answers if target]
    # Behind a proxy, the server knows the directory by another path. It describes that one too.
    paths = {urls.path_bytes(target).rstrip(b"/") + b"/" for target, _ in described}
    parents = {_parent(each) for each in paths}
    own = min(paths, key=len, default=path)
    holds_all = len(paths) > 1 and all(_parent(each) == own for each in paths - {own})
    own = path if path in paths | parents and not holds_all else own
    named = [(_name_below(own, target), entry) for target, entry in described]
    listed = [*{name: entry._replace(name=name) for name, entry in named if name}.values()]
    strays = len(paths - {own}) - len(listed) + len(answers) - len(described)
    problem = f"{strays} of its entries are not in it by their addresses" if strays > 0 else None
    return Directory(path, listed, problem, fingerprint=_fingerprint(listed))


def is_collection(url: str, body: bytes) -> bool:
    """Whether the answer to a PROPFIND is about a directory."""
    return any(entry.kind == "dir" for _, entry in _described(url, body))


def _parent(path: bytes) -> bytes:
    return path.rstrip(b"/").rpartition(b"/")[0] + b"/"


def _names_the_directory(title: str, path: bytes) -> bool:
    last_word = title.encode(errors="replace").removesuffix(b"/") + b"/"
    return "/" in title and (last_word == path or last_word.endswith(b" " + path))


def _rows(source: str) -> dict[str, str]:
    """Returns the text beside each link, by `href`."""
    rows = {}
    for row in _ROW_END.split(source):
        if len(row) < 10_000 and (links := _LINK.findall(row)):
            rows[unescape(links[-1][1])] = unescape(_TAG.sub(" ", _LINK.sub(" ", row))).strip()
    return rows


def _described(url: str, body: bytes) -> list[tuple[str | None, Listed]]:
    try:
        # Some servers put a name's own bytes, in any encoding, beside its escaped address.
        root = ElementTree.fromstring(_NOT_XML.sub("", body.decode(errors="replace")))
    except ElementTree.ParseError as error:
        raise FetchError(Fault.BAD_RESPONSE, f"its listing is not XML: {error}") from None
    return [_entry(url, response) for response in root.iterfind("response", _DAV)]


def _entry(here: str, response: ElementTree.Element) -> tuple[str | None, Listed]:
    def value(name: str) -> str:
        texts = (found.text for found in response.iterfind(f"propstat/prop/{name}", _DAV))
        return next(filter(None, texts), "").strip()

    # An address is only a path here, so these two are part of a name.
    href = response.findtext("href", "", _DAV).strip().replace("?", "%3F").replace("#", "%23")
    is_dir = response.find("propstat/prop/resourcetype/collection", _DAV) is not None
    size = value("getcontentlength")
    date = iso_date(value("getlastmodified"))
    if is_dir:
        return urls.resolve(here, href), Listed(b"", "dir", None, date)
    length = int(size) if size.isdecimal() and len(size) < 20 else None
    return urls.resolve(here, href), Listed(b"", "file", length, date, exact=bool(date))


def _name_below(path: bytes, url: str | None) -> bytes | None:
    """Returns the name of `url` if it is an entry of the directory `path`."""
    target = urls.path_bytes(url) if url and "?" not in url else b""
    name = target.removeprefix(path).removesuffix(b"/")
    is_entry = target.startswith(path) and name not in (b"", b".", b"..") and b"/" not in name
    return name if is_entry else None


def _fingerprint(entries: list[Listed], details: str = "") -> str:
    text = repr(([entry[:4] for entry in entries], details)).encode()
    return blake2b(text, digest_size=6).hexdigest()
