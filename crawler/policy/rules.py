"""A seed's rules for links. Each refusal is named after the option behind it."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from urllib.parse import unquote

from crawler import urls
from crawler.entries import Entry, HookRequest, Requisite, Sitemap
from crawler.omissions import Omission
from crawler.policy import actions, bins
from crawler.policy.scope import in_scope, scope_of
from crawler.schemes import scheme_of
from crawler.seeds.seed import Seed

_MEDIA_AND_EXECUTABLES = """
    ai bmp cdr drw dxf eps gif ico jpeg jpg mng pct png ps psp pst svg tif tiff webp avif heic
    aac aiff au flac m4a mid mp3 ogg opus ra wav wma
    3gp asf asx avi flv m4v mkv mov mp4 mpeg mpg qt rm rmvb swf webm wmv
    css js eot otf ttf woff woff2
    apk bat bin cpl deb dll dmg exe hta img iso jar msi msp rpm sh
"""
_DOCUMENTS = (
    "pdf doc docx xls xlsx ppt pptx odt ods odp rtf epub txt csv zip rar 7z tar gz tgz bz2 xz"
)
_OF_FILES = frozenset([*_MEDIA_AND_EXECUTABLES.split(), *_DOCUMENTS.split()])
_FOR_OCR = ("bmp", "gif", "jpeg", "jpg", "png", "tif", "tiff", "webp")
_STATIC = re.compile(r"^[^?]*\.(?:m?js|css|png|gif|jpe?g|svg|webp|ico|woff2?|ttf)(?:\?|$)", re.I)
_EXTENSION = re.compile(r"\.[A-Za-z]\w{0,4}$")


class LinkRules:
    """Decides from the link alone, so every worker and `explain` give the same answer."""

    def __init__(self, seed: Seed) -> None:
        self._seed = seed
        self._scope = scope_of(seed)
        # A last name with a dot would otherwise be taken for a page's.
        self._root = seed.url.removesuffix("/") + "/" if seed.tree else seed.url
        self._allow = [re.compile(pattern) for pattern in seed.allow]
        self._deny = [re.compile(pattern) for pattern in seed.deny]
        self._logout = re.compile(seed.logout) if seed.has_web_credentials else None
        self._has_credentials = seed.has_web_credentials
        self.nofollow = seed.nofollow or ("skip" if self._has_credentials else "last")
        extensions = seed.deny_extensions
        if extensions is None:
            skips_media = scheme_of(seed.url).skips_media and not (seed.tree or seed.include)
            extensions = _MEDIA_AND_EXECUTABLES.split() if skips_media else []
            extensions = [name for name in extensions if not (seed.ocr and name in _FOR_OCR)]
        self._extensions = {name.lstrip(".").lower() for name in extensions}

    def covers(self, url: str, home: str | None = None) -> bool:
        """Whether `url` is in the scope of the seed, or of where the seed redirected."""
        if in_scope(self._scope, self._root, url):
            return True
        return home is not None and in_scope(self._scope, home, url)

    def refusal(self, entry: Entry, text: str = "", anywhere: bool = False) -> Omission | None:
        """Returns why `entry` is not followed. With `anywhere`, the scope is no reason."""
        seed = self._seed
        url = entry.url
        if len(url) > urls.MAX_LENGTH:
            return Omission.LENGTH
        if isinstance(entry.purpose, Requisite):
            return self.refuses_part(url)
        if not (anywhere or self.covers(url, entry.home)):
            return Omission.SCOPE
        if seed.depth is not None and entry.depth > seed.depth:
            return Omission.DEPTH
        if self._logout and any(map(self._logout.search, (urls.split(url)[2], text))):
            return Omission.LOGOUT
        is_way = isinstance(entry.purpose, Sitemap)
        if not seed.walks(url):
            by_name = None if is_way else self._web_name_refusal(url)
            return self._extractor_refusal(entry, is_way) or by_name or self._caution(entry, text)
        is_way = is_way or _may_be_directory(entry)
        return self._extractor_refusal(entry, is_way) or self._tree_refusal(entry)

    def takes_all_files_in(self, directory: Entry) -> bool:
        """Whether no rule can refuse a file of a directory that the rules have let in."""
        seed = self._seed
        by_name = seed.allow or seed.deny or seed.include or seed.exclude or self._extensions
        by_size = seed.min_size or seed.max_size is not None
        is_too_deep = seed.depth is not None and directory.depth >= seed.depth
        return not (by_name or by_size or is_too_deep or self._logout)

    def refuses_part(self, url: str) -> Omission | None:
        """Returns why a page may not load this URL.

        What a page needs may lie anywhere, so only the rules that forbid something count.
        """
        if self._deny and self._matches(self._deny, url):
            return Omission.DENY
        if self._seed.deny_domains and _from_domains(url, self._seed.deny_domains):
            return Omission.DENY_DOMAINS
        if not self._has_credentials or _STATIC.search(url):
            return None
        if self._logout and self._logout.search(urls.split(url)[2]):
            return Omission.LOGOUT
        word = actions.acting_part(url, by_token=False)
        return Omission.ACTION if word and not self._is_allowed_by_name(word) else None

    def refuses_queued(self, entry: Entry) -> bool:
        """Whether the rules now refuse an entry that they have admitted.

        No rule applies to the seed itself, a search, a sitemap or a hook's request.
        """
        is_search = self._seed.search_terms and entry.depth == 1
        if isinstance(entry.purpose, Requisite):
            return not self._seed.requisites or bool(self.refusal(entry))
        is_asked_for = isinstance(entry.purpose, Sitemap | HookRequest) or entry.link.form
        return bool(entry.depth and not (is_search or is_asked_for) and self.refusal(entry))

    def _extractor_refusal(self, entry: Entry, is_way: bool) -> Omission | None:
        """Applies LinkExtractor's tests, in its order.

        A directory or a sitemap is only the way to what `allow` asks for.
        """
        seed = self._seed
        url = entry.url
        if self._allow and not is_way and not self._matches(self._allow, url):
            return Omission.ALLOW
        if self._deny and self._matches(self._deny, url):
            return Omission.DENY
        if seed.allow_domains and not _from_domains(url, seed.allow_domains):
            return Omission.ALLOW_DOMAINS
        if seed.deny_domains and _from_domains(url, seed.deny_domains):
            return Omission.DENY_DOMAINS
        if not is_way and self._has_denied_extension(url):
            return Omission.DENY_EXTENSIONS
        return None

    def _caution(self, entry: Entry, text: str) -> Omission | None:
        """Returns why a link is unsafe to follow.

        `allow` lifts these only where it is meant to: `/wiki/` must not open every editor.
        """
        may_act = self._has_credentials  # On any host, since a session's cookies may hold there.
        if may_act and (word := actions.acting_part(entry.url)):
            if not self._is_allowed_by_name(word):
                return Omission.ACTION
        elif may_act and _says_it_acts(entry, text) and not self._is_singled_out(entry):
            return Omission.ACTION
        is_skipped = self.nofollow == "skip" and entry.link.nofollow
        return Omission.REL_NOFOLLOW if is_skipped and not self._is_singled_out(entry) else None

    def _is_allowed_by_name(self, word: str) -> bool:
        return any(_is_catch_all(p) or word.lower() in p.pattern.lower() for p in self._allow)

    def _is_singled_out(self, entry: Entry) -> bool:
        """Whether `allow` matches it by something that the page which holds it does not have."""
        url = unquote(entry.url)
        page = unquote(entry.referrer or "")
        return any(
            _is_catch_all(pattern) or any(found[0] not in page for found in pattern.finditer(url))
            for pattern in self._allow
        )

    def _has_denied_extension(self, url: str) -> bool:
        rest = url.partition("?")[0].rpartition("/")[2].lower()
        while rest := rest.partition(".")[2]:  # Such as tar.gz, and then gz.
            if rest in self._extensions:
                return True
        return False

    def _matches(self, patterns: list[re.Pattern[str]], url: str) -> bool:
        # A pattern with Chinese or Russian letters can only be meant for the readable form.
        encoding = self._seed.ftp_encoding or "utf-8"
        return any(
            p.search(url if p.pattern.isascii() else unquote(url, encoding)) for p in patterns
        )

    def file_refusal(self, name: str, size: int | None) -> Omission | None:
        """Returns why a file on the web is refused, if max_size has not stopped it."""
        if _matches_name(self._seed.exclude, name):
            return Omission.EXCLUDE
        if self._seed.include and not _matches_name(self._seed.include, name):
            return Omission.INCLUDE
        return Omission.MIN_SIZE if size is not None and size < (self._seed.min_size or 0) else None

    def _web_name_refusal(self, url: str) -> Omission | None:
        """Pages are the way to files, and a URL that may be one is judged once it is fetched."""
        if not (self._seed.include or self._seed.exclude):
            return None
        extension = (name := urls.file_name(url)).lower().rpartition(".")[2]
        return self.file_refusal(name, None) if "." in name and extension in _OF_FILES else None

    def _tree_refusal(self, entry: Entry) -> Omission | None:
        if scheme_of(entry.url).has_query and "?" in entry.url:
            return Omission.SCOPE  # An index's link that sorts it.
        if bins.is_in_a_bin(entry.url, self._root):
            return Omission.BIN
        by_name = self._seed.include or self._seed.exclude
        name = urls.file_name(entry.url, self._seed.ftp_encoding or "utf-8") if by_name else ""
        if _matches_name(self._seed.exclude, name):
            return Omission.EXCLUDE
        if _may_be_directory(entry):
            return None
        if self._seed.include and not _matches_name(self._seed.include, name):
            return Omission.INCLUDE
        size = entry.listed.size
        if size is not None and size < (self._seed.min_size or 0):
            return Omission.MIN_SIZE
        if size is not None and self._seed.max_size is not None and size > self._seed.max_size:
            return Omission.MAX_SIZE
        return None


def _says_it_acts(entry: Entry, text: str) -> bool:
    return entry.link.acts or actions.is_acting_label(text)


def _is_catch_all(pattern: re.Pattern[str]) -> bool:
    return bool(pattern.search("\0"))


def _may_be_directory(entry: Entry) -> bool:
    """Whether the entry may be a directory.

    A symbolic link does not say what it leads to, but a name with an extension hints at it.
    """
    file_type = entry.listed.kind
    return file_type == "dir" or (file_type is None and not _EXTENSION.search(entry.url))


def _from_domains(url: str, domains: Iterable[str]) -> bool:
    netloc = f".{urls.split(url)[1]}"
    return any(netloc.endswith(f".{urls.ascii_host(domain)}") for domain in domains)


def _matches_name(patterns: Iterable[str], name: str) -> bool:
    return any(fnmatchcase(name.lower(), pattern.lower()) for pattern in patterns)
