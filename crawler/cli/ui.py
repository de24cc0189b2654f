"""`crawler ui`."""

import os
import re
from argparse import ArgumentParser, Namespace

from crawler.cli.context import open_both
from crawler.errors import CrawlerError
from crawler.ui.api import Api
from crawler.ui.server import Server, is_loopback


def ui_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--host", default="127.0.0.1", help="address to listen on (127.0.0.1)")
    parser.add_argument("--port", type=int, default=8642, help="0 takes a free one (8642)")
    parser.add_argument("--token", help="needed off loopback (UI_TOKEN)")


def ui(arguments: Namespace) -> None:
    token = arguments.token or os.environ.get("UI_TOKEN")
    if not token and not is_loopback(arguments.host):
        raise CrawlerError(f"listening on {arguments.host} needs --token or UI_TOKEN")
    if token and not re.fullmatch(r"[!-~]{12,}", token):
        raise CrawlerError("the token must be 12 or more ASCII characters, without spaces")
    with open_both(arguments, create=True) as (crawl, _), Api(crawl) as api:
        try:
            server = Server(arguments.host, arguments.port, api, token)
        except (OSError, OverflowError) as error:
            raise CrawlerError(f"cannot listen on port {arguments.port}: {error}") from None
        with server:
            print(f"Open {server.url}{'#token=YOUR_TOKEN' if token else ''}", flush=True)
            server.serve_forever()
