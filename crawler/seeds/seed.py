"""A seed: a URL to start from, with its options."""

import json
import os
import re
from base64 import urlsafe_b64encode
from collections.abc import Mapping
from functools import cached_property, lru_cache
from hashlib import blake2b, pbkdf2_hmac
from typing import Any, Self
from urllib.parse import quote, unquote, unquote_to_bytes

import ada_url
from pydantic import model_validator

from crawler import urls
from crawler.schemes import SCHEMES, scheme_of
from crawler.seeds.options import (
    VARIABLE,
    Options,
    SeedError,
    Trait,
    checked_secret,
    known_encoding,
    options_with,
)

MAX_SEED_BYTES = 65_536
_HAS_SCHEME = re.compile(r"[a-z][a-z0-9+.-]*:(?!\d+(?:[/?#]|$))", re.I)
# Needs none of the checks and repairs of `_read_url`.
_PLAIN_URL = re.compile(r"https?://[a-z0-9.-]{1,253}(?::\d{1,5})?(?:/[!-?A-~]{0,1500})?", re.A)
_PLAIN_NAME = re.compile(r"[a-z0-9.-]+\.[a-z]+")
_NO_FORM = json.dumps([{}, []]).encode()
_OF_ONE_URL = frozenset({"login_url", "tree"})  # They depend on a seed's URL, or change it.
_OF_RENDERING = ("wait_for", "scroll", "click")
_HARMLESS_HEADERS = re.compile(r"accept.*|user-agent|referer|from|dnt|cache-control|sec-.*", re.I)
# Scrapy's own meta keys for a user and a password.
_HTTP_LOGIN = ("http_user", "http_pass")
_FTP_LOGIN = ("ftp_user", "ftp_password")


