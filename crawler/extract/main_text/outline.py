"""A page as nested boxes, the innermost of which hold its text."""

from collections.abc import Iterator, Sequence

from turbohtml import Element, Node, Text

from crawler.extract.page import layout

_BLOCKS = frozenset((*layout.BLOCKS, *layout.AS_DIV, "td", "th", "pre", "body", "button", "dialog"))


class Outline:
    """Its lists have an item for each box, in the page's order. Boxes without text are left out.

    A box with `texts` is a paragraph: a block with no other in it, or what stands between two.
    """

    def __init__(self, root: Element) -> None:
        self.elements: list[Element | None] = []  # None for what stands between blocks.
        self.parents: list[int] = []
        self.lasts: list[int] = []  # The last box within it, or itself.
        self.texts: list[str] = []
        self.linked: list[int] = []  # How many characters of its text are links.
        self._runs: dict[int, list[Node]] = {}
        self._outer = _with_blocks_in_them(root)
        self._add_all(root)

    def __len__(self) -> int:
        return len(self.texts)

    def paragraphs(self, box: int = 0) -> Iterator[int]:
        return (n for n in range(box, self.lasts[box] + 1) if self.texts[n])

    def around(self, box: int) -> Iterator[int]:
        """The box itself, and then those that it is in."""
        while box:
            yield box
            box = self.parents[box]

    def tag(self, box: int) -> str:
        element = self.elements[box]
        return element.tag if element else ""

    def keep_only(self, kept: Sequence[bool]) -> None:
        """Take the other paragraphs out of the tree, and the boxes that have no kept one."""
        is_needed = list(kept)
        for box in reversed(range(len(self))):
            is_needed[self.parents[box]] |= is_needed[box]
        for box in range(1, len(self)):
            if is_needed[box] or not (is_needed[parent := self.parents[box]] or not parent):
                continue
            if element := self.elements[box]:
                element.clear()  # It stays, so that what is before and after it stays apart.
                element.tag = "div" if element.tag not in ("td", "th") else element.tag
            for node in self._runs.get(box, ()):
                node.extract()

    def _add_all(self, root: Element) -> None:
        # Pages nest deeper than Python may recurse.
        open_boxes = [(self._add(root, 0), iter(root), False)]
        while open_boxes:
            box, children, is_in_link = open_boxes[-1]
            run: list[Node] = []
            for child in children:
                if not isinstance(child, Element):
                    run += [child] * isinstance(child, Text)
                elif child in self._outer:
                    self._add_run(run, box, is_in_link)
                    is_link = is_in_link or child.tag == "a"
                    open_boxes.append((self._add(child, box), iter(child), is_link))
                    break
                elif child.tag in _BLOCKS:
                    self._add_run(run, box, is_in_link)
                    self._add_paragraph(child, [child], box, is_in_link)
                    run = []
                else:
                    run.append(child)
            else:
                self._add_run(run, box, is_in_link)
                self._close(open_boxes.pop()[0])

    def _add(self, element: Element | None, parent: int, text: str = "", linked: int = 0) -> int:
        self.elements.append(element)
        self.parents.append(parent)
        self.lasts.append(box := len(self.texts))
        self.texts.append(text)
        self.linked.append(linked)
        return box

    def _add_run(self, run: list[Node], parent: int, is_in_link: bool) -> None:
        if run and (box := self._add_paragraph(None, run, parent, is_in_link)):
            self._runs[box] = run

    def _add_paragraph(
        self, element: Element | None, nodes: list[Node], parent: int, is_in_link: bool
    ) -> int | None:
        if not (words := "".join([node.text for node in nodes]).split()):
            return None
        text = " ".join(words)
        if is_in_link:
            return self._add(element, parent, text, len(text))
        links = [a for n in nodes if isinstance(n, Element) for a in n.iter_elements("a", True)]
        linked = " ".join([a.text for a in links if a.attr("href") is not None]).split()
        return self._add(element, parent, text, min(len(" ".join(linked)), len(text)))

    def _close(self, box: int) -> None:
        self.lasts[box] = len(self) - 1
        if box and self.lasts[box] == box:
            for column in (self.elements, self.parents, self.lasts, self.texts, self.linked):
                column.pop()


def _with_blocks_in_them(root: Element) -> set[Node | None]:
    found: set[Node | None] = {root}
    for block in root.iter_elements(_BLOCKS):
        outer = block.parent
        while outer not in found and outer is not None:
            found.add(outer)
            outer = outer.parent
    return found
