"""A unit of queued work, and the line of text that stands for it in Redis and in the store."""

import json
from collections.abc import Mapping
from dataclasses import astuple, dataclass, replace
from hashlib import blake2b
from typing import Any, ClassVar, Literal, NamedTuple, Self, TypedDict

from crawler import urls

Fields = dict[str, Any]
JOB_MARK = "~"  # A job's id starts with it, and no seed's does.
_to_json = json.JSONEncoder(separators=(",", ":")).encode
# Nearly every link has one of these, and the encoder is slow to start.
_USUAL_FIELDS = {(): "{}", ("private",): '{"private":1}'}


class Validators(TypedDict, total=False):
    """What an earlier fetch learnt, by which a server can say "unchanged"."""

    etag: str
    last_modified: str
    size: int
    modified: str | None
    archived: list[str]  # The digest and the date of its WARC record.


class View(TypedDict):
    """Why a link may be only another view of the page that holds it (policy/views.py)."""

    pattern: str
    is_marked: bool  # The link says nofollow, names an action, or repeats a name.
    trusts_noindex: bool  # The page that holds it does not say noindex too.
    source_text: int  # That page's `text_fingerprint`.


class Form(NamedTuple):
    """A form that is sent in a request's body."""

    method: str
    body: str


class Purpose:
    """Why an entry is queued. Each subclass has the fields that only its kind of entry needs."""

    __slots__ = ()
    name: ClassVar[str]

    @property
    def stored_name(self) -> str:
        """The value of the column `purpose` in its record."""
        return self.name

    def fields(self) -> Fields:
        """Returns its part of the entry's JSON, which `_read_purpose` reads back."""
        raise NotImplementedError

    def for_store(self) -> "Purpose":
        """Returns a copy without the fields that apply only to this fetch."""
        return self

    def without_secrets(self) -> "Purpose | None":
        """Returns it without what the store must not hold, or None if it has nothing like that."""
        return None


@dataclass(frozen=True, slots=True)
class PageLink(Purpose):
    """A seed, or a link on a page. It may turn out to be a page, a file or a directory."""

    name: ClassVar[str] = "link"
    nofollow: bool = False
    acts: bool = False  # Its text is a command. It is refused if its seed gets credentials.
    view: View | None = None
    form: Form | None = None

    @property
    def stored_name(self) -> str:
        return "form" if self.form else self.name

    def fields(self) -> Fields:
        if self is LINK:
            return {}
        given = _given(nofollow=int(self.nofollow), acts=int(self.acts), view=self.view)
        return given | (self.form._asdict() if self.form else {})

    def for_store(self) -> Purpose:
        return replace(self, view=None) if self.view else self

    def without_secrets(self) -> Purpose | None:
        form = self.form
        return replace(self, form=form._replace(body="")) if form and form.body else None


@dataclass(frozen=True, slots=True)
class Requisite(Purpose):
    """A picture, style, script or font that a page or a style sheet needs."""

    name: ClassVar[str] = "requisite"

    def fields(self) -> Fields:
        return {"requisite": 1}


@dataclass(frozen=True, slots=True)
class Sitemap(Purpose):
    """A sitemap that robots.txt or another sitemap has named."""

    name: ClassVar[str] = "sitemap"

    def fields(self) -> Fields:
        return {"sitemap": 1}


@dataclass(frozen=True, slots=True)
class TreeEntry(Purpose):
    """A file or directory, with what its parent's listing has said about it."""

    name: ClassVar[str] = "listed"
    kind: str | None = None  # "file" or "dir". A symbolic link may be either.
    size: int | None = None
    modified: str | None = None
    is_exact: bool = False  # Whether `modified` is right to the second.
    parents: list[str] | None = None  # Ids of the directories above it, which show a loop.

    def fields(self) -> Fields:
        listed = [self.size, self.modified, self.is_exact]
        is_listed = self.size is not None or self.modified
        given = _given(file_type=self.kind, listed=is_listed and listed)
        # Even an empty list is written: it says that the parents are known.
        return given if self.parents is None else given | {"parents": self.parents}

    def for_store(self) -> Purpose:
        return TreeEntry(self.kind, parents=self.parents)


@dataclass(frozen=True, slots=True)
class HookRequest(Purpose):
    """A whole Scrapy request, from a subclass's hook or from a project's own spider."""

    name: ClassVar[str] = "request"
    packed: Mapping[str, Any]

    def fields(self) -> Fields:
        return {"request": self.packed}

    def without_secrets(self) -> Purpose | None:
        return HookRequest({}) if self.packed.keys() & {"body", "headers", "cookies"} else None


