"""What can go wrong, and what happens next. `Fault` is the one table that decides it."""

from enum import Enum, auto, unique
from typing import Any


class CrawlerError(Exception):
    """Bad input or set-up. The message is written for the user."""


class Outage(CrawlerError):
    """Redis, the store or the disk is away or full. Waiting helps, and costs a URL no attempt."""


class RedisOutage(Outage):
    """Redis is away or full."""


class RedisBehind(RedisOutage):
    """Redis has lost some of its state, and must be rebuilt from the store."""


class SetupError(CrawlerError):
    """The store or the files cannot be used. The message may name a path of this machine."""


class Mismatch(SetupError):
    """Redis, the store and the files do not belong to one crawl."""


class ProxyDown(Outage):
    """A proxy is away, or refuses its login. Only the URLs that need it wait."""


class NoBrowser(Outage):
    """Chromium is missing here, or does not start. Only the URLs that need it wait."""


class NetworkDown(Outage):
    """This machine has no route, no name server or no sockets left, so no host is to blame."""


class Postponed(Exception):
    """Not now, through no fault of the URL or its host: it goes back to the head of its queue."""

    def __init__(self, cause: str = "", seconds: float = 0) -> None:
        super().__init__(cause)
        self.seconds = seconds  # It returns there only after this long.


class OverBudget(Postponed):
    """The URL's seed has used up `max_pages`, so the URL is parked."""


class NoLongerWanted(Postponed):
    """The seed's options have changed since the URL was queued, and now refuse it."""


class Forgotten(Postponed):
    """The URL's seed has been forgotten, or the crawl reset. The URL ends, and leaves nothing."""


class ClosedByRobots(Postponed):
    """robots.txt disallows a link that was queued unchecked. It is counted, and gets no record."""


class NoRoom(Postponed):
    """A task waits for room in Redis. If it has a message, waiting alone may not help."""


class OnHold(Postponed):
    """The URL needs something that a person has paused or dropped, so it is parked with that."""

    def __init__(self, label: str) -> None:
        super().__init__("it is paused or dropped")
        self.label = label


class UrlEffect(Enum):
    """What a fault means for its URL."""

    FAIL = auto()  # It becomes a `failure` record now.
    RETRY = auto()  # It spends an attempt, and fails after the last.
    WAIT = auto()  # It spends none, and fails only when its host is given up.


class HostEffect(Enum):
    """What a fetch tells the frontier about its host."""

    EXCUSED = "excused"  # It was this machine's fault.
    NONE = "none"  # Nothing was sent.
    ANSWERED = "answered"  # Any back-off ends.
    BACK_OFF = "back_off"  # It pauses, for longer each time.
    DOUBT = "doubt"  # The same, but a Retry-After counts only once a second URL has failed too.
    SLOW_DOWN = "slow_down"  # It pauses, and then gets a longer delay.
    FEWER_SLOTS = "fewer_slots"  # It pauses, and gets fewer connections for a minute.


FAIL, RETRY, WAIT = UrlEffect
EXCUSED, NONE, ANSWERED, BACK_OFF, DOUBT, SLOW_DOWN, FEWER_SLOTS = HostEffect
# The code of an error that no fault describes, such as one that a subclass wrote.
OTHER = "other"
_RETRIES_AFTER_LOGOUT = 8


