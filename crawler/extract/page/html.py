"""A page's title, text and links, from one parse, as a browser would see them."""

import re
from collections import defaultdict
from functools import cached_property, lru_cache, partial
from itertools import islice
from urllib.parse import quote, unquote

from turbohtml import Document, Element, Namespace, parse
from w3lib.encoding import html_to_unicode

from crawler import urls
from crawler.chunks.shapes import Shape
from crawler.extract.main_text import choice
from crawler.extract.page import layout, readable
from crawler.extract.page.markdown import markdown_of
from crawler.extract.page.metadata import Metadata
from crawler.extract.xml import xhtml_as_html
from crawler.items import Link

# Anything larger is a file: it has its text, and its links are not followed.
MAX_PAGE_BYTES = 10_000_000
# The HTML standard's "shared declarative refresh steps", but the delay may be missing.
_REFRESH = re.compile(
    r"""\s*(?:[\d.]+(?=[\s;,])\s*[;,]?|[;,]|(?=url\s*=))\s*(?:url\s*=\s*)?(?:"([^"]*)|'([^']*)|(.*))""",
    re.I | re.S,
)
# Elements that show another document, and where they name it.
_FRAMES = {"frame": "src", "iframe": "src", "embed": "src", "object": "data", "param": "value"}
_SHOWN_SPECIALLY = ("template", "iframe", "noscript")
_MEDIA_TYPE = re.compile(r"\s*(?:image/|video/|audio/|.*flash)", re.I)
_HEAD_NOSCRIPT = re.compile(r"<body|<noscript[^<>]*+>(.*?)(?:</noscript|\Z)", re.I | re.S)
_NOT_WORDS = re.compile(r"<style.*?(?:</style>|\Z)|<[^<>]*+>|\s+", re.I | re.S)
_MANUAL_TOOL = re.compile(
    r"docutils|sphinx|docbook|asciidoc|antora|mkdocs|mdbook|vitepress|doxygen|javadoc|rustdoc"
    r"|texi2|makeinfo|latex2html|pandoc|groff|dita",
    re.I,
)
_ANCHOR = re.compile(r"\?id=([^&#]*)$")
_DEEPEST = 500
_LEFT_OPEN = re.compile(r"</?(?:(div|center)|font|span|b|i|u|strong|em)(?:\s[^<>]*)?>", re.I)
_build_tree = partial(parse, positions=False, allow_declarative_shadow_roots=False)
# Leads to the same place from every page of a folder.
_PLAIN_PATH = re.compile(r"https?://|[\w./][^:]*$")
_LONGEST_CACHED = 300
_resolve = lru_cache(8192)(urls.resolve)
_BUTTONS = "button, input[type=submit], a.btn, a.button"
_MOST_BUTTONS = 200
_LONGEST_LABEL = 30
_NUMBER = re.compile(r"\d[\d.,]*")
_SPACE = " \t\n\f\r"


