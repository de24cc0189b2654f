"""What a crawl has left out, and which flag or command changes that."""

from collections.abc import Iterator
from typing import Any

_RULES_SHOWN = 4
_TRIED_VIEWS = 4
# By reason: what it says, and what changes it. Any other reason is the name of an option.
_REFUSALS = {
    "scope": "out of scope (--scope)",
    "depth": "too deep (--depth)",
    "robots": "closed by robots.txt (--no-robots)",
    "nofollow": "on pages that say nofollow (--no-robots-meta)",
    "rel_nofollow": "marked nofollow (--nofollow last)",
    "action": "that would act, such as edit or delete (--allow)",
    "logout": "that would log out (--logout)",
    "deny_extensions": "to media or programs (--deny-extensions '')",
    "restrict": "outside the chosen regions (--restrict-css and its like)",
    "filter": "refused by the spider's filter_link",
    "length": "too long",
    "loop": "back to a directory above, whose files are stored once",
}


def left_out(status: dict[str, Any]) -> list[str]:
    """Sentences, with the likeliest surprise first."""
    return [*_stops(status), *_parked(status), *_refusals(status)]


def _stops(status: dict[str, Any]) -> Iterator[str]:
    pages = status["records"].get("page", 0)
    if _has_ended_at_nofollow(status):
        yield (
            f"{_links(status['refused']['nofollow'])} on the first page, whose robots tag says "
            "nofollow: --no-robots-meta follows them"
        )
    # The first few views of each pattern are fetched, and mostly say noindex.
    if 2 * ((without := status["noindex"]) - _TRIED_VIEWS * len(status["views"])) > pages:
        yield (
            f"The text of {without:,} of {pages:,} pages, which say noindex: "
            "--no-robots-meta keeps it"
        )
    if index := status["index_seed"]:
        yield f"Perhaps files of {index}, which is a directory index: --tree takes all of them"
    if names := status["misread_names"]:
        yield (
            f"The true names of files, which are in another encoding ({names:,}): "
            "--ftp-encoding, such as cp1251 or gbk, and then a recrawl read them"
        )
    if shells := status["needs_js"]:
        yield (
            f"The text of {_pages(shells)} that looked empty without scripts: "
            "--render auto runs them"
        )
    if cut := status["render_problems"]:
        yield f"Perhaps a part of {_pages(cut)}, such as {status['render_problem']}"
    if links := status["over_budget"]:
        yield f"{links:,} left by max_pages: a higher --max-pages fetches them"
    for hold in status["holds"]:
        if hold["state"] == "dropped" and hold["links"]:
            yield f"{_links(hold['links'])} dropped ({hold['name']}): `crawler retry` undoes it"
    if links := status["refused_since_queued"]:
        yield f"{_links(links)} that were queued, and that the present options refuse"


def _parked(status: dict[str, Any]) -> Iterator[str]:
    for name, words in (("views", "other views of pages"), ("traps", "a trap")):
        if parked := status[name]:
            links, example = sum(each["links"] for each in parked), parked[0]["pattern"]
            yield (
                f"{links:,} parked as {words}, such as {example}: "
                "`crawler retry` or --no-traps fetches them"
            )


def _refusals(status: dict[str, Any]) -> Iterator[str]:
    told = ("nofollow",) if _has_ended_at_nofollow(status) else ()
    refused = {reason: links for reason, links in status["refused"].items() if reason not in told}
    # A few of the links that a rule refuses may matter more than many to pictures or other sites.
    order = sorted(refused, key=lambda r: (r in ("scope", "deny_extensions"), -refused[r]))
    shown = _RULES_SHOWN + (len(order) == _RULES_SHOWN + 1)
    for reason in order[:shown]:
        words = _REFUSALS.get(reason, f"refused by --{reason.replace('_', '-')}")
        yield f"{_links(refused[reason])} {words}"
    if rest := order[shown:]:
        links = sum(refused[reason] for reason in rest)
        yield f"{_links(links)} refused by other rules (`crawler status`)"


def _has_ended_at_nofollow(status: dict[str, Any]) -> bool:
    return "nofollow" in status["refused"] and status["records"].get("page") == 1


def _links(count: int) -> str:
    return f"{count:,} link{'s' * (count != 1)}"


def _pages(count: int) -> str:
    return f"{count:,} page{'s' * (count != 1)}"
