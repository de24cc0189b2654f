"""Puts each panel of a set of tabs under its own label, and shows it."""

from itertools import islice
from typing import TypeGuard

from turbohtml import Element, Text

_LABELS = (
    "[role=tab], [data-toggle=tab], [data-bs-toggle=tab], [data-toggle=pill],"
    " [data-bs-toggle=pill], input[type=radio]"
)
_MOST_TABS = 50
_LONGEST_LABEL = 100


def label_panels(body: Element) -> None:
    strips: dict[Element, list[Element]] = {}
    found = body.select(_LABELS)
    by_id = {each.attr("id"): each for each in body.select("[id]")} if found else {}
    has_radios = any(each.tag == "input" for each in found)
    label_of = {each.attr("for"): each for each in body.select("label[for]")} if has_radios else {}
    for each in found:
        label = label_of.get(each.attr("id")) if each.tag == "input" else each
        if label and isinstance(strip := _control(label).parent, Element):
            strips.setdefault(strip, []).append(label)
    for strip, labels in strips.items():
        if 1 < len(labels) <= _MOST_TABS and strip.parent is not None:
            _move(labels, _named_panels(labels, by_id) or _panels_after(strip, labels))


def _control(label: Element) -> Element:
    parent = label.parent
    return parent if isinstance(parent, Element) and parent.tag == "li" else label


def _named_panels(labels: list[Element], by_id: dict[str | None, Element]) -> list[Element]:
    names = ("aria-controls", "data-bs-target", "data-target", "href")
    targets = (
        next(filter(None, map(label.attr, names)), "").rpartition("#")[2] for label in labels
    )
    panels = [by_id[target] for target in targets if target in by_id]
    return panels if len(set(panels)) == len(labels) else []


def _panels_after(strip: Element, labels: list[Element]) -> list[Element]:
    """Returns a box for each label: the strip's next siblings, or else those in the next one."""
    if len("".join(strip.text.split())) > sum(len(label.text) for label in labels):
        return []  # The panels stand among the labels already, or this is a form.
    after = [box for box in islice(strip.next_siblings, 4 * _MOST_TABS) if _is_a_box(box)]
    inside = [box for box in after[0] if _is_a_box(box)] if after else []
    return next((boxes for boxes in (inside, after) if len(boxes) == len(labels)), [])


def _is_a_box(node: object) -> TypeGuard[Element]:
    return isinstance(node, Element) and node.tag in ("div", "section", "pre", "figure")


def _move(labels: list[Element], panels: list[Element]) -> None:
    for label, panel in zip(labels, panels, strict=False):
        words = " ".join(label.text.split())
        control = _control(label)
        is_nested = control in (panel, *panel.ancestors) or panel in label.ancestors
        if len(words) > _LONGEST_LABEL or is_nested or panel.parent is None:
            continue
        control.extract()
        for name in ("hidden", "style", "aria-hidden"):
            if panel.attr(name) is not None:
                del panel.attrs[name]
        panel.insert_before(Element("p", children=[Element("strong", children=[Text(words)])]))
