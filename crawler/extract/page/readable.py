"""Rewrites a page's tree to what a reader sees. Text and Markdown both start from the result."""

import re

from turbohtml import Document, Element, Text

from crawler.extract.page import code_blocks, formulas, tabs
from crawler.extract.page.layout import verbatim

_NEVER_TEXT = "title, script, style, svg, iframe, noframes, select, rt, rp"
# Discuz forums strew these over their posts, against copying.
_INVISIBLE = 'span[style*="display:none"], font.jammer'
_ABOUT_SCRIPTS = re.compile(
    r"(?<![a-z])(?:java ?)?script|\bjs\b|browser|скрипт|браузер|脚本|浏览器|瀏覽器", re.I
)
_LONGEST_NOTICE = 400
_BESIDE_HEADINGS = "a[href*='#'], span[class*=edit]"
_PERMALINK_OR_EDIT = re.compile(
    r"\s*(?:[¶§#🔗⚓\u200b\ue000-\uf8ff]|\[\s*(?:edit|править|编辑|編輯)[^\]]{0,40}\])\s*", re.I
)
_OF_SENTENCES = ("p", "li", "td")
_SCRIPTED = {
    "sup": ("^", str.maketrans("0123456789+-−–=()n", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁻⁼⁽⁾ⁿ")),
    "sub": ("_", str.maketrans("0123456789+-−–=()n", "₀₁₂₃₄₅₆₇₈₉₊₋₋₋₌₍₎ₙ")),
}
_HAS_SMALL_FORMS = re.compile(r"[-+−–=()0-9]+|n")
_EXPONENT = re.compile(r"[-+−(]?\w[-+−×·*^/.,()\w ]{0,18}")
_ONE_TERM = re.compile(r"[^\W_⁰¹²³⁴-ₜ]+")
_NUMBER = re.compile(r"\d")
# Raised by custom, and with no other meaning for it.
_ENDINGS = re.compile(r"st|nd|rd|th|è?[mr]?es?|er|TM|SM|[а-я]{1,3}", re.I)


def readable(document: Document) -> Element:
    """Returns the body, without what nobody reads, and with what its markup means spelled out."""
    found: dict[str, list[Element]] = {tag: [] for tag in _REWRITES}
    for element in document.iter_elements(tuple(_REWRITES)):
        found[element.tag].append(element)
    for tag, elements in found.items():
        for element in reversed(elements) if tag in _SCRIPTED else elements:  # The inner first.
            _REWRITES[tag](element)
    body = document.remove(_NEVER_TEXT).select_one("body") or Element("body")
    tabs.label_panels(body)
    return body


def without_controls(body: Element) -> Element:
    """Takes out the marks beside headings, and the text that is there to spoil a copy."""
    controls = body.remove(_INVISIBLE).select(_BESIDE_HEADINGS)
    for control in [each for each in controls if _PERMALINK_OR_EDIT.fullmatch(each.text)]:
        # In a sentence, these two may be words.
        if (
            control.text.strip() not in "#§"
            or getattr(control.parent, "tag", "") not in _OF_SENTENCES
        ):
            control.extract()
    return body


def selected(body: Element, css: str) -> Element:
    """Returns one element with all that `css` selects."""
    *_, document = body, *body.ancestors
    matches = dict.fromkeys(document.select(css))
    outermost = [each for each in matches if not any(map(matches.__contains__, each.ancestors))]
    return Element("div", children=[Element("div", children=[each]) for each in outermost])


def _drop_if_a_notice(noscript: Element) -> None:
    """Drops a notice such as "please enable JavaScript". Any other <noscript> is content."""
    if noscript.select_one("noscript") is not None:  # Or nested ones would be read over and over.
        return
    words = " ".join(noscript.remove(_NEVER_TEXT).text.split())
    is_small = len(words) < _LONGEST_NOTICE and len(noscript.select("a")) < 3
    if is_small and _ABOUT_SCRIPTS.search(words):
        noscript.extract()


def _raise_or_lower(element: Element) -> None:
    """Keeps 10⁶ from becoming 106, and a footnote's number from joining its word."""
    if not (words := element.text.strip()):
        return
    if link := element.select_one("a[href]") or element.closest("a[href^='#']"):
        if words.isalnum() and link.text.strip() == words and not link.select_one("sup"):
            link.set_text(f"[{words}]")
        elif words[0].isalnum():
            element.insert(0, Text("["))
            element.append(Text("]"))
        return
    before = element.previous_sibling
    if written := scripted(element.tag, element.text, "" if before is None else before.text[-1:]):
        element.set_text(written)


def scripted(tag: str, text: str, before: str) -> str | None:
    """Returns how plain text shows a `sup` or `sub` after that character, if it needs a sign."""
    (sign, small_forms), words = _SCRIPTED[tag], text.strip()
    if _HAS_SMALL_FORMS.fullmatch(words):
        return text.translate(small_forms)
    is_an_ending = _ENDINGS.fullmatch(words) or (words in ("a", "o") and before in "0123456789Nn.")
    if not (before.strip() and _EXPONENT.fullmatch(words)) or (tag == "sup" and is_an_ending):
        return None
    return sign + (words if _ONE_TERM.fullmatch(words) else f"({words})")


def _set_apart(struck: Element) -> None:
    """Keeps an old price from joining the new one."""
    if (after := struck.next_sibling) is not None and _NUMBER.search(struck.text[-3:]):
        struck.insert_after(Text(" " if after.text[:1].strip(".,;: ") else ""))


def _show_if_a_task(box: Element) -> None:
    if box.attr("type") != "checkbox" or not (item := box.closest("li")):
        return
    # One that has a name is a form's, such as a shop's filter.
    is_a_field = box.attr("name") or (box.attr("id") and box.attr("disabled") is None)
    if not is_a_field and item.text.strip():
        box.replace_with(verbatim("[x]" if box.attr("checked") is not None else "[ ]"), Text(" "))


# In this order.
_REWRITES = {
    "script": formulas.from_script,
    "math": formulas.from_mathml,
    "noscript": _drop_if_a_notice,
    "pre": code_blocks.strip_controls,
    "sup": _raise_or_lower,
    "sub": _raise_or_lower,
    **dict.fromkeys(("del", "s", "strike"), _set_apart),
    "input": _show_if_a_task,
}
