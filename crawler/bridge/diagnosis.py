"""Which fault a library's exception is."""

import errno
import gzip
import os
import re
import socket
import ssl

from scrapy import exceptions
from twisted.internet.error import ConnectError

from crawler import urls
from crawler.errors import Fault, FetchError
from crawler.net.route import ConnectTimeout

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
_DECOMPRESSORS = re.compile("zlib|brotli|zstd")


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
    if isinstance(error, OSError) and error.errno in _FAULTS_BY_NUMBER:
        return FetchError(_FAULTS_BY_NUMBER[error.errno], text)
    if type(error).__name__ == "TunnelError":  # Scrapy's, whose module is slow to import.
        return FetchError(Fault.UNREACHABLE, text[:200])
    fault = next((fault for kind, fault in _FAULTS.items() if isinstance(error, kind)), None)
    return FetchError(fault, text[:200]) if fault else None
