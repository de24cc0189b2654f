"""Leaves one copy of each formula, as TeX where the page has that.

Typesetters put several in a page: one to look at, one for screen readers, and the source.
"""

import re

from turbohtml import Element, Node, Text

from crawler.extract.page.layout import verbatim

_STYLE = re.compile(r"\{\\(?:display|text)style (.*)\}")
_OF_MATHJAX = re.compile("mathjax|mjx", re.I)
_DEEPEST = 50
# How the children of a MathML element are written in a line. Others just follow each other.
_LINEAR = {
    "msup": "{}^{}",
    "msub": "{}_{}",
    "msubsup": "{}_{}^{}",
    "munderover": "{}_{}^{}",
    "mfrac": "{}/{}",
    "mroot": "{}^(1/{})",
}
_ROWS = {
    "msqrt": ("√(", "", ")"),
    "mfenced": ("(", ", ", ")"),
    "mtable": ("[", "; ", "]"),
    "mtr": ("", ", ", ""),
}
_ONE_TERM = re.compile(r"[\d.]+|[^\W\d]+|.")
_SOURCE = re.compile(r"\\\((.{1,2000}?)\\\)|\\\[(.{1,2000}?)\\\]", re.S)


def from_source(text: Text) -> None:
    """Marks the formulas in a text.

    Some pages leave `\\(x\\)` for a script to typeset. Markdown would escape it.
    """
    pieces = _SOURCE.split(text.data)
    nodes = list[Node]()
    for before, inline, block in zip(pieces[::3], pieces[1::3], pieces[2::3], strict=False):
        nodes += Text(before), _as_tex(inline or block, is_block=not inline)
    if nodes:
        text.replace_with(*nodes, Text(pieces[-1]))


def from_script(script: Element) -> None:
    """Takes a formula from its script.

    MathJax 2 keeps the source in a script, and puts its other copies just before that.
    """
    if not (kind := script.attr("type") or "").startswith("math/tex"):
        return
    while isinstance(copy := script.previous_sibling, Element) and _OF_MATHJAX.search(
        copy.attr("class") or ""
    ):
        copy.clear()
        copy.extract()
    script.replace_with(_as_tex(script.text, is_block="display" in kind))


def from_mathml(math: Element) -> None:
    source = math.select_one("annotation[encoding*=tex i]")
    tex = source.text if source else math.attr("alttext") or math.attr("data-latex")
    whole = math
    while isinstance(outer := whole.parent, Element) and _has_only_copies(outer, whole):
        whole = outer
    if whole.parent is not None:
        is_block = math.attr("display") == "block"
        whole.replace_with(_as_tex(tex, is_block) if tex else Text(_linear(math, 0)))


def _has_only_copies(outer: Element, formula: Element) -> bool:
    if (
        outer.tag != "span"
        and not outer.tag.startswith("mjx-")
        and "math" not in (outer.attr("class") or "")
    ):
        return False
    others = (child for child in outer if child != formula)
    return all(map(_is_a_copy, others))


def _is_a_copy(node: Node) -> bool:
    is_picture = isinstance(node, Element) and node.attr("aria-hidden") == "true"
    return is_picture or not node.text.strip()


def _as_tex(tex: str, is_block: bool) -> Element:
    tex = " ".join(tex.split())
    tex = found[1].strip() if (found := _STYLE.fullmatch(tex)) else tex
    # Where Markdown is shown without formulas, these would begin a tag or a link.
    tex = re.sub(r"<(?=\S)|\](?=[(\[])", r"\g<0> ", tex)
    return Element("div", children=[verbatim(f"$${tex}$$")]) if is_block else verbatim(f"${tex}$")


def _linear(element: Element, depth: int) -> str:
    children = [child for child in element if isinstance(child, Element)]
    if element.tag.startswith("annotation"):
        return ""
    if not children or depth > _DEEPEST:
        return element.text.strip()
    parts = [_linear(child, depth + 1) for child in children]
    if (form := _LINEAR.get(element.tag, "")).count("{}") == len(parts):
        return form.format(*(p if _ONE_TERM.fullmatch(p) else f"({p})" for p in parts))
    for number, child in enumerate(children[1:], 1):
        if child.tag == "mfrac" and parts[number - 1][-1:].isalnum():  # Or 3½ would be 31/2.
            parts[number] = f" {parts[number]}"
    start, between, end = _ROWS.get(element.tag, ("", "", ""))
    return start + between.join(parts) + end
