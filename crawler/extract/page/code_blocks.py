"""A block of code without its line numbers and labels, and the language that it is in."""

import re
from itertools import islice

from turbohtml import Element

_LANGUAGE = re.compile(
    r"(?<!\S)(?:language-|lang-|highlight-(?:source-)?|mw-highlight-lang-|brush: ?"
    r"|(?:sourceCode|highlight|code) )([a-zA-Z][\w+#-]{0,20})"
)
_NO_LANGUAGE = {
    *("default", "none", "notranslate", "plain", "plaintext"),
    *("highlight", "hljs", "literal-block"),
}
_NUMBERING = re.compile(r"line-?n(?:o|um)|gutter|(?<![a-z])(?:lnt?|gl)(?![a-z])", re.I)
_WRAPPERS = 6


def strip_controls(pre: Element) -> None:
    """Takes out the numbers in it or beside it, and a label that only names its language."""
    if next(pre.stripped_strings, "")[:1].isdecimal():
        for part in (*pre.iter_elements(("span", "a", "div", "code"), True), *_wrappers(pre)[:2]):
            if _is_numbering(part):
                part.clear()
    if pre.previous_sibling is pre.next_sibling is None:
        return
    for other in (*islice(pre.previous_siblings, 4), *islice(pre.next_siblings, 2)):
        if (
            isinstance(other, Element)
            and other.tag in ("span", "div")
            and not other.select_one("pre")
        ):
            words = other.text.strip()
            if words and (_is_numbering(other) or words.lower() == language_of(pre)):
                other.extract()


def language_of(pre: Element) -> str:
    for box in filter(None, (pre.select_one("code"), pre, *_wrappers(pre))):
        named = _LANGUAGE.findall(box.attr("class") or "")
        for name in (box.attr("data-lang"), box.attr("data-language"), *named):
            if name and name not in _NO_LANGUAGE and re.fullmatch(r"[\w+#-]+", name):
                return name.lower()
    return ""


def _wrappers(pre: Element) -> list[Element]:
    return [box for box in islice(pre.ancestors, _WRAPPERS) if isinstance(box, Element)]


def _is_numbering(part: Element) -> bool:
    is_named = _NUMBERING.search(part.attr("class") or "")
    return bool(is_named) and "".join(part.text.split()).isdecimal()