@unique
class Fault(Enum):
    """Every way in which a URL can go wrong: its `error_code`, its effects, and its words.

    The codes are public (docs/results.md). In the words, {} stands for a FetchError's detail.
    """

    # fmt: off
    # On the way to the server.
    BAD_HOST_NAME   = "dns",             FAIL,  NONE,        "not a valid host name: a part of it is empty or too long"
    DNS             = "dns",             RETRY, BACK_OFF,    "host name not found"
    NO_NAME_SERVER  = "dns",             RETRY, BACK_OFF,    "host name not found: its name server gives no answer"
    REFUSED         = "refused",         RETRY, BACK_OFF,    "connection refused"
    TIMEOUT         = "timeout",         RETRY, BACK_OFF,    "timed out (DOWNLOAD_TIMEOUT)"
    CONNECT_TIMEOUT = "timeout",         RETRY, BACK_OFF,    "timed out on connecting (CONNECT_TIMEOUT)"
    NO_ROUTE        = "connection",      RETRY, BACK_OFF,    "no route to it: {}"
    NO_SOCKET       = "connection",      WAIT,  NONE,        "cannot open a connection: {}"
    UNREACHABLE     = "connection",      RETRY, BACK_OFF,    "cannot connect: {}"
    CONNECTION_LOST = "connection",      RETRY, BACK_OFF,    "connection lost"
    TLS_HANDSHAKE   = "tls",             RETRY, BACK_OFF,    "no secure connection: the server speaks no TLS or only an old one (DOWNLOAD_TLS_MIN_VERSION), or wants client_cert"
    BROKEN_FTP_TLS  = "tls",             RETRY, BACK_OFF,    "the server offers TLS, and its handshake fails: --no-ftp-tls sends the password in clear"
    CERTIFICATE     = "tls",             FAIL,  ANSWERED,    "TLS certificate refused: {} (verify)"
    HOST_KEY        = "host_key",        FAIL,  ANSWERED,    "its SSH host key {}"
    PROXY           = "proxy",           FAIL,  NONE,        "the proxy cannot serve it: {}"
    HOST_DOWN       = "host_down",       FAIL,  NONE,        "gave up on its host: {}"
    # What the server said.
    HTTP_REFUSAL    = "http_status",     FAIL,  ANSWERED,    "HTTP {}"
    HTTP_ERROR      = "http_status",     RETRY, ANSWERED,    "HTTP {}"
    HTTP_OVERLOAD   = "http_status",     RETRY, BACK_OFF,    "HTTP {}"
    HTTP_BUSY       = "http_status",     WAIT,  BACK_OFF,    "HTTP {}"
    HTTP_LATER      = "http_status",     RETRY, DOUBT,       "HTTP {}"
    HTTP_AWAY       = "http_status",     FAIL,  DOUBT,       "HTTP {}"
    BLOCKED         = "blocked",         WAIT,  SLOW_DOWN,   "blocked, so the crawl slows down: {}"
    STILL_BLOCKED   = "blocked",         FAIL,  NONE,        "gave up on its host: {}"
    FTP_REFUSAL     = "ftp_status",      FAIL,  ANSWERED,    "FTP {}"
    FTP_ERROR       = "ftp_status",      RETRY, ANSWERED,    "FTP {}"
    FTP_FULL        = "ftp_status",      WAIT,  FEWER_SLOTS, "FTP {}"
    SERVER_FULL     = "denied",          WAIT,  FEWER_SLOTS, "the server takes no more connections: {}"
    UNAVAILABLE     = "denied",          FAIL,  ANSWERED,    "its whole folder is missing or empty, as if it were not mounted; it is kept for a day"
    NOT_FOUND       = "not_found",       FAIL,  ANSWERED,    "the server has no such file or directory"
    DENIED          = "denied",          FAIL,  ANSWERED,    "the server refuses it: {}"
    LOCKED          = "denied",          RETRY, ANSWERED,    "another program has locked it"
    UNREADABLE      = "denied",          RETRY, NONE,        "it cannot be read: {}"
    IGNORED_FOLDER  = "denied",          FAIL,  NONE,        "it is not read: {}"
    HELD            = "denied",          FAIL,  NONE,        "the crawl's operator has {} it"
    NO_FOLDER       = "not_found",       FAIL,  NONE,        "no worker has its seed's folder; what was stored is kept"
    NOT_IN_ROOTS    = "bad_seed",        FAIL,  NONE,        "no worker may read its folder: name that in FILE_ROOTS, or give it to `crawler run`"
    NOT_AN_INDEX    = "bad_response",    FAIL,  ANSWERED,    "not a directory index: {}"
    NOT_DAV         = "bad_response",    FAIL,  ANSWERED,    "the server does not speak WebDAV here; for an index, use http:// with tree"
    NO_SIZE         = "not_found",       FAIL,  ANSWERED,    "the server gives no size for it, so it may not be there"
    # What the server sent.
    BAD_RESPONSE    = "bad_response",    RETRY, ANSWERED,    "the server's answer cannot be read: {}"
    NOT_HTTP        = "bad_response",    RETRY, BACK_OFF,    "the server's answer is not HTTP: {}"
    CUT_BODY        = "incomplete",      RETRY, ANSWERED,    "the answer ended before the whole body came"
    CUT_FILE        = "incomplete",      RETRY, ANSWERED,    "got {} bytes"
    TORN_FILE       = "incomplete",      RETRY, ANSWERED,    "it changed while it was read"
    CUT_LISTING     = "incomplete",      FAIL,  ANSWERED,    "incomplete listing: {}"
    TOO_LARGE       = "too_large",       FAIL,  ANSWERED,    "the body is larger than {}"
    REDIRECTS       = "redirects",       FAIL,  ANSWERED,    "{}"
    STAND_IN        = "stand_in",        FAIL,  ANSWERED,    "probably a maintenance page; the previous version is kept: {}"
    BAD_SITEMAP     = "bad_sitemap",     FAIL,  ANSWERED,    "{}"
    BAD_FORM        = "form",            FAIL,  ANSWERED,    "{}"
    RENDER          = "render",          RETRY, NONE,        "cannot render it: {}"
    PAUSED_HOST     = "render",          RETRY, NONE,        "{} has asked for a pause"
    # Logging in.
    LOGIN_REFUSED   = "login",           FAIL,  NONE,        "{}"
    NEEDS_CERT      = "login",           FAIL,  NONE,        "the server wants a client certificate that it trusts: give or check client_cert"
    LOGIN_PAGE_DOWN = "login",           RETRY, NONE,        "the login page answers HTTP {}"
    LOGGED_OUT      = "login",           RETRY, ANSWERED,    "the site asks for a login, even after one"
    # The crawl's own rules.
    ROBOTS          = "robots",          FAIL,  NONE,        "robots.txt disallows it"
    ROBOTS_DOWN     = "robots",          WAIT,  BACK_OFF,    "robots.txt answers {}"
    DROPPED         = "ignored",         FAIL,  NONE,        "it is dropped (`crawler retry` undoes that)"
    PRIVATE_ADDRESS = "private_address", FAIL,  NONE,        "its address is private (allow_private)"
    BAD_REQUEST     = "bad_request",     FAIL,  NONE,        "{}"
    LOST_REQUEST    = "bad_request",     RETRY, NONE,        "it cannot be stored as JSON, and the worker that held it has ended"
    LOST_SECRETS    = "bad_request",     FAIL,  NONE,        "its form or request is no longer in Redis"
    BAD_SEED        = "bad_seed",        FAIL,  NONE,        "{}"
    IGNORED         = "ignored",         FAIL,  NONE,        "a downloader middleware dropped it: {}"
    # Bugs, here or in a project's code.
    CRASH           = "crash",           FAIL,  NONE,        "a worker died or hung on it {} times"
    INTERNAL        = "internal",        RETRY, NONE,        "unexpected error: {}"
    # Reading a file. Its record is still a `file`, with its bytes.
    ENCRYPTED       = "encrypted",       FAIL,  NONE,        "encrypted: it needs a password"
    DAMAGED         = "damaged",         FAIL,  NONE,        "damaged: {}"
    NEEDS_OCR       = "needs_ocr",       FAIL,  NONE,        "scanned pages have no text without the option ocr: {}"
    NOT_READ        = "not_read",        FAIL,  NONE,        "its text was not read: {}"
    OVER_LIMIT      = "too_large",       FAIL,  NONE,        "{}"
    PARSE_LIMIT     = "parse_limit",     FAIL,  NONE,        "{}"
    # fmt: on

    def __init__(self, code: str, url: UrlEffect, host: HostEffect, words: str) -> None:
        self.code = code
        self.url = url
        self.host = host
        self.words = words


