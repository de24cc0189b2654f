from collections import UserDict
from hashlib import sha1

from tests.support.site import Reply, page, prose


class Pages(UserDict):
    """A site that can be edited, and that answers 304."""

    def __init__(self, count=4, name=""):
        paths = [f"/{number}" for number in range(1, count + 1)]
        super().__init__({path: page(text=prose(name + path), title=path) for path in paths})
        self["/"] = page(*paths, text=prose(name))
        self.instead = None  # What every page answers, if not itself.

    def __call__(self, hit):
        if not isinstance(body := self.instead or self.get(hit.path), str):
            return body
        tag = {"ETag": sha1(body.encode()).hexdigest()}
        is_known = hit.headers.get("If-None-Match") == tag["ETag"]
        return Reply("", 304, tag) if is_known else Reply(body, headers=tag)

    def edit(self, path, words="An edit."):
        self[path] += f"<p>{words}</p>"


def counts(event, *names):
    return tuple(event[name] for name in names or ("new", "changed", "gone", "failed"))
