"""Feeds, chats, service managers and stores, as people have them."""

import os
import signal
import subprocess
import sys

import pytest

from crawler.extract.page.html import Page
from crawler.extract.parsers import Caps, Job, Parsers
from crawler.extract.sitemaps import read_sitemap
from tests.support.processes import needs_root, processes_in, program, wait_for
from tests.support.site import page, prose


@pytest.mark.parametrize(
    "feed",
    [
        '<feed xml:base="/blog/"><entry xml:base="2026/"><link href="a"/></entry>'
        '<entry><link xml:base="http://a.test/other/" href="b"/></entry></feed>',
        "<rss><channel><item><guid>http://a.test/blog/2026/a</guid></item>"
        "<item><guid>http://a.test/?p=1</guid><link>http://a.test/other/b</link></item>"
        '<item><guid isPermaLink="false">http://a.test/?p=2</guid></item></channel></rss>',
        "# Docs\n\n> About us.\n\n- [A](/blog/2026/a): the first\n* <http://a.test/other/b>\n",
    ],
)
def test_feeds_and_lists_lead_to_their_pages(feed):
    found = read_sitemap("http://a.test/feeds/all", feed.encode()).urls
    assert found == ["http://a.test/blog/2026/a", "http://a.test/other/b"]


@pytest.mark.parametrize(
    "part",
    [
        '<h2>Cookies</h2><ul id="cookies"><li>{}</ul>',
        '<p>{before}</p><div class="comment">{}</div><p>{before}</p>',
        '<div>{before}</div><div class="sidebar">{}</div><div>{before}</div>',
    ],
)
def test_a_name_alone_cuts_no_prose(part):
    sentence = "We keep this sentence for thirty days."
    text = f"<div>{prose(1)}.</div>{part.format(sentence, before=f'{prose(2)}.')}"
    markup = f"<main><h1>Title</h1>{text}</main><div class=comment>A visitor has said this.</div>"
    found = Page("http://a.test/", markup.encode()).main_text()
    assert (sentence in found, "visitor" in found) == (True, False)


def test_a_parser_that_is_stopped_with_all_others_reads_its_file_again(tmp_path, monkeypatch):
    (path := tmp_path / "a.txt").write_text("The text")
    parsers, start, stopped = Parsers(Caps(60, 2048), 1), Parsers._start, []

    def start_and_stop_the_first(self):
        child = start(self)
        if not stopped:
            stopped.append(child.terminate())
        return child

    monkeypatch.setattr(Parsers, "_start", start_and_stop_the_first)
    [reading] = parsers.read([Job(str(path), "a.txt", "")])
    parsers.close()
    assert (reading["content"], len(stopped)) == ("The text", 1)


def test_a_crawled_url_is_text_in_a_message(crawl, serve):
    hook, site = serve(lambda hit: "OK"), serve(pages := {"/": page()})
    crawl.settings["NOTIFY_URLS"] = hook.url.replace("http", "json")
    pages |= {"/": page("/@channel", "/[a](b)"), "/@channel": "One", "/[a](b)": "Two"}
    crawl.run(site.url)
    message = wait_for(lambda: hook.hits)[0].body.decode()
    assert ("%40channel" in message, "@" in message, "[a]" in message) == (True, False, False)
    assert f"--name {crawl.settings['CRAWL_NAME']}" in message


def test_a_crawl_on_a_read_only_mount_can_be_read(crawl, serve):
    needs_root("since it mounts a folder")
    crawl.run(serve({"/": page(text="zebra")}).url)
    crawl.command("search", "zebra")
    script = 'mount -o bind,ro crawl-data crawl-data && "$0" -m crawler "$@"'
    for command in (["search", "zebra"], ["export"], ["changes", "--json"]):
        done = subprocess.run(
            [program("unshare"), "-m", "sh", "-c", script, sys.executable, *command],
            **{"env": crawl.environment, "cwd": crawl.folder, "capture_output": True, "text": True},
        )
        assert "zebra" in done.stdout, done.stderr


def private_redis_of(crawl):
    def name_of(process):
        return (process / "comm").read_text()

    return next(int(p.name) for p in processes_in(crawl.folder) if "-server" in name_of(p))


def test_run_waits_for_its_stalled_redis(crawl, serve):
    crawl.settings["REDIS_URL"] = None
    running = crawl.start("run", serve({"/": "A page"}).url, "--forever")
    wait_for(lambda: (crawl.folder / "crawl-data/workers.log").exists() and crawl.records())
    os.kill(redis := private_redis_of(crawl), signal.SIGSTOP)
    try:
        wait_for(lambda: "Waiting: " in running.log or running.poll() is not None)
    finally:
        os.kill(redis, signal.SIGCONT)
    crawl.command("seed", serve({"/": "Another"}).url)
    wait_for(lambda: len(crawl.records()) == 2 or running.poll() is not None)
    assert (running.poll(), "Traceback" in running.log) == (None, False)


def test_run_ends_well_when_a_stop_reaches_every_process(crawl, serve):
    crawl.settings["REDIS_URL"] = None
    running = crawl.start("run", serve({"/": "A page"}).url, "--forever")
    wait_for(lambda: (crawl.folder / "crawl-data/workers.log").exists() and crawl.records())
    for process in processes_in(crawl.folder):  # As systemd does by default.
        os.kill(int(process.name), signal.SIGTERM)
    assert running.wait(60) == 130, running.log


def test_a_lettered_list_keeps_its_letters():
    markup = f"<main><p>{prose(1)}<ol type=A start=2><li><p>Pay<li>Leave</ol><ol type=i><li>Go</ol>"
    lines = Page("http://a.test/", markup.encode()).markdown().splitlines()
    assert [line[2:] for line in lines if line[1:2] == " "] == ["B. Pay", "C. Leave", "i. Go"]
