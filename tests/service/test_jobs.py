"""A job stands alone, outlasts crashes, reaches nothing private, and leaves nothing."""

import json
import os
import signal
from contextlib import closing
from itertools import pairwise

from crawler.config import Config
from crawler.store.records import Store
from crawler.worker.jobs import MOST_RUNNING
from tests.service.conftest import Service, sources
from tests.support import servers
from tests.support.crawls import Driver
from tests.support.documents import written_pdf
from tests.support.network import ip, own_network
from tests.support.processes import wait_for
from tests.support.site import Reply, Site, Stalling, page, redirect, tree_of_pages


def test_two_jobs_and_a_seed_each_get_every_page_under_one_delay(crawl, serve):
    crawl.settings["DOWNLOAD_DELAY"] = 0.05
    service = Service(crawl, "serve", "--allow-private", "--workers", "2")
    site = serve(tree_of_pages(12))
    jobs = [service.crawl(f"{site.url}/0", crawlEntireDomain=True) for _ in range(2)]
    crawl.push(f"{site.url}/0")
    assert [sources(service.result(job)) for job in jobs] == [sorted(map(str, range(12)))] * 2
    assert [event["new"] for event in crawl.events(1)] == [12]
    assert (len(crawl.seeds()), len(crawl.changes())) == (1, 12)
    starts = sorted(hit.started for hit in site.hits)
    assert min(later - earlier for earlier, later in pairwise(starts)) > 0.045


def test_a_job_outlasts_its_worker_and_its_server(any_crawl, serve):
    crawl = any_crawl
    crawl.settings["LEASE_SECONDS"] = 3
    site = serve(server := Stalling(tree_of_pages(40)))
    service, [worker] = Service(crawl, "ui", "--allow-private"), crawl.add_workers()
    server.stall_after(10)
    job = service.crawl(f"{site.url}/0", crawlEntireDomain=True)
    wait_for(lambda: server.is_stalled)
    for process in (worker, service.process):
        os.kill(process.pid, signal.SIGKILL)
    server.go_on()
    result = Service(crawl, "serve").result(job)
    assert (result["status"], sources(result)) == ("completed", sorted(map(str, range(40))))


def test_a_job_says_why_it_waits_and_that_redis_has_lost_it(crawl, serve, redis_server):
    service, site = Service(crawl, "ui", "--allow-private"), serve({"/": page()})
    late = service.ask("/v2/scrape", {"url": site.url, "timeout": 50}, 408)
    assert "no worker" in late["error"]
    jobs = [service.crawl(site.url) for _ in range(MOST_RUNNING)]
    assert "jobs are running" in service.ask("/v2/crawl", {"url": site.url}, 429)["error"]
    redis_server.client.flushall()
    lost = service.result(jobs[0])
    assert (lost["status"], "lost" in lost["warning"]) == ("failed", True)


def test_a_job_shares_no_cookie_and_leaves_nothing(crawl, serve, redis_server):
    def answer(hit):
        if hit.path == "/a.pdf":
            return written_pdf("Words")
        said = page("/next", "/a.pdf", text=f"Cookie: {hit.headers['Cookie']}")
        return Reply(said, headers={"Set-Cookie": f"who={hit.query.get('who', 'next')}"})

    crawl.settings["JOB_HOURS"] = 4 / 3600
    service, site = Service(crawl, "serve", "--allow-private"), serve(answer)
    crawl.push({"url": f"{site.url}/?who=seed", "depth": 0})
    crawl.events(1)
    seen = crawl.status()["bloom"]["urls"]
    jobs = {who: service.crawl(f"{site.url}/?who={who}", limit=3) for who in ("ann", "bob")}
    for who, job in jobs.items():
        texts = sorted(each["markdown"].split()[-1] for each in service.result(job)["data"])
        assert texts == ["None", "Words", f"who={who}"]

    def left():
        client = redis_server.client
        keys = client.keys(f"{crawl.settings['CRAWL_NAME']}:*")
        hashes = (client.hgetall(key) for key in keys if client.type(key) == b"hash")
        marked = [name for name in (*keys, *(n for each in hashes for n in each)) if b"~" in name]
        return marked + store.db.query("SELECT 1 FROM jobs UNION ALL SELECT 1 FROM job_records")

    with closing(Store(Config.load(crawl.settings))) as store:
        wait_for(lambda: not left())
    assert crawl.status()["bloom"]["urls"] == seen
    assert not list(crawl.folder.glob("crawl-data/files/*/*"))


