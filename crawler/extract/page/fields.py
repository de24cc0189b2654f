"""The seed option `fields`: values that CSS and XPath pick out of a page."""

from collections.abc import Mapping

from lxml import etree
from parsel import Selector

from crawler.seeds.read_options import is_xpath

Value = str | list[str] | None
_BREAKS = ("br", "p", "div", "li", "tr", "td", "th", "dt", "dd", "h1", "h2", "h3", "h4")


def pick_fields(markup: str, selectors: Mapping[str, str]) -> dict[str, Value]:
    """With Scrapy's selectors, so that `::text` and `::attr(href)` work as its users know them."""
    page, picked = Selector(text=markup, type="html"), dict[str, Value]()
    for name, selector in selectors.items():
        try:
            matches = list(page.xpath(selector) if is_xpath(selector) else page.css(selector))
        except ValueError:  # As for a wrong argument. The summary says that it never matched.
            matches = []
        if name.endswith("[]"):
            picked[name.removesuffix("[]")] = list(map(_text, matches))
        else:
            picked[name] = _text(matches[0]) if matches else None
    return picked


def _text(match: Selector) -> str:
    if not hasattr(match.root, "iter"):  # An attribute, a text or a number.
        return " ".join(match.get().split())
    if match.root.tag in ("script", "style"):
        return str(match.root.text or "").strip()
    parts: list[str] = []
    for event, element in etree.iterwalk(match.root, ("start", "end", "comment", "pi")):
        parts.append(" " * (element.tag in _BREAKS))
        if event == "start":
            parts.append((element.tag not in ("script", "style") and element.text) or "")
        elif element is not match.root:
            parts.append(element.tail or "")
    return " ".join("".join(parts).split())
