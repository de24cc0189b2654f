import json
import time
from urllib.parse import unquote

import pytest

from tests.extract.test_meaning import FOLDED, INTRO
from tests.rendering.conftest import NPM, by_target, from_npm, js, script
from tests.support.site import Reply, page, prose

pytestmark = pytest.mark.skipif(not NPM.exists(), reason="see .ci/install")


def docsify():
    names = ["README", "guide", "deep/指南", "faq"]
    texts = {
        name: f"# Title {n}\n\n{prose(n)}\n\n## Part\n\n{prose([n])}"
        for n, name in enumerate(names)
    }
    texts["guide"] += "\n\n[more](deep/指南.md) [part](faq.md#part)"
    texts["_sidebar"] = "* [Home](/)\n* [Guide](/guide.md)"
    shell = """<!doctype html><meta charset=utf-8><link rel=stylesheet href=/docsify/lib/themes/pure.css>
        <div id=app></div><script>$docsify = {loadSidebar: true, subMaxLevel: 2}</script>
        <script src=/docsify/lib/docsify.min.js></script>"""

    def serve(hit):
        text = texts.get(unquote(hit.path[1:]).removesuffix(".md"))
        return shell if hit.path == "/" else text.encode() if text else from_npm(hit)

    return serve, texts


def test_docsify_is_named_as_a_shell_and_then_read_whole(crawl, serve):
    pages, texts = docsify()
    site = serve(pages)
    assert "1 page that looked empty without scripts: --render auto" in crawl.command(
        "run", site.url
    )
    assert crawl.by_path()["/"]["needs_js"]
    summary = crawl.command("run", site.url, "--render")
    assert "scripts" not in summary
    records = by_target(crawl, site)
    assert sorted(records) == ["/", "/#/deep/%E6%8C%87%E5%8D%97", "/#/faq", "/#/guide"]
    for number, target in (
        (0, "/"),
        (1, "/#/guide"),
        (2, "/#/deep/%E6%8C%87%E5%8D%97"),
        (3, "/#/faq"),
    ):
        assert prose(number) in records[target]["content"]
        assert prose([number]) in records[target]["content"]
        assert not records[target]["needs_js"]
    assert site.fetched.count("/docsify/lib/docsify.min.js") == 1
    assert "Stored as a page" in crawl.command("explain", f"{site.url}/#/faq")
    texts["faq"] += "\n\nA new answer."
    assert "0 new, 1 changed, 0 gone" in crawl.command("recrawl")


@pytest.mark.parametrize("name", ["react", "emberjs", "polymer"])
def test_todomvc(crawl, serve, name):
    site = serve(from_npm)
    seed = f"/todomvc/examples/{name}/"
    crawl.run(
        site.url + seed,
        "--render",
        "auto",
        "--scope",
        "path",
        "--content-css",
        "body",
        "--deny",
        "^(?!http://127)",
    )
    assert "todos" in by_target(crawl, site)[seed]["content"]


def test_what_a_person_would_see(crawl, serve):
    other = serve({"/frame": page("/from-frame", text="In a frame of the same site")})
    body = f"""<div id=app></div><x-card>Slotted</x-card><iframe src=/own></iframe>
        <iframe src={other.url}/frame></iframe><noscript>Enable JavaScript</noscript>
        <div style="display: none">Hidden words <a href=/menu>Menu</a></div><img src=/a.png>"""
    code = """document.querySelector('x-card').attachShadow({mode: 'open'}).innerHTML =
        '<p>In the shadow <slot></slot>'; show('1 &lt; 2')"""
    site = serve({"/": script(code, body), "/own": page(text="In its own frame"), "/menu": page()})
    record = crawl.run(site.url, "--render", "always", "--content-css", "body")["/"]
    for words in ("In the shadow Slotted", "In its own frame", "same site", "1 < 2"):
        assert words in record["content"]
    assert "Hidden" not in record["content"]
    assert "Enable" not in record["content"]
    assert {f"{site.url}/menu", f"{other.url}/from-frame"} <= set(record["hrefs"])
    assert "/a.png" not in site.fetched


READY = {
    "slow data": "fetch('/slow').then((r) => r.text()).then(show)",
    "a timer": "show('A heading that is long enough'); setTimeout(() => show('Arrived'), 1500)",
    "a chain": "setTimeout(() => fetch('/data').then(() => setTimeout(show, 300, 'Arrived')), 300)",
    "a post": "fetch('/echo', {method: 'POST', body: 'Arrived'}).then((r) => r.text()).then(show)",
    "a worker": "new Worker('/worker.js').onmessage = (event) => show(event.data)",
    "polling": "show('Arrived'); setInterval(() => fetch(`/data?${Date.now()}`), 50)",
    "a clock": "show('Arrived'); setInterval(() => show(Math.random().toString(36)), 20)",
    "dialogs": "alert(1); confirm(2); prompt(3); open('/x'); onbeforeunload = () => 1; show('Arrived')",
    "a stream": "new EventSource('/never'); show('Arrived')",
    "a cookie": """if (document.cookie.includes('ok')) show('Arrived');
        else { document.cookie = 'ok=1'; location.reload(); }""",
}


