"""The seed option `fields`: values that CSS and XPath pick out of a page."""

from collections.abc import Mapping

from parsel import Selector

from crawler.read_options import is_xpath

Value = str | list[str] | None
_TEXT = ".//text()[not(ancestor::script or ancestor::style)]"
_BREAKS = ("br", "p", "div", "li", "tr", "td", "th", "dt", "dd", "h1", "h2", "h3", "h4")


def pick_fields(markup: str, selectors: Mapping[str, str]) -> dict[str, Value]:
    """With Scrapy's selectors, so that `::text` and `::attr(href)` work as its users know them."""
    page, picked = Selector(text=markup, type="html"), dict[str, Value]()
    for name, selector in selectors.items():
        matches = page.xpath(selector) if is_xpath(selector) else page.css(selector)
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
    for text in match.root.xpath(f"{_TEXT} | {' | '.join(f'.//{tag}' for tag in _BREAKS)}"):
        is_text = isinstance(text, str)
        is_after_a_block = is_text and text.is_tail and text.getparent().tag in _BREAKS
        parts += [" " * is_after_a_block, text] if is_text else [" "]
    return " ".join("".join(parts).split())
