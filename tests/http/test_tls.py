"""Old and careless TLS is reached, and is never left unverified unless the seed says so."""

import datetime
import ssl
import warnings

import pytest
import trustme
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.serialization import Encoding, load_pem_private_key, pkcs7

from crawler.errors import FetchError
from crawler.net.tls import Tls
from tests.support.raw import fetch
from tests.support.site import page


@pytest.fixture
def root(tmp_path, monkeypatch):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "root.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "root.pem"))
    return authority


def server_context(issuer, name="127.0.0.1", ciphers=None, newest=None):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    issuer.issue_cert(name, key_type=trustme.KeyType.RSA).configure_cert(context)
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        context.minimum_version = ssl.TLSVersion.TLSv1
        context.maximum_version = newest or ssl.TLSVersion.TLSv1_3
    context.set_ciphers(ciphers or "DEFAULT")
    return context


@pytest.mark.parametrize("cipher", ["AES128-GCM-SHA256", "AES256-SHA", "ECDHE-RSA-AES128-SHA"])
def test_old_ciphers_work_unless_the_settings_rule_them_out(root, serve, cipher):
    site = serve(
        {"/": "a"}, tls=server_context(root, ciphers=cipher, newest=ssl.TLSVersion.TLSv1_2)
    )
    assert fetch(site.url + "/").body == b"a"
    with pytest.raises(OSError):
        fetch(site.url + "/", tls=Tls("ECDHE+AESGCM"))


def test_tls_1_0_needs_the_setting_or_no_verification(root, serve):
    context = server_context(root, ciphers="DEFAULT:@SECLEVEL=0", newest=ssl.TLSVersion.TLSv1)
    url = serve({"/": "a"}, tls=context).url + "/"
    with pytest.raises(OSError):
        fetch(url)
    assert fetch(url, tls=Tls(oldest="TLSv1.0")).body == fetch(url, verifies=False).body == b"a"


@pytest.mark.parametrize(("issued", "matches"), [("*.site.test", True), ("*.other.test", False)])
def test_a_name_with_an_underscore_is_verified(root, serve, issued, matches):
    port = serve({"/": "a"}, tls=server_context(root, issued)).server_port
    try:
        result = fetch(f"https://a_b.site.test:{port}/", addresses=("127.0.0.1",)).body
    except FetchError as error:
        result = error.detail
    assert result == (b"a" if matches else "it is for another host")


def reissued(certificate, issuer, issuer_url):
    """The same certificate, which now says where its issuer's is."""
    old = x509.load_pem_x509_certificate(certificate.bytes())
    tomorrow = datetime.datetime.now() + datetime.timedelta(days=2)
    builder = x509.CertificateBuilder(
        old.issuer,
        old.subject,
        old.public_key(),
        1,
        old.not_valid_before_utc.replace(tzinfo=None),
        tomorrow,
        list(old.extensions),
    )
    place = x509.AccessDescription(
        x509.AuthorityInformationAccessOID.CA_ISSUERS, x509.UniformResourceIdentifier(issuer_url)
    )
    builder = builder.add_extension(x509.AuthorityInformationAccess([place]), critical=False)
    return builder.sign(load_pem_private_key(issuer.private_key_pem.bytes(), None), hashes.SHA256())


@pytest.fixture
def with_aia(serve, tmp_path):
    def start(
        top, pack=lambda certificate: certificate.public_bytes(Encoding.DER), host="127.0.0.1"
    ):
        """A site that sends its leaf alone, and the server of the certificates above that."""
        files = {}
        issuers = serve(files, host)
        upper = top.create_child_ca()
        lower = upper.create_child_ca()
        leaf = lower.issue_cert("127.0.0.1")
        files["/lower"] = pack(reissued(lower.cert_pem, upper, f"{issuers.url}/upper"))
        files["/upper"] = pack(reissued(upper.cert_pem, top, f"{issuers.url}/root"))
        files["/root"] = pack(x509.load_pem_x509_certificate(top.cert_pem.bytes()))
        own = reissued(leaf.cert_chain_pems[0], lower, f"{issuers.url}/lower")
        (tmp_path / "leaf.pem").write_bytes(
            leaf.private_key_pem.bytes() + own.public_bytes(Encoding.PEM)
        )
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(tmp_path / "leaf.pem")
        return serve({"/": page()}, tls=context), issuers

    return start


@pytest.mark.parametrize(
    "pack",
    [
        lambda certificate: certificate.public_bytes(Encoding.DER),
        lambda certificate: certificate.public_bytes(Encoding.PEM),
        lambda certificate: pkcs7.serialize_certificates([certificate], Encoding.DER),
    ],
    ids=["DER", "PEM", "PKCS7"],
)
def test_missing_intermediates_are_fetched_once(root, with_aia, pack):
    (site, issuers), tls = with_aia(root, pack), Tls()
    assert [fetch(site.url + "/", tls=tls).head.status for _ in range(2)] == [200, 200]
    assert issuers.fetched == ["/lower", "/upper"]


def test_a_root_that_is_fetched_is_not_trusted(root, with_aia):
    site, issuers = with_aia(trustme.CA())
    with pytest.raises(ssl.SSLCertVerificationError):
        fetch(site.url + "/")
    assert ("/root" in issuers.fetched, site.hits) == (True, [])


def test_a_certificate_cannot_lead_a_crawl_to_a_private_address(root, with_aia, crawl):
    site, issuers = with_aia(root, host="127.0.0.2")
    assert crawl.run(site.url, "--no-allow-private")["/"]["error_code"] == "tls"
    assert not issuers.hits
    assert crawl.run(site.url, "--allow-private")["/"]["kind"] == "page"


def test_verify_false_holds_for_its_seeds_host_alone(root, serve, crawl):
    other = serve({"/other": page()}, tls=server_context(trustme.CA()))
    own = serve(
        {"/": page(other.url + "/other"), "/strict": page()}, tls=server_context(trustme.CA())
    )
    strict = f'{{"url": "{own.url}/strict", "verify": true}}'
    records = crawl.run(own.url, strict, "--no-verify", "--scope", "any", "--per-host", 1)
    assert {path: record.get("error_code") for path, record in records.items()} == {
        "/": None,
        "/other": "tls",
        "/strict": "tls",
    }
