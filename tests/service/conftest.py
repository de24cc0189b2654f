import json
import re
import urllib.error
import urllib.request

import pytest

from tests.support.processes import wait_for

_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Service:
    """`crawler serve` or `ui`, and a plain client."""

    def __init__(self, crawl, *command, port=0):
        self.process = crawl.start(*command, "--port", port)
        self.url = wait_for(lambda: re.search(r"http://[\d.:]+", self.process.log))[0]

    def ask(self, path, body=None, status=200, method=None, **headers):
        data = body if isinstance(body, bytes | None) else json.dumps(body).encode()
        headers = {"Content-Type": "application/json", **headers}
        request = urllib.request.Request(self.url + path, data, headers, method=method)
        try:
            response = _direct.open(request)
        except urllib.error.HTTPError as error:
            response = error
        with response:
            answer = json.load(response)
        assert response.status == status, answer
        return answer

    def crawl(self, url, **options):
        return f"/v2/crawl/{self.ask('/v2/crawl', {'url': url, **options})['id']}"

    def result(self, path):
        wait_for(lambda: self.ask(path)["status"] != "scraping")
        return self.ask(path)


@pytest.fixture
def service(crawl):
    crawl.settings["RETRY_TIMES"] = 0
    return Service(crawl, "serve", "--allow-private")


def sources(result):
    return sorted(each["metadata"]["sourceURL"].rpartition("/")[2] for each in result["data"])
