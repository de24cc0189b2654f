"""`crawler ui`, `serve` and `mcp`: the commands that serve readers and programs."""

import os
import threading
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager

from crawler.cli import seeding
from crawler.cli.context import open_crawl
from crawler.cli.terminal import positive
from crawler.crawl import Crawl

_PASSED_ON = ("allow_private", "tls_cert", "tls_key", "trust_proxy")


def ui_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--host", default="127.0.0.1", help="address to listen on (127.0.0.1)")
    parser.add_argument("--port", type=int, default=8642, help="0 takes a free one (8642)")
    parser.add_argument("--token", help="needed off loopback (UI_TOKEN; API_TOKEN for programs)")
    parser.add_argument("--read-only", action="store_true", help="for readers: no way to steer")
    parser.add_argument("--tls-cert", metavar="FILE", help="serve HTTPS with this PEM certificate")
    parser.add_argument("--tls-key", metavar="FILE", help="its key, unless that file has it")
    parser.add_argument(
        "--trust-proxy",
        action="append",
        default=[],
        metavar="ADDRESS",
        help="a TLS proxy that is not on this machine, or its network",
    )
    parser.add_argument(
        "--allow-private", action="store_true", help="let jobs reach private addresses"
    )


def ui(arguments: Namespace) -> None:
    with _serving(arguments):
        threading.Event().wait()


def serve_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--workers", type=positive, default=1, metavar="N", help="processes (1)")
    ui_arguments(parser)


def serve(arguments: Namespace) -> None:
    with _serving(arguments) as crawl:
        crawl.run(workers=arguments.workers, forever=True, config=seeding.default_config())


@contextmanager
def _serving(arguments: Namespace) -> Iterator[Crawl]:
    token = arguments.token or os.environ.get("UI_TOKEN")
    how = arguments.host, arguments.port, token, arguments.read_only
    more = {name: getattr(arguments, name) for name in _PASSED_ON}
    more["api_token"] = os.environ.get("API_TOKEN")
    with open_crawl(arguments) as crawl, crawl.ui(*how, **more) as url:
        print(f"Open {url}{'#token=YOUR_TOKEN' if token else ''}", flush=True)
        yield crawl


def mcp(arguments: Namespace) -> None:
    with open_crawl(arguments) as crawl:
        crawl.mcp()
