"""Reads an HTML page for its record's fields, and follows its links or submits its search form."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from scrapy.http import Response

from crawler import urls
from crawler.bridge.components import Components
from crawler.bridge.faults import header
from crawler.entries import Entry, Form, PageLink, Requisite, Sitemap
from crawler.errors import Fault, FetchError
from crawler.extract.documents.kinds import is_html
from crawler.extract.page import forms
from crawler.extract.page.emptiness import says_it_is_missing
from crawler.extract.page.html import MAX_PAGE_BYTES, Page, refresh_url
from crawler.extract.page.reading import PageReading, ParseOptions, is_heavy
from crawler.extract.page.selected import SelectedLinks
from crawler.extract.parsers import Caps, Job, Parsers
from crawler.items import Findings, Link
from crawler.omissions import Omission
from crawler.policy import robots
from crawler.policy.actions import is_acting_label
from crawler.steps.read.judging import PageSummary
from crawler.steps.read.links import Links
from crawler.steps.visit import Fetched, Visit
from crawler.store.rows import link_fields
from crawler.worker.seeds import CompiledSeed

T = TypeVar("T")
_OF_ITS_TEXT = ("content", "markdown", "fields", "rows")


def is_page(fetched: Fetched) -> bool:
    entry = fetched.visit.entry
    response = fetched.response
    is_download = header(response, b"Content-Disposition").lower().startswith("attachment")
    is_small = fetched.size == len(response.body) <= MAX_PAGE_BYTES
    if is_download or not (is_small or fetched.rendered):
        return False
    if not is_html(fetched.content_type[0], response.body):
        return False
    # A broken `src` may name a real page, which must not be lost for it.
    return not isinstance(entry.purpose, Requisite) or not fetched.visit.seed.rules.refusal(
        Entry(entry.url, entry.seed_id, entry.depth, entry.referrer)
    )


def parse_page(fetched: Fetched) -> Page:
    response = fetched.response
    declared = fetched.content_type[1]
    return Page(fetched.visit.entry.url, response.body, declared, refresh_header(response))


def refresh_header(response: Response) -> str | None:
    if not (value := response.headers.get(b"Refresh")):
        return None
    # As in Location, the bytes go back to the server as they came.
    return refresh_url(urls.escape_non_ascii(value.decode("latin-1"), "latin-1"), response.url)


def has_seed_moved(visit: Visit, target: str) -> bool:
    """Whether a refresh leads from the seed's own URL out of its scope."""
    entry = visit.entry
    is_seed = not entry.depth and not isinstance(entry.purpose, Sitemap)
    return is_seed and not visit.seed.rules.covers(target, entry.home)


