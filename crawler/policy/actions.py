"""Links that act. With a login, fetching one may lock, delete, vote or buy."""

import re
from urllib.parse import unquote_plus

from crawler import urls
from crawler.policy.traps import is_action_key, query_pairs

_VERBS = """
    edit delete del remove rm destroy erase purge trash restore revert rollback undo undelete rename
    move lock unlock protect unprotect block unblock ban approve reject publish unpublish cancel
    subscribe unsubscribe watch unwatch follow unfollow vote upvote downvote like unlike rate
    favorite unfavorite toggle enable disable activate deactivate markread markallread markpatrolled
    close reopen clear empty archive unarchive pin unpin mark
    add addtocart add2cart addtobasket add2basket addcart addtowishlist buy checkout save update
    udalit redaktirovat shanchu bianji
    удалить редактировать изменить править подписаться отписаться голосовать купить
    删除 刪除 编辑 編輯 修改 订阅 取消订阅 投票 点赞 加入购物车
"""
_VERB = frozenset(_VERBS.split())
# In a path or as a key, these are as often nouns, or the names of pages that only show. They count
# as the value of an action's key, or at the end of a path that names an object.
_AMBIGUOUS = frozenset(
    {"watch", "block", "rate", "like", "update", "save", "buy", "move", "lock", "rm", "ban", "add"}
    | {"close", "clear", "empty", "archive", "pin", "mark", "trash", "toggle", "publish"}
)
_OBJECT = re.compile(
    r"(?:post|user|item|comment|file|page|topic|thread|message|record|task|cart)s?"
)
_CART = re.compile(r"/(?:cart|basket|wishlist)/(add|remove|clear|empty|update)\b", re.I)
_MANUAL = re.compile(r"/(?:docs?|help|manual|guide|reference)/", re.I)
_ID = re.compile(r"(?!(?:19|20)\d\d$)\d+")
_WORD = re.compile(r"[A-Z]?[a-z\d]+|[A-Z]+(?![a-z])|[^\W\d_]+")
_TOKEN_KEY = re.compile(
    r".*(?:csrf|xsrf).*|_*(?:(?:auth\w*|form|security|request\w*)[-_]?)?token|.*nonce"
    r"|sectok|sesskey|form_?(?:key|hash)|sessid",
    re.I,
)
_LABEL = re.compile(
    r"(?:(?:edit|delete|remove|rename|revert|undo|approve|reject|(?:un)?(?:subscribe|watch|follow)"
    r"|(?:up|down)?vote|(?:un)?like)(?: (?:up|down|now|it|all|source|page|post|item|comment|reply"
    r"|(?:(?:to|from|for) )?this(?: \w+)?))?"
    r"|(?:add to|remove from)(?: my)? (?:cart|basket|bag|wish ?list|favou?rites)|buy now"
    r"|mark(?: all)?(?: as)? read"
    r"|(?:удалить|(?:от)?редактировать|изменить|править|переименовать|(?:под|от)писаться"
    r"|(?:про)?голосовать|отменить|очистить)(?: \w+){0,2}|купить|правка|нравится"
    r"|(?:добавить )?в (?:корзину|избранное)"
    r"|(?:取消)?(?:[删刪]除|编辑|編輯|修改|移除|订阅|訂閱|关注|關注|收藏|投票|点赞|點讚)(?:本页|此页|页面|帖子|文章|评论|源代码)?"
    r"|[加放]入(?:购物车|購物車)|立即(?:购买|購買)|清空\w{0,4})"
)
_DOCUMENT = re.compile(r"\.(?:html?|pdf|txt|docx?|xlsx?|md|zip)$", re.I)


def acting_part(url: str, by_token: bool = True) -> str | None:
    """Returns the word or key by which `url` acts, if it does."""
    path, _, query = urls.split(url)[2].partition("?")
    pairs = query_pairs(query)
    has_hash = any(key == "hash" for key, _ in pairs)  # phpBB's token.
    for key, value in pairs:
        if is_action_key(key) and (verb := _verb_in(unquote_plus(value))):
            return verb
        if key in ("route", "r", "q") and "/" in (route := unquote_plus(value)):
            path += f"/{route}"
        if _is_verb(key) or (has_hash and key in _VERB):
            return key
        if by_token and value and _TOKEN_KEY.fullmatch(key):
            return key
    return _verb_in_path(path, bool(pairs))


def _verb_in_path(path: str, has_query: bool) -> str | None:
    if found := _CART.search(path):
        return found[1]
    steps = [unquote_plus(step) for step in path.strip("/").split("/")]
    has_object = has_query or any(map(_ID.fullmatch, steps))
    # A manual may have a page delete.html, but /delete.html?id=7 is a program's.
    if not has_query and (_DOCUMENT.search(steps[-1]) or (_MANUAL.search(path) and not has_object)):
        return None
    names = [step.partition(".")[0] for step in steps[-3:]]
    for name in names:
        if _is_verb(name):
            return name
        words = [word.lower() for word in _WORD.findall(name)]  # As in `deletePost`.
        if len(words) == 2 and any(map(_OBJECT.fullmatch, words)):
            return next((word for word in words if _is_verb(word) or word == "add"), None)
    if len(names) > 1 and _ID.fullmatch(names[-2]) and names[-1].lower() in _VERB:
        return names[-1]
    is_before_object = names[-2:-1] if _ID.fullmatch(names[-1]) else names[-1:] * has_query
    return next((name for name in is_before_object if name.lower() in ("add", "buy")), None)


def is_one_time_action(url: str) -> bool:
    """Whether the URL acts and has a one-time token, such as `?do=login&sectok=...`."""
    pairs = query_pairs(url.partition("?")[2])
    has_token = any(value and _TOKEN_KEY.fullmatch(key) for key, value in pairs)
    return has_token and any(is_action_key(key) for key, _ in pairs)


def is_acting_label(text: str) -> bool:
    """Whether all that a link says is a command."""
    return len(text) < 40 and bool(_LABEL.fullmatch(" ".join(re.findall(r"\w+", text.lower()))))


def _is_verb(name: str) -> bool:
    joined = re.sub(r"[-_ ]", "", name.lower())
    return joined in _VERB and joined not in _AMBIGUOUS


def _verb_in(value: str) -> str | None:
    words = [re.sub(r"[-_ ]", "", value), *_WORD.findall(value)]
    if value.lower() in ("archive", "empty"):  # More often a list of old posts.
        return None
    if found := next((word for word in words if word.lower() in _VERB), None):
        return value if found is words[0] else found
    return (
        value
        if re.match(r"(?i)(?:edit|delete|remove|(?:un)?subscribe)(?!ion|or|d\b)", value)
        else None
    )
