"""The `crawler` command. Only the command that is asked for is imported, so help is quick."""

import argparse
import gc
import io
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from pkgutil import resolve_name

from crawler import __version__
from crawler.errors import CrawlerError

# Each command is a function in a module here, beside NAME_arguments if it takes any of its own.
_COMMANDS = {
    "demo": ("run", "crawl a sample site and FTP tree, served on this machine"),
    "run": ("run", "crawl until nothing is left; run again to resume"),
    "fetch": ("fetch", "print one page or file as Markdown, and store nothing"),
    "seed": ("seeding", "add seeds for running workers"),
    "seeds": ("seed_list", "list the seeds, with their options, counts and state"),
    "status": ("status", "show workers, queue, failures and more"),
    "search": ("results", "search the text of pages and files"),
    "export": ("results", "write records, links or files"),
    "explain": ("results", "say what happened to a URL, or which rule refuses it"),
    "recrawl": ("run", "visit seeds again, and note what has changed"),
    "changes": ("changes", "list what is new, changed and gone, or follow it"),
    "reread": ("reread", "read stored pages and files again, with other options"),
    "retry": ("control", "queue failures, parked links and drops again"),
    "pause": ("control", "stop starting fetches, or those of one seed or host"),
    "resume": ("control", "let them go on"),
    "drop": ("control", "set aside a seed, or the URLs that hold a text"),
    "forget": ("control", "delete a seed, the URLs that hold a text, or what is gone"),
    "copy": ("control", "back the crawl up, move it, or merge it into another store"),
    "reset": ("control", "delete the crawl's queue, filter, records and files"),
    "ui": ("ui", "serve the live page and the HTTP APIs"),
    "serve": ("ui", "the same, with workers that stay up"),
    "mcp": ("ui", "serve an assistant on standard input and output (MCP)"),
}
_IMPLIED = {"--render": "auto", "--scroll": "yes"}


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    parser = argparse.ArgumentParser(prog="crawler", description="A web and FTP crawler.")
    parser.add_argument("--version", action="version", version=f"crawler {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, (module_name, summary) in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if name in argv[:1]:
            gc.disable()  # Importing leaves little garbage, and looking for it is slow.
            module = resolve_name(f"{__name__}.{module_name}")
            gc.freeze()
            gc.enable()
            getattr(module, f"{name}_arguments", lambda _: None)(command)
            _common_arguments(command)
            command.set_defaults(action=getattr(module, name))
            return _run(command, argv[1:])
    parser.parse_args(argv or ["--help"])
    return 2


def _common_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("which crawl")
    group.add_argument("--dir", help="its folder (CRAWL_DIR; ./crawl-data)")
    group.add_argument("--redis", metavar="URL", help="its Redis (REDIS_URL; one in the folder)")
    group.add_argument("--store", metavar="URL", help="its database (STORE_URL; one in the folder)")
    group.add_argument("--name", help="its name (CRAWL_NAME; sites)")
    group.add_argument(
        "-s",
        dest="settings",
        action="append",
        default=[],
        metavar="SETTING=VALUE",
        help="a setting",
    )


def _run(parser: argparse.ArgumentParser, argv: Sequence[str]) -> int:
    arguments, unknown = parser.parse_known_intermixed_args(list(_with_implied_values(argv)))
    if unknown:
        parser.error(_unknown(parser, unknown[0]))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", newline="")  # Crawled text keeps to no locale.
    # All stop a command the same way, so that what it has started is stopped too.
    under_nohup = signal.getsignal(signal.SIGHUP) is signal.SIG_IGN
    for stop in (signal.SIGINT, signal.SIGTERM) + (() if under_nohup else (signal.SIGHUP,)):
        signal.signal(stop, signal.default_int_handler)
    try:
        status = int(arguments.action(arguments) or 0)
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (CrawlerError, OSError) as error:
        print(f"crawler: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


def _with_implied_values(argv: Sequence[str]) -> Iterator[str]:
    """Writes out the values of flags that were given without one.

    argparse would take a seed that follows such a flag for its value.
    """
    for word, following in zip_longest(argv, argv[1:], fillvalue=""):
        is_bare = word in _IMPLIED and not following.isalnum()
        yield f"{word}={_IMPLIED[word]}" if is_bare else word


def _unknown(parser: argparse.ArgumentParser, word: str) -> str:
    from difflib import get_close_matches

    if not word.startswith("-"):
        return f"unexpected argument {word!r}"
    flag = word.partition("=")[0]
    nearest = get_close_matches(flag, parser._option_string_actions, n=1, cutoff=0)[0]  # noqa: SLF001
    return f"unknown option {flag}; the nearest is {nearest}"
