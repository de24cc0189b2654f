"""Small models of a wiki, a repository browser and a directory index. benchmarks/applications.py
runs the real ones.
"""

import secrets
import time

from tests.support.site import Reply, page, prose, redirect

NOINDEX = '<meta name="robots" content="noindex,follow">'


def nofollow(*links):
    return (
        "<footer>" + "".join(f'<a rel=nofollow href="{u}">{t}</a>' for u, t in links) + "</footer>"
    )


class Wiki:
    """In the manner of DokuWiki, or with `pretty`, of MediaWiki, which says nofollow nowhere."""

    def __init__(self, pages=40, pretty=False):
        self.texts = {f"Page{n}": prose(n) for n in range(pages)}
        self.pretty, self.locked, self._trail = pretty, set(), []
        self.real = [self.address(name) for name in self.texts]

    def address(self, name):
        return f"/wiki/{name}" if self.pretty else f"/doku.php?id={name}"

    def __call__(self, hit):
        name, action = hit.query.get("id") or hit.path.rpartition("/")[2], hit.query.get("do")
        if hit.path == "/robots.txt":
            return None
        if action == "edit" and hit.headers.get("Cookie"):
            self.locked.add(name)
        if action or "oldid" in hit.query or "Special:" in hit.path:
            return page(self.address(name), text=f"{prose([action])} {name}", head=NOINDEX)
        number = int(name.removeprefix("Page"))
        children = self.real[3 * number + 1 : 3 * number + 4]
        views = [(f"/doku.php?id={name}&do={do}", do) for do in ("edit", "revisions", "backlink")]
        views += [(f"/doku.php?id={name}&do=login&sectok={secrets.token_hex(16)}", "Log in")]
        views += [(f"/doku.php?id={name}&oldid={number}", "Permalink")]
        text = self.texts.get(name, "This topic does not exist yet")
        text += f"<p>It is {time.strftime('%H:%M:%S')} here, on this wiki's own clock."
        children, self._trail = [*self._trail, *children], [self.address(name), *self._trail[:2]]
        if self.pretty:
            views.append((f"/wiki/Special:WhatLinksHere/{name}", "What links here"))
            return page(*children, *views, text=text, title=name)
        return page(*children, text=text, title=name) + nofollow(*views)


class Repository:
    """Says nothing in its tags. Each file has a log and a blame beside it."""

    def __init__(self, folders=6, files=14):
        self.folders = {
            prose(f, 1): [prose((f, n), 1) for n in range(files)] for f in range(folders)
        }
        self.real = [f"/git/repo/tree/{f}/{n}" for f, names in self.folders.items() for n in names]

    def __call__(self, hit):
        view, *steps = hit.path.removeprefix("/git/repo/").strip("/").split("/")
        path, views = "/".join(steps), ("tree", "log", "blame")
        if view == "log":
            return page(f"/git/repo/tree/{path}", text=f"{path}<p>First commit of all the files")
        if view not in views:
            return None
        if len(steps) == 2:
            return page(*(f"/git/repo/{each}/{path}" for each in views), text=prose(path))
        names = self.folders[path] if path else self.folders
        links = (f"/git/repo/{v}/{f'{path}/{n}'.lstrip('/')}" for n in names for v in views)
        return page(*links, text="<p>".join(names))


def index(hit):
    """Ten directories of three files, each with Apache's links that sort."""
    if hit.path.endswith(".txt"):
        return Reply(prose(hit.path).encode(), headers={"Content-Type": "text/plain"})
    if not hit.path.endswith("/"):
        return redirect(hit.path + "/")
    names = (
        [f"{prose(n, 1)}/" for n in range(10)] if hit.path == "/" else ["a.txt", "b.txt", "c.txt"]
    )
    is_down = "O=D" in hit.target
    sorts = (f"?C={column};O={'AD'[f'C={column};O=A' in hit.target]}" for column in "NMSD")
    return page(*sorts, *names, text="<p>".join(sorted(names, reverse=is_down)), title=hit.path)
