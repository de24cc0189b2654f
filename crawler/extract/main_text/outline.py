"""A page as a tree of units: about a hundred, where it has five times as many boxes."""

from collections.abc import Iterator, Sequence

from turbohtml import Element, Node, Text

from crawler.extract.main_text.names import Name, name_of
from crawler.extract.page import layout

# Paragraphs, headings, lists, tables and code flow together, unless they hold one of these.
BOXES = (
    *("div", "section", "article", "main", "aside", "nav", "header", "footer", "form"),
    *("center", "fieldset", "dialog"),
)
_ANY_BOX = ",".join(BOXES)
_LISTS = ("ul", "ol", "dl")
_OF_A_TABLE = {"tbody", "thead", "tfoot", "tr", "td", "th"}
_ALONE = {*BOXES, *_OF_A_TABLE, "li", "h1"}
_NEVER_DIVIDED = {"nav", "pre", *layout.HEADINGS}
_FRAMES = ("header", "footer", "aside")
_CONTENT = "h1, main, article"
_LINKS_IN_A_MENU = 0.8
_SMALL = 60  # Characters.


class Outline:
    """Its lists have an item for each unit, in the page's order. Units without text are left out.

    A leaf has `texts`. It is a run of paragraphs, headings, lists and code; or a menu; or a small
    box. Any other unit is a box with several units in it, together with the wrappers around it.
    """

    def __init__(self, root: Element) -> None:
        self.nodes: list[list[Node]] = []  # The siblings that it is made of.
        self.boxes: list[list[Element]] = []  # Its wrappers, the outermost first, and itself.
        self.parents: list[int] = []
        self.texts: list[str] = []
        self.linked: list[int] = []  # How many characters of its text are links.
        # Pages nest deeper than Python may recurse.
        waiting: list[tuple[list[Node], int, bool]] = [([root], 0, False)]
        while waiting:
            waiting += reversed(self._add(*waiting.pop()))
        self.lasts = list(range(len(self)))  # The last unit within it, or itself.
        for unit in reversed(range(1, len(self))):
            parent = self.parents[unit]
            self.lasts[parent] = max(self.lasts[parent], self.lasts[unit])

    def __len__(self) -> int:
        return len(self.texts)

    def leaves(self, unit: int = 0) -> list[int]:
        return [n for n in range(unit, self.lasts[unit] + 1) if self.texts[n]]

    def children(self, unit: int) -> Iterator[int]:
        child = unit + 1
        while child <= self.lasts[unit]:
            yield child
            child = self.lasts[child] + 1

    def around(self, unit: int) -> Iterator[int]:
        """Yields the unit itself, and then those that it is in."""
        while unit:
            yield unit
            unit = self.parents[unit]
        yield 0

    def keep_only(self, kept: Sequence[bool]) -> None:
        """Takes the other leaves out of the tree, and the boxes that have no kept one."""
        is_needed = list(kept)
        for unit in reversed(range(len(self))):
            is_needed[self.parents[unit]] |= is_needed[unit]
        for unit in range(1, len(self)):
            if not is_needed[unit] and is_needed[self.parents[unit]]:
                cut(*self.nodes[unit])

    def _add(
        self, nodes: list[Node], parent: int, is_in_link: bool
    ) -> list[tuple[list[Node], int, bool]]:
        """Adds a unit, and returns its parts."""
        boxes = list[Element]()
        parts = [nodes]
        inner = nodes
        while len(parts) == 1 and isinstance(box := (inner := parts[0])[0], Element):
            boxes.append(box)
            is_in_link = is_in_link or (box.tag == "a" and len(inner) == 1)
            parts = _parts_of(box) if len(inner) == 1 and _is_divided(box) else []
        text = ""
        linked = 0
        if len(parts) < 2:
            parts = []
            text = " ".join(" ".join([node.text for node in inner]).split())
            linked = len(text) if is_in_link else min(linked_size(*inner), len(text))
        self.nodes.append(nodes)
        self.boxes.append(boxes)
        self.parents.append(parent)
        self.texts.append(text)
        self.linked.append(linked)
        return [(part, len(self) - 1, is_in_link) for part in parts]


def cut(first: Node, *others: Node) -> None:
    """Takes siblings out of the tree. What stood before and after them stays apart."""
    if first.parent is not None:
        is_cell = getattr(first, "tag", "") in ("td", "th")
        first.replace_with(Element("td" if is_cell else "div", children=[Text(" ")]))
    for node in others:
        node.extract()


def linked_size(*nodes: Node) -> int:
    """Returns how many characters the links among `nodes` have."""
    links = [a for n in nodes if isinstance(n, Element) for a in n.iter_elements("a", True)]
    return len(" ".join(" ".join([a.text for a in links if a.attr("href") is not None]).split()))


def has_text(element: Element, characters: int = 1) -> bool:
    for words in element.stripped_strings:
        if (characters := characters - len(words.strip())) <= 0:
            return True
    return False


def _is_divided(box: Element) -> bool:
    if (tag := box.tag) == "body":
        return True
    if tag in _NEVER_DIVIDED or not has_text(box, _SMALL):
        return False
    return (tag in _ALONE or _holds_boxes(box)) and not _is_a_menu(box)


def _holds_boxes(block: Element) -> bool:
    if block.tag == "table":  # Unless it lays the page out, it is one piece of text.
        return bool(block.select_one("table, td div div, form, h1, h2"))
    return block.tag not in _NEVER_DIVIDED and block.select_one(_ANY_BOX) is not None


def _is_a_menu(box: Element) -> bool:
    """Whether it is a list or a frame that is nearly all links."""
    if box.tag in _LISTS:
        if box.select_one("h2, h3, h4, article"):  # As tiles of products have.
            return False
    elif (box.tag not in _FRAMES and name_of(box) is not Name.FRAME) or box.select_one(_CONTENT):
        return False
    return linked_size(box) > _LINKS_IN_A_MENU * len(" ".join(box.text.split()))


def _parts_of(box: Element) -> list[list[Node]]:
    parts: list[list[Node]] = []
    run: list[Node] = []
    for child in box:
        if not isinstance(child, Element):
            if not (isinstance(child, Text) and child.data.strip()):
                continue
        elif (
            (tag := child.tag) in _ALONE
            or _holds_boxes(child)
            or (tag in _LISTS and _is_a_menu(child))
        ):
            if has_text(child):
                parts.append([child])
                run = []
            continue
        if run:
            run.append(child)
        elif isinstance(child, Text) or has_text(child):
            parts.append(run := list[Node]((child,)))
    return parts
