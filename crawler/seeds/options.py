"""Every seed option, with its checks: one model behind JSON seeds, flags and crawl.toml."""

import codecs
import os
import re
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from enum import IntFlag, auto
from functools import cache
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ByteSize,
    ConfigDict,
    Field,
    StrictBool,
    ValidationError,
    model_validator,
)

from crawler import urls
from crawler.errors import CrawlerError, Fault, FetchError
from crawler.seeds.read_options import JSON, ReadOptions, is_xpath, unknown_function
from crawler.utils.dates import seconds_in

_DEFAULT_SCROLLS = 50
_LONGEST_TAG = 200
_LONGEST_PERIOD_SECONDS = 3660 * 86_400
VARIABLE = re.compile(r"\$\{(\w+)\}")


class SeedError(CrawlerError):
    """A seed that cannot be crawled. The message holds no secret."""


def _regex(pattern: str) -> str:
    try:
        re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"bad regular expression {pattern!r}: {error}") from None
    return pattern


def _xpath(expression: str) -> str:
    from parsel import Selector

    Selector(text="<p>").xpath(expression)
    return expression


def _css(selector: str) -> str:
    from cssselect import SelectorError
    from parsel import Selector

    try:
        Selector(text="<p>").css(selector)
    except SelectorError as error:
        raise ValueError(f"bad CSS selector {selector!r}: {error}") from None
    return selector


def _content_css(selector: str) -> str:
    from turbohtml import parse

    try:
        parse("").select(selector)
    except ValueError as error:
        raise ValueError(f"bad CSS selector {selector!r}: {error}") from None
    return selector


def _selector(selector: str) -> str:
    if selector.startswith(JSON):
        raise ValueError("json: works in fields, and not in rows")
    (_xpath if is_xpath(selector) else _css)(selector)
    # In a predicate, such a function would fail only on the pages that reach it.
    if is_xpath(selector) and (unknown := unknown_function(selector)):
        raise ValueError(f"XPath 1.0 has no function {unknown}()")
    return selector


def _jmespath(selector: str) -> None:
    import jmespath
    from jmespath.exceptions import ArityError, JMESPathTypeError, UnknownFunctionError

    try:
        jmespath.search(selector.removeprefix(JSON), {})
    except JMESPathTypeError:  # It has only lacked its values.
        pass
    except (ArityError, UnknownFunctionError) as error:
        raise ValueError(f"bad JMESPath {selector!r}: {error}") from None
    except (ValueError, RecursionError):
        raise ValueError(
            f'bad JMESPath {selector!r}; a name with signs is written "@type"'
        ) from None


def _fields(selectors: dict[str, str]) -> dict[str, str]:
    names = [name.removesuffix("[]") for name in selectors]
    if "" in names or len(set(names)) < len(names):
        raise ValueError("each field needs a name of its own")
    for name, selector in selectors.items():
        try:
            (_jmespath if selector.startswith(JSON) else _selector)(selector)
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
    return selectors


def _languages(names: str) -> str:
    if not re.fullmatch(r"[\w/]+(?:\s*[+,]\s*[\w/]+)*", names.strip(), re.A):
        raise ValueError("give Tesseract's languages, such as chi_sim+rus")
    return "+".join(re.findall(r"[\w/]+", names))


def known_encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError(f"unknown encoding {name!r}") from None
    return codecs.lookup(name).name


def _period(text: str) -> str:
    if not 0 < (seconds_in(text) or 0) <= _LONGEST_PERIOD_SECONDS:
        raise ValueError(
            f"{text!r} is no length of time: give a number and s, m (minutes), h, d or w, "
            "such as 12h or 30d, up to ten years"
        )
    return text


def _tag(text: str) -> str | None:
    if len(text) > _LONGEST_TAG or re.search(r"[\x00-\x1f\x7f]", text):
        raise ValueError(f"give one line of at most {_LONGEST_TAG} characters")
    return text or None


def _variables(value: str) -> str:
    # Without the prefix, anyone who can add a seed could send a worker's keys to their own host.
    if any(not name.startswith("CRAWLER_") for name in VARIABLE.findall(value)):
        raise ValueError("only environment variables named CRAWLER_... may be used")
    return value


def checked_secret(value: str) -> str:
    if "\r" in value or "\n" in value:
        raise ValueError("holds a line break")
    return _variables(value)


def _proxy(url: str) -> str:
    if not VARIABLE.match(url):  # A variable that stands for all of it is checked when it is read.
        urls.split_proxy(VARIABLE.sub("1", url))
    return url


def reveal(value: str) -> str:
    """Returns `value` with each ${CRAWLER_NAME} read from this process's environment."""
    try:
        return VARIABLE.sub(lambda variable: os.environ[variable[1]], value)
    except KeyError as missing:
        raise SeedError(f"environment variable {missing.args[0]} is not set") from None


