"""From a response's links to admissions: drop repeats, apply the seed's rules, and rank."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from w3lib.url import canonicalize_url

from crawler import urls
from crawler.entries import Entry
from crawler.errors import Fault, FetchError
from crawler.frontier.commands import Command
from crawler.frontier.parking import Parking
from crawler.frontier.queues import Admission, Mode
from crawler.frontier.shared import SharedState
from crawler.items import Link
from crawler.policy.actions import is_acting_label, is_one_time_action
from crawler.policy.robots import Robots
from crawler.policy.score import FIRST, LAST, LATER
from crawler.policy.views import Suspects, Verdict
from crawler.schemes import scheme_of
from crawler.steps.read.judging import Judge, NewLink, PageSummary
from crawler.steps.visit import Fetched, Visit
from crawler.utils.recent import Recent
from crawler.worker.exchange.frontier_client import FrontierClient

# A cookie gate comes back to a URL once or twice. More often is a loop.
_RETURNS_OF_A_REDIRECT = 2
LINKS_AT_A_TIME = 500


class Follower:
    """What a worker remembers about links from one response to the next."""

    def __init__(self, client: FrontierClient, wants: Callable[[Link], bool]) -> None:
        self.wants, self.client, self.frontier = wants, client, client.frontier
        self.sitemap_turn = asyncio.Lock()  # One that is being read takes tens of megabytes.
        # Most links are repeats. This is exact, and holds only URLs that went to the frontier.
        self.seen: Recent[str, bool] = Recent(50_000)
        client.add_cache(self.seen.clear)
        self.judge = Judge(Parking(self.frontier))

    def links_of(self, fetched: Fetched) -> "Links":
        return Links(self, fetched.visit, fetched.robots)


class Links:
    """Gathers what one response leads to. Nothing counts as seen before `finish`, so a reader that
    raises loses no link. Every refused link is counted under its reason.
    """

    def __init__(
        self, follower: Follower, visit: Visit, robots: Robots | None, is_stored: bool = False
    ) -> None:
        """What `is_stored` has been judged before."""
        self._follower, self._visit, self._robots = follower, visit, robots
        self._seed, self._source, self._is_stored = visit.seed, visit.entry, is_stored
        self._admissions: list[Admission] = []
        self._notes: list[Command] = []
        self._new: set[str] = set()
        self._refused: Counter[str] = Counter()

    def follow_page(self, links: Sequence[Link], said: PageSummary) -> None:
        """Follow a page's links, and judge its URL pattern by what it adds."""
        seed, page = self._seed, self._source
        if "meta_nofollow" in page.extra and seed.obeys_tags:
            self.refuse("nofollow", sum(not self._is_repeat(link.url) for link in links))
            links = ()
        relevance, new = seed.ranking.relevance(said.text), []
        suspects = Suspects(page.url, page.extra.get("view"))
        for link in links:
            if not self._is_repeat(link.url) and (entry := self._entry_for(link)):
                is_near = seed.options.traps and urls.same_origin(link.url, page.url)
                suspect = suspects.of(link) if is_near else None
                rank = seed.ranking.rank(entry.url, link.text, entry.depth, relevance)
                if seed.rules.nofollow == "last" and link.nofollow:
                    rank += LAST
                elif suspect and suspect.is_marked and not link.nofollow:
                    rank += LATER
                self._add(entry, rank)
                new.append(NewLink(link, entry, suspect))
        if seed.options.traps:
            judge, host = self._follower.judge, self._visit.lease.host
            notes = judge.page(page, said, new) + judge.real(host, suspects.real_patterns)
            self._notes += () if self._is_stored else notes

    def judge_as(self, kind: str) -> None:
        """If a suspected view has turned out to be no page."""
        # The target of a redirect answers for it.
        if "view" in self._source.extra and kind != "page" and not self._admissions:
            verdict = Verdict.REAL if kind == "file" else Verdict.VIEW
            self._notes += self._follower.judge.no_page(self._source, verdict)

    def follow(self, entry: Entry) -> None:
        """Follow an entry of a directory, a sitemap or a feed."""
        if not self._is_repeat(entry.url) and self._passes(entry):
            self._add(entry, self._seed.ranking.rank(entry.url, "", entry.depth, 0))

    def requisites(self, needed: Iterable[str]) -> None:
        for url in needed:
            entry = self._source.child(url, hops=0)
            entry.extra["requisite"] = 1
            if not self._is_repeat(url) and self._passes(entry):
                self._add(entry, entry.depth)

    def sitemap(self, url: str, is_in_robots: bool = False) -> None:
        """The scope is for the URLs in a sitemap. The sitemap itself may lie wherever its host's
        robots.txt says, or anywhere on the host that names it or on the seed's.
        """
        if self._is_repeat(url):
            return
        entry = self._source.child(url, hops=0)
        entry.extra["sitemap"] = 1
        is_near = urls.site(url) in (urls.site(self._source.url), urls.site(self._seed.options.url))
        if is_near or self._passes(entry, anywhere=is_in_robots):
            # Behind the links of the page that led to it, so that a small budget goes to pages.
            self._add(entry, self._source.depth + 2)

    def request(self, entry: Entry) -> None:
        """The user has asked for this very request, so the rules for links do not apply."""
        self._add(entry, FIRST)

    def redirect(self, url: str, keep_form: bool = False, file_type: str | None = None) -> None:
        source, entry = self._source, self._source.child(url, hops=0)
        if "sitemap" in source.extra:
            entry.extra["sitemap"] = 1
        if "requisite" in source.extra:
            entry.extra["requisite"] = 1
        if keep_form and "method" in source.extra and self._seed.options.owns(url):
            entry.extra.update({"method": source.extra["method"], "body": source.extra["body"]})
        if "view" in source.extra and urls.same_origin(url, source.url):
            entry.extra["view"] = source.extra["view"]
        elif "view" in source.extra:
            self._notes += self._follower.judge.no_page(source, Verdict.LEADS_ON)
        if file_type:
            entry.extra["file_type"] = file_type
        has_returned = self._extend_chain(entry)
        is_seed = source.depth == 0 and not {"sitemap", "requisite"} & source.extra.keys()
        if is_seed and not self._seed.rules.covers(url):
            entry.extra["home"] = url
        # Where the seed itself leads is fetched, whatever the rules for links say.
        if is_seed or self._passes(entry, anywhere="sitemap" in entry.extra):
            self._add(entry, FIRST, "again" if has_returned or is_seed else "new")

    def redirect_request(self, entry: Entry) -> None:
        """Follow the redirect of a hook's request, within its own host or the seed's scope."""
        self._extend_chain(entry)
        is_own_host = urls.site(entry.url) == urls.site(self._source.url)
        if not (is_own_host or self._seed.rules.covers(entry.url, entry.extra.get("home"))):
            raise FetchError(
                Fault.REDIRECTS, f"it redirects out of scope, to {urls.origin(entry.url)}"
            )
        # Past the filter: the callback wants the target even if it is also a page of the crawl.
        self._admissions.append(self._seed.admission(entry, FIRST, "again")._replace(key=None))

    def skip(self, reason: str) -> None:
        """The response itself is refused."""
        self._source.extra["skipped"] = 1
        self.refuse(reason)

    def refuse(self, reason: str, links: int = 1) -> None:
        if links > 0 and "known" not in self._source.extra:  # The first pass has counted them.
            self._refused[reason] += links

    @property
    def sitemap_turn(self) -> asyncio.Lock:
        return self._follower.sitemap_turn

    async def pass_on(self) -> None:
        """For a source of very many links: admit those so far, and wait for Redis to keep up."""
        client, (admissions, notes) = self._follower.client, self.finish()
        self._admissions, self._notes, self._new, self._refused = [], [], set(), Counter()
        client.admit(*admissions)
        client.tell(*notes)
        await client.keep_up()

    def finish(self) -> tuple[list[Admission], list[Command]]:
        """The caller must hand both to the frontier before it awaits anything."""
        for url in self._new:
            self._follower.seen[url] = True
        counts = SharedState(self._follower.frontier).count_refused(
            self._source.seed, self._refused
        )
        return self._admissions, self._notes + counts

    def _is_repeat(self, url: str) -> bool:
        return bool(self._follower.seen.get(url)) or url in self._new

    def _entry_for(self, link: Link) -> Entry | None:
        """None if it is refused."""
        url = canonicalize_url(link.url) if self._seed.options.canonicalize else link.url
        entry = self._source.child(url)
        if link.nofollow:
            entry.extra["nofollow"] = 1
        if link.url in self._source.extra.get("commands", ()):
            entry.extra["acts"] = 1
        if not self._follower.wants(link):
            self.refuse("filter")
        elif "known" in self._source.extra and is_one_time_action(url):
            pass  # It is new on each recrawl, and its page is not.
        elif self._passes(entry, link.text):
            if is_acting_label(link.text):
                entry.extra["acts"] = 1
            return entry
        return None

    def _passes(self, entry: Entry, text: str = "", anywhere: bool = False) -> bool:
        reason = self._seed.rules.refusal(entry, text, anywhere)
        if not reason and self._robots and urls.same_origin(entry.url, self._source.url):
            reason = None if self._robots.allows(entry.url) else "robots"
        if reason:
            self.refuse(reason)
        return not reason

    def _add(self, entry: Entry, rank: int, mode: Mode = "new") -> Admission:
        admission = self._seed.admission(entry, rank, mode)
        # A form, or the user on a file server, is part of the key, so there the URL is not enough.
        if "body" not in entry.extra and not scheme_of(entry.url).is_tree:
            self._new.add(entry.url)
        self._notes += self._visit.cookies.share_with(admission.host, entry.url)
        self._admissions.append(admission)
        return admission

    def _extend_chain(self, target: Entry) -> bool:
        """Note the redirects that led to `target`, and return whether it was among them."""
        source = self._source
        chain = target.extra["redirects"] = [*source.extra.get("redirects", []), _link_id(source)]
        returns = chain.count(_link_id(target))
        if returns > _RETURNS_OF_A_REDIRECT:
            raise FetchError(Fault.REDIRECTS, "redirect loop")
        if len(chain) > self._follower.frontier.config.redirect_max_times:
            raise FetchError(Fault.REDIRECTS, "more redirects than REDIRECT_MAX_TIMES")
        return returns > 0


def _link_id(entry: Entry) -> str:
    return urls.request_key(entry.url, entry.extra.get("method", "GET"))[:6].hex()