def test_a_job_reaches_nothing_that_is_private(crawl, serve, tmp_path):
    site = serve({"/": page(text="Inside"), "/go": redirect("/")})
    crawl.settings |= {"CRAWLER_KEY": "hush", "FILE_ROOTS": "/"}
    service, port = Service(crawl, "serve"), site.url.rpartition(":")[2]
    for host in ("127.0.0.1", "localhost", "0x7f.1", "[::ffff:127.0.0.1]"):
        for route in ("scrape", "map"):
            refusal = service.ask(f"/v2/{route}", {"url": f"http://{host}:{port}/go"}, 403)
            assert "--allow-private" in refusal["error"]
    assert "private" in service.result(service.crawl(f"ftp://127.0.0.1:{port}/"))["warning"]
    for body in (
        {"url": tmp_path.as_uri()},
        {"url": site.url, "headers": {"X": "${CRAWLER_KEY}"}},
        {"url": f"http://a:%24%7BCRAWLER_KEY%7D@127.0.0.1:{port}/"},
    ):
        assert "a job cannot" in service.ask("/v2/scrape", body, 400)["error"]
    batch = service.ask("/v2/batch/scrape", {"urls": [site.url, tmp_path.as_uri()]})
    assert batch["invalidURLs"] == [tmp_path.as_uri()]
    assert service.result(f"/v2/batch/scrape/{batch['id']}")["data"] == []
    assert site.hits == []


def test_fetch_prints_one_page_or_file_and_leaves_nothing(crawl, serve, redis_server):
    site = serve({"/": redirect("/a"), "/a": page("/b", text="<h1>Desk</h1><p class=price>70")})
    assert crawl.command("fetch", site.url) == "# Desk\n\n70\n"
    record = crawl.command("fetch", site.url, "--format", "json", "--fields", "price=.price")
    assert json.loads(record)["fields"] == {"price": "70"}
    assert "HTTP 404" in crawl.command("fetch", f"{site.url}/lost", status=1)
    (crawl.folder / "отчёт.pdf").write_bytes(written_pdf("An invoice"))
    assert crawl.command("fetch", "отчёт.pdf", "--format", "text") == "An invoice\n"
    assert "/b" not in site.fetched
    assert not (crawl.folder / "crawl-data").exists()
    assert not redis_server.client.keys(f"{crawl.settings['CRAWL_NAME']}:*")


def test_no_url_of_a_job_is_lost_in_silence(crawl, service, serve):
    def answer(hit):
        if hit.path == "/robots.txt":
            return Reply("", 401) if hit.headers["X-Key"] else "User-agent: *\nDisallow: /secret"
        if hit.target in ("/1", "/2", "/q/a"):
            return redirect("/q/a?lang=en")
        return Reply("", 429, {"Retry-After": "300"}) if hit.path == "/busy" else page("/q/a")

    url = serve(answer).url
    service.ask("/v2/scrape", {"url": f"{url}/secret", "headers": {"X-Key": "old"}}, 403)
    batch = service.ask("/v2/batch/scrape", {"urls": [f"{url}/1", f"{url}/2"]})
    assert sources(service.result(f"/v2/batch/scrape/{batch['id']}")) == ["1", "2"]
    assert sources(service.result(service.crawl(f"{url}/q/", ignoreQueryParameters=True))) == [
        "",
        "a",
    ]
    crawl.command("drop", "/q/")

    def errors():
        service.result(job := service.crawl(f"{url}/q/"))
        return service.ask(f"{job}/errors")["errors"]

    assert "has dropped it" in wait_for(errors)[0]["error"]
    busy = service.crawl(f"{url}/busy")
    assert "429" in wait_for(lambda: service.ask(busy).get("warning"))


def test_a_public_page_leads_a_job_to_no_private_address(tmp_path, stack):
    stack.enter_context(own_network())
    ip("address", "add", "93.184.0.7/32", "dev", "lo")  # It exists only in that network.
    inside = stack.enter_context(Site(lambda hit: page(text="Inside")))
    script = f"fetch('{inside.url}/api').finally(() => app.append('Done'))"
    pages = {
        "/go": redirect(inside.url),
        "/name": redirect(inside.url.replace("127.0.0.1", "localhost")),
        "/app": f"<div id=app></div><iframe src={inside.url}></iframe><script>{script}</script>",
    }
    url = stack.enter_context(Site(pages, "93.184.0.7")).url
    redis = stack.enter_context(servers.Redis(tmp_path, "--save", ""))
    service = Service(stack.enter_context(Driver(tmp_path, redis.url)), "serve")
    for path in ("/go", "/name"):
        assert "private" in service.ask("/v2/scrape", {"url": url + path}, 403)["error"]
    assert "Done" in service.ask("/v2/scrape", {"url": f"{url}/app"})["data"]["markdown"]
    assert inside.hits == []