class FetchError(Exception):
    """A fault, as one URL met it. The message becomes the record's `error`."""

    def __init__(
        self, fault: Fault, detail: object = "", status: int | None = None, retry_after: float = 0
    ) -> None:
        super().__init__(fault.words.format(detail).removesuffix(": "))
        self.fault = fault
        self.detail = str(detail)
        self.status = status
        self.retry_after = retry_after  # Seconds for which the server asks to be left alone.
        self.may_retry = True  # A project can rule retries out, as by RETRY_HTTP_CODES.
        self.response: Any = None  # Scrapy's, if the fault lies in one.
        self.original: BaseException | None = None  # The library's own exception, for an errback.

    def is_final(self, attempts: int, retry_times: int) -> bool:
        """Whether a URL that has already spent so many attempts now fails for good."""
        if self.fault.url is not RETRY:
            return self.fault.url is FAIL
        # Sessions end by the clock, which is seldom the URL's fault.
        retries = _RETRIES_AFTER_LOGOUT if self.fault is Fault.LOGGED_OUT else retry_times
        return not self.may_retry or attempts >= retries

    @classmethod
    def unexpected(cls, error: BaseException) -> "FetchError":
        wrapped = cls(Fault.INTERNAL, f"{type(error).__name__}: {str(error)[:200]}")
        wrapped.original = error
        return wrapped
