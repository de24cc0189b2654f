import mimetypes
from urllib.parse import unquote

import pytest

from tests.support.processes import ROOT, program
from tests.support.site import Reply

NPM = ROOT / ".tools/npm/node_modules"


@pytest.fixture(autouse=True)
def chromium():
    program("chromium")


def script(code, body="<div id=app></div>"):
    helpers = "window.show = (html) => app.insertAdjacentHTML('beforeend', `<p>${html}</p>`);"
    return f"<!doctype html><title>App</title>{body}<script>{helpers}{code}</script>"


def js(code, **headers):
    return Reply(code, headers={"Content-Type": "text/javascript", **headers})


def from_npm(hit):
    if not NPM.exists():
        pytest.skip("docsify and todomvc are not installed: see .ci/install")
    path = NPM / (unquote(hit.path[1:]) + "index.html" * hit.path.endswith("/"))
    kind = mimetypes.guess_type(path)[0] or "application/octet-stream"
    return Reply(path.read_bytes(), headers={"Content-Type": kind}) if path.is_file() else None


def by_target(crawl, site):
    return {record["url"].removeprefix(site.url): record for record in crawl.records()}
