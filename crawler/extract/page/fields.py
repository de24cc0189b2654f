"""The seed option `fields`: values that CSS and XPath pick out of a page."""

import re
from collections.abc import Mapping

from lxml import etree
from parsel import Selector

from crawler.extract.json_fields import pick_json
from crawler.extract.page import layout
from crawler.extract.page.metadata import things_in
from crawler.extract.page.readable import scripted
from crawler.seeds.read_options import JSON, is_xpath

Value = str | list[str] | None
_FROM_THE_ROOT = re.compile(r"""('[^']*'|"[^"]*")|(?<![^(|,\s])/(?=/)""")
_BREAKS = {*layout.BLOCKS, *layout.AS_DIV, "br", "pre", "td", "th", "option", "del", "s"}


def pick_fields(markup: str, selectors: Mapping[str, str]) -> dict[str, Value]:
    """Returns the fields that the selectors pick.

    They are Scrapy's, so that `::text` and `::attr(href)` work as its users know them.
    """
    page = Selector(text=markup, type="html")
    in_json = {name: text for name, text in selectors.items() if text.startswith(JSON)}
    scripts = page.css('script[type*="ld+json"]::text').getall() if in_json else []
    picked = pick_json([thing for text in scripts for thing in things_in(text)], in_json)
    picked |= _pick(page, {name: text for name, text in selectors.items() if name not in in_json})
    return {name: picked[name] for name in (each.removesuffix("[]") for each in selectors)}


def pick_rows(markup: str, rows: str, selectors: Mapping[str, str]) -> list[dict[str, Value]]:
    """Returns the fields of each item that has any, or its `text` if no field is asked for."""
    items = _matches(Selector(text=markup, type="html"), rows)
    if not selectors:
        return [{"text": _text(item)} for item in items]
    # In XPath, a path that starts with a slash would search the whole page again.
    relative = {
        name: _FROM_THE_ROOT.sub(lambda found: found[1] or "./", path) if is_xpath(path) else path
        for name, path in selectors.items()
    }
    picked = (_pick(item, relative) for item in items if hasattr(item.root, "iter"))
    return [row for row in picked if any(value not in (None, []) for value in row.values())]


def _pick(part: Selector, selectors: Mapping[str, str]) -> dict[str, Value]:
    picked = dict[str, Value]()
    for name, selector in selectors.items():
        matches = _matches(part, selector)
        if name.endswith("[]"):
            picked[name.removesuffix("[]")] = list(map(_text, matches))
        else:
            picked[name] = _text(matches[0]) if matches else None
    return picked


def _matches(part: Selector, selector: str) -> list[Selector]:
    try:
        return list(part.xpath(selector) if is_xpath(selector) else part.css(selector))
    except ValueError:  # As for a wrong argument. The summary says that it never matched.
        return []


def _text(match: Selector) -> str:
    if not hasattr(match.root, "iter"):  # An attribute, a text or a number.
        return " ".join(match.get().split())
    if match.root.tag in ("script", "style"):
        return str(match.root.text or "").strip()
    parts: list[str] = []
    for event, element in etree.iterwalk(match.root, ("start", "end", "comment", "pi")):
        parts.append(" " if element.tag in _BREAKS else "")
        if event == "start" and element.tag in ("sup", "sub") and element is not match.root:
            text = element.text or ""
            before = next(filter(None, reversed(parts)), "")[-1:]
            parts.append(scripted(element.tag, text, before) or text)
        elif event == "start":
            parts.append((element.tag not in ("script", "style") and element.text) or "")
        elif element is not match.root:
            parts.append(element.tail or "")
    return " ".join("".join(parts).split())
