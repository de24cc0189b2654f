"""S3 as it is on AWS, played by a gateway in front of a real S3 server."""

import http.client
import re
import time
from contextlib import closing
from hashlib import sha256
from urllib.parse import urlsplit

import pytest

from crawler.errors import CrawlerError, Outage
from crawler.store.files import open_files
from tests.support.site import Reply

DATA = b"the bytes of a file"
DIGEST = sha256(DATA).hexdigest()


@pytest.fixture
def behind(serve, s3_environment, monkeypatch, tmp_path):
    """`gateway(hit, forward)` answers in the server's place."""
    server = urlsplit(s3_environment["AWS_ENDPOINT_URL"]).netloc
    (tmp_path / "file").write_bytes(DATA)

    def forward(hit):
        with closing(http.client.HTTPConnection(server)) as connection:
            connection.request(hit.method, hit.target, hit.body, dict(hit.headers))
            answer = connection.getresponse()
            return Reply(answer.read(), answer.status, dict(answer.headers))

    def behind(gateway):
        url = serve(lambda hit: gateway(hit, forward)).url
        for name, value in (s3_environment | {"AWS_ENDPOINT_URL": url}).items():
            monkeypatch.setenv(name, value)
        return open_files(f"s3://crawl/{tmp_path.name}")

    return behind


def assert_keeps_a_file(files, tmp_path):
    assert not files.has(DIGEST)
    with pytest.raises(CrawlerError, match="is missing"):
        list(files.read(DIGEST))
    files.put(DIGEST, str(tmp_path / "file"))
    assert files.has(DIGEST)
    assert b"".join(files.read(DIGEST)) == DATA


def test_a_bucket_in_another_region_is_found(behind, tmp_path):
    def gateway(hit, forward):
        if re.search(r"/\d{8}/eu-north-1/s3/", hit.headers.get("Authorization", "")):
            return forward(hit)
        return Reply(b"", 301, {"x-amz-bucket-region": "eu-north-1"})

    assert_keeps_a_file(behind(gateway), tmp_path)


def test_a_role_need_not_be_allowed_to_list(behind, tmp_path):
    def gateway(hit, forward):
        return Reply(b"", 403) if (reply := forward(hit)).status == 404 else reply

    assert_keeps_a_file(behind(gateway), tmp_path)


def test_a_role_that_may_not_write_is_an_outage(behind, tmp_path):
    with pytest.raises(Outage, match="403"):
        behind(lambda *_: Reply(b"", 403)).put(DIGEST, str(tmp_path / "file"))


@pytest.mark.slow
def test_an_upload_may_take_longer_than_the_clients_own_30_seconds(behind, tmp_path):
    def gateway(hit, forward):
        time.sleep(32 if hit.method == "PUT" else 0)
        return forward(hit)

    assert_keeps_a_file(behind(gateway), tmp_path)
