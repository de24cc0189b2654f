import gc
import os
import ssl
from contextlib import ExitStack

import pytest
import trustme
from hypothesis import HealthCheck, settings

from tests.support import servers, warm
from tests.support.crawls import Driver
from tests.support.processes import program
from tests.support.site import Site

settings.register_profile(
    "steady", deadline=None, derandomize=True, suppress_health_check=list(HealthCheck)
)
settings.load_profile("steady")


def pytest_collection_modifyitems(items):
    """Long tests go first and those without processes last, so that no core idles at the end."""
    quick = "store", "http", "policy", "extract", "trees", "fuzz", "tests"
    items.sort(key=lambda i: (not i.get_closest_marker("slow"), i.path.parent.name in quick))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and os.environ.get("NO_SKIPS") and not item.get_closest_marker("outside"):
        report.outcome, report.longrepr = "failed", f"NO_SKIPS is set: {report.longrepr[2]}"
    return report


@pytest.fixture(scope="session", autouse=True)
def warm_starts():
    gc.freeze()  # The collected tests stay to the end, and each full collection would walk them.
    gc.set_threshold(20_000)
    warm.install()


@pytest.fixture(scope="session")
def redis_server(tmp_path_factory):
    with servers.Redis(tmp_path_factory.mktemp("redis"), "--save", "") as server:
        yield server


@pytest.fixture(scope="session")
def postgres():
    # Nothing here cuts the power, and every test leaves a database that autovacuum would visit.
    with servers.Postgres("-F", "--autovacuum=off", "--full_page_writes=off") as server:
        yield server


@pytest.fixture(scope="module")  # An idle SeaweedFS is not cheap.
def s3_environment(tmp_path_factory):
    with servers.s3(tmp_path_factory.mktemp("s3")) as environment:
        yield environment


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def crawl(tmp_path, redis_server):
    with Driver(tmp_path, redis_server.url) as driver:
        yield driver
    redis_server.client.flushall()  # Some commands scan all keys.


@pytest.fixture(params=["sqlite", "postgresql"])
def any_crawl(crawl, request):
    if request.param == "postgresql":
        crawl.settings["STORE_URL"] = request.getfixturevalue("postgres").new_database()
    return crawl


@pytest.fixture
def serve(stack):
    return lambda *args, **options: stack.enter_context(Site(*args, **options))


@pytest.fixture
def ftp_root(stack):
    root = stack.enter_context(servers.public_folder()) / "root"
    root.mkdir()
    return root


class Certificates:
    def __init__(self, folder):
        authority = trustme.CA()
        self.authority, self.server = folder / "ca.pem", folder / "server.pem"
        authority.cert_pem.write_to_path(self.authority)
        issued = authority.issue_cert("127.0.0.1", "localhost", key_type=trustme.KeyType.RSA)
        issued.private_key_and_cert_chain_pem.write_to_path(self.server)
        self.context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        issued.configure_cert(self.context)


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    return Certificates(tmp_path_factory.mktemp("tls"))


@pytest.fixture
def tab():
    from playwright.sync_api import sync_playwright

    offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--disable-quic"]
    with sync_playwright() as playwright:
        shell = program("chromium-headless-shell")
        browser = playwright.chromium.launch(executable_path=shell, args=offline)
        yield browser.new_page()
        browser.close()
