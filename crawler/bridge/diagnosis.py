"""Which fault an HTTP status or a library's exception is."""

import gzip
import os
import re
import socket
import ssl
import time
from collections.abc import Container
from email.utils import parsedate_to_datetime
from http.client import responses

from scrapy import exceptions
from scrapy.core.downloader.handlers.http11 import TunnelError
from scrapy.http import Response
from twisted.internet.error import ConnectError

from crawler import urls
from crawler.errors import Fault, FetchError

# The first that matches counts.
_FAULTS: dict[type[Exception], Fault] = {
    exceptions.CannotResolveHostError: Fault.DNS,
    socket.gaierror: Fault.DNS,
    exceptions.DownloadConnectionRefusedError: Fault.REFUSED,
    ConnectionRefusedError: Fault.REFUSED,
    exceptions.DownloadTimeoutError: Fault.TIMEOUT,
    TimeoutError: Fault.TIMEOUT,
    exceptions.ResponseDataLossError: Fault.CUT_BODY,
    exceptions.DownloadFailedError: Fault.CONNECTION_LOST,
    ConnectionError: Fault.CONNECTION_LOST,
    ssl.SSLError: Fault.TLS_HANDSHAKE,
    exceptions.NotSupported: Fault.BAD_REQUEST,
    exceptions.IgnoreRequest: Fault.IGNORED,
    TunnelError: Fault.UNREACHABLE,
    ConnectError: Fault.UNREACHABLE,
    OSError: Fault.UNREACHABLE,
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
_DECOMPRESSORS = re.compile("zlib|brotli|zstd")
_LONGEST_RETRY_AFTER = 86_400


def diagnose(error: BaseException) -> FetchError | None:
    """None for what no network or server should be able to cause."""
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
        for pattern, problem in _CERTIFICATE_PROBLEMS.items():
            if re.search(pattern, text):
                return FetchError(Fault.CERTIFICATE, problem)
        if "SSL routines" in text:
            return FetchError(Fault.TLS_HANDSHAKE)
    if isinstance(error, OSError) and (error.errno or 0) > 0:
        text = os.strerror(error.errno or 0).lower()
    fault = next((fault for kind, fault in _FAULTS.items() if isinstance(error, kind)), None)
    return FetchError(fault, text[:200]) if fault else None


def status_error(response: Response, retried: Container[int] = ()) -> FetchError:
    """For a response that is of no use. `retried` are the statuses that are worth another try."""
    status = response.status
    wait = _retry_after(response) if status >= 400 and status not in (404, 410) else 0
    if wait or status == 429:
        fault = Fault.HTTP_BUSY
    elif status == 503:
        fault = Fault.HTTP_OVERLOAD
    else:
        fault = Fault.HTTP_ERROR if status in retried else Fault.HTTP_REFUSAL
    error = FetchError(fault, describe_status(status), status, wait)
    error.may_retry = status in retried
    return error


def describe_status(status: int) -> str:
    return f"{status} {responses.get(status, '')}".strip()


def _retry_after(response: Response) -> float:
    value = (response.headers.get(b"Retry-After") or b"").decode("latin-1").strip()
    try:
        seconds = float(value) if value.isdecimal() else _seconds_until(value)
    except (ValueError, OverflowError):
        return 0
    return min(max(seconds, 0), _LONGEST_RETRY_AFTER)


def _seconds_until(date: str) -> float:
    return parsedate_to_datetime(date).timestamp() - time.time()
