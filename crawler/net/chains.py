"""Certificates that a server leaves out, fetched from where its own says that they are (AIA)."""

import ssl
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding, pkcs7
from cryptography.x509.oid import AuthorityInformationAccessOID
from OpenSSL import crypto

_MOST_FETCHES = 4
_READERS: list[Callable[[bytes], list[x509.Certificate]]] = [
    lambda data: [x509.load_der_x509_certificate(data)],
    x509.load_pem_x509_certificates,
    pkcs7.load_der_pkcs7_certificates,
]


async def missing_intermediates(leaf: bytes, get: Callable[[str], Awaitable[bytes]]) -> list[bytes]:
    """Fetches the certificates that lead from `leaf` to a trusted root, if any do.

    All are in DER.
    """
    certificates = _read(leaf)
    addresses = [url for each in certificates for url in _issuer_urls(each)]
    for _ in range(_MOST_FETCHES):
        if not addresses:
            break
        found = _read(await get(addresses.pop(0)))
        certificates += found
        if chain := _verified_chain(certificates):
            return [each.public_bytes(Encoding.DER) for each in chain[1:-1]]
        addresses += [url for each in found for url in _issuer_urls(each)]
    return []


def _read(data: bytes) -> list[x509.Certificate]:
    for reader in _READERS:
        with suppress(ValueError):
            return reader(data)
    return []


def _issuer_urls(certificate: x509.Certificate) -> list[str]:
    try:
        access = certificate.extensions.get_extension_for_class(x509.AuthorityInformationAccess)
    except (x509.ExtensionNotFound, ValueError):
        return []
    issuers = AuthorityInformationAccessOID.CA_ISSUERS
    places = (
        str(each.access_location.value) for each in access.value if each.access_method == issuers
    )
    return [url for url in places if url.startswith("http://")]


def _verified_chain(certificates: list[x509.Certificate]) -> list[x509.Certificate]:
    """Returns the chain to a trusted root.

    What was fetched is untrusted here, so a root among it counts for nothing.
    """
    roots = crypto.X509Store()
    paths = ssl.get_default_verify_paths()
    if not (paths.cafile or paths.capath):
        return []
    roots.load_locations(paths.cafile, paths.capath and Path(paths.capath))
    leaf, *others = map(crypto.X509.from_cryptography, certificates)
    try:
        chain = crypto.X509StoreContext(roots, leaf, others).get_verified_chain()
    except crypto.X509StoreContextError:
        return []
    return [each.to_cryptography() for each in chain]