def test_a_page_is_read_when_it_is_ready(crawl, serve):
    pages = {f"/{n}": script(code) for n, code in enumerate(READY.values())}
    pages |= {
        "/data": b"",
        "/echo": lambda hit: hit.body,
        "/slow": lambda _: time.sleep(2) or "Arrived",
    }
    pages["/worker.js"] = js(
        "setTimeout(() => fetch('/slow').then((r) => r.text()).then(postMessage), 2500)"
    )
    site = serve(pages)
    records = crawl.run(*(f"{site.url}/{n}" for n in range(len(READY))), "--render", "auto")
    missing = [name for n, name in enumerate(READY) if "Arrived" not in records[f"/{n}"]["content"]]
    assert not missing
    assert sum(target.startswith("/data?") for target in site.fetched) <= 10


def test_what_never_comes_is_named(crawl, serve):
    site = serve({"/": script("show('So far'); fetch('/never')"), "/w": script("show('Other')")})
    site.pages["/never"] = lambda hit: site.closing.wait(60) and ""
    waiting = json.dumps({"url": f"{site.url}/w", "wait_for": ".late"})
    summary = crawl.command("run", site.url, waiting, "--render", "auto", "-s", "RENDER_SECONDS=4")
    records = crawl.by_path()
    assert (records["/"]["content"], records["/w"]["content"]) == ("So far", "Other")
    assert "still loading" in records["/"]["render_problem"]
    assert "wait_for had no match" in records["/w"]["render_problem"]
    assert "Perhaps a part of 2 pages" in summary


GROW = """let at = 0;
const more = () => fetch(`/items?${at}`).then((r) => r.json()).then((items) => {
  items.forEach((item) => show(`<span style="line-height: 200px">${item}</span>`));
  if (++at === 5 && window.button) button.remove();
});"""


def test_lists_that_grow(crawl, serve):
    def items(hit):
        number = int(hit.target.partition("?")[2])
        return json.dumps([prose((number, n), 5) for n in range(10)] * (number < 5)).encode()

    watch = "new IntersectionObserver(([e]) => e.isIntersecting && more()).observe(end)"
    pages = {
        "/scroll": script(GROW + watch, "<div id=app></div><div id=end>.</div>"),
        "/click": script(
            GROW + "more()", "<div id=app></div><button id=button onclick=more()>+</button>"
        ),
        "/wait": script(
            "setTimeout(() => setTimeout(show, 3500, '<b>Late</b>'), 10); show('Early words, and enough')"
        ),
    }
    site = serve(pages | {"/short": pages["/scroll"], "/items": items})
    options = {"scroll": {"scroll": True}, "click": {"click": "#button"}, "wait": {"wait_for": "b"}}
    options["short"] = {"scroll": 2}
    records = crawl.run(*(json.dumps({"url": f"{site.url}/{n}", **o}) for n, o in options.items()))
    for path in ("/scroll", "/click"):
        assert all(
            prose((a, b), 5) in records[path]["content"] for a in range(5) for b in range(10)
        )
        assert "render_problem" not in records[path]
    assert "Late" in records["/wait"]["content"]
    assert "limit of scroll" in records["/short"]["render_problem"]


def test_a_scripts_redirect_keeps_to_the_scope(crawl, serve):
    outside = serve({})
    pages = {"/": page("/in", "/out"), "/in": script("location = '/new'"), "/new": page(text="New")}
    site = serve(pages | {"/out": script(f"location.replace('{outside.url}/')")})
    records = crawl.run(site.url, "--render", "auto")
    assert records["/in"]["location"] == f"{site.url}/new"
    assert records["/new"]["content"] == "New"
    assert records["/out"]["kind"] == "redirect"
    assert not outside.hits


def test_a_routers_redirect_and_a_button_that_is_nowhere(crawl, serve):
    code = "if (location.hash === '#/old') location.replace('#/new'); show(`At ${location.hash} <a href=#/old>Old</a>`)"
    site = serve({"/": script(code)})
    assert "No page has matched the selector of click" in crawl.command(
        "run", site.url, "--click", ".typo"
    )
    records = by_target(crawl, site)
    assert records["/#/old"]["location"] == f"{site.url}/#/new"
    crawl.command("export", "--format", "markdown", "-o", "md")
    assert sorted(path.name for path in crawl.folder.glob("md/*/*")) == ["index.md", "new.md"]
    assert len(crawl.export("--columns", "url,render_problem")) == 3


