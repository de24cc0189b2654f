import re

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.processes import program, wait_for

expect.set_options(timeout=60_000)


def start_ui(crawl, *args, port=0):
    crawl.ui = crawl.start("ui", "--port", port, *args)
    return wait_for(lambda: re.search(r"http://[\d.:]+/", crawl.ui.log))[0]


@pytest.fixture
def tab():
    offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--disable-quic"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=offline)
        tab, errors = browser.new_page(), []
        tab.on("pageerror", lambda error: errors.append(error))
        yield tab
        browser.close()
    assert not errors
