"""TLS settings that reach old servers, and still verify them."""

import os
import platform
import ssl
import tempfile
import warnings

from crawler.errors import CrawlerError, Fault, FetchError
from crawler.utils.recent import Recent

_VERSIONS = {
    "TLSv1.0": ssl.TLSVersion.TLSv1,
    "TLSv1.1": ssl.TLSVersion.TLSv1_1,
    "TLSv1.2": ssl.TLSVersion.TLSv1_2,
    "TLSv1.3": ssl.TLSVersion.TLSv1_3,
}
# Browsers talk to servers that predate secure renegotiation. Python 3.11 has no name for this.
_OP_LEGACY_SERVER_CONNECT = 0x4


class Tls:
    """Makes contexts when they are first needed, since loading the roots takes a while."""

    def __init__(
        self, ciphers: str | None = None, oldest: str | None = None, newest: str | None = None
    ) -> None:
        if unknown := {oldest, newest} - {None, *_VERSIONS}:
            raise CrawlerError(
                f"TLS version {unknown.pop()!r} is not one of {', '.join(_VERSIONS)}"
            )
        self._ciphers = ciphers or "DEFAULT"
        self._oldest = oldest
        self._newest = newest
        self._contexts: dict[tuple[bool, bool, bool, str], ssl.SSLContext] = {}
        self._intermediates: set[bytes] = set()
        self._needs_intermediates: Recent[str, bool] = Recent(10_000)

    def context(self, name: str, verifies: bool, client_cert: str = "") -> ssl.SSLContext:
        # OpenSSL's wildcards match no name with an underscore, so `check_name` checks those.
        is_completed = bool(verifies and self._needs_intermediates.get(name))
        key = verifies, "_" not in name, is_completed, client_cert
        if key not in self._contexts:
            self._contexts[key] = self._make(*key)
        return self._contexts[key]

    def complete_chain(self, name: str, intermediates: list[bytes]) -> None:
        """Supply certificates that the server `name` leaves out, which lead to a trusted root."""
        self._needs_intermediates[name] = True
        if not self._intermediates.issuperset(intermediates):
            self._intermediates.update(intermediates)
            self._contexts = {key: made for key, made in self._contexts.items() if not key[2]}

    def _make(
        self, verifies: bool, checks_name: bool, is_completed: bool, client_cert: str
    ) -> ssl.SSLContext:
        context = _new_context(verifies)
        if client_cert:
            _load_client_cert(context, client_cert)
            context.post_handshake_auth = True  # A server may want it for some paths only.
        context.options |= _OP_LEGACY_SERVER_CONNECT
        context.check_hostname = verifies and checks_name
        if not verifies:
            context.verify_mode = ssl.CERT_NONE
        else:
            context.load_default_certs()
        if is_completed:
            # Without the flag below, these are links in a chain and never its end.
            context.load_verify_locations(cadata=b"".join(self._intermediates))
        else:
            context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        # Where the server is not verified, old versions have no safety left to take away.
        oldest = self._oldest or ("TLSv1.2" if verifies else "TLSv1.0")
        oldest = min(oldest, self._newest or oldest)
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            context.minimum_version = _VERSIONS[oldest]
            if self._newest:
                context.maximum_version = _VERSIONS[self._newest]
        # Level 1 allows keys of 1,024 bits. OpenSSL offers TLS 1.0 and 1.1 only at level 0.
        level = "" if "@SECLEVEL" in self._ciphers else f":@SECLEVEL={int(oldest >= 'TLSv1.2')}"
        try:
            context.set_ciphers(self._ciphers + level)
        except ssl.SSLError:
            message = "DOWNLOADER_CLIENT_TLS_CIPHERS names no cipher that OpenSSL knows"
            raise FetchError(Fault.BAD_REQUEST, message) from None
        return context


def _new_context(verifies: bool) -> ssl.SSLContext:
    """Builds a TLS context. On macOS the roots are in the keychain, where OpenSSL does not look."""
    if verifies and platform.system() == "Darwin" and not os.environ.get("SSL_CERT_FILE"):
        import truststore

        return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def _load_client_cert(context: ssl.SSLContext, text: str) -> None:
    # OpenSSL takes it only from a file. Only this user can read this one.
    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
        file.write(text.replace("\\n", "\n").replace("\r", "").strip("\ufeff \n") + "\n")
        file.flush()
        try:
            context.load_cert_chain(file.name, password="")
        except ssl.SSLError:
            cause = (
                "client_cert must be the text of a PEM certificate and its key, with no passphrase"
            )
            raise FetchError(Fault.BAD_SEED, cause) from None


def check_name(connection: ssl.SSLObject, name: str) -> None:
    """Checks the certificate's name, if the connection's context has not."""
    if connection.context.check_hostname or connection.context.verify_mode == ssl.CERT_NONE:
        return
    from cryptography import x509
    from service_identity import CertificateError, VerificationError
    from service_identity.cryptography import verify_certificate_hostname

    certificate = x509.load_der_x509_certificate(connection.getpeercert(binary_form=True) or b"")
    try:
        verify_certificate_hostname(certificate, name)
    except (CertificateError, VerificationError, ValueError):
        raise FetchError(Fault.CERTIFICATE, "it is for another host") from None
