"""Tells the frontier what a fetch has added, by which it parks traps and views."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from crawler import urls
from crawler.entries import Entry, View
from crawler.frontier.commands import Command
from crawler.frontier.parking import Parking
from crawler.items import Link
from crawler.omissions import Omission
from crawler.policy import traps, views
from crawler.policy.views import Suspect, Verdict

_LINKS_CHECKED = 100


class PageSummary(NamedTuple):
    """What a page says, in words and in its tags."""

    text: str  # Its title, a line break, and its main text.
    is_noindex: bool = False
    canonical: str | None = None
    obeys_tags: bool = True  # Whether its seed does.


class NewLink(NamedTuple):
    """A link that a page adds to the crawl, as far as this worker knows."""

    link: Link
    entry: Entry
    suspect: Suspect | None


class Judge:
    """Builds the commands that score patterns. It sends none itself."""

    def __init__(self, parking: Parking) -> None:
        self._parking = parking
        self._novelty = traps.Novelty()

    def page(self, page: Entry, summary: PageSummary, new: list[NewLink]) -> list[Command]:
        """Scores the page's patterns, and gives its new links the labels that may park them."""
        host = urls.host(page.url)
        own = traps.labelled(page.url)
        near = [each for each in new if urls.host(each.entry.url) == host]
        if any(each.suspect and each.suspect.is_marked for each in near):
            self._novelty.read_whole_pages(host)
        families = {traps.family(each.entry.url) for each in near}
        evidence = self._novelty.evidence(page.url, summary.text, [n.link for n in new], families)
        for each in near:
            # Links from a page with new content are not parked, unless they may filter or sort.
            if not evidence.has_news or "?" in each.entry.url:
                each.entry.pattern = _ids(traps.labelled(each.entry.url))
                each.entry.source = _ids(own)
        _mark_suspects(near, summary)
        notes = []
        if view := page.link.view:
            is_canonical = not summary.canonical or _is_same(summary.canonical, page.url)
            verdict = views.verdict(
                view, summary.text, summary.is_noindex, is_canonical, evidence.has_prose
            )
            plain = [each.entry.key for each in near if not each.suspect][:_LINKS_CHECKED]
            pattern = _labelled(view["pattern"])
            fingerprints = evidence.fingerprints
            needed = evidence.needed
            notes.append(
                self._parking.judge_view(host, pattern, verdict, fingerprints, needed, plain)
            )
        # On a recrawl nothing is new, which says nothing about a pattern.
        if page.known is None:
            notes.append(
                self._parking.judge(host, dict(own), evidence.fingerprints, evidence.needed)
            )
        return notes

    def score_as_real(self, host: str, patterns: Iterable[str]) -> list[Command]:
        return [self._parking.judge_view(host, _labelled(p), Verdict.REAL) for p in patterns]

    def score_non_page(self, url: str, view: View, verdict: Verdict) -> list[Command]:
        """Scores a suspected view that has led to a file, to another host, or nowhere."""
        if verdict is Verdict.VIEW and not view["is_marked"]:
            return []  # A dead link is no view.
        return [self._parking.judge_view(urls.host(url), _labelled(view["pattern"]), verdict)]


def _mark_suspects(links: list[NewLink], summary: PageSummary) -> None:
    text_fingerprint = None
    for _, entry, suspect in links:
        if suspect:
            text_fingerprint = (
                views.text_fingerprint(summary.text)
                if text_fingerprint is None
                else text_fingerprint
            )
            entry.pattern = f"{entry.pattern or ','},{_labelled(suspect.pattern)[0]}"
            view: View = {
                "pattern": suspect.pattern,
                "is_marked": suspect.is_marked,
                "trusts_noindex": summary.obeys_tags and not summary.is_noindex,
                "source_text": text_fingerprint,
            }
            entry.purpose = replace(entry.link, view=view)


def _labelled(view_pattern: str) -> tuple[str, str]:
    return Omission.VIEW.label(traps.label(view_pattern)), view_pattern


def _ids(labelled: list[tuple[str, str]]) -> str:
    return ",".join(label for label, _ in labelled)


def _is_same(one: str, other: str) -> bool:
    return urls.split(urls.identity(one))[2] == urls.split(urls.identity(other))[2]
