"""Signs that a page lacks its content: it is a shell for scripts, or a "not found" notice."""

import re
from enum import IntEnum

from crawler.extract.page.html import Page

_NEXT_TO_NOTHING = 20
_LITTLE = 300
_SOME = 1500
_SCRIPT = re.compile(r"<script(?![^<>]*json)", re.I)
_NOTHING = r"\s*+(?:<!--[^<>]*+>\s*+)?(?:(?:loading|загрузка|加载中|please wait)[^<]{0,30})?"
# Where the common frameworks put an application.
_MOUNTS = [
    re.compile(rf"{start}(?:(?<=>)|[^<>]*+>)(?i:{_NOTHING})</")
    # Each starts with plain text, which is found many times faster than a choice.
    for start in (
        r""" id=["']?(?:app|root|__next|__nuxt|___gatsby|q-app)["'\s>]""",
        r"<app-root\b",
        r"-(?:view|outlet)(?=[\s>=])",
    )
]
_LINKS_OF_A_FULL_PAGE = 40
_SIGN = re.compile(
    rf"<(?:(?:div|section|ul|ol|table|span)\s[^<>]*?\bid=|main\b|tbody\b|\w+-\w)[^<>]*+>{_NOTHING}</"
    r"""|\{\{[^{}<>]{1,80}\}\}|<template\b|<script[^<>]*(?:template|handlebars)"""
    r"|<noscript[^<>]*+>[^\0]{0,300}?javascript|\blocation(?:\.href)?\s*=[^=]|location\.(?:replace|assign)\("
    r"|>\s*+(?:loading|загрузка|加载中)",
    re.I,
)


class Emptiness(IntEnum):
    """How much a page looks like a shell."""

    NONE = 0
    FAINT = 1  # It has some text, and a place that scripts may fill.
    LIKELY = 2
    PLAIN = 3


def is_plainly_whole(page: Page, is_suspicious: bool) -> bool:
    """Whether the page clearly has its text without scripts.

    Much quicker than taking its main text. The margins are for menus and white space.
    """
    if page.has_more_text_than(4 * _SOME):
        return True
    has_some = not is_suspicious and page.has_more_text_than(3 * _LITTLE)
    return (has_some and not _has_empty_mount(page)) or not _SCRIPT.search(page.source)


def emptiness(page: Page, text: str, is_suspicious: bool = False) -> Emptiness:
    """Returns the sign that a page needs its scripts, if it has one.

    `text` is its main text. Only a caller that `is_suspicious` is told of faint signs.
    """
    if len(text) > _SOME or not _SCRIPT.search(page.source):
        return Emptiness.NONE
    if _has_empty_mount(page):
        return Emptiness.PLAIN
    if not is_suspicious and (len(text) > _LITTLE or (text and _has_many_links(page))):
        return Emptiness.NONE
    # The main text of a page of links is short too.
    shown = len(page.all_text()) if len(text) <= _LITTLE else _SOME
    if shown < _NEXT_TO_NOTHING and not page.links():
        return Emptiness.PLAIN
    if not shown and "<frameset" not in page.source.lower():
        return Emptiness.LIKELY
    if (shown > _LITTLE and not is_suspicious) or not _SIGN.search(page.source):
        return Emptiness.NONE
    return Emptiness.LIKELY if shown <= _LITTLE else Emptiness.FAINT


def _has_empty_mount(page: Page) -> bool:
    return any(mount.search(page.source) for mount in _MOUNTS)


def _has_many_links(page: Page) -> bool:
    return page.source.count("<a ") > _LINKS_OF_A_FULL_PAGE


_LONGEST_NOTICE = 1000
_NOTICE = re.compile(
    r"^\W*(?:error\W*)?(?:404|not found)\W*(?:not found|error)?\W*(?:$|[-|–—\[])"
    r"|(?:page|topic|article|post|item|product|document|file|entry|thread)\b[^.\n]{0,40}?"
    r"(?:not (?:be )?found|(?:not|n['’]t|no longer) exists?|no longer available"
    r"|(?:has been|was) (?:deleted|removed))"
    r"|no such (?:page|topic|article)|there is currently no text in this page"
    r"|(?:страниц|стать|тем|запис|документ|товар)\w*[^.\n]{0,40}?"
    r"(?:не найден|не существует|удал[её]н|ещё нет)|нет такой страницы"
    r"|(?:页面|网页|文章|主题|内容|帖子|商品|頁面)[^。\n]{0,12}?(?:不存在|未找到|找不到|已被?[删刪]除|尚未创建)"
    r"|找不到[^。\n]{0,8}(?:页面|网页|頁面)",
    re.I | re.M,
)
_FOR_NOW = re.compile(
    r"(?:for|under) maintenance|while we|back (?:soon|shortly|at)\b"
    r"|(?:техническ|профилактическ)\w+ работ|(?:维护|維護)中|正在(?:维护|維護)",
    re.I,
)


def says_it_is_missing(title: str, text: str) -> bool:
    is_a_notice = len(text) <= _LONGEST_NOTICE and _NOTICE.search(f"{title}\n{text}")
    return bool(is_a_notice and not _FOR_NOW.search(text))