class Task(Purpose):
    """Work that is no fetch. It is done a part at a time, and holds the cursor of the next part."""

    __slots__ = ()


class Failures(NamedTuple):
    """Which of the failing records a retry takes. What is left empty lets all through."""

    text: str = ""  # A part of the URL or of the error, or the error's code.
    error: str = ""  # The whole error.
    key: str = ""  # One record's, in hex.

    def includes(self, key: bytes, url: str, error: str | None, code: str | None) -> bool:
        if self.key and self.key != key.hex():
            return False
        if self.error and self.error != error:
            return False
        return self.text == code or self.text in f"{url} {error}"


@dataclass(frozen=True, slots=True)
class Requeue(Task):
    """The task of turning a seed's records back into work: a selection of them, and a cursor."""

    seed_id: str  # Empty for the requests that a subclass has made outside any seed.
    asked_at: float  # A record that has been fetched since then is not fetched again.
    # The records to fetch again: all, those that have probably changed, the failing ones, or the
    # rest, which the task for all has deferred and the pass has not met.
    refetch: Literal["", "all", "due", "failures", "rest"] = ""
    failures: Failures = Failures()  # noqa: RUF009
    relink: bool = False  # Follow the stored links of the records that are not fetched again.
    checks_store: bool = False  # The store says which links are new, and not the Bloom filter.
    after: int = 0  # The id of the last record that is done.
    changed_after: int | None = None  # Only the records with a later line in the log.

    @property
    def defers(self) -> bool:
        """Whether it leaves a tree's files to their listings, and what is absent to its links."""
        return self.refetch == "all" and self.checks_store and not self.relink

    def fields(self) -> Fields:
        return {"requeue": astuple(self)}

    @classmethod
    def from_fields(cls, fields: Fields) -> Self:
        seed_id, asked_at, refetch, failures, *rest = fields["requeue"]
        return cls(seed_id, asked_at, refetch, Failures(*failures), *rest)


class Check(NamedTuple):
    """Marks the entries of a pass in which the store says which links are new. Links inherit it."""

    since: float  # When the pass began. An older robots.txt is fetched again.
    counts_refusals: bool  # The pass sees all pages of its seed, so it counts their links anew.
    meets_deferred: bool = False  # It must see to the records that its task `defers`.


LINK = PageLink()


def _read_purpose(fields: Fields) -> Purpose:
    if "request" in fields:
        return HookRequest(fields["request"])
    if "requeue" in fields:
        return Requeue.from_fields(fields)
    if "requisite" in fields:
        return Requisite()
    if "sitemap" in fields:
        return Sitemap()
    if "file_type" in fields or "parents" in fields:
        size, modified, is_exact = fields.get("listed", (None, None, False))
        return TreeEntry(fields.get("file_type"), size, modified, is_exact, fields.get("parents"))
    form = Form(fields["method"], fields["body"]) if "method" in fields else None
    return PageLink("nofollow" in fields, "acts" in fields, fields.get("view"), form)


