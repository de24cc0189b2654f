"""Tells the frontier what a fetch has added, by which it parks traps and views."""

from collections.abc import Iterable
from typing import NamedTuple

from crawler import urls
from crawler.entries import Entry
from crawler.frontier.commands import Command
from crawler.frontier.parking import Parking, Why
from crawler.items import Link
from crawler.policy import traps, views
from crawler.policy.views import Suspect, Verdict


class Said(NamedTuple):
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
        self._parking, self._novelty = parking, traps.Novelty()

    def page(self, page: Entry, said: Said, new: list[NewLink]) -> list[Command]:
        """Also gives the entries of the new links the labels by which they may be parked."""
        host, own = urls.host(page.url), traps.labelled(page.url)
        near = [each for each in new if urls.host(each.entry.url) == host]
        if any(each.suspect and each.suspect.is_marked for each in near):
            self._novelty.read_whole_pages(host)
        families = {traps.family(each.entry.url) for each in near}
        evidence = self._novelty.evidence(page.url, said.text, [n.link for n in new], families)
        # What a page with news links to is never a trap, whatever its neighbours are.
        if not evidence.has_news:
            for each in near:
                each.entry.pattern = _ids(traps.labelled(each.entry.url))
                each.entry.source = _ids(own)
        _mark_suspects(near, said)
        notes = []
        if view := page.extra.get("view"):
            is_canonical = not said.canonical or _is_same(said.canonical, page.url)
            verdict = views.verdict(
                view, said.text, said.is_noindex, is_canonical, evidence.has_prose
            )
            if not all(each.suspect for each in near) and verdict is not Verdict.REAL_IF_FRUITFUL:
                verdict = Verdict.LEADS_ON
            notes = self.view(page, verdict, evidence)
        # On a recrawl nothing is new, which says nothing about a pattern.
        if "known" not in page.extra:
            notes.append(self._parking.judge(host, dict(own), evidence.marks, evidence.needed))
        return notes

    def real(self, host: str, patterns: Iterable[str]) -> list[Command]:
        return [self._parking.judge_view(host, _label(p), p, Verdict.REAL) for p in patterns]

    def view(
        self, entry: Entry, verdict: Verdict, evidence: traps.Evidence | None = None
    ) -> list[Command]:
        if not (view := entry.extra.get("view")):
            return []
        if not (evidence or view["is_marked"]) and verdict is Verdict.VIEW:
            return []  # A dead link is no view.
        host, pattern = urls.host(entry.url), view["pattern"]
        marks, needed = (evidence.marks, evidence.needed) if evidence else (b"", 1)
        return [self._parking.judge_view(host, _label(pattern), pattern, verdict, marks, needed)]


def _mark_suspects(links: list[NewLink], said: Said) -> None:
    text_mark = None
    for _, entry, suspect in links:
        if suspect:
            text_mark = views.text_mark(said.text) if text_mark is None else text_mark
            entry.pattern = f"{entry.pattern or ','},{_label(suspect.pattern)}"
            entry.extra["view"] = {
                "pattern": suspect.pattern,
                "is_marked": suspect.is_marked,
                "trusts_noindex": said.obeys_tags and not said.is_noindex,
                "source_text": text_mark,
            }


def _label(view_pattern: str) -> str:
    return Why.VIEW.label(traps.label(view_pattern))


def _ids(labelled: list[tuple[str, str]]) -> str:
    return ",".join(label for label, _ in labelled)


def _is_same(one: str, other: str) -> bool:
    return urls.split(urls.identity(one))[2] == urls.split(urls.identity(other))[2]
