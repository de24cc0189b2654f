"""`crawler ui` and `mcp`: the commands that serve readers."""

import os
import threading
from argparse import ArgumentParser, Namespace

from crawler.cli.context import open_crawl


def ui_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--host", default="127.0.0.1", help="address to listen on (127.0.0.1)")
    parser.add_argument("--port", type=int, default=8642, help="0 takes a free one (8642)")
    parser.add_argument("--token", help="needed off loopback (UI_TOKEN)")
    parser.add_argument("--read-only", action="store_true", help="for readers: no way to steer")


def ui(arguments: Namespace) -> None:
    token = arguments.token or os.environ.get("UI_TOKEN")
    how = arguments.host, arguments.port, token, arguments.read_only
    with open_crawl(arguments) as crawl, crawl.ui(*how) as url:
        print(f"Open {url}{'#token=YOUR_TOKEN' if token else ''}", flush=True)
        threading.Event().wait()


def mcp(arguments: Namespace) -> None:
    with open_crawl(arguments) as crawl:
        crawl.mcp()
