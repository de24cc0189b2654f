"""The pictures, styles, scripts and fonts that a page or a style sheet needs."""

import re
from collections.abc import Callable
from functools import partial
from urllib.parse import quote

from turbohtml import Document, Element, parse

from crawler import urls

# Takes an address as it is written, and returns the one to write in its place.
Rewrite = Callable[[str], str]

_ATTRIBUTES = {
    "script": ("src",),
    "input": ("src",),
    "video": ("poster",),
    **dict.fromkeys(("body", "table", "td", "th"), ("background",)),
    **dict.fromkeys(("image", "use"), ("href", "xlink:href")),
}
# Scripts that load pictures late keep the real address in an attribute of their own naming.
_LATE_SOURCE = re.compile(
    r"(?:data-)?(?:[\w-]*(?:src|original|lazy|lazyload)|url|echo|file|zoomfile)"
)
_IMPORT = re.compile(
    r"""(?:(?<![\w.$])import\s*\(?|[\s}*]from)\s*(["'])((?:\.{0,2}/|https?://)[^"'\s]+)\1"""
)
_PICTURE = re.compile(r"^[^?#]*\.(?:png|jpe?g|gif|svg|webp|avif)$", re.I)
_RELATIONS = {"stylesheet", "icon", "apple-touch-icon", "preload", "modulepreload"}
# A URL may hold commas, so it ends at white space. One that ends in a comma has no descriptor.
_CANDIDATE = re.compile(r"([\s,]*)(\S*[^\s,])(,+|[^,]*)")
_IN_CSS = re.compile(
    r"""/\*.*?(?:\*/|\Z)|(?P<start>\burl\(\s*|@import\s*(?=["']))"""
    r"""(?:"(?P<double>[^"\n]*)"|'(?P<single>[^'\n]*)'|(?P<bare>(?:\\.|[^\s"'()\\])+))"""
    r"""|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'""",
    re.I | re.S,
)
_CSS_ESCAPE = re.compile(r"\\(?:([0-9a-fA-F]{1,5})\s?|(.))")


def in_page(source: str, base: str, encoding: str) -> list[str]:
    found: list[str] = []
    rewrite_tree(parse(source, positions=False), _collecting(found))
    return _resolved(found, base, encoding)


def in_style_sheet(css: str, url: str) -> list[str]:
    found: list[str] = []
    rewrite_css(css, _collecting(found))
    return _resolved(found, url, "utf-8")


def in_script(source: str, url: str) -> list[str]:
    """Returns the modules that it imports by address."""
    return _resolved([found[2] for found in _IMPORT.finditer(source)], url, "utf-8")


def source_of(picture: Element) -> str:
    """Returns the address of the picture that a reader comes to see, and not its placeholder's."""
    late = (picture.attr(name) or "" for name in _late_sources(picture))
    sets = (_CANDIDATE.match(picture.attr(name) or "") for name in ("data-srcset", "srcset"))
    sources = (*late, picture.attr("src") or "", *(first[2] for first in sets if first))
    return next((each for each in sources if each.strip() and not each.startswith("data:")), "")


def _late_sources(picture: Element) -> list[str]:
    names = (name for name in picture.attrs if name != "src" and _LATE_SOURCE.fullmatch(name))
    return [name for name in names if re.search(r"[./]", picture.attr(name) or "")]


def rewrite_tree(tree: Document, rewrite: Rewrite) -> None:
    for element in tree.select("*"):
        for name in _attributes_of(element):
            if value := element.attr(name):
                element.attrs[name] = rewrite(value.strip())
        for name in ("srcset", "data-srcset") if element.tag in ("img", "source") else ():
            if value := element.attr(name):
                element.attrs[name] = _CANDIDATE.sub(lambda c: c[1] + rewrite(c[2]) + c[3], value)
        if "(" in (style := element.attr("style") or ""):
            element.attrs["style"] = rewrite_css(style, rewrite)
        if element.tag == "style":
            element.set_text(rewrite_css(element.text, rewrite))
        elif element.tag == "script" and element.attr("type") == "module":
            element.set_text(_IMPORT.sub(partial(_import_from, rewrite), element.text))


def _import_from(rewrite: Rewrite, found: re.Match[str]) -> str:
    address = quote(rewrite(found[2]), safe="%/:?&=@+")
    is_bare = not address.startswith(("./", "../", "/", "http:", "https:"))
    return found[0].replace(found[2], ("./" if is_bare else "") + address)


def rewrite_css(css: str, rewrite: Rewrite) -> str:
    def replaced(found: re.Match[str]) -> str:
        if not (written := found["double"] or found["single"] or found["bare"]):
            return found[0]  # A comment, or a string that is no address.
        address = _CSS_ESCAPE.sub(lambda e: e[2] or chr(int(e[1], 16)), written)
        new = rewrite(address)
        safe = new.replace("\\", "%5C").replace('"', "%22").replace("<", "%3C")
        return found[0] if new == address else f'{found["start"]}"{safe}"'

    return _IN_CSS.sub(replaced, css)


def _attributes_of(element: Element) -> tuple[str, ...]:
    if element.tag == "link":
        return (
            ("href",)
            if _RELATIONS.intersection((element.attr("rel") or "").lower().split())
            else ()
        )
    if element.tag == "a":  # A thumbnail's picture in its full size.
        return (
            ("href",)
            if _PICTURE.search(element.attr("href") or "") and element.select_one("img")
            else ()
        )
    if element.tag == "img":
        return ("src", *_late_sources(element))
    if element.tag == "object":
        return ("data",) if (element.attr("type") or "").startswith("image/") else ()
    return _ATTRIBUTES.get(element.tag, ())


def _collecting(found: list[str]) -> Rewrite:
    def collect(address: str) -> str:
        found.append(address)
        return address

    return collect


def _resolved(addresses: list[str], base: str, encoding: str) -> list[str]:
    resolved = (urls.resolve(base, each, encoding) for each in addresses if each[:1] not in "#")
    return [url for url in dict.fromkeys(resolved) if url and url.startswith("http")]