@dataclass(slots=True)
class Entry:
    """A queued URL, or a task, which has no URL.

    The Lua scripts read the head of its text, `<fresh><expiries> seed pattern source`, and its URL.
    """

    url: str
    seed_id: str = ""
    depth: int = 0
    referrer: str | None = None
    purpose: Purpose = LINK
    # Redis parks traps and views by these ids: "PATTERN,FAMILY,VIEW" of its own URL, and
    # "PATTERN,FAMILY" of its referrer. Any may be missing.
    pattern: str = ""
    source: str = ""

    # How its fetches have gone.
    fresh: bool = True  # It was never claimed. Only such an entry can be parked as a trap.
    expiries: int = 0
    attempts: int = 0
    known: Validators | None = None  # None unless this is a revisit.
    check: Check | None = None
    # It is a link from a stored page, or from a checked pass. So it is looked up in the store
    # before its fetch, and is only counted if robots.txt disallows it.
    is_tentative: bool = False
    is_retry: bool = False  # It has failed before, and has counted against `max_pages` then.

    # How it was reached. Its links inherit the first two.
    is_private: bool = False  # Its seed is on a private address.
    home: str | None = None  # Where its seed redirected to, out of scope.
    redirects: tuple[str, ...] = ()  # Short hashes of the redirects that led here.
    asked_url: str = ""  # Where they began, in a job.

    # What it is known by, beside its URL.
    tree_user: str = ""
    fixed_key: str = ""  # In hex, if its key cannot be worked out from the rest.
    has_secrets_in_redis: bool = False  # It comes from the store, which lacks its form or request.

    def encode(self) -> str:
        referrer = self.referrer
        if referrer and referrer.startswith(f"{(origin := urls.origin(self.url))}/"):
            referrer = referrer[len(origin) :]
        fields = self._fields()
        text = _USUAL_FIELDS.get(tuple(fields)) or _to_json(fields)
        body = f"[{_to_json(self.url)},{self.depth},{_to_json(referrer)},{text}]"
        return f"{self.fresh:d}{self.expiries} {self.seed_id} {self.pattern} {self.source} {body}"

    @classmethod
    def decode(cls, text: str) -> Self:
        state, seed, pattern, source, body = text.split(" ", 4)
        url, depth, referrer, fields = json.loads(body)
        if referrer and referrer[0] == "/":
            referrer = urls.origin(url) + referrer
        return cls(
            *(url, seed, depth, referrer, _read_purpose(fields), pattern, source),
            fresh=state[0] == "1",
            expiries=int(state[1:]),
            attempts=fields.get("attempts", 0),
            known=fields.get("known"),
            check=Check(*fields["check"]) if "check" in fields else None,
            is_tentative="tentative" in fields,
            is_retry="retry" in fields,
            is_private="private" in fields,
            home=fields.get("home"),
            redirects=tuple(fields.get("redirects", ())),
            asked_url=fields.get("asked", ""),
            tree_user=fields.get("ftp_user", ""),
            fixed_key=fields.get("key", ""),
            has_secrets_in_redis="withheld" in fields,
        )

    def child(self, url: str, purpose: Purpose = LINK, hops: int = 1) -> "Entry":
        child = Entry(url, self.seed_id, self.depth + hops, self.url, purpose)
        child.is_private = self.is_private
        child.home = self.home
        child.check = self.check
        return child

    def for_store(self) -> "Entry":
        """Returns what `retry` and `recrawl` need to queue it again, without its secrets."""
        kept = Entry(self.url, self.seed_id, self.depth, self.referrer, self.purpose.for_store())
        kept.pattern = self.pattern
        kept.source = self.source
        kept.fresh = False
        kept.is_private = self.is_private
        kept.home = self.home
        kept.tree_user = self.tree_user
        kept.fixed_key = self.fixed_key
        kept.has_secrets_in_redis = self.has_secrets_in_redis
        if harmless := kept.purpose.without_secrets():
            kept.purpose = harmless
            kept.fixed_key = self.key.hex()
            kept.has_secrets_in_redis = True
        return kept

    @property
    def key(self) -> bytes:
        """What the Bloom filter and the store know it by."""
        if self.fixed_key:
            return bytes.fromhex(self.fixed_key)
        method, body = self.link.form or ("GET", "")
        key = urls.request_key(self.url, method, body.encode(), self.tree_user)
        if self.is_of_a_job:
            return blake2b(key + self.seed_id.encode(), digest_size=len(key)).digest()
        return key

    @property
    def is_of_a_job(self) -> bool:
        return self.seed_id.startswith(JOB_MARK)

    @property
    def is_seed(self) -> bool:
        return self.referrer is None

    @property
    def is_found_link(self) -> bool:
        """Whether a page or a listing led to it. Others were asked for, or serve the crawl."""
        return self.depth > 0 and isinstance(self.purpose, PageLink | TreeEntry)

    @property
    def link(self) -> PageLink:
        """What a page has said about it. That is nothing, unless it is a page's link."""
        return self.purpose if type(self.purpose) is PageLink else LINK

    @property
    def listed(self) -> TreeEntry:
        """What a listing has said about it. That is nothing, unless it is a tree's entry."""
        return self.purpose if type(self.purpose) is TreeEntry else TreeEntry()

    def _fields(self) -> Fields:
        fields = self.purpose.fields()
        if self.is_private:
            fields["private"] = 1
        if self.tree_user:
            fields["ftp_user"] = self.tree_user
        if self.known is not None:
            fields["known"] = self.known
        if self.is_retry:
            fields["retry"] = 1
        if self.check:
            fields["check"] = self.check
        if self.is_tentative:
            fields["tentative"] = 1
        if self.attempts or self.home or self.redirects or self.fixed_key:
            fields |= _given(attempts=self.attempts, home=self.home, redirects=self.redirects)
            fields |= _given(key=self.fixed_key, withheld=self.has_secrets_in_redis)
            fields |= _given(asked=self.asked_url)
        return fields


def _given(**fields: Any) -> Fields:
    return {name: value for name, value in fields.items() if value}
