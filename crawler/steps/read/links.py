"""From a response's links to admissions: drop repeats, apply the seed's rules, and rank."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from w3lib.url import canonicalize_url

from crawler import urls
from crawler.entries import LINK, Entry, PageLink, Purpose, Requisite, Sitemap
from crawler.errors import Fault, FetchError
from crawler.frontier.commands import Command
from crawler.frontier.parking import Parking
from crawler.frontier.queues import Admission, Mode
from crawler.frontier.shared import SharedState
from crawler.items import Findings, Link
from crawler.omissions import Omission
from crawler.policy.actions import is_acting_label, is_one_time_action
from crawler.policy.robots import Robots
from crawler.policy.score import FIRST, LAST, LATER
from crawler.policy.views import Suspects, Verdict
from crawler.schemes import scheme_of
from crawler.steps.fetch.cookies import Cookies
from crawler.steps.read.judging import Judge, NewLink, PageSummary
from crawler.steps.read.sifting import Sifter
from crawler.steps.visit import Fetched
from crawler.utils.recent import Recent
from crawler.worker.exchange.frontier_client import FrontierClient
from crawler.worker.seeds import CompiledSeed

# A cookie gate comes back to a URL once or twice. More often is a loop.
_RETURNS_OF_A_REDIRECT = 2
LINKS_AT_A_TIME = 500


class LinkFollower:
    """What a worker remembers about links from one response to the next."""

    def __init__(
        self, client: FrontierClient, wants: Callable[[Link], bool], sifter: Sifter
    ) -> None:
        self.sifter = sifter
        self.wants = wants
        self.client = client
        self.frontier = client.frontier
        self.sitemap_turn = asyncio.Lock()  # One that is being read takes tens of megabytes.
        # Most links are repeats. This is exact, and holds only URLs that went to the frontier.
        self.seen: Recent[str, bool] = Recent(50_000)
        client.add_cache(self.seen.clear)
        self.judge = Judge(Parking(self.frontier))

    def links_of(self, fetched: Fetched) -> "Links":
        visit = fetched.visit
        return Links(self, visit.entry, visit.seed, visit.session.cookies, fetched.robots)


class Links:
    """Gathers what one response leads to. Nothing counts as seen before `finish`, so a reader that
    raises loses no link. Every refused link is counted under its reason.
    """

    def __init__(
        self,
        follower: LinkFollower,
        source: Entry,
        seed: CompiledSeed,
        cookies: Cookies,
        robots: Robots | None,
    ) -> None:
        self._follower = follower
        self._cookies = cookies
        self._robots = robots
        self._seed = seed
        self._source = source
        self.is_stored = False  # The links are a stored page's, whose patterns have been scored.
        # What another pass has seen says nothing to one that checks the store, nor to a job.
        self._seen_prefix = f"{source.seed_id} {source.check.since} " if source.check else ""
        self._seen_prefix += f"{source.seed_id} " if source.is_of_a_job else ""
        self._unsifted: list[Admission] = []
        self._admissions: list[Admission] = []
        self._notes: list[Command] = []
        self._new: set[str] = set()
        self._refused: Counter[str] = Counter()

    async def follow_page(
        self, links: Sequence[Link], summary: PageSummary, findings: Findings
    ) -> None:
        """Follow a page's links, and judge its URL pattern by what it adds."""
        seed = self._seed
        page = self._source
        links = links if seed.follows_pages else ()
        if findings.says_nofollow and seed.obeys_tags:
            self.refuse(Omission.NOFOLLOW, sum(not self._is_repeat(link.url) for link in links))
            links = ()
        relevance = seed.ranking.relevance(summary.text)
        new = []
        suspects = Suspects(page.url, page.link.view)
        commands = set(findings.commands)
        for number, link in enumerate(links, 1):
            if number % LINKS_AT_A_TIME == 0:
                await asyncio.sleep(0)  # A page may have a hundred thousand.
            if not self._is_repeat(link.url) and (
                entry := self._entry_for(link, link.url in commands)
            ):
                is_near = seed.options.traps and urls.same_origin(link.url, page.url)
                suspect = suspects.of(link) if is_near else None
                rank = seed.ranking.rank(entry.url, link.text, entry.depth, relevance)
                if seed.rules.nofollow == "last" and link.nofollow:
                    rank += LAST
                elif suspect and suspect.is_marked and not link.nofollow:
                    rank += LATER
                self._add(entry, rank)
                new.append(NewLink(link, entry, suspect))
        if self.is_stored and self._unsifted:
            queued = {id(admission.entry) for admission in await self.sift()}
            new = [each for each in new if id(each.entry) in queued]
        if seed.options.traps and (new or not self.is_stored):
            judge = self._follower.judge
            host = urls.host(page.url)
            notes = judge.page(page, summary, new) + judge.score_as_real(
                host, suspects.real_patterns
            )
            self._notes += () if self.is_stored else notes

    def judge_as(self, kind: str) -> None:
        """Score a suspected view that has turned out to be no page."""
        # A redirect is scored later, by its target.
        if (
            (view := self._source.link.view)
            and kind != "page"
            and not (self._admissions or self._unsifted)
        ):
            verdict = Verdict.REAL if kind == "file" else Verdict.VIEW
            self._notes += self._follower.judge.score_non_page(self._source.url, view, verdict)

    def follow(self, entry: Entry) -> None:
        """Follow an entry of a directory, a sitemap or a feed."""
        if not self._is_repeat(entry.url) and self._passes(entry):
            self._add(entry, self._seed.ranking.rank(entry.url, "", entry.depth, 0))

    def requisites(self, needed: Iterable[str]) -> None:
        for url in needed:
            entry = self._source.child(url, Requisite(), hops=0)
            if not self._is_repeat(url) and self._passes(entry):
                self._add(entry, entry.depth)

    def sitemap(self, url: str, is_in_robots: bool = False) -> None:
        """Queue a sitemap. It may lie out of scope: wherever its host's robots.txt says, or
        anywhere on the host that names it or on the seed's.
        """
        if self._is_repeat(url):
            return
        entry = self._source.child(url, Sitemap(), hops=0)
        is_near = urls.site(url) in (urls.site(self._source.url), urls.site(self._seed.options.url))
        if is_near or self._passes(entry, anywhere=is_in_robots):
            # Behind the links of the page that led to it, so that a small budget goes to pages.
            self._add(entry, self._source.depth + 2)

    def request(self, entry: Entry) -> None:
        """Queue a request that the user has asked for. The rules for links do not apply."""
        self._add(entry, FIRST)

    def redirect(self, url: str, purpose: Purpose | None = None, keeps_form: bool = False) -> None:
        """Follow a redirect. Unless a `purpose` is given, its target has the source's."""
        source = self._source
        view = self._source.link.view
        if view and not urls.same_origin(url, source.url):
            self._notes += self._follower.judge.score_non_page(source.url, view, Verdict.LEADS_ON)
            view = None
        is_for_crawl = isinstance(source.purpose, Sitemap | Requisite)
        form = source.link.form if keeps_form and self._seed.options.owns(url) else None
        purpose = purpose or (source.purpose if is_for_crawl else PageLink(view=view, form=form))
        has_returned = self._extend_chain(entry := source.child(url, purpose, hops=0))
        is_seed = source.depth == 0 and not is_for_crawl
        if is_seed and not self._seed.rules.covers(url):
            entry.home = url
        is_again = is_seed and not self.is_stored
        # Where the seed itself leads is fetched, whatever the rules for links say.
        if is_seed or self._passes(entry, anywhere=isinstance(purpose, Sitemap)):
            self._add(entry, FIRST, "again" if has_returned or is_again else "new")

    def redirect_request(self, entry: Entry) -> None:
        """Follow the redirect of a hook's request, within its own host or the seed's scope."""
        self._extend_chain(entry)
        is_own_host = urls.site(entry.url) == urls.site(self._source.url)
        if not (is_own_host or self._seed.rules.covers(entry.url, entry.home)):
            raise FetchError(
                Fault.REDIRECTS, f"it redirects out of scope, to {urls.origin(entry.url)}"
            )
        # Past the filter: the callback wants the target even if it is also a page of the crawl.
        self._admissions.append(self._seed.admission(entry, FIRST, "again")._replace(key=None))

    def refuse(self, reason: str, links: int = 1) -> None:
        source = self._source
        # A revisit that sees only some pages leaves the counts of an earlier pass alone.
        is_counted = source.check.counts_refusals if source.check else False
        is_first = source.known is None and not (source.check or source.is_of_a_job)
        if links > 0 and (is_counted or is_first):
            self._refused[reason] += links

    @property
    def sitemap_turn(self) -> asyncio.Lock:
        return self._follower.sitemap_turn

    async def pass_on(self) -> None:
        """Admits the links so far, and waits for Redis to keep up. A source may have very many."""
        await self.sift()
        client, (admissions, notes) = self._follower.client, self.finish()
        self._admissions = []
        self._notes = []
        self._new = set()
        self._refused = Counter()
        client.admit(*admissions)
        client.tell(*notes)
        await client.keep_up()

    async def sift(self) -> list[Admission]:
        """Asks the store which links of a checked source are new, and returns those."""
        links = self._unsifted
        self._unsifted = []
        wanted = await self._follower.sifter.sift(links, self._seed) if links else []
        self._admissions += wanted
        return wanted

    def finish(self) -> tuple[list[Admission], list[Command]]:
        """Returns admissions and notes, which must go to the frontier before the caller awaits.

        Call `sift` first.
        """
        for url in self._new:
            self._follower.seen[self._seen_prefix + url] = True
        counts = SharedState(self._follower.frontier).count_refused(
            self._source.seed_id, self._refused
        )
        return self._admissions, self._notes + counts

    def _is_repeat(self, url: str) -> bool:
        return bool(self._follower.seen.get(self._seen_prefix + url)) or url in self._new

    def _entry_for(self, link: Link, is_command: bool) -> Entry | None:
        """Returns None if the link is refused."""
        url = canonicalize_url(link.url) if self._seed.options.canonicalize else link.url
        is_marked = link.nofollow or is_command
        entry = self._source.child(url, PageLink(link.nofollow, is_command) if is_marked else LINK)
        if not self._follower.wants(link):
            self.refuse(Omission.FILTER)
        elif self._source.known is not None and is_one_time_action(url):
            pass  # It is new on each recrawl, and its page is not.
        elif self._passes(entry, link.text):
            if is_acting_label(link.text):
                entry.purpose = PageLink(link.nofollow, acts=True)
            return entry
        return None

    def _passes(self, entry: Entry, text: str = "", anywhere: bool = False) -> bool:
        reason = self._seed.rules.refusal(entry, text, anywhere)
        if not reason and self._robots and urls.same_origin(entry.url, self._source.url):
            reason = None if self._robots.allows(entry.url) else Omission.ROBOTS
        if reason:
            self.refuse(reason)
        return not reason

    def _add(self, entry: Entry, rank: int, mode: Mode = "new") -> None:
        admission = self._seed.admission(entry, rank, mode)
        if listing := self._seed.listing(entry, self._follower.frontier):
            self._notes.append(listing)
            return
        entry.is_tentative = self.is_stored
        # A form, or the user on a file server, is part of the key, so there the URL is not enough.
        if not entry.link.form and not scheme_of(entry.url).is_tree:
            self._new.add(entry.url)
        self._notes += self._cookies.share_with(admission.host, entry.url)
        is_for_store = self._source.check and mode == "new"
        (self._unsifted if is_for_store else self._admissions).append(admission)

    def _extend_chain(self, target: Entry) -> bool:
        """Note the redirects that led to `target`, and return whether it was among them."""
        source = self._source
        chain = target.redirects = (*source.redirects, _link_id(source))
        if source.is_of_a_job:
            target.asked_url = source.asked_url or source.url
        returns = chain.count(_link_id(target))
        if returns > _RETURNS_OF_A_REDIRECT:
            raise FetchError(Fault.REDIRECTS, "redirect loop")
        if len(chain) > self._follower.frontier.config.redirect_max_times:
            raise FetchError(Fault.REDIRECTS, "more redirects than REDIRECT_MAX_TIMES")
        return returns > 0


def _link_id(entry: Entry) -> str:
    method, _ = entry.link.form or ("GET", "")
    return urls.request_key(entry.url, method)[:6].hex()
