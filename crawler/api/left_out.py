"""Says what a crawl has left out, and which flag or command changes that."""

from collections.abc import Iterator
from typing import Any

from crawler.api.status import Status
from crawler.omissions import Omission

_RULES_SHOWN = 4
_TRIED_VIEWS = 4
# A few of the links that a rule refuses may matter more than many to pictures or other sites.
_SELDOM_A_SURPRISE = Omission.SCOPE, Omission.DENY_EXTENSIONS


def with_sentences(status: Status) -> dict[str, Any]:
    """Returns the status as users get it. `left_out` has the likeliest surprise first."""
    return {**status, "left_out": [*_stops(status), *_parked(status), *_refusals(status)]}


def _stops(status: Status) -> Iterator[str]:
    pages = status["records"].get("page", 0)
    if _has_ended_at_nofollow(status):
        yield (
            f"{_links(status['refused'][Omission.NOFOLLOW])} on the first page, whose robots tag "
            f"says nofollow: {Omission.NOFOLLOW.remedy} follows them"
        )
    # The first few views of each pattern are fetched, and mostly say noindex.
    if 2 * ((without := status["noindex"]) - _TRIED_VIEWS * len(status["views"])) > pages:
        yield (
            f"The text of {without:,} of {pages:,} pages, which say noindex: "
            "--no-robots-meta keeps it"
        )
    for url, owner in status["seeds_inside_others"].items():
        yield f"The record of {url} belongs to the seed {owner}, and is read by that seed's options"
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


def _parked(status: Status) -> Iterator[str]:
    if links := status["over_budget"]:
        yield f"{links:,} {Omission.MAX_PAGES.description}: {Omission.MAX_PAGES.remedy}"
    for hold in status["holds"]:
        if hold["state"] == Omission.DROP and hold["links"]:
            dropped = f"{_links(hold['links'])} {Omission.DROP.description}"
            yield f"{dropped} ({hold['name']}): {Omission.DROP.remedy}"
    if links := status["refused_since_queued"]:
        yield f"{_links(links)} {Omission.NEW_OPTIONS.description}"
    for reason, patterns in ((Omission.VIEW, status["views"]), (Omission.TRAP, status["traps"])):
        if patterns:
            links = status["parked"][reason]
            example = patterns[0]["pattern"]
            yield f"{links:,} {reason.description}, such as {example}: {reason.remedy}"


def _refusals(status: Status) -> Iterator[str]:
    refused = {Omission(code): links for code, links in status["refused"].items()}
    if _has_ended_at_nofollow(status):
        del refused[Omission.NOFOLLOW]
    order = sorted(refused, key=lambda reason: (reason in _SELDOM_A_SURPRISE, -refused[reason]))
    shown = len(order) if len(order) == _RULES_SHOWN + 1 else _RULES_SHOWN
    for reason in order[:shown]:
        remedy = f" ({reason.remedy})" if reason.remedy else ""
        yield f"{_links(refused[reason])} {reason.description}{remedy}"
    if rest := order[shown:]:
        links = sum(refused[reason] for reason in rest)
        yield f"{_links(links)} refused by other rules (`crawler status`)"


def _has_ended_at_nofollow(status: Status) -> bool:
    return Omission.NOFOLLOW in status["refused"] and status["records"].get("page") == 1


def _links(count: int) -> str:
    return "1 link" if count == 1 else f"{count:,} links"


def _pages(count: int) -> str:
    return "1 page" if count == 1 else f"{count:,} pages"
