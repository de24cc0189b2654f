"""An HTML page's text and links."""

from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

from crawler import urls
from crawler.errors import Fault, FetchError
from crawler.extract.page import forms, requisites
from crawler.extract.page.emptiness import Emptiness, emptiness, says_it_is_missing
from crawler.extract.page.html import Page
from crawler.extract.page.reading import read_page
from crawler.extract.page.selected import SelectedLinks
from crawler.items import Link
from crawler.policy import robots
from crawler.policy.actions import is_acting_label
from crawler.steps.read.judging import PageSummary
from crawler.steps.read.links import Links
from crawler.steps.visit import Fetched, Visit
from crawler.store.rows import link_fields
from crawler.worker.seeds import CompiledSeed


class PageReader:
    """Gives a page's fields, and follows its links or submits its search form, as its seed asks."""

    def __init__(self, agent: str, process_value: Callable[[str], str | None] | None) -> None:
        self._agent, self._process_value = agent, process_value
        self._extractors: WeakKeyDictionary[CompiledSeed, SelectedLinks] = WeakKeyDictionary()

    def read(self, fetched: Fetched, page: Page, links: Links) -> dict[str, Any]:
        visit, response = fetched.visit, fetched.response
        seed, extra = visit.seed, visit.entry.extra
        tags = [value.decode("latin-1") for value in response.headers.getlist(b"X-Robots-Tag")]
        asked = robots.directives(tags + page.robots_tags(self._agent), self._agent)
        extra.pop("meta_nofollow", None)
        extra.pop("notice", None)
        if "nofollow" in asked:
            extra["meta_nofollow"] = 1
        found = page.links(seed.options.unique) + _links_by_scripts(fetched, page)
        labels = page.commands() if seed.options.has_web_credentials else {}
        if commands := [url for url, label in labels.items() if is_acting_label(label)]:
            extra["commands"] = commands
        fields = read_page(page, seed.options.read_options)
        # A selector that misses a page must not make it look like a trap.
        text = page.main_text() if seed.options.content_css else fields["content"]
        if seed.options.requisites:
            extra["has_requisites"] = 1
            links.requisites(_requisites(fetched, page))
        if seed.options.search_terms and visit.entry.depth == 0:
            _submit_searches(visit, page, links)
        else:
            may_follow = not ("nofollow" in asked and seed.obeys_tags)
            if may_follow and _has_seed_moved(visit, target := page.refresh_target()):
                links.redirect(str(target))
            said = PageSummary(
                f"{page.title}\n{text}", "noindex" in asked, page.canonical, seed.obeys_tags
            )
            links.follow_page(self._select(seed, page, found, links), said)
        fields |= _about_scripts(fetched, page, text)
        shown_at = fetched.rendered and urls.resolve(page.url, fetched.rendered.address)
        if shown_at and shown_at != page.url.partition("#")[0]:
            fields["canonical"] = fields["canonical"] or shown_at
        if "known" in extra and says_it_is_missing(page.title, text):
            extra["notice"] = text
        if "noindex" in asked and seed.obeys_tags:
            fields |= {name: None for name in ("content", "markdown", "fields") if name in fields}
        return fields | link_fields(page.url, found)

    def _select(
        self, seed: CompiledSeed, page: Page, found: list[Link], links: Links
    ) -> list[Link]:
        if not (self._process_value or SelectedLinks.needed_by(seed.options)):
            return found
        if seed not in self._extractors:
            self._extractors[seed] = SelectedLinks(seed.options, self._process_value)
        selected = self._extractors[seed].of(page)
        links.refuse(
            "restrict", len({link.url for link in found} - {link.url for link in selected})
        )
        return selected


def _links_by_scripts(fetched: Fetched, page: Page) -> list[Link]:
    if not fetched.visit.seed.options.renders:
        return []
    href = fetched.rendered and fetched.rendered.moved_to
    target = href and urls.resolve(page.url, href)
    return page.routes() + ([Link(urls.with_route(target, href))] if href and target else [])


def _about_scripts(fetched: Fetched, page: Page, text: str) -> dict[str, Any]:
    if rendered := fetched.rendered:
        clicks = {"clicks": rendered.clicks} if fetched.visit.seed.options.click else {}
        return {
            "rendered": True,
            "render_problem": "; ".join(rendered.problems[:3]) or None,
            **clicks,
        }
    is_shell = not fetched.visit.seed.options.renders and emptiness(page, text) >= Emptiness.LIKELY
    return {"needs_js": is_shell}


def _requisites(fetched: Fetched, page: Page) -> list[str]:
    asked = (
        (urls.resolve(page.url, url) for url in fetched.rendered.unloaded)
        if fetched.rendered
        else ()
    )
    return [*requisites.in_page(page.source, page.base, page.encoding), *filter(None, asked)]


def follow_refresh(visit: Visit, target: str, links: Links) -> None:
    """For a response that is no page. On a page, the target is one of its links."""
    if _has_seed_moved(visit, target):
        links.redirect(target)
    else:
        links.follow(visit.entry.child(target))


def _has_seed_moved(visit: Visit, target: str | None) -> bool:
    entry = visit.entry
    if not target or entry.depth or "sitemap" in entry.extra:
        return False
    return not visit.seed.rules.covers(target, entry.extra.get("home"))


def _submit_searches(visit: Visit, page: Page, links: Links) -> None:
    seed = visit.seed.options
    try:
        form, field = forms.search_form(page, seed.search_form, seed.search_field)
        submissions = [forms.submit(page, form, {field: term}) for term in seed.search_terms]
    except forms.FormError as error:
        raise FetchError(Fault.BAD_FORM, error) from None
    for url, method, body in submissions:
        entry = visit.entry.child(url)
        if method != "GET":
            entry.extra.update({"method": method, "body": body})
        links.request(entry)
