import os
import re

import pytest
from playwright.sync_api import expect

from tests.support.processes import wait_for

expect.set_options(timeout=60_000)


def start_ui(crawl, *args, port=0):
    crawl.ui = crawl.start("ui", "--port", port, *args)
    return wait_for(lambda: re.search(r"http://[\d.:]+/", crawl.ui.log))[0]


@pytest.fixture
def tab(tab):
    errors = []
    tab.on("pageerror", lambda error: errors.append(error))
    yield tab
    assert not errors


def look(tab, name, whole=True):
    """Checks a phone's width. SCREENSHOTS names a folder for pictures at both widths."""
    for width in (375, 1280):
        tab.set_viewport_size({"width": width, "height": 720})
        assert tab.evaluate("document.documentElement.scrollWidth") <= width
        if folder := os.environ.get("SCREENSHOTS"):
            tab.screenshot(path=f"{folder}/{name}-{width}.png", full_page=whole)
