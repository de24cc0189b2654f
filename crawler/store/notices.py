"""Pages that a site shows in place of its own, with status 200 or by a redirect: a notice of
maintenance, a challenge or a parked domain.

doubts.py decides what becomes of them.
"""

import json
import re
from hashlib import blake2b
from urllib.parse import unquote

from crawler.entries import Requisite
from crawler.items import DIRECTORY, UNSTORED
from crawler.store.database import Row
from crawler.utils import terms
from crawler.utils.notices import without_varying_parts

_LONGEST = 10_000
_WORDS_QUOTED = 12
_SHARE_OF_AN_EDIT = 0.5
_LONGEST_ALONE = 1000
# For a page that had little text itself, so that only its words can give a notice away.
_AWAY = re.compile(
    r"maintenance|temporarily|unavailable|back (?:soon|shortly)|try again|under construction"
    r"|технически|временно|недоступ|обслуживани|维护|維護|暂时|稍后|升级中",
    re.I,
)
_TYPES_OF_A_NOTICE = "text/plain", "application/json"


def looks_like_placeholder(old: Row, new: Row) -> bool:
    """Whether the new row may be a notice in place of the old one's text."""
    if new["kind"] == "redirect":
        return bool(new["seed_id"]) and old["kind"] in ("page", "file")
    if is_a_page_for_a_requisite(new):
        return _had_another_type(old, new)
    is_text = new["content_type"] in _TYPES_OF_A_NOTICE
    is_a_notice = new["kind"] == "page" or (
        new["kind"] == "file"
        and (new["content_type"] == "text/html" or (is_text and _had_another_type(old, new)))
    )
    if not (is_a_notice and new["seed_id"]) or len(new["content"] or "") > _LONGEST:
        return False
    if old["kind"] in (DIRECTORY, UNSTORED) or old["digest"] == new["digest"]:
        return False
    if old["sha256"] == new["sha256"] or _words(old) == _words(new):
        return False
    # By the text alone, since a site's notice may have the title that all its pages have.
    before, after = (set(terms.WORD.findall(row.get("content") or "")) for row in (old, new))
    return len(before & after) <= _SHARE_OF_AN_EDIT * len(before)


def is_a_page_for_a_requisite(row: Row) -> bool:
    """Whether a picture or a style has come as HTML. That has no text, and is never right."""
    is_requisite = row["kind"] == "file" and row["purpose"] == Requisite.name
    return is_requisite and row["content_type"] == "text/html" and bool(row["seed_id"])


def _had_another_type(old: Row, new: Row) -> bool:
    return bool(old.get("content_type", new["content_type"]) != new["content_type"])


def is_a_lone_notice(old: Row, new: Row) -> bool:
    """Whether it is a notice even if no other page shows it: little of the page is left."""
    text = new["content"] or ""
    if new["kind"] not in ("page", "file") or len(text) > _LONGEST_ALONE or "content" not in old:
        return False
    links_before, links_now = (len(json.loads(row["links"] or "[]")) for row in (old, new))
    has_shrunk = 3 * len(text) < len(old["content"] or "") or 3 * links_now < links_before - 2
    return has_shrunk or bool(_AWAY.search(f"{new['title']} {text}"))


def _words(row: Row) -> str:
    """Returns what is the same wherever a notice is shown. It may keep each page's own title."""
    if row.get("location"):
        target, _, query = str(row["location"]).partition("?")
        return target if "/" in unquote(query) else str(row["location"])  # It says where from.
    title = (row.get("title") if row["kind"] == "page" else "") or ""  # A file's is its name.
    text = (row.get("content") or "")[:_LONGEST]
    text = " ".join(line for line in text.split("\n") if line not in title) or text or title
    return without_varying_parts(text)


def fingerprint(row: Row) -> str:
    return _fingerprint(_words(row))


def old_fingerprint(row: Row) -> str:
    """Tells pages apart that were no copies of each other."""
    return _fingerprint(
        f"{row['title']} {row['content']}" if "content" in row else row["digest"].hex()
    )


def _fingerprint(text: str) -> str:
    return blake2b(text.encode(), digest_size=8).hexdigest()


def quote(row: Row) -> str:
    if row["kind"] == "redirect":
        return f"they redirect to {_words(row)}"
    if is_a_page_for_a_requisite(row):
        return "a page has come in its place"
    return f'"{" ".join(_words(row).split()[:_WORDS_QUOTED])[:100]}"'