class Seed(Options):
    """A normal URL to start from, with options that have been checked."""

    url: str

    @model_validator(mode="before")
    @classmethod
    def _take_url_apart(cls, given: Any) -> Any:
        """Move what the URL and `meta` say about logging in to where the options keep it."""
        if not isinstance(given, dict) or "url" not in given:
            return given
        values = dict(given)
        if isinstance(method := values.get("method"), str):
            values["method"] = method.upper()
        encoding = known_encoding(str(values.get("ftp_encoding") or "utf-8"))
        url, user, password = _read_url(str(values["url"]), encoding)
        is_rendered = values.get("render") in ("auto", "always") or any(
            map(values.get, _OF_RENDERING)
        )
        if isinstance(meta := values.get("meta"), dict):
            values |= _options_in_meta(meta, url)
        if str(values.get("tree")).lower() in ("true", "1", "yes", "on"):
            url = urls.tree_url(url, urls.path_bytes(urls.without_query(url)))
        if user:
            values["user"] = user
            if password:
                values["password"] = password
        if isinstance(login_url := values.get("login_url"), str):
            resolved = urls.resolve(urls.as_http(url), login_url)
            values["login_url"] = (
                urls.with_route(resolved, login_url) if resolved and is_rendered else resolved
            )
            if not (values["login_url"] or "").startswith("http"):
                raise ValueError("login_url is not a web address")
        if is_rendered:
            url = urls.with_route(url, str(values["url"]).strip())
        return values | {"url": url}

    @model_validator(mode="after")
    def _check_pairs(self) -> Self:
        if self.strategy == "focused" and not self.keywords:
            raise ValueError("strategy 'focused' needs keywords")
        if bool(self.login_url) != bool(self.login_fields):
            raise ValueError("login_url and login_fields go together")
        if (self.search_field or self.search_form) and not self.search_terms:
            raise ValueError("search_field and search_form need search_terms")
        if self.proxy and "proxy" in self.meta:
            raise ValueError("give proxy as an option or in meta, not in both")
        if self.proxy and self.ftp_passive is False:
            raise ValueError("active FTP cannot go through a proxy: leave ftp_passive on")
        if self.render == "never" and self.renders_all:
            raise ValueError("wait_for, scroll and click need rendering, and render is never")
        if self.rows and self.read_options.json_fields:
            raise ValueError("json: works in fields, and not with rows")
        # A seed that is given again may name `watch` alone.
        is_whole = "fields" in self.model_fields_set or self.reset_options
        if is_whole and (unknown := set(self.watch) - set(self.watched)):
            raise ValueError(f"watch names {min(unknown)!r}, which is none of the fields")
        if self.form and self.method != "POST":
            raise ValueError("form needs method POST")
        try:
            self.model_dump_json()
        except ValueError:
            raise ValueError("an option is nested too deeply, or is not Unicode text") from None
        return self

    @classmethod
    def parse(cls, raw: bytes | str, defaults: Mapping[str, Any] | None = None) -> Self:
        """Read a URL, or a JSON object with `url` and options."""
        if len(raw) > MAX_SEED_BYTES:
            raise SeedError(f"longer than {MAX_SEED_BYTES} bytes")
        text = raw if isinstance(raw, str) else raw.decode("utf-8-sig", "replace")
        if re.search("[\ufffd\ud800-\udfff]", text):
            raise SeedError("not UTF-8 text")
        text = text.strip()
        try:
            values = json.loads(text) if text.startswith("{") else {"url": text}
        except (json.JSONDecodeError, RecursionError) as error:
            raise SeedError(f"bad JSON: {error}") from None
        except ValueError:
            raise SeedError("a number in it has thousands of digits") from None
        return cls.checked({**(defaults or {}), **values})

    @property
    def http_user(self) -> str | None:
        return self._login(_HTTP_LOGIN)[0]

    @property
    def http_pass(self) -> str | None:
        return self._login(_HTTP_LOGIN)[1]

    @property
    def ftp_user(self) -> str | None:
        """The user on file servers, who is a part of the keys of their records."""
        return self._login(_FTP_LOGIN)[0]

    @property
    def ftp_password(self) -> str | None:
        return self._login(_FTP_LOGIN)[1]

    @property
    def request_meta(self) -> dict[str, Any]:
        """Its `meta` without the logins, which go only to the seed's own host."""
        return {n: value for n, value in self.meta.items() if n not in _HTTP_LOGIN + _FTP_LOGIN}

    def _login(self, meta_keys: tuple[str, str]) -> tuple[str | None, str | None]:
        """Returns the user and the password for one kind of server.

        `user` and `password` are for the seed's own scheme, and `meta` may have another's.
        """
        if meta_keys == _own_login(self.url):
            return self.user, self.password
        return self.meta.get(meta_keys[0]), self.meta.get(meta_keys[1])

    def to_json(self) -> str:
        return self.model_dump_json(exclude_defaults=True)

    @cached_property
    def id(self) -> str:
        """Stays the same when the seed comes again with other options."""
        has_form = self.form or self.search_terms
        what = json.dumps([self.form, self.search_terms]).encode() if has_form else _NO_FORM
        key = urls.request_key(self.url, self.method, what, self.ftp_user or "")
        return urlsafe_b64encode(key).decode()[:10]

    @cached_property
    def link_rules(self) -> str:
        """All of its options that decide which links it follows, as a text to compare."""
        names = (options_with(Trait.LINK_RULE) | {"robots", "max_pages"}) & self.model_fields_set
        rules = self.model_dump_json(include=set(names), exclude_defaults=True) if names else "{}"
        return f"{rules} {self.has_web_credentials}"

    @property
    def reach(self) -> str:
        """A fingerprint of its `link_rules`, and of its URL if the scope depends on that."""
        is_by_path = (self.scope or ("path" if self.walks(self.url) else "host")) == "path"
        text = f"{self.link_rules} {self.url if is_by_path else ''}"
        return blake2b(text.encode(), digest_size=4).hexdigest()

    def views_as(self, other: "Seed") -> bool:
        """Whether a server's page would come out the same for both."""
        return (self.session_id, self.renders) == (other.session_id, other.renders)

    @cached_property
    def session_id(self) -> str:
        """Names the seed's credentials for its site. It is empty if the seed has none."""
        if not (self.has_web_credentials or self.ftp_user or self.ftp_password or self.ssh_key):
            return ""
        names = (*options_with(Trait.CREDENTIAL), *_HTTP_LOGIN, *_FTP_LOGIN)
        given = {name: getattr(self, name) for name in names}
        given["headers"] = self.secret_headers
        text = json.dumps({name: value for name, value in given.items() if value}, sort_keys=True)
        text = VARIABLE.sub(lambda variable: _slow_hash(os.environ.get(variable[1], "")), text)
        site = scheme_of(self.url).host_prefix + urls.site(self.url)
        return blake2b(f"{site} {text}".encode(), digest_size=8).hexdigest()

    @cached_property
    def has_web_credentials(self) -> bool:
        """Whether a site may take the crawler for a user, so that a link could act in that name."""
        logins = self.login_url, self.cookies, self.http_user, self.client_cert
        return any(logins) or bool(self.secret_headers)

    @property
    def secret_headers(self) -> dict[str, str]:
        return {n: text for n, text in self.headers.items() if not _HARMLESS_HEADERS.fullmatch(n)}

    def warning(self) -> str | None:
        """Names the options that were given, and cannot apply to this seed."""
        scheme = scheme_of(self.url)
        is_tree = self.walks(self.url)
        is_unfit = {
            Trait.FOR_PAGES: is_tree,
            Trait.FOR_WEB: scheme.is_tree,
            Trait.FOR_HTTP: not scheme.http_scheme,
            # A page may link to an FTP server.
            Trait.FOR_FTP: is_tree and not self.url.startswith("ftp"),
            Trait.FOR_SFTP: not self.url.startswith("sftp"),
        }
        unfit = options_with(Trait(sum(trait for trait in is_unfit if is_unfit[trait])))
        if is_tree and self.fields != self.read_options.json_fields:
            unfit |= {"fields"}
        given = [name for name in self.model_dump(exclude_defaults=True) if name in unfit]
        kind = f"a seed with {self.url.partition(':')[0]}://"
        kind = "an index" if self.tree and not scheme.is_tree else kind
        return f"{', '.join(given)} cannot apply to {kind}, such as {self.url}" if given else None

    def archives_revisits(self, url: str) -> bool:
        """Whether a WARC file notes each answer that says that this URL has not changed."""
        return self.warc and bool(scheme_of(url).http_scheme)

    def walks(self, url: str) -> bool:
        """Whether `url` is a part of a tree, and not of the web."""
        return self.tree or scheme_of(url).is_tree

    def owns(self, url: str) -> bool:
        """Whether the seed's passwords, headers and cookies may be sent to `url`."""
        if url.startswith("ftp") and not scheme_of(self.url).is_tree:
            return urls.hostname(url) == urls.hostname(self.url)
        scheme, own_scheme = (urls.split(urls.as_http(each))[0] for each in (url, self.url))
        return urls.site(url) == urls.site(self.url) and scheme in (own_scheme, own_scheme + "s")


