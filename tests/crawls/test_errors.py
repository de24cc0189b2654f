"""Each way to fail has a code and a sentence, and costs only its own URL or seed."""

import datetime
import json
import re
import ssl

import trustme

from crawler.errors import OTHER, Fault
from tests.support.processes import ROOT
from tests.support.site import Reply, page


def test_a_host_name_that_cannot_be_looked_up_fails_at_once(crawl, serve):
    site = serve({"/": page(f"http://{'x' * 70}.localhost/long")})
    records = crawl.run("http://www..site.localhost:8000/dots", site.url, "--scope", "any")
    assert {path: record.get("error_code") for path, record in records.items()} == {
        "/": None,
        "/dots": "dns",
        "/long": "dns",
    }


def test_a_seed_with_an_absurd_number_is_rejected_alone(crawl, serve):
    site = serve({"/": page(), "/large": page()})
    large = {"url": site.url + "/large", "depth": 10**400, "max_pages": 10**400}
    crawl.push(f'{{"url": "{site.url}/x", "depth": {"9" * 5000}}}', site.url, json.dumps(large))
    assert set(crawl.run()) == {"/", "/large"}
    assert "thousands of digits" in crawl.status()["rejected_seeds"][0]["error"]


def test_errors_are_sentences_and_status_groups_them_by_code(crawl, serve, tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")

    def with_certificate(issuer, name, **validity):
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        issuer.issue_cert(name, **validity).configure_cert(context)
        return serve({}, tls=context).url

    past = {"not_after": datetime.datetime(2020, 1, 1)}
    plain = serve(
        {"/gzip": Reply(b"\x1f\x8b\x08" + bytes(50), headers={"Content-Encoding": "gzip"})}
    ).url
    seeds = {
        with_certificate(authority, "127.0.0.1", **past) + "/old": ("tls", "it has expired"),
        with_certificate(authority, "a.test") + "/other": ("tls", "it is for another host"),
        with_certificate(trustme.CA(), "127.0.0.1") + "/unknown": ("tls", "is not trusted"),
        serve({}).url.replace("http", "https") + "/no-tls": ("tls", "speaks no TLS"),
        "http://127.0.0.1:1/closed": ("refused", "connection refused"),
        f"{plain}/gzip": ("bad_response", "not compressed as its headers say"),
        f"{plain}/missing": ("http_status", "HTTP 404 Not Found"),
    }
    crawl.settings |= {"SSL_CERT_FILE": tmp_path / "ca.pem", "RETRY_TIMES": 0}
    for record in crawl.run(*seeds, "--no-robots").values():
        code, words = seeds[record["url"]]
        assert (record["error_code"], words in record["error"]) == (code, True), record
        assert not re.search(r"Error|_ssl|\[", record["error"])
    by_code = {"tls": 4, "bad_response": 1, "http_status": 1, "refused": 1}
    assert crawl.status()["failures_by_code"] == by_code
    assert re.search(r"4  tls\n +1  TLS certificate refused", crawl.command("status"))


def test_the_manual_lists_every_code():
    section = (ROOT / "docs/results.md").read_text().partition("## Errors")[2].partition("\n## ")[0]
    listed = re.findall(r"^\| `(\w+)` \|", section, re.M)
    assert set(listed) - {"error_code"} == {fault.code for fault in Fault} | {OTHER}
