"""Answers as old and careless servers write them."""

import socketserver
import threading

BODY = b"<html><p>hello"
OK, HTML = b"HTTP/1.1 200 OK\r\n", b"Content-Type: text/html\r\n"
LENGTH = b"Content-Length: %d\r\n\r\n%s" % (len(BODY), BODY)
ANSWERS = {
    "until-close": b"HTTP/1.0 200 OK\r\n" + HTML + b"\r\n" + BODY,
    "bare-line-feeds": (OK + HTML + LENGTH).replace(b"\r\n", b"\n"),
    "chunked": OK
    + HTML
    + b"Transfer-Encoding: chunked\r\n\r\n6 \r\n<html>\r\n8\r\n<p>hello\r\n0\r\n\r\n",
    "early-hints": b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n" + OK + HTML + LENGTH,
    "no-reason": b"HTTP/1.1 200\r\n" + HTML + LENGTH,
    "gbk-header": OK + "X-Title: 标题\r\n".encode("gbk") + HTML + LENGTH,
    "not-a-header": OK + b"PHP Warning without a colon\r\n" + HTML + LENGTH,
    "too-long": OK + HTML + LENGTH + b"\r\nleft over",
}


class Server(socketserver.StreamRequestHandler):
    """Hangs up after every answer, though most of them promise to keep the connection."""

    def handle(self):
        name = self.rfile.readline().split()[1].decode().strip("/")
        while self.rfile.readline().strip():
            pass
        self.wfile.write(ANSWERS[name])


def test_each_gives_its_page(crawl):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Server) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_address[1]}"
        seeds = (f"{url}/{name}" for name in ANSWERS)
        records = crawl.run(*seeds, "--no-robots", "--workers", 2, "-s", "RETRY_TIMES=0")
        server.shutdown()
    assert {
        path[1:]: r.get("content", r.get("error")) for path, r in records.items()
    } == dict.fromkeys(ANSWERS, "hello")


def test_a_proxy_is_used(crawl, serve):
    proxy, site = serve(lambda hit: "<p>through the proxy"), serve({})
    assert (
        crawl.run(site.url, "--meta", f"proxy={proxy.url}")["/"]["content"] == "through the proxy"
    )
    assert not site.hits