class SeedReader:
    """Parses the lines of a long list. Their common options are checked once, not for each URL."""

    def __init__(self, defaults: Mapping[str, Any]) -> None:
        self._defaults = defaults
        self._model: Seed | None = None

    def parse(self, line: str) -> Seed:
        # A bare name is the usual line of a list of domains.
        text = f"https://{line}" if _PLAIN_NAME.fullmatch(line) else line
        url = _PLAIN_URL.fullmatch(text) and urls.resolve("about:blank", text)
        if not url or "#" in line or not _OF_ONE_URL.isdisjoint(self._defaults):
            return Seed.parse(line, self._defaults)
        self._model = self._model or Seed.parse(line, self._defaults)
        return self._model.model_copy(update={"url": url})


@lru_cache(256)
def _own_login(url: str) -> tuple[str, str]:
    return _FTP_LOGIN if scheme_of(url).is_tree else _HTTP_LOGIN


def _options_in_meta(meta: dict[str, Any], url: str) -> dict[str, Any]:
    """Returns the options that Scrapy's meta keys stand for, and `meta` without those keys."""
    if misplaced := sorted(meta.keys() & {"ftp_tls", "ftp_encoding"}):
        raise ValueError(f"give {misplaced[0]} as an option of the seed, and not in meta")
    for key in meta.keys() & {*_HTTP_LOGIN, *_FTP_LOGIN}:
        meta = meta | {key: checked_secret(str(meta[key]))}
    user_key, password_key = _own_login(url)
    names = {user_key: "user", password_key: "password", "ftp_passive": "ftp_passive"}
    options = {name: meta[key] for key, name in names.items() if key in meta}
    return options | {"meta": {key: value for key, value in meta.items() if key not in names}}


