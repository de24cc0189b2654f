"""Firecrawl's requests, and the options of the job that each stands for.

A name that is not here is refused, unless its value asks for nothing.
"""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

from crawler import urls
from crawler.api.jobs import ONE_URL

MOST_PAGES = 10_000
MOST_LINKS = 100_000
_MOST_URLS_IN_A_BATCH = 1000
_LONGEST_DELAY = 5  # It holds for the seeds on that host too.
_FORMATS = ("markdown", "html", "rawHtml", "links")
# These are about Firecrawl's own cache, billing and machines, and change no result here.
_HARMLESS = {
    *("origin", "integration", "maxAge", "storeInCache", "blockAds", "removeBase64Images"),
    *("fastMode", "proxy", "maxConcurrency", "deduplicateSimilarURLs", "ignoreCache"),
    *("auditMetadata", "country", "highlights"),
}
Milliseconds = Annotated[int, Field(gt=0, le=300_000)]
Patterns = Annotated[list[Annotated[str, Field(max_length=1000)]], Field(max_length=100)]
Sitemaps = Literal["include", "skip", "only"]


def _type_among(*known: str) -> BeforeValidator:
    """Takes a name, or an object with that `type`."""

    def name_of(given: Any) -> Any:
        name = given.get("type") if isinstance(given, dict) else given
        if name not in known:
            raise ValueError(f"{str(name)[:50]} is not supported, only {', '.join(known)}")
        if isinstance(given, dict) and (more := [n for n in given if n != "type" and given[n]]):
            raise ValueError(f"{more[0][:50]} is not supported")
        return name

    return BeforeValidator(name_of)


class Request(BaseModel):
    """What all requests share."""

    model_config = ConfigDict(alias_generator=to_camel, extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _without_what_asks_for_nothing(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        own = {field.alias for field in cls.model_fields.values()}
        return {
            name: value
            for name, value in given.items()
            if value is not None and (name in own or (value and name not in _HARMLESS))
        }


class ScrapeOptions(Request):
    """How each page is read."""

    formats: list[Annotated[str, _type_among(*_FORMATS)]] = ["markdown"]
    only_main_content: bool = True
    include_tags: list[str] = []
    headers: dict[str, str] = {}
    wait_for: Annotated[int, Field(ge=0)] = 0
    timeout: Milliseconds = 60_000
    skip_tls_verification: bool = False
    parsers: list[Annotated[str, _type_among("pdf")]] = ["pdf"]

    @property
    def content_css(self) -> str | None:
        return ", ".join(self.include_tags) or (None if self.only_main_content else "body")

    def for_job(self) -> dict[str, Any]:
        return {
            "markdown": "markdown" in self.formats or not self.formats,
            "keeps_source": "html" in self.formats or "rawHtml" in self.formats,
            "content_css": self.content_css,
            "headers": self.headers,
            "verify": not self.skip_tls_verification,
            **({"render": "always"} if self.wait_for else {}),
        }

    def for_documents(self) -> dict[str, Any]:
        return {"formats": self.formats or ["markdown"], "content_css": self.content_css}


class Scrape(ScrapeOptions):
    """One page or file."""

    url: str

    def for_job(self) -> dict[str, Any]:
        return super().for_job() | ONE_URL | {"url": self.url}


class Batch(ScrapeOptions):
    """Several pages or files."""

    urls: Annotated[list[str], Field(min_length=1, max_length=_MOST_URLS_IN_A_BATCH)]
    ignore_invalid_urls: bool = Field(True, alias="ignoreInvalidURLs")


class Crawl(Request):
    """A site, or a directory of a file server."""

    url: str
    limit: Annotated[int, Field(gt=0, le=MOST_PAGES)] = MOST_PAGES
    include_paths: Patterns = []
    exclude_paths: Patterns = []
    regex_on_full_url: bool = Field(False, alias="regexOnFullURL")
    max_discovery_depth: Annotated[int, Field(ge=0)] | None = None
    sitemap: Sitemaps = "include"
    ignore_query_parameters: bool = False
    crawl_entire_domain: bool = False
    allow_subdomains: bool = False
    allow_external_links: bool = False
    delay: Annotated[float, Field(ge=0, le=_LONGEST_DELAY)] = 0
    scrape_options: ScrapeOptions = ScrapeOptions()

    def for_job(self, least_delay: float) -> dict[str, Any]:
        scopes = {
            "any": self.allow_external_links,
            "domain": self.allow_subdomains,
            "host": self.crawl_entire_domain,
            "path": True,
        }
        return self.scrape_options.for_job() | _sitemaps(self.sitemap) | {
            "url": self.url,
            "scope": next(name for name, is_asked in scopes.items() if is_asked),
            "depth": self.max_discovery_depth,
            "only_paths": self.include_paths,
            "never_paths": self.exclude_paths,
            "paths_are_urls": self.regex_on_full_url,
            "drops_queries": self.ignore_query_parameters,
            "delay": self.delay if self.delay > least_delay else None,
        }  # fmt: skip


class Map(Request):
    """The URLs that a site's sitemaps and one of its pages name."""

    url: str
    search: Annotated[str, Field(max_length=1000)] = ""
    limit: Annotated[int, Field(gt=0, le=MOST_LINKS)] = 5000
    sitemap: Sitemaps = "include"
    include_subdomains: bool = True
    ignore_query_parameters: bool = True
    timeout: Milliseconds = 60_000

    def for_job(self, url: str) -> dict[str, Any]:
        whole = "domain" if self.include_subdomains else "host"
        return _sitemaps(self.sitemap) | {
            "url": self.url,
            "scope": whole if urls.split(url)[2] == "/" else "path",
            "only_lists": True,
            "drops_queries": self.ignore_query_parameters,
        }


class Search(Request):
    """A search of the crawl."""

    query: str
    limit: Annotated[int, Field(gt=0, le=100)] = 5
    sources: list[Annotated[str, _type_among("web")]] = ["web"]
    include_domains: Annotated[list[str], Field(max_length=1)] = []
    tbs: Literal["", "qdr:h", "qdr:d", "qdr:w", "qdr:m", "qdr:y"] = ""
    timeout: int = 0
    ignore_invalid_urls: bool = Field(False, alias="ignoreInvalidURLs")
    scrape_options: ScrapeOptions | None = None

    @property
    def since(self) -> str:
        return {"h": "1h", "d": "1d", "w": "1w", "m": "31d", "y": "366d"}.get(self.tbs[-1:], "")


def _sitemaps(use: Sitemaps) -> dict[str, Any]:
    return {"sitemaps": use != "skip", "only_sitemaps": use == "only"}
