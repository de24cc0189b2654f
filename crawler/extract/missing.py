"""Whether a page that came with status 200 only says that there is no such page."""

import re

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


def says_it_is_missing(title: str, text: str) -> bool:
    return len(text) <= _LONGEST_NOTICE and bool(_NOTICE.search(f"{title}\n{text}"))