def revealed(secret: str) -> str:
    """Reveals a secret for a fetch. A variable that is not set fails the URL."""
    try:
        return reveal(secret)
    except SeedError as error:
        raise FetchError(Fault.BAD_SEED, error) from None


_OneOrMany = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
Words = Annotated[list[str], _OneOrMany]
Regex = Annotated[str, AfterValidator(_regex)]
Regexes = Annotated[list[Regex], _OneOrMany]
Css = Annotated[str, AfterValidator(_css)]
BrowserCss = Annotated[str, AfterValidator(_content_css)]
Secret = Annotated[str, AfterValidator(checked_secret)]


class Trait(IntFlag):
    """What the rest of the crawler must know about an option."""

    # When an option changes, the seed's URL is fetched again and its stored links are judged again.
    PACE = auto()  # Unless it has this: then neither happens.
    LINK_RULE = auto()  # Or this: then only the links are judged again.
    # The seeds that it can apply to. Any other seed gets a warning.
    FOR_PAGES = auto()
    FOR_WEB = auto()  # http:// and https://, with or without `tree`.
    FOR_HTTP = auto()  # Those, and WebDAV.
    FOR_FTP = auto()
    FOR_SFTP = auto()
    SECRET = auto()  # Its value is never shown.
    CREDENTIAL = auto()  # Another value starts another session.
    COMMON = auto()  # `--help` lists it first.


PACE, LINK_RULE, FOR_PAGES, FOR_WEB, FOR_HTTP, FOR_FTP, FOR_SFTP, SECRET, CREDENTIAL, COMMON = Trait


def _option(description: str, default: Any = None, traits: int = 0, **limits: Any) -> Any:
    return Field(default, description=description, json_schema_extra={"traits": traits}, **limits)


@cache
def options_with(traits: Trait) -> frozenset[str]:
    """Returns the names of the options that have any of these traits."""
    fields: dict[str, Any] = Options.model_fields
    return frozenset(n for n, field in fields.items() if field.json_schema_extra["traits"] & traits)