class Page:
    """An HTML document. Taking its text uses up the parsed tree, so ask for links first."""

    shapes: list[Shape]  # Of the text that was taken last.

    def __init__(
        self, url: str, body: bytes, content_type: str = "", refresh: str | None = None
    ) -> None:
        """Parses a page. `refresh` is where the header of that name leads."""
        self._refresh = refresh
        self.url = url
        self.encoding, self.source = html_to_unicode(content_type, body, url=url)
        if "xml" in content_type.partition(";")[0]:
            self.source = xhtml_as_html(self.source)
        self._tree: Document | None = self._parse()
        found: dict[str, list[Element]] = defaultdict(list)
        for element in self._tree.iter_elements(("title", "base", "meta", "link", *_FRAMES)):
            found[element.tag].append(element)
        titles = (title.text for title in found["title"] if title.namespace is Namespace.HTML)
        self.title = " ".join(next(titles, "").split())
        self._metas = found["meta"]
        self._frames = [each for tag in _FRAMES for each in found[tag]]
        hrefs = (base.attr("href") for base in found["base"])
        href = next((href for href in hrefs if href is not None), "")
        self.base = urls.resolve(url, href, self.encoding) or url
        self._folder = self.base.partition("?")[0].rpartition("/")[0] + "/"
        self._relations = {
            relation: link.attr("href") or ""
            for link in reversed(found["link"])
            for relation in (link.attr("rel") or "").lower().split()
        }

    @property
    def canonical(self) -> str | None:
        href = self._relations.get("canonical", "").strip(_SPACE)
        return urls.resolve(self.base, href, self.encoding) if href else None

    @cached_property
    def is_manual(self) -> bool:
        """Whether a documentation tool has made it, or it has a book's links to its parts."""
        relations = self._relations
        if "genindex" in relations.get("index", "") or {"up", "contents"} <= relations.keys():
            return True
        named = (m for m in self._metas if (m.attr("name") or "").lower() == "generator")
        return any(_MANUAL_TOOL.search(meta.attr("content") or "") for meta in named)

    def metadata(self, with_byline: bool = False) -> Metadata:
        tree = self._tree or self._parse()
        has_json_ld = "ld+json" in self.source
        scripts = tree.select('script[type*="ld+json"]') if has_json_ld else []
        said = Metadata(tree, self._metas, scripts)
        # The dates in a manual are about its subject.
        if with_byline and not self.is_manual and (body := tree.select_one("body")):
            said.read_byline(body, self.title, self.url)
        return said

    def buttons(self) -> str:
        """Returns the labels of its buttons, sorted and a line each. They are no part of its text.

        Numbers are left out, since they count what is in a cart or how many like the page.
        """
        if self.is_manual or not any(word in self.source for word in ("button", "btn", "submit")):
            return ""
        found = (self._tree or self._parse()).select(_BUTTONS)[:_MOST_BUTTONS]
        texts = (each.attr("value") if each.tag == "input" else each.text for each in found)
        labels = {" ".join(_NUMBER.sub("", text).split()) for text in texts if text}
        return "\n".join(sorted(label for label in labels if 0 < len(label) <= _LONGEST_LABEL))

    def markup(self) -> str:
        """Returns the HTML as a browser's inspector shows it, with a `tbody` in each table."""
        return (self._tree or self._parse()).html

    def main_text(self, css: str | None = None) -> str:
        """Returns the page's main text or, with `css`, the text of what that selects."""
        self.shapes = []
        text = layout.text_of(self._main_part(css), self.shapes)
        return text or ("" if css else self.all_text())

    def markdown(self, css: str | None = None, absolute_only: bool = False) -> str:
        def resolve(href: str) -> str | None:
            path, separator, fragment = href.strip(_SPACE).partition("#")
            if path.startswith("mailto:"):
                return path
            url = urls.resolve("about:blank" if absolute_only else self.base, path, self.encoding)
            return url and url + separator + quote(fragment, safe="%/:=&?!")

        return markdown_of(self._main_part(css), resolve)

    def main_markup(self, css: str | None = None) -> str:
        """Returns the HTML that `main_text` is made from."""
        return self._main_part(css).html

    def has_more_text_than(self, characters: int) -> bool:
        """Whether the page surely has so much text. It is quick, and leaves the tree as it is."""
        for paragraph in (self._tree or self._parse()).iter_elements(("p", "pre", "li", "td")):
            if (characters := characters - len(paragraph.text.strip())) < 0:
                return True
        return False

    def all_text(self) -> str:
        self.shapes = []
        return layout.text_of(readable.readable(self._give_up_tree()), self.shapes)

    def text_as_written(self) -> str:
        """Returns all its text, with formulas, tabs and raised digits as the markup has them."""
        tree = self._give_up_tree().remove("script, style, svg, iframe, select")
        return layout.text_of(readable.without_controls(tree.select_one("body") or Element("body")))

    def links(self, unique: bool = True) -> list[Link]:
        """Returns every link that can be crawled, without fragments.

        Cheapest before the text is taken.
        """
        found: list[tuple[str, Element | None]] = []
        seen = set()
        for element in (self._tree or self._parse()).iter_elements(("a", "area")):
            if (href := element.attr("href")) is not None or (href := element.attr("xlink:href")):
                # Most of a page's links are repeats, so they are dropped before they are resolved.
                if (href := href.partition("#")[0]) not in seen:
                    found.append((href.strip(_SPACE), element))
                if unique and href not in seen and not element.attr("rel"):
                    seen.add(href)
        found += [(source, None) for frame in self._frames if (source := _shown_in(frame))]
        if target := self.refresh_target():
            found.append((target, None))
        resolved = (link for href, element in found if (link := self._link(href, element)))
        if not unique:
            return list(resolved)
        links: dict[str, Link] = {}
        for link in resolved:
            first = links.setdefault(link.url, link)
            if first.nofollow and not link.nofollow:
                links[link.url] = first._replace(nofollow=False)
        return list(links.values())

    def commands(self) -> dict[str, str]:
        """Returns by URL an icon's name, or "delete" for a link that a script would send as
        a form.
        """
        said = {}
        for element in (self._tree or self._parse()).iter_elements(("a",)):
            icon = element.select_one("img[alt]") or element
            names = element.attr("aria-label"), element.attr("title"), icon.attr("alt")
            label = "" if element.text.strip() else next(filter(None, names), "")
            method = element.attr("data-method") or element.attr("data-turbo-method") or "get"
            label = label if method.lower() == "get" else "delete"
            if label and (
                url := urls.resolve(self.base, element.attr("href") or "", self.encoding)
            ):
                said[url] = label
        return said

    def routes(self) -> list[Link]:
        """Returns its links to hash routes, without the anchors within those."""
        if "#/" not in self.source and "#!/" not in self.source:
            return []
        tree = self._tree or self._parse()
        found = []
        for element in tree.select('a[href*="#/"], a[href*="#!/"]'):
            if link := self._link((href := element.attr("href") or "").partition("#")[0], element):
                found.append(link._replace(url=urls.with_route(link.url, href)))
        # Some applications write an anchor as `?id=`. Others name an item so.
        ids = {element.attr("id") for element in tree.select("[id]")}
        anchors = (_ANCHOR.search(link.url) for link in found)
        if any(
            anchor and not anchor[1].isdigit() and unquote(anchor[1]) in ids for anchor in anchors
        ):
            bare = [(link, _ANCHOR.sub("", link.url)) for link in found]
            found = [
                link._replace(url=urls.with_route(url.partition("#")[0], url)) for link, url in bare
            ]
        return list({link.url: link for link in reversed(found) if "#" in link.url}.values())[::-1]

    def refresh_target(self) -> str | None:
        metas = (m for m in self._metas if (m.attr("http-equiv") or "").lower() == "refresh")
        targets = (refresh_url(m.attr("content") or "", self.base, self.encoding) for m in metas)
        return self._refresh or next(filter(None, targets), None)

    def robots_tags(self, agent: str) -> list[str]:
        return [
            meta.attr("content") or ""
            for meta in self._metas
            if (meta.attr("name") or "").lower() in ("robots", agent)
        ]

    def _parse(self) -> Document:
        tree = _build_tree(self.source)
        # Past its limit on nesting, turbohtml leaves elements empty and spills what was in them.
        if _is_too_deep(tree):
            tree = _build_tree(_LEFT_OPEN.sub(lambda tag: "<br>" if tag[1] else "", self.source))
        special = list(tree.iter_elements(_SHOWN_SPECIALLY))
        is_in_head = any(getattr(element.parent, "tag", "") == "head" for element in special)
        if is_in_head and (source := _with_early_body(self.source)):
            special = list((tree := _build_tree(source)).iter_elements(_SHOWN_SPECIALLY))
        for element in special:
            if element.tag != "noscript":
                _show_or_hide(element)
        return tree

    def _main_part(self, css: str | None) -> Element:
        body = readable.without_controls(readable.readable(self._give_up_tree()))
        return readable.selected(body, css) if css else choice.main_part(body, self.title)

    def _give_up_tree(self) -> Document:
        tree = self._tree
        self._tree = None
        return tree or self._parse()

    def _link(self, href: str, element: Element | None) -> Link | None:
        url = urls.resolve_if_plain(self.base, href)
        # The pages of one folder share most of their links.
        if not url and len(href) < _LONGEST_CACHED and _PLAIN_PATH.match(href):
            url = _resolve(self._folder, href, self.encoding)
        elif not url:
            url = urls.resolve(self.base, href, self.encoding)
        if not url:
            return None
        if element is None:
            return Link(url)
        rel = element.attr("rel")
        nofollow = rel is not None and "nofollow" in rel.lower().replace(",", " ").split()
        return Link(url, " ".join(element.text.split())[:200], nofollow)