@pytest.mark.parametrize("password", ["right", "wrong"])
def test_a_login_that_needs_scripts_serves_every_worker(crawl, serve, password):
    form = """app.innerHTML = '<input name=u><input name=p type=password><button>Log in</button>';
      const [u, p, go] = app.children;
      go.onclick = () => fetch('/session', {method: 'POST', body: p.value}).then(async (r) => {
        if (r.ok) { localStorage.token = await r.text(); location = '/'; } })"""
    private = script("""if (!localStorage.token) location = '/login';
      else fetch(`/api${location.pathname}`, {headers: {Token: localStorage.token}}).then((r) => r.text()).then(show)""")

    def app(hit):
        if hit.path == "/session":
            cookie = {"Set-Cookie": "s=1; HttpOnly"}
            return Reply("t0ken", headers=cookie) if hit.body == b"right" else Reply("", 401)
        if hit.path.startswith("/api/"):
            is_known = hit.headers["Token"] == "t0ken" and "s=1" in hit.headers.get("Cookie", "")
            links = "".join(f"<a href=/{n}>{n}</a>" for n in range(6))
            return f"Secret {prose(hit.path)} {links}" if is_known else Reply("", 403)
        return {"/login": script(form), "/robots.txt": b""}.get(hit.path, private)

    site = serve(app)
    login = "--login-url", "/login", "--login-fields", "u=me", "--login-fields", f"p={password}"
    records = crawl.run(site.url, "--render", "auto", *login, "--workers", 2)
    assert site.fetched.count("/session") == 1
    if password == "right":
        assert sum("Secret" in record["content"] for record in records.values()) == 7
    else:
        assert "shows its login form again" in records["/"]["error"]


def test_what_is_one_click_away_is_kept(crawl, serve):
    pages = {f"/{n}": f"<p>{INTRO}</p>{markup}" for n, markup in enumerate(FOLDED.values())}
    records = crawl.run(serve({"/": page(*pages), **pages}).url, "--render", "always")
    texts = {path: records[path]["content"].split("\n") for path in pages}
    assert texts == {path: [INTRO, "Linux", "apt", "macOS", "brew"] for path in pages}


def test_a_list_grows_above_a_tall_footer(crawl, serve):
    body = '<div id=list></div><div id=end>.</div><footer style="height: 5000px">Footer</footer>'
    code = """let n = 0;
        const more = () => list.innerHTML += `<p style="height: 1500px">Part ${++n}`;
        more();
        const look = ([end]) => end.isIntersecting && n < 4 && setTimeout(more, 300);
        new IntersectionObserver(look).observe(end)"""
    record = crawl.run(serve({"/": script(code, body)}).url, "--scroll", "9")["/"]
    assert record["content"].count("Part") == 4


def test_handlers_ranges_and_other_workers(crawl, serve):
    def part(hit):
        assert hit.headers["Range"] == "bytes=0-3"
        return Reply(b"Some", 206, {"Content-Range": "bytes 0-3/9"})

    body = """<div id=app></div><table><tr onclick="location='/range'"><td>Levels</table>
        <button onclick="window.location.href = '/ready';">On</button>
        <a href="javascript:if (a) location = `/confirmations`; else location.pathname = '/frame'">Or</a>
        <b onclick="if (confirm('Sure?')) location = '/acts'">Asks</b> <b onclick="location = `/${id}`">A</b>
        <b onclick="location = '/half' + id">Not whole</b>"""
    pages = {
        "/": script("", body),
        "/range": script(
            "fetch('/part', {headers: {Range: 'bytes=0-3'}}).then(r => r.text()).then(show)"
        ),
        "/ready": script("navigator.serviceWorker.ready.then(() => show('Ready'))"),
        "/confirmations": script("navigator.serviceWorker.register('/w').then(() => show('On'))"),
        "/frame": "<iframe srcdoc=\"<script>new SharedWorker('/w')</script>\"></iframe>",
    }
    records = crawl.run(serve(pages | {"/part": part}).url, "--render", "always")
    assert records.keys() == pages.keys()
    assert records["/range"]["content"] == "Some"
    for path, kind in {
        "/ready": "service",
        "/confirmations": "service",
        "/frame": "shared",
    }.items():
        assert f"{kind} worker" in records[path]["render_problem"]


def test_a_page_that_leaks_fails_alone(crawl, serve):
    leak = "const k = []; setInterval(() => k.length < 12 && k.push(new Uint8Array(1e8).fill(1)))"
    site = serve(
        {"/": page("/leak", "/good"), "/leak": script(leak), "/good": script("show('Good')")}
    )
    crawl.settings |= {"RENDER_MEMORY_MB": 400, "RETRY_TIMES": 0}
    records = crawl.run(site.url, "--render", "always")
    assert "RENDER_MEMORY_MB" in records["/leak"]["error"]
    assert records["/good"]["content"] == "Good"
