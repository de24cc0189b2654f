"""What the words of a box's class and id say about it."""

import re
from enum import IntEnum, auto
from functools import lru_cache

from turbohtml import Element

WORD_OF_A_NAME = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_NAMES = re.compile(
    r"""(?P<NOTE>
        (foot|end|side)?notes?|admonition|warning|caution|tip|callout|important|danger|hint|seealso
    )|(?P<CLUTTER>
        cookies?|consent|modal|popup|banner|promo|ads?|advert\w*|sponsor\w*|share\w*|sharing|social
        |related(posts|links|articles)?|recommended|popular|comments?|commentlist|respond|disqus
        |newsletter|subscribe|signup|login|byline|metas?|postmetadata|tags|feedback|editbutton
        |blogroll|avatar|cta
    )|(?P<FRAME>
        \w*(nav|navbar|navigation|menu|footer|sidebar)|nav(header|links?)|foot|masthead|toolbar
        |(bread)?crumbs?|pager|pagination|copyright|prev(ious|next)?|toc|skip
    )""",
    re.VERBOSE,
)
# These name a state or a topic of the box, and not the box.
_MODIFIER = re.compile(r"(?:(?<!\S)(?:has|is|no|with|category|tag|language|highlight)[-_]|--)\S*")
_OF_A_TOPIC = re.compile("sect|tab-?(?:pane|content)")
_LONGEST_NAMES = 300  # They are cached.


class Name(IntEnum):
    """What a box's class or id says that it is. Of several, the first counts."""

    NOTE = auto()
    CLUTTER = auto()
    FRAME = auto()


def name_of(box: Element) -> Name | None:
    classes = box.attr("class")
    own_id = box.attr("id")
    if classes and (name := name_in(classes[:_LONGEST_NAMES])):
        return name
    if not own_id or not (name := name_in(own_id[:_LONGEST_NAMES])):
        return None
    # The id of a section or a tab is made of its heading, and a dotted one is a program's name.
    is_a_topic = box.tag == "section" or "." in own_id or box.attr("role") == "tabpanel"
    return None if is_a_topic or _OF_A_TOPIC.search(classes or "") else name


@lru_cache(8192)
def name_in(names: str) -> Name | None:
    found = [kind for kind in map(_name_of_one, names.split()) if kind]
    return min(found) if found else None


@lru_cache(32768)
def _name_of_one(name: str) -> Name | None:
    found = [
        kind for kind in map(_kind_of, WORD_OF_A_NAME.findall(_MODIFIER.sub("", name))) if kind
    ]
    return min(found) if found else None


@lru_cache(32768)
def _kind_of(word: str) -> Name | None:
    found = _NAMES.fullmatch(word.lower())
    return Name[found.lastgroup or ""] if found else None
