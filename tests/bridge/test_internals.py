"""The private names of Scrapy that bridge/internals.py uses. A failure says which has changed."""

import inspect

import pytest
from scrapy.core import engine
from scrapy.core.downloader import Downloader
from scrapy.downloadermiddlewares.cookies import CookiesMiddleware
from scrapy.downloadermiddlewares.httpproxy import HttpProxyMiddleware

USES = [
    # What we use, where Scrapy must still use it, and how.
    ("engine._slot", engine.ExecutionEngine.open_spider_async, "self._slot = _Slot("),
    ("slot.closing", engine._Slot.close, "self.closing = Deferred()"),
    ("slot.nextcall", engine.ExecutionEngine.crawl, "self._slot.nextcall.schedule()"),
    ("slot.add_request", engine._Slot.add_request, "self.inprogress.add(request)"),
    ("slot.remove_request", engine._Slot.remove_request, "self._maybe_fire_closing()"),
    ("waiting for work", engine._Slot._maybe_fire_closing, "not self.inprogress"),
    ("downloader._enqueue_request", Downloader.fetch, "download_async(self._enqueue_request,"),
    ("_scheme_proxy", HttpProxyMiddleware, 'request.meta["_scheme_proxy"] = True'),
    ("_auth_proxy", HttpProxyMiddleware, 'proxy_url != request.meta["_auth_proxy"]'),
    ("_process_cookies", CookiesMiddleware.process_response, "_process_cookies(cookies, jar=jar,"),
]


@pytest.mark.parametrize(("name", "function", "code"), USES, ids=[use[0] for use in USES])
def test_scrapy_still_works_as_the_bridge_assumes(name, function, code):
    source = "".join(inspect.getsource(function).split())
    assert "".join(code.split()) in source, f"Scrapy has changed {name}: see bridge/internals.py"
