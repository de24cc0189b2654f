"""Links that may only show another view of a page: its history, a sorted copy, a form to edit it.

The shape of a link makes it a suspect, and names its pattern. What the site says on the first few
pages of a pattern then decides. lua/judge_view.lua keeps that score.
"""

import re
from enum import StrEnum
from typing import NamedTuple
from urllib.parse import unquote_plus
from zlib import crc32

from crawler import urls
from crawler.entries import View
from crawler.items import Link
from crawler.policy.traps import query_pairs, query_shape

_VIEW_WORD = re.compile(
    r"_?(?:sort(?:_?by)?|order(?:_?by)?|print(?:able)?|share|replytocom|edit|history|revisions?"
    r"|diff|raw|source|amp)",
    re.I,
)
# The next part of a list is never a view of the first.
_PAGING_KEY = re.compile(
    r"p|pg|paged?|page_?(?:no|num\w*|index)|pagen_\d+|offset|ofs|start|skip", re.I
)
_SCRIPT = re.compile(r"\.(?:php\d?|aspx?|jsp|cgi|pl|do|action)$", re.I)
_REVISION = re.compile(r"[0-9a-f]{32,}")
_PROPER_NAME = re.compile(r"(?!(?:index|default)\b)[^.]*[a-z%]", re.I)


class Suspect(NamedTuple):
    """A link that may be a view."""

    pattern: str
    is_marked: bool  # There is more against it than its query: nofollow, an action, or a twin.


class Verdict(StrEnum):
    """What a fetched suspect says about its pattern."""

    SURE_VIEW = "sure_view"  # Its link and its page both say so. This counts twice.
    VIEW = "view"
    VIEW_OR_REAL = "view_or_real"  # By whether its text is new to the host.
    VIEW_IF_BARREN = "view_if_barren"  # A few new words may be only the labels of a new view.
    REAL_IF_FRUITFUL = "real_if_fruitful"
    LEADS_ON = "leads_on"  # It may be a view, but the crawl needs its links.
    REAL = "real"


class Suspects:
    """Looks at the links of one page, in their order."""

    def __init__(self, page_url: str, view: View | None = None) -> None:
        """Prepares to judge the links of a page.

        `view` is the page's own, if it is a suspect itself.
        """
        _, self._netloc, rest = urls.split(page_url)
        self._path, _, query = rest.partition("?")
        self._pairs = query_pairs(query)
        self._view = view
        self._steps = _steps(self._path)
        # Of each name, the first path that ends in it.
        self._first = {self._steps[-1]: self._steps}
        # The patterns of twins that this page has shown to be real: it lists what lies in them.
        self.real_patterns: set[str] = set()

    def of(self, link: Link) -> Suspect | None:
        path, _, query = urls.split(link.url)[2].partition("?")
        steps = _steps(path)
        pairs = query_pairs(query)
        if any(_PAGING_KEY.fullmatch(key) for key, _ in pairs):
            return None
        shape = query_shape(pairs)
        if self._view and self._is_like_the_page(path, shape, self._view["pattern"]):
            return Suspect(self._view["pattern"], self._view["is_marked"])
        if path != self._path:
            if folder := self._twin_folder(steps, has_query=bool(pairs)):
                return Suspect(f"{self._netloc}{folder}/**{shape}", True)
            if steps[:-1] == self._steps and steps[1:] and _VIEW_WORD.fullmatch(steps[-1]):
                return Suspect(f"{self._netloc}/**/{steps[-1]}{shape}", link.nofollow)
        return self._by_query(link, path, pairs, shape) if pairs else None

    def _is_like_the_page(self, path: str, shape: str, pattern: str) -> bool:
        folder, is_wide, _ = pattern.removeprefix(self._netloc).partition("/**")
        is_in_folder = bool(folder and is_wide) and path.startswith(folder + "/")
        return shape == query_shape(self._pairs) and (path == self._path or is_in_folder)

    def _by_query(
        self, link: Link, path: str, pairs: list[tuple[str, str]], shape: str
    ) -> Suspect | None:
        is_here = path == self._path
        if is_here and shape == query_shape(self._pairs):
            return None  # The next page of the same kind.
        if any(_REVISION.fullmatch(value) for _, value in set(pairs) & set(self._pairs)):
            return Suspect(f"{self._netloc}{self._branch(path)}{shape}", not is_here)
        has_action = "=" in shape or any(_VIEW_WORD.fullmatch(key) for key, _ in pairs)
        is_telling = link.nofollow or has_action or len(pairs) > 1
        extends_page = is_here and set(self._pairs) <= set(pairs)
        if not (is_telling or extends_page):
            return None
        if is_here and is_telling and not _SCRIPT.search(path):
            path = "/**"
        # `action=show&id=7` on a list is an item of it, and `action=history` a view of it.
        names_another = is_here and len(pairs) > len(self._pairs) + 1
        is_about_page = (extends_page and not names_another) or self._is_named_in(pairs)
        is_marked = link.nofollow or (has_action and is_about_page)
        return Suspect(f"{self._netloc}{path}{shape}", is_marked)

    def _is_named_in(self, pairs: list[tuple[str, str]]) -> bool:
        name = unquote_plus(self._steps[-1])
        return any(unquote_plus(value).rpartition(":")[2] == name for _, value in pairs if name)

    def _twin_folder(self, steps: list[str], has_query: bool) -> str | None:
        """Returns `/repo/log` for `/repo/log/a/b`, if the page is `/repo/tree/a/b` or has led
        there.
        """
        twin = self._first.setdefault(steps[-1], steps)
        if twin is steps or not _PROPER_NAME.match(steps[-1]) or steps[:-1] == twin:
            return None
        at = _first_difference(steps, twin)
        is_parallel = at < len(steps) - 1 and steps[at + 1 :] in (twin[at + 1 :], twin[at:])
        if not is_parallel or steps[at].isdigit():
            return None
        if twin[:-1] == self._steps and not (has_query or self._view):
            self.real_patterns.add(f"{self._netloc}/{'/'.join(twin[: at + 1])}/**")
        return "/" + "/".join(steps[: at + 1])

    def _branch(self, path: str) -> str:
        """Returns `path` as far as the directory in which it leaves the page's own."""
        folders = path.split("/")[1:-1]
        kept = folders[: _first_difference(folders, self._steps) + 1]
        return f"/{'/'.join(kept)}/**" if kept else path


def _steps(path: str) -> list[str]:
    return path.strip("/").split("/")


def _first_difference(one: list[str], other: list[str]) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((at for at, (a, b) in pairs if a != b), min(len(one), len(other)))


def text_fingerprint(text: str) -> int:
    """Returns a number that is the same for the same lines in any order, and 0 for no text."""
    lines = text.encode(errors="replace").split(b"\n")[1:]  # The first is the title.
    return sum(map(crc32, lines)) & 0xFFFFFFFF


def verdict(
    view: View, text: str, is_noindex: bool, is_canonical: bool, has_prose: bool
) -> Verdict:
    is_said = is_noindex or not is_canonical
    if is_noindex and view["trusts_noindex"]:
        return Verdict.SURE_VIEW if view["is_marked"] else Verdict.VIEW
    if view["source_text"] and view["source_text"] == text_fingerprint(text):
        return Verdict.VIEW
    # Some sites name their home page as the canonical one everywhere, or say noindex everywhere.
    if not (is_said or view["is_marked"]):
        return Verdict.REAL_IF_FRUITFUL
    return Verdict.VIEW_OR_REAL if has_prose else Verdict.VIEW_IF_BARREN
