"""A seed's proxy carries all of its traffic, or its URLs wait. Nothing goes direct."""

import socket
from contextlib import ExitStack

import pytest

from tests.support import servers
from tests.support.ftp import Scripted, ftp_server, write_tree
from tests.support.processes import Process, free_port, program, wait_for
from tests.support.raw import RawServer, head
from tests.support.site import Reply, page

both = pytest.mark.parametrize("scheme", ["http", "socks5"])


@both
def test_the_web_and_ftp_go_through_it_with_a_password(crawl, serve, stack, certificates, scheme):
    proxy = stack.enter_context(servers.proxy(scheme, crawl.folder))
    sites = serve({"/a": page()}), serve({"/b": page()}, tls=certificates.context)
    ftp = stack.enter_context(Scripted({"c": b"c"}))
    crawl.settings |= {"SSL_CERT_FILE": certificates.authority, "CRAWLER_PASSWORD": "secret"}
    seeds = f"{sites[0].url}/a", f"{sites[1].url}/b", ftp.url
    records = crawl.run(*seeds, "--proxy", proxy.replace("secret", "${CRAWLER_PASSWORD}"))
    assert {path: r["kind"] for path, r in records.items()} == {
        "/a": "page",
        "/b": "page",
        "/c": "file",
    }
    hits = sites[0].hits + sites[1].hits
    assert {hit.client for hit in hits} | ftp.clients == {servers.PROXY_ADDRESS}
    assert not any("Proxy-Authorization" in hit.headers for hit in hits)


@both
def test_ftp_with_tls_goes_through_it(crawl, stack, certificates, ftp_root, scheme):
    tls = f"ssl_enable=YES rsa_cert_file={certificates.server} allow_anon_ssl=YES".split()
    url = stack.enter_context(
        ftp_server("vsftpd", write_tree(ftp_root, {"d/a.txt": b"words"}), *tls)
    )
    proxy = stack.enter_context(servers.proxy(scheme, crawl.folder))
    assert (
        crawl.run(url, "--proxy", proxy, "--ftp-tls", "--no-verify")["/d/a.txt"]["content"]
        == "words"
    )


@both
def test_a_dead_proxy_is_waited_for_and_other_seeds_go_on(crawl, serve, stack, scheme):
    crawl.settings |= {"RETRY_TIMES": 0, "HOST_PATIENCE_SECONDS": 1}
    port, site, direct = free_port(), serve({"/": page()}), serve({"/direct": page()})
    seed = f'{{"url": "{site.url}", "proxy": "{scheme}://me:secret@127.0.0.1:{port}"}}'
    running = crawl.start("run", seed, direct.url + "/direct")
    wait_for(
        lambda: f"Waiting: the proxy {scheme}://127.0.0.1:{port} cannot be used" in running.log
    )
    wait_for(lambda: "/direct" in crawl.by_path())
    assert not site.hits
    stack.enter_context(servers.proxy(scheme, crawl.folder, port))
    assert running.wait() == 0
    assert crawl.by_path()["/"]["kind"] == "page"
    assert "secret" not in running.log + (crawl.folder / "crawl-data/workers.log").read_text()


@both
@pytest.mark.parametrize("cause", ["refuses the user or password", "does not answer"])
def test_a_wrong_password_or_a_silent_proxy_fails_no_url(crawl, serve, stack, scheme, cause):
    if "password" in cause:
        proxy = stack.enter_context(servers.proxy(scheme, crawl.folder)).replace("secret", "wrong")
    else:
        mute = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        proxy = f"{scheme}://127.0.0.1:{mute.getsockname()[1]}"
    site = serve({"/": page()})
    running = crawl.start(
        "run", site.url, "--proxy", proxy, "-sDOWNLOAD_TIMEOUT=1", "-sRETRY_TIMES=0"
    )
    wait_for(lambda: cause in running.log or running.poll() is not None)
    assert (cause in running.log, site.hits, crawl.records()) == (True, [], [])


def test_a_dead_host_behind_a_living_proxy_fails(crawl, stack):
    proxy = stack.enter_context(servers.proxy("socks5", crawl.folder))
    records = crawl.run(f"http://127.0.0.1:{free_port()}/", "--proxy", proxy, "-sRETRY_TIMES=0")
    assert records["/"]["error_code"] == "refused"


def test_a_list_is_spread_over_hosts_and_a_dead_one_is_passed_over(crawl, serve):
    proxies = [serve(lambda hit: page()) for _ in range(2)]
    urls = [f"http://127.0.1.{host}:1/{n}" for host in range(1, 21) for n in range(2)]
    given = [proxies[0].url, f"http://127.0.0.1:{free_port()}", proxies[1].url]
    crawl.run(*urls, "--no-robots", *(f"--proxy={url}" for url in given))
    assert [record["kind"] for record in crawl.records()] == ["page"] * 40
    hosts = [{hit.headers["Host"] for hit in proxy.hits} for proxy in proxies]
    assert all(hosts)
    assert not hosts[0] & hosts[1]


def test_a_proxy_that_cannot_be_used_is_refused(crawl):
    def refusal(*flags):
        return crawl.command("run", "ftp://127.0.0.1:1/", *flags, status=1)

    for bad in ("socks4://me:secret@127.0.0.1:1", "http://me:secret@127.0.0.1:port"):
        assert "socks5://user:password@host:port" in (said := refusal("--proxy", bad))
        assert "secret" not in said
    assert "active FTP" in refusal("--proxy", "127.0.0.1:1", "--no-ftp-passive")
    with ExitStack() as stack:
        server = stack.enter_context(Scripted({}))
        records = crawl.run(server.url, "--meta", "proxy=https://127.0.0.1:1")
    assert (records["/"]["error_code"], server.clients) == ("proxy", set())


def test_a_site_that_says_407_is_no_dead_proxy(crawl, serve, stack):
    proxy = stack.enter_context(servers.proxy("http", crawl.folder))
    assert crawl.run(serve({"/": Reply("", 407)}).url, "--proxy", proxy)["/"]["status"] == 407


def test_a_socks_password_may_be_in_any_script(crawl, serve, stack):
    port = free_port()
    command = [program("microsocks"), "-i", "127.0.0.1", "-p", port, "-u", "иван", "-P", "密码"]
    stack.enter_context(Process(command, crawl.folder / "log", port))
    proxy = f"socks5h://иван:密码@127.0.0.1:{port}"
    url = serve({"/": page()}).url.replace("127.0.0.1", "localhost")
    assert crawl.run(url, "--proxy", proxy)["/"]["kind"] == "page"


def test_a_body_that_a_dying_proxy_cuts_is_not_stored(crawl, stack):
    def answer(path, headers):
        yield head() + b"half"
        proxy.close()

    proxy = stack.enter_context(ExitStack())
    url = proxy.enter_context(servers.proxy("socks5", crawl.folder))
    site = stack.enter_context(RawServer(answer))
    running = crawl.start("run", site.url, "--proxy", url, "--no-robots")
    wait_for(lambda: "Waiting: the proxy" in running.log or running.poll() is not None)
    assert crawl.records() == []
