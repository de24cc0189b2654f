"""Judges how a request has ended: maps an HTTP status or a library's exception to its fault."""

import errno
import gzip
import os
import re
import socket
import ssl
import time
from http.client import responses

from scrapy import exceptions
from scrapy.http import Response
from scrapy.settings import BaseSettings
from twisted.internet.error import ConnectError

from crawler import urls
from crawler.config import Config
from crawler.errors import Fault, FetchError
from crawler.http.authentication import challenges
from crawler.net.route import ConnectTimeout
from crawler.utils.dates import http_date

# The first that matches counts.
_FAULTS: dict[type[Exception], Fault] = {
    exceptions.CannotResolveHostError: Fault.DNS,
    socket.gaierror: Fault.DNS,
    exceptions.DownloadConnectionRefusedError: Fault.REFUSED,
    ConnectionRefusedError: Fault.REFUSED,
    ConnectTimeout: Fault.CONNECT_TIMEOUT,
    exceptions.DownloadTimeoutError: Fault.TIMEOUT,
    TimeoutError: Fault.TIMEOUT,
    exceptions.ResponseDataLossError: Fault.CUT_BODY,
    exceptions.DownloadFailedError: Fault.CONNECTION_LOST,
    ConnectionError: Fault.CONNECTION_LOST,
    ssl.SSLError: Fault.TLS_HANDSHAKE,
    exceptions.NotSupported: Fault.BAD_REQUEST,
    exceptions.IgnoreRequest: Fault.IGNORED,
    ConnectError: Fault.UNREACHABLE,
    OSError: Fault.UNREACHABLE,
}
_FAULTS_BY_NUMBER = {
    socket.EAI_AGAIN: Fault.NO_NAME_SERVER,
    **dict.fromkeys((errno.ENETUNREACH, errno.ENETDOWN, errno.EADDRNOTAVAIL), Fault.NO_ROUTE),
    **dict.fromkeys((errno.EMFILE, errno.ENFILE, errno.ENOBUFS), Fault.NO_SOCKET),
}
# OpenSSL's and Twisted's words for a bad certificate, and ours.
_CERTIFICATE_PROBLEMS = {
    "has expired": "it has expired",
    "not yet valid": "it is not valid yet",
    "mismatch|VerificationError|CertificateError": "it is for another host",
    "self.signed": "it is self-signed",
    "unable to get local issuer": "its issuer is not trusted, or its chain is incomplete",
    "certificate verify failed": "it cannot be verified",
}
# The alerts that a server sends when a client has none, or the wrong one.
_ABOUT_OUR_CERTIFICATE = re.compile("alert (?:certificate|unknown ca|bad certificate)")
_DECOMPRESSORS = re.compile("zlib|brotli|zstd")


def diagnose(error: BaseException) -> FetchError | None:
    """Returns None for what no network or server should be able to cause."""
    if isinstance(error, FetchError):
        return error
    if isinstance(error.__cause__, FetchError):  # Our handler has dressed it up as Scrapy's.
        return error.__cause__
    text = urls.redact(str(error))
    if isinstance(error, exceptions.DownloadCancelledError) or "DOWNLOAD_MAXSIZE" in text:
        return FetchError(Fault.TOO_LARGE, "DOWNLOAD_MAXSIZE")
    if isinstance(error, gzip.BadGzipFile) or _DECOMPRESSORS.search(type(error).__module__):
        return FetchError(Fault.BAD_RESPONSE, "its body is not compressed as its headers say")
    if isinstance(error, ssl.SSLError | exceptions.DownloadFailedError):
        if _ABOUT_OUR_CERTIFICATE.search(text):
            return FetchError(Fault.NEEDS_CERT)
        for pattern, problem in _CERTIFICATE_PROBLEMS.items():
            if re.search(pattern, text):
                return FetchError(Fault.CERTIFICATE, problem)
        if "SSL routines" in text:
            return FetchError(Fault.TLS_HANDSHAKE)
    if isinstance(error, OSError) and (error.errno or 0) > 0:
        text = os.strerror(error.errno or 0).lower()
    if isinstance(error, OSError) and error.errno in _FAULTS_BY_NUMBER:
        return FetchError(_FAULTS_BY_NUMBER[error.errno], text)
    if type(error).__name__ == "TunnelError":  # Scrapy's, whose module is slow to import.
        return FetchError(Fault.UNREACHABLE, text[:200])
    fault = next((fault for kind, fault in _FAULTS.items() if isinstance(error, kind)), None)
    return FetchError(fault, text[:200]) if fault else None


_LONGEST_RETRY_AFTER = 86_400
# For so long, one URL may ask to be left alone. Past that it fails, and the crawl goes on.
_URL_PATIENCE_SECONDS = 60


class Statuses:
    """Only 429 and 503 speak for a whole host. Any other status is about its own URL."""

    def __init__(self, settings: BaseSettings) -> None:
        self._retried = set(map(int, settings.getlist("RETRY_HTTP_CODES")))
        self._patience = Config.load(settings).host_patience_seconds

    def error(self, response: Response) -> FetchError:
        """Returns the error for a response that is of no use."""
        status = response.status
        wait = retry_after(response) if status >= 400 and status not in (404, 410) else 0
        if status in (429, 503):
            fault = Fault.HTTP_BUSY if wait or status == 429 else Fault.HTTP_OVERLOAD
            fault = Fault.HTTP_AWAY if wait > self._patience else fault
        elif wait:
            fault = Fault.HTTP_LATER if wait <= _URL_PATIENCE_SECONDS else Fault.HTTP_REFUSAL
        else:
            fault = Fault.HTTP_ERROR if status in self._retried else Fault.HTTP_REFUSAL
        error = FetchError(
            fault,
            describe_status(status) + login_hint(response),
            status,
            wait * (fault is not Fault.HTTP_REFUSAL),
        )
        error.may_retry = bool(wait) or status in self._retried
        return error


def header(response: Response, name: bytes) -> str:
    return (response.headers.get(name) or b"").decode("utf-8", "replace")


def redirect_target(response: Response) -> str | None:
    if response.status not in (300, 301, 302, 303, 307, 308):
        return None
    if not (location := next(filter(None, response.headers.getlist(b"Location")), None)):
        return None
    # Whatever their encoding, the bytes go back to the server as they came.
    return urls.resolve(response.url, urls.escape_non_ascii(location.decode("latin-1"), "latin-1"))


def describe_status(status: int) -> str:
    return f"{status} {responses.get(status, '')}".strip()


def retry_after(response: Response) -> float:
    value, date = (
        (response.headers.get(n) or b"").decode("latin-1") for n in ("Retry-After", "Date")
    )
    if re.fullmatch(r"[0-9]+(\.[0-9]*)?", value.strip()):
        seconds = float(value)
    else:
        # By the server's own clock, which may be wrong.
        seconds = (http_date(value) or 0) - (http_date(date) or time.time())
    return min(max(seconds, 0), _LONGEST_RETRY_AFTER)


def login_hint(response: Response) -> str:
    """Returns the words that follow a 401, which name the kind of login that is wanted."""
    offered = challenges(response.headers.getlist(b"WWW-Authenticate"))
    if response.status != 401 or not offered:
        return ""
    names = " or ".join("NTLM" if name == "ntlm" else name.title() for name in sorted(offered))
    return f": it wants a {names} login, so give or check user and password"
