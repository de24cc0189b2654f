import json
import os
import select
import signal
import socket
import threading
from pathlib import Path

from tests.rendering.conftest import js, script
from tests.support.processes import browsers_in, wait_for
from tests.support.site import Reply, page, prose, redirect


def test_a_page_reaches_nothing_that_its_seed_may_not(crawl, serve, stack):
    tcp = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
    udp = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
    udp.bind(("127.0.0.1", 0))
    far, stun = f"127.0.0.1:{tcp.getsockname()[1]}", f"127.0.0.1:{udp.getsockname()[1]}"
    tries = f"fetch('http://{far}/').catch(() => 0); new WebSocket('ws://{far}/');"
    ways = [
        tries,
        "fetch('/away'); fetch('/closed'); fetch('/to-closed'); fetch('/open', {method: 'DELETE'})",
        "new Worker('/w.js'); new SharedWorker('/w.js'); navigator.serviceWorker.register('/w.js')",
        f"navigator.sendBeacon('http://{far}/'); new EventSource('http://{far}/'); open('http://{far}/')",
        f"new Worker(URL.createObjectURL(new Blob([`new WebTransport('https://{stun}/')`])))",
        *(
            f"""const c = new {scope}.RTCPeerConnection({{iceServers: [{{urls: 'stun:{stun}'}},
              {{urls: 'turn:{far}?transport=tcp', username: 'a', credential: 'b'}}]}});
            c.createDataChannel('x'); c.setLocalDescription()"""
            for scope in (
                "window",
                "(document.body.appendChild(document.createElement('iframe')).contentWindow)",
            )
        ),
    ]
    hints = "".join(
        f"<link rel={rel} href=http://{far}/>" for rel in ("prefetch", "preconnect", "stylesheet")
    )
    rules = json.dumps({"prefetch": [{"urls": [f"http://{far}/", "/closed"]}]})
    body = f"<div id=app></div>{hints}<script type=speculationrules>{rules}</script><iframe src=http://{far}/></iframe>"
    code = (
        "".join(f"try {{ {way} }} catch {{}};" for way in ways) + "setTimeout(show, 2500, 'Done')"
    )
    site = serve(
        {
            "/": script(code, body),
            "/w.js": js(f"fetch('/closed'); {tries}"),
            "/away": redirect(f"http://{far}/"),
            "/to-closed": redirect("/closed"),
            "/robots.txt": b"User-agent: *\nDisallow: /closed",
        }
    )
    record = crawl.run(site.url, "--render", "always", "--no-allow-private")["/"]
    assert "Done" in record["content"]
    assert {"/away", "/w.js", "/to-closed"} <= set(site.fetched)
    assert not select.select([tcp, udp], [], [], 0)[0]
    assert not {"/closed", "/open"} & set(site.fetched)


def test_seeds_share_no_state_and_secrets_stay_with_their_host(crawl, serve):
    other = serve({"/lib.js": js("show('From elsewhere')")})
    code = "show(`Visit ${localStorage.n = Number(localStorage.n ?? 0) + 1}`); fetch('/api')"
    shell = script(code) + f"<script src={other.url}/lib.js></script>"
    site = serve({"/a": shell, "/b": shell, "/api": b""})
    seeds = f"{site.url}/a", f"{site.url}/b", "--headers", "X-Key=k", "-s", "RENDER_TABS=1"
    records = crawl.run(*seeds, "--render", "auto")
    assert {record["content"] for record in records.values()} == {"Visit 1\nFrom elsewhere"}
    assert {hit.headers["X-Key"] for hit in site.hits} == {"k"}
    assert {hit.headers["X-Key"] for hit in other.hits} == {None}


def test_a_busy_api_pauses_its_host_and_the_page_comes_whole(crawl, serve):
    replies = iter([Reply("", 429, {"Retry-After": 2}), "Data"])
    code = "fetch('/api').then((r) => r.text()).then(show)"
    site = serve({"/": script(code), "/api": lambda hit: next(replies)})
    assert crawl.run(site.url, "--render", "auto")["/"]["content"] == "Data"
    refusal, after = site.hits[2:4]
    assert after.started - refusal.ended >= 2


def test_a_hang_fails_one_url(crawl, serve):
    pages = {f"/{n}": script(f"show('{prose(n)}')") for n in range(6)}
    site = serve({"/": page("/hang", *pages), "/hang": script("for (;;);"), **pages})
    records = crawl.run(site.url, "--render", "auto", "-s", "RETRY_TIMES=0")
    assert records.pop("/hang")["error_code"] == "render"
    assert {record["kind"] for record in records.values()} == {"page"}
    assert not browsers_in(crawl.folder)


def test_a_dead_browser_costs_no_bystander_an_attempt_and_none_outlives_its_worker(crawl, serve):
    gate = threading.Event()
    shell = script("fetch('/gate').then(() => show('Whole'))")
    site = serve({"/a": shell, "/b": shell, "/gate": lambda hit: gate.wait(60) and ""})
    crawl.settings["RETRY_TIMES"] = 0
    [worker] = crawl.add_workers()
    crawl.push(*({"url": site.url + path, "render": "auto"} for path in ("/a", "/b")))
    wait_for(lambda: site.fetched.count("/gate") == 2)
    os.killpg(os.getpgid(browsers_in(crawl.folder)[0]), signal.SIGKILL)
    gate.set()
    assert [record["content"] for record in crawl.wait_until_drained().values()] == ["Whole"] * 2
    processes = [Path(f"/proc/{number}/exe") for number in browsers_in(crawl.folder)]
    assert len(processes) > 1
    worker.kill()
    wait_for(lambda: not any(map(os.path.exists, processes)))


def test_a_browser_is_replaced_by_memory_and_a_static_site_needs_none(crawl, serve):
    static = serve(
        {"/": page("/a", text="Short") + "<script>var a</script>", "/a": page(text=prose(1))}
    )
    crawl.run(static.url, "--render", "auto")
    log = crawl.folder / "crawl-data/workers.log"
    assert "crawler.browser" not in log.read_text()
    pages = {f"/{n}": script(f"show('{prose(n)}')") for n in range(16)}
    site = serve({"/": page(*pages), **pages})
    records = crawl.run(site.url, "--render", "auto", "-s", "RENDER_MEMORY_MB=1")
    assert all(records[path]["content"] == prose(path[1:]) for path in pages)
    assert log.read_text().count("crawler.browser") == 2


def test_without_chromium_no_shell_is_stored(crawl, serve):
    site = serve({"/": script("show('Whole')")})
    crawl.settings["CHROMIUM_PATH"] = "no-such-browser"
    assert "apt install chromium" in crawl.command("run", site.url, "--render", status=1)
    assert not site.hits
    crawl.add_workers()
    crawl.push({"url": site.url, "render": "auto"})
    wait_for(lambda: "needs Chromium" in crawl.command("status"))
    assert not crawl.records()
    crawl.workers[0].terminate()
    crawl.workers[0].wait()
    del crawl.settings["CHROMIUM_PATH"]
    assert crawl.run()["/"]["content"] == "Whole"