class PageReader:
    """Reads a light page on the event loop, and a heavy one in a process, as a file is read."""

    def __init__(
        self, components: Components, process_value: Callable[[str], str | None] | None
    ) -> None:
        self._agent = components.config.robots_agent
        self._process_value = process_value
        self._spool = components.spool
        self._parsers = Parsers(Caps.of(components.config), 1)
        self._in_thread = partial(components.worker.outages.outlast, ThreadPoolExecutor(1, "pages"))
        self._extractors: WeakKeyDictionary[CompiledSeed, SelectedLinks] = WeakKeyDictionary()

    async def close(self) -> None:
        await self._in_thread(self._parsers.close)

    async def read(self, fetched: Fetched, links: Links) -> tuple[dict[str, Any], Findings]:
        visit = fetched.visit
        seed = fetched.visit.seed
        options = fetched.visit.seed.options
        parse_options = ParseOptions(
            self._agent,
            options.unique,
            options.renders,
            options.has_web_credentials,
            options.requisites,
        )
        read_options = visit.reads_as.read_options
        if is_heavy(fetched.response.body, read_options):
            page = None
            reading = await self._in_thread(partial(self._read_apart, fetched, parse_options))
        else:
            page = fetched.page or parse_page(fetched)
            reading = PageReading.of(page, read_options, parse_options)
        fields = reading.fields
        text = reading.main_text
        tags = [
            value.decode("latin-1") for value in fetched.response.headers.getlist(b"X-Robots-Tag")
        ]
        asked = robots.directives(tags + reading.robots_tags, self._agent)
        is_notice = visit.entry.known is not None and says_it_is_missing(fields["title"], text)
        findings = Findings(
            says_nofollow="nofollow" in asked,
            commands=[url for url, label in reading.commands.items() if is_acting_label(label)],
            buttons=reading.buttons,
            shapes=fields.pop("shapes", ()),
            has_requisites=options.requisites,
            notice=text if is_notice else None,
            every_line=None if visit.entry.known is None else partial(_every_line, fetched),
        )
        found = reading.links + _where_scripts_led(fetched)
        if options.search_terms and visit.entry.depth == 0:
            for entry in await _with_page(fetched, page, partial(_searches, visit)):
                links.request(entry)
        else:
            may_follow = not (findings.says_nofollow and seed.obeys_tags)
            if may_follow and (target := reading.refresh_target) and has_seed_moved(visit, target):
                links.redirect(target)
            summary = PageSummary(
                f"{fields['title']}\n{text}",
                "noindex" in asked,
                fields["canonical"],
                seed.obeys_tags,
            )
            if seed.is_selective:
                findings = findings._replace(
                    selected=await self._select(fetched, page, found, links)
                )
            chosen = found if findings.selected is None else findings.selected
            await links.follow_page(chosen, summary, findings)
        if options.requisites:  # After the links: what is both is a file to read, such as a scan.
            needed = [*reading.requisites, *_asked_for_by_scripts(fetched)]
            findings = findings._replace(requisites=list(dict.fromkeys(needed)))
            links.requisites(findings.requisites)
        fields |= _about_scripts(fetched, reading)
        if "noindex" in asked and seed.obeys_tags:
            fields |= {name: None for name in _OF_ITS_TEXT if name in fields}
        return fields | link_fields(visit.entry.url, found), findings

    def _read_apart(self, fetched: Fetched, parse_options: ParseOptions) -> PageReading:
        response = fetched.response
        path = self._spool.new_path()
        declared = fetched.content_type[1]
        options = fetched.visit.reads_as.read_options
        url = fetched.visit.entry.url
        try:
            self._spool.write(path, response.body)
            [answer] = self._parsers.read(
                [Job(path, "", declared, options, url, parse_options, refresh_header(response))]
            )
        finally:
            self._spool.discard(path)
        if "error" in answer:
            raise FetchError(Fault.PARSE_LIMIT, answer["error"], response.status)
        return PageReading(**answer)._replace(links=[Link(*link) for link in answer["links"]])

    async def _select(
        self, fetched: Fetched, page: Page | None, found: list[Link], links: Links
    ) -> list[Link]:
        """Returns those of the links that the options for regions and elements leave."""
        seed = fetched.visit.seed
        if seed not in self._extractors:
            self._extractors[seed] = SelectedLinks(seed.options, self._process_value)
        selected = await _with_page(fetched, page, self._extractors[seed].of)
        links.refuse(
            Omission.RESTRICT, len({link.url for link in found} - {link.url for link in selected})
        )
        return selected


async def _with_page(fetched: Fetched, page: Page | None, work: Callable[[Page], T]) -> T:
    """Runs `work` on the parsed page. A heavy one is not at hand, and is parsed in a thread."""
    return work(page) if page else await asyncio.to_thread(lambda: work(parse_page(fetched)))


def _every_line(fetched: Fetched) -> str:
    return "" if is_heavy(fetched.response.body) else parse_page(fetched).text_as_written()


def _where_scripts_led(fetched: Fetched) -> list[Link]:
    href = fetched.rendered and fetched.rendered.moved_to
    target = href and urls.resolve(fetched.visit.entry.url, href)
    return [Link(urls.with_route(target, href))] if href and target else []


def _asked_for_by_scripts(fetched: Fetched) -> list[str]:
    asked = fetched.rendered.unloaded if fetched.rendered else ()
    return [url for href in asked if (url := urls.resolve(fetched.visit.entry.url, href))]


def _about_scripts(fetched: Fetched, reading: PageReading) -> dict[str, Any]:
    if not (rendered := fetched.rendered):
        return {"needs_js": reading.is_shell}
    url = fetched.visit.entry.url
    fields: dict[str, Any] = {
        "rendered": True,
        "render_problem": "; ".join(rendered.problems[:3]) or None,
    }
    if fetched.visit.seed.options.click:
        fields["clicks"] = rendered.clicks
    shown_at = urls.resolve(url, rendered.address)
    if shown_at != url.partition("#")[0] and not reading.fields["canonical"]:
        fields["canonical"] = shown_at
    return fields


def _searches(visit: Visit, page: Page) -> list[Entry]:
    seed = visit.seed.options
    try:
        form, field = forms.search_form(page, seed.search_form, seed.search_field)
        submissions = [forms.submit(page, form, {field: term}) for term in seed.search_terms]
    except forms.FormError as error:
        raise FetchError(Fault.BAD_FORM, error) from None
    return [
        visit.entry.child(url, PageLink(form=None if method == "GET" else Form(method, body)))
        for url, method, body in submissions
    ]
