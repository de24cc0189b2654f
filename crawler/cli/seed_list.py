"""`crawler seeds`."""

import json
from argparse import ArgumentParser, Namespace

from crawler import urls
from crawler.cli.context import open_crawl
from crawler.cli.terminal import counted, plain


def seeds_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON list")


def seeds(arguments: Namespace) -> None:
    with open_crawl(arguments) as crawl:
        listed = crawl.seeds()
    if arguments.json:
        print(json.dumps(listed, ensure_ascii=False))
        return
    for seed in listed:
        why = f" ({seed['why']})" if seed["why"] else ""
        counts = counted(seed["records"]) or "no records"
        planned = f", next pass at {seed['next_pass']}" if seed["next_pass"] else ""
        print(plain(f"{urls.readable(seed['url'])}: {seed['state']}{why}"))
        print(f"  {counts}, {seed['queued']:,} queued{planned}")
        if (latest := seed["pass"]) and "finished_at" in latest:
            found = counted(
                {name: latest[name] for name in ("new", "changed", "gone", "failed")}, ""
            )
            print(f"  pass {latest['number']} ended at {latest['finished_at']}: {found}")
        if options := seed["options"].items():
            pairs = (f"{name} = {json.dumps(value, ensure_ascii=False)}" for name, value in options)
            print(plain(f"  {', '.join(pairs)}"))
    if not listed:
        print("The crawl has no seeds.")