class Options(BaseModel):
    """Every seed option, with its traits. Flags, help and crawl.toml are made from this list."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False
    )

    scope: Literal["path", "host", "domain", "any"] | None = _option(
        "how far links are followed (default: host for the web, path for trees)",
        traits=LINK_RULE | COMMON,
    )
    depth: int | None = _option("most link hops from the seed", traits=LINK_RULE | COMMON, ge=0)
    max_pages: int | None = _option(
        "most fetches for the seed, over all workers", traits=PACE | COMMON, gt=0
    )
    delay: float | None = _option(
        "seconds between fetches on a host (HTTP 0.5, others 0)",
        traits=PACE | COMMON,
        ge=0,
        le=86_400,
    )
    per_host: int | None = _option(
        "fetches at once on a host without a delay (4)", traits=PACE, gt=0, le=10_000
    )
    strategy: Literal["breadth", "depth", "focused"] | None = _option(
        "which link goes first (default: focused with keywords, else breadth)", traits=PACE
    )
    keywords: Words = _option("what a focused crawl looks for", [], PACE)
    robots: bool | None = _option("obey robots.txt and robots tags (on)", traits=FOR_WEB)
    robots_meta: bool | None = _option(
        "obey robots meta tags and X-Robots-Tag (as robots)", traits=LINK_RULE | FOR_PAGES
    )
    nofollow: Literal["follow", "last", "skip"] | None = _option(
        "what to do with rel=nofollow links (default: last; skip with credentials)",
        traits=LINK_RULE | FOR_PAGES,
    )
    sitemaps: bool = _option("follow the sitemaps that robots.txt names (on)", True, FOR_PAGES)
    traps: bool = _option("park traps and other views of pages, which add nothing (on)", True, PACE)
    allow_private: bool | None = _option("reach private addresses (on if the seed is on one)")
    verify: bool = _option("verify the certificate of the seed's own host (on)", True)
    proxy: Annotated[list[Annotated[Secret, AfterValidator(_proxy)]], _OneOrMany] = _option(
        "http:// or socks5:// proxy; several are spread over hosts", []
    )
    warc: bool = _option("also write WARC files", False)
    requisites: bool = _option(
        "also fetch the pictures, styles, scripts and fonts of pages", False, LINK_RULE | FOR_PAGES
    )

    render: Literal["never", "auto", "always"] | None = _option(
        "run the scripts of pages in Chromium; auto does so only where it is needed (never)",
        traits=LINK_RULE | FOR_PAGES | COMMON,
    )
    wait_for: BrowserCss | None = _option(
        "CSS selector of what a rendered page must show", traits=FOR_PAGES
    )
    scroll: StrictBool | Annotated[int, Field(ge=0, le=10_000)] = _option(
        "scroll a rendered page down while it grows, at most so many times (50)", False, FOR_PAGES
    )
    click: BrowserCss | None = _option(
        "CSS selector of a 'load more' button to press", traits=FOR_PAGES
    )

    markdown: bool = _option("also keep the text as Markdown", False, COMMON)
    content_css: BrowserCss | None = _option(
        "CSS selector of the part of a page that is its text; body keeps all", traits=FOR_PAGES
    )
    fields: Annotated[dict[str, str], AfterValidator(_fields)] = _option(
        "CSS, XPath or json:JMESPATH of a value to pick from each page; NAME[] takes all matches",
        {},
        COMMON,
    )
    watch: Words = _option("only these fields make a record count as changed", [], PACE)
    rows: Annotated[str, AfterValidator(_selector)] | None = _option(
        "CSS or XPath of a page's repeated items; fields are then picked from each",
        traits=FOR_PAGES,
    )
    ocr: Annotated[str, AfterValidator(_languages)] | None = _option(
        "read scans and pictures in these languages, such as chi_sim+rus"
    )
    keep_html: bool = _option(
        "keep the bytes of pages, for `crawler reread`", False, LINK_RULE | FOR_PAGES
    )

    allow: Regexes = _option("follow only URLs that match", [], LINK_RULE | COMMON)
    deny: Regexes = _option("never follow URLs that match", [], LINK_RULE | COMMON)
    allow_domains: Words = _option("follow only links into these domains", [], LINK_RULE)
    deny_domains: Words = _option("never follow links into these domains", [], LINK_RULE)
    deny_extensions: Words | None = _option(
        "never follow these (default: media, executables)", traits=LINK_RULE
    )
    restrict_xpaths: Annotated[list[Annotated[str, AfterValidator(_xpath)]], _OneOrMany] = _option(
        "follow only links inside these regions", [], LINK_RULE | FOR_PAGES
    )
    restrict_css: Annotated[list[Css], _OneOrMany] = _option(
        "the same, as CSS selectors", [], LINK_RULE | FOR_PAGES
    )
    restrict_text: Regexes = _option(
        "follow only links whose text matches", [], LINK_RULE | FOR_PAGES
    )
    tags: Words | None = _option(
        "elements that hold links (a, area, frames); * for all", traits=LINK_RULE | FOR_PAGES
    )
    attrs: Words | None = _option(
        "attributes that hold links (href); * for all", traits=LINK_RULE | FOR_PAGES
    )
    deny_tags: Words = _option("elements to leave out of tags", [], LINK_RULE | FOR_PAGES)
    deny_attrs: Words = _option("attributes to leave out of attrs", [], LINK_RULE | FOR_PAGES)
    canonicalize: bool = _option(
        "sort each link's query before it is requested", False, LINK_RULE | FOR_PAGES
    )
    unique: bool = _option("keep a repeated link once in a page's record (on)", True)
    strip: bool = _option("strip white space around a link (on)", True, LINK_RULE)

    tree: bool = _option("walk an HTTP directory index as a tree of files", False, FOR_WEB | COMMON)
    user: Secret | None = _option("user to log in as, for any scheme", traits=COMMON)
    password: Secret | None = _option("that user's password", traits=SECRET | COMMON)
    ssh_key: Annotated[str, AfterValidator(_variables)] | None = _option(
        "text of a private key for SFTP, usually ${CRAWLER_NAME}",
        traits=FOR_SFTP | SECRET | CREDENTIAL,
    )
    ftp_tls: bool | None = _option(
        "insist on verified TLS on an ftp:// server (with a password: TLS if it is offered)",
        traits=FOR_FTP,
    )
    ftp_passive: bool | None = _option("passive mode (on)", traits=FOR_FTP)
    ftp_encoding: Annotated[str, AfterValidator(known_encoding)] | None = _option(
        "encoding of the server's names, such as gbk or cp1251 (utf-8)"
    )
    include: Words = _option("fetch only files whose name matches, such as *.pdf", [], LINK_RULE)
    exclude: Words = _option(
        "skip files, and directories of trees, whose name matches", [], LINK_RULE
    )
    min_size: ByteSize | None = _option("skip smaller files, such as 1KB", traits=LINK_RULE)
    max_size: ByteSize | None = _option(
        "largest file to fetch, such as 50MB (web 8GB)", traits=LINK_RULE
    )
    download: bool = _option("fetch files; off records names, sizes and dates (on)", True)

    client_cert: Annotated[str, AfterValidator(_variables)] | None = _option(
        "text of a PEM client certificate and its key", traits=FOR_HTTP | SECRET | CREDENTIAL
    )
    headers: dict[str, Secret] = _option(
        "header for the seed's host", {}, FOR_HTTP | SECRET | CREDENTIAL
    )
    cookies: dict[str, Secret] = _option(
        "cookie for the seed's host", {}, FOR_HTTP | SECRET | CREDENTIAL
    )
    login_url: str | None = _option("page with the login form", traits=FOR_HTTP | CREDENTIAL)
    login_fields: dict[str, Secret] = _option(
        "what to type into the login form", {}, SECRET | CREDENTIAL
    )
    login_form: Css | None = _option("CSS selector of the login form")
    logout: Regex = _option(
        "URL or text of links that would end the session",
        r"(?:(?<![a-z])(?i:log|sign)|Log|Sign)[-_ ]?(?i:out|off)"
        r"|(?i:^(выход|выйти)( ?[\[(].*| из .*)?$)|^(安全)?(退出(登录|系统)?|注销|登出)$",
        LINK_RULE,
    )
    search_terms: Words = _option(
        "what to submit to the search form on the seed's page", [], FOR_PAGES
    )
    search_field: str | None = _option("name of the form's text field (its first)")
    search_form: Css | None = _option("CSS selector of the search form")
    method: Literal["GET", "POST"] = _option("method of the seed's own request", "GET")
    form: dict[str, str] = _option("form data that a POST seed sends", {}, FOR_PAGES | SECRET)
    meta: dict[str, Any] = _option("Scrapy meta for every request", {}, SECRET)

    readers: Literal["checked", "all"] | None = _option(
        "which readers see its records: those whom its server lets in, or all "
        "(default: checked with credentials)",
        traits=PACE,
    )
    every: Annotated[str, AfterValidator(_period)] | None = _option(
        "start a pass this long after the last has ended, such as 90m or 1d", traits=PACE | COMMON
    )
    reset_options: bool = _option(
        "take the options that are not given back to defaults", False, PACE
    )
    recrawl: bool = _option("start a pass now, which visits its records again", False, PACE)
    # It comes last, so that seeds with different tags share their options (lua/options.lua).
    tag: Annotated[str, AfterValidator(_tag)] | None = _option(
        "a text for its records, changes and events, such as a job's id", traits=PACE
    )

    @property
    def period(self) -> float:
        """The seconds in `every`, or 0."""
        return seconds_in(self.every or "") or 0

    @property
    def read_options(self) -> ReadOptions:
        return ReadOptions(*(getattr(self, name) for name in ReadOptions._fields))

    @property
    def watched(self) -> list[str]:
        """The names in `watch` that are fields."""
        return [name for name in self.watch if {name, f"{name}[]"} & self.fields.keys()]

    @property
    def selects_links(self) -> bool:
        """Whether only a part of a page, or unusual elements, should give links."""
        regions = self.restrict_xpaths or self.restrict_css or self.restrict_text
        elements = self.deny_tags or self.deny_attrs or (self.tags, self.attrs) != (None, None)
        return bool(regions or elements or not self.strip)

    @model_validator(mode="before")
    @classmethod
    def _take_null_for_default(cls, given: Any) -> Any:
        """Puts an option's default in place of null. It still counts as given."""
        if not isinstance(given, dict) or None not in given.values():
            return given
        nulls = (name for name in Options.model_fields if given.get(name, ...) is None)
        return given | {name: Options.model_fields[name].default for name in nulls}

    @property
    def scrolls(self) -> int:
        return _DEFAULT_SCROLLS if self.scroll is True else self.scroll

    @property
    def renders_all(self) -> bool:
        """No look at a page's HTML tells whether it would grow by a scroll or a click."""
        return self.render == "always" or bool(self.wait_for or self.scroll or self.click)

    @property
    def renders(self) -> bool:
        return self.render == "auto" or self.renders_all

    def wants_size(self, size: int) -> bool:
        return (self.min_size or 0) <= size and (self.max_size is None or size <= self.max_size)

    @classmethod
    def checked(cls, values: Mapping[str, Any]) -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise SeedError(
                "; ".join(_explain(cls.model_fields, each) for each in error.errors())
            ) from None


def _explain(names: Iterable[str], problem: Any) -> str:
    name = str(problem["loc"][0]) if problem["loc"] else ""
    if problem["type"] == "extra_forbidden":
        if re.fullmatch(r"\w+_(user|pass|password)", name):
            return f"unknown option {name!r}; give 'user' and 'password', for any scheme"
        nearest = get_close_matches(name, names, n=1, cutoff=0)[0]
        return f"unknown option {name!r}; the nearest is {nearest!r}"
    message = str(problem["msg"]).removeprefix("Value error, ")
    return f"{name}: {message}" if name else message
