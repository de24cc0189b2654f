"""From the model's scores to a container, and to all in it that has no reason to go."""

import re
from itertools import accumulate

from turbohtml import Element

from crawler.extract.main_text import reasons
from crawler.extract.main_text.names import Name, name_of
from crawler.extract.main_text.outline import BOXES, Outline
from crawler.extract.main_text.reasons import title_in
from crawler.extract.page import layout

_NEARLY_ALL = 0.9
_FEW_LINKS = 0.2
_SURELY_NOT = -1
_MOST_TRIMMINGS = 12  # More short lines than this are a part of the text.
_OF_A_TEXT = (*layout.HEADINGS, "pre", "table", "dl", "ul", "ol", "li", "blockquote")
_SENTENCE = re.compile(r"[^\W\d]{2}[.!?](?: |$)|[。！？]")


class Selection:
    """Adds to the leaves that the model keeps. A model is a guess, and must not cut into a text."""

    def __init__(self, outline: Outline, scores: list[float]) -> None:
        self._outline = outline
        kept = [bool(text) and n > 0 for text, n in zip(outline.texts, scores, strict=True)]
        self.kept = kept
        self._scores = scores
        sizes = list(map(len, outline.texts))
        self._all = [0, *accumulate(sizes)]
        self._linked = [0, *accumulate(outline.linked)]
        self._kept = [0, *accumulate(size * each for size, each in zip(sizes, kept, strict=True))]

    def complete(self) -> None:
        container = self._container()
        self._fill(container)
        self._keep_heading_and_footnotes(container)

    def _within(self, sums: list[int], unit: int) -> int:
        return sums[self._outline.lasts[unit] + 1] - sums[unit]

    def _container(self) -> int:
        """Returns the smallest box with nearly all that is kept, or the text around that."""
        outline = self._outline
        needed = _NEARLY_ALL * self._kept[-1]
        unit = max(n for n in range(len(outline)) if self._within(self._kept, n) >= needed)
        while unit and self._is_part_of_a_text(unit):
            unit = outline.parents[unit]
        return unit

    def _is_part_of_a_text(self, unit: int) -> bool:
        """Whether it is a run of paragraphs, a section, or a box that stands among paragraphs."""
        first = self._outline.nodes[unit][0]
        if not isinstance(first, Element) or first.tag not in (
            "div",
            "article",
            "main",
            "td",
            "form",
        ):
            return True
        return reasons.is_inside_a_text(first) or self._is_a_document(self._outline.parents[unit])

    def _fill(self, container: int) -> None:
        """Keeps all that has no reason to go, in each box that is at least half text."""
        outline = self._outline
        chosen = [unit for unit, is_kept in enumerate(self.kept) if is_kept]
        trimmings = []
        waiting = [(container, False)]
        while waiting:
            unit, is_in_text = waiting.pop()
            size = self._within(self._all, unit)
            kept = self._within(self._kept, unit)
            if unit != container and kept < size / 2 and self._has_reason(unit):
                continue
            is_in_text = is_in_text or kept >= size / 2 or (kept > 0 and self._is_a_document(unit))
            if is_in_text and outline.texts[unit]:
                self.kept[unit] = True
                if not chosen[0] <= unit <= chosen[-1] and self._is_a_trimming(unit):
                    trimmings.append(unit)
            waiting += ((child, is_in_text) for child in outline.children(unit))
        for unit in trimmings if len(trimmings) <= _MOST_TRIMMINGS else ():
            self.kept[unit] = False

    def _is_a_trimming(self, unit: int) -> bool:
        """Whether a leaf before or after the text is only about it, as a source or a credit is."""
        outline = self._outline
        if self._scores[unit] > _SURELY_NOT or _SENTENCE.search(outline.texts[unit]):
            return False
        blocks = (node for node in outline.nodes[unit] if isinstance(node, Element))
        return not any(next(block.iter_elements(_OF_A_TEXT, True), None) for block in blocks)

    def _is_a_document(self, unit: int) -> bool:
        """Whether the page's heading stands in it beside its text, or it is mostly sections."""
        children = list(self._outline.children(unit))
        size = self._within(self._all, unit)
        tags = {getattr(self._outline.nodes[n][0], "tag", "") for n in children}
        if "h1" in tags and not tags.isdisjoint(("p", "h2", "section")):
            return True
        if self._within(self._linked, unit) > _FEW_LINKS * size:
            return False
        sections = [self._within(self._all, n) for n in children if self._is_a_section(n)]
        return len(sections) > 1 and sum(sections) > size / 2

    def _is_a_section(self, unit: int) -> bool:
        """Whether it begins with a heading that can be linked to."""
        if not (boxes := self._outline.boxes[unit]):
            return False
        box = boxes[-1]
        heading = next(box.iter_elements(("h2", "h3"), include_self=True), None)
        if not (heading and (heading.attr("id") or (box.tag == "section" and box.attr("id")))):
            return False
        return next(box.stripped_strings, "") == next(heading.stripped_strings, None)

    def _has_reason(self, unit: int) -> bool:
        boxes = self._outline.boxes[unit]
        if len(self._outline.nodes[unit]) > 1 or not boxes:
            return False  # A run of paragraphs.
        if any(name_of(box) is Name.NOTE for box in boxes):
            return False
        is_linked = self._within(self._linked, unit) > self._within(self._all, unit) / 2
        if (
            is_linked
            and boxes[0].tag not in layout.HEADINGS
            and not boxes[-1].select_one("th, pre")
        ):
            return not reasons.is_inside_a_text(boxes[0]) or any(map(reasons.has_reason, boxes))
        return any(map(reasons.has_reason, boxes)) or self._is_furniture(unit)

    def _is_furniture(self, unit: int) -> bool:
        """Whether it is apart from any text, and has no sentence: as a post's author or votes."""
        outline = self._outline
        box = self._outline.boxes[unit][0]
        if box.tag not in (*BOXES, "td", "dl", "ul") or reasons.is_inside_a_text(box):
            return False
        if box.select_one("input, textarea") and not box.select_one("h1, th, pre"):
            return True
        if box.select_one("h1, h2, th, pre, code") or not box.select_one("a, img, button, time"):
            return False
        return not any(_SENTENCE.search(outline.texts[leaf]) for leaf in outline.leaves(unit))

    def _keep_heading_and_footnotes(self, container: int) -> None:
        outline = self._outline
        first = self.kept.index(True)
        leaves = [n for n in outline.leaves() if n <= outline.lasts[container] and outline.boxes[n]]
        titles = [n for n in leaves if title_in(outline.boxes[n][-1])]
        for title in [n for n in titles if n <= first][-1:] or titles[:1]:
            self.kept[title] = True
        for unit in range(container, outline.lasts[outline.parents[container]] + 1):
            names = (f"{box.attr('class')} {box.attr('id')}" for box in outline.boxes[unit])
            if any("footnote" in each for each in names):
                for leaf in outline.leaves(unit):
                    self.kept[leaf] = True