@lru_cache(1000)
def _slow_hash(secret: str) -> str:
    """Hashes a secret with a function that is slow to guess at.

    A session's id is in Redis, and must not help to guess a secret that is kept out of Redis.
    """
    return pbkdf2_hmac("sha256", os.fsencode(secret), b"crawler session", 100_000).hex()


def _read_url(text: str, ftp_encoding: str) -> tuple[str, str, str]:
    """Returns the normal URL, user and password in what someone typed."""
    text = text.strip()
    if not text:
        raise ValueError("the URL is blank")
    if len(text) > urls.MAX_LENGTH:
        raise ValueError(f"the URL is longer than {urls.MAX_LENGTH} characters")
    if re.search(r"[\x00-\x1f]|\s\w+://", text):
        raise ValueError("the URL holds a tab, a line break or a second URL")
    if text.startswith("\\\\"):
        server, _, path = text[2:].replace("\\", "/").partition("/")
        text = f"smb://{server}/{quote(path)}"
    if not _HAS_SCHEME.match(text):
        # The URL standard would take "123" for an address, and any word for a host.
        name = re.split(r"[/?#]", text.removeprefix("//"))[0]
        if not re.search(r"[.:]|^localhost$", name) or re.fullmatch(r"\d*(\.\d*){0,2}", name):
            raise ValueError("not a URL: write it as https://host/path")
        text = "https://" + text.removeprefix("//")
    scheme, _, rest = text.partition(":")
    if not (traits := SCHEMES.get(scheme.lower())):
        *others, last = SCHEMES
        raise ValueError(f"scheme {scheme!r} is not {', '.join(others)} or {last}")
    if scheme.lower() == "file":
        return _folder_url(rest), "", ""
    if re.match(r"//(?!localhost:)[\w-]+:[^/@]*[/?#][^@]*@[\w-]", rest):
        raise ValueError("a password must have / ? # written as %2F %3F %23")
    if traits.is_tree:
        _, netloc, path = urls.split(text)
        rest = f"//{netloc}{urls.escape_non_ascii(path, ftp_encoding)}"
    text = f"{scheme}:{rest}"
    url = urls.resolve("about:blank", text) if ada_url.check_url(text) else None
    if url is None or re.search(r"[^\w.:\[\]-]", urls.split(url)[1]):
        raise ValueError("not a valid URL: check its host and port")
    if url.startswith("ftp") and re.search(r"%0[ad]", url, re.I):
        raise ValueError("an FTP path cannot hold a line break")
    parsed = ada_url.URL(text)
    return url, unquote(parsed.username), unquote(parsed.password)


def _folder_url(rest: str) -> str:
    """Returns the normal URL for what follows `file:`."""
    path = unquote_to_bytes(re.sub(r"^//(?:localhost)?(?=/)", "", rest))
    if not (url := urls.of_folder(os.fsdecode(path)) if path.startswith(b"/") else None):
        raise ValueError("a folder is written as file:///path, with no host")
    return url


def describe(raw: bytes | str) -> str:
    """Returns enough of a seed to know it by, and none of its secrets."""
    text = (raw if isinstance(raw, str) else raw.decode(errors="backslashreplace")).strip()
    if "{" in text:
        url = re.search(r"""url["']?\s*:\s*["']([^"']*)""", text[:MAX_SEED_BYTES])
        text = f'{{"url": "{url[1]}", ...}}' if url else "{...}"
    return re.sub(r"[^/]*@", "***@", urls.redact(text[:1000]))[:200]


def url_and_tag(raw: bytes | str) -> dict[str, str]:
    """Returns what a program needs to know its seed by, even if that seed is a bad one."""
    try:
        given = dict(json.loads(raw[:MAX_SEED_BYTES]))
    except (ValueError, TypeError, RecursionError):
        given = {}
    url = given.get("url")
    tag = given.get("tag")
    names = describe(url if isinstance(url, str) else raw), "" if tag is None else str(tag)[:200]
    seed, tag = (text.encode(errors="replace").decode() for text in names)
    return {"seed": seed, "tag": tag}