def refresh_url(value: str, base: str, encoding: str = "utf-8") -> str | None:
    """Returns where a Refresh header or meta tag leads, unless it only reloads."""
    found = _REFRESH.match(value)
    target = found and (found[1] or found[2] or found[3] or "").strip()
    return urls.resolve(base, target, encoding) if target else None


def _is_too_deep(tree: Document) -> bool:
    emptied = tree.select("script:empty, style:empty, a:empty")
    return any(next(islice(each.ancestors, _DEEPEST, None), None) is not None for each in emptied)


def _shown_in(frame: Element) -> str | None:
    is_other_param = frame.tag == "param" and (frame.attr("name") or "").lower() != "src"
    if is_other_param or _MEDIA_TYPE.match(frame.attr("type") or ""):
        return None
    return (frame.attr(_FRAMES[frame.tag]) or "").strip(_SPACE)


def _with_early_body(source: str) -> str | None:
    """Opens the body before a <noscript> in the head.

    In the head, and only there, a parser spills the words of a <noscript> into the page.
    """
    for found in _HEAD_NOSCRIPT.finditer(source):
        if found[1] is None:
            break
        if _NOT_WORDS.sub("", found[1]):
            return f"{source[: found.start()]}<body>{source[found.start() :]}"
    return None


def _show_or_hide(element: Element) -> None:
    """Puts an embedded document into the page, or takes it out.

    A browser shows an iframe's `srcdoc` and a template that is a shadow root, and no other.
    """
    if element.tag == "iframe":
        markup = element.attr("srcdoc")
    else:
        markup = element.inner_html if element.attr("shadowrootmode") else ""
    if markup is None:
        return
    if not markup:
        element.extract()
        return
    shown = Element("div")
    element.replace_with(shown)
    shown.set_inner_html(markup)
    # Those are about the inner document, and not about this page.
    for inner in list(shown.iter_elements(("title", "base", "meta", "template"))):
        inner.extract()
