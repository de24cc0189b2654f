"""`crawler reread`."""

from argparse import ArgumentParser, Namespace

from crawler.cli import seeding
from crawler.cli.context import open_crawl, say
from crawler.cli.status import gaps
from crawler.cli.terminal import counted, plain
from crawler.errors import CrawlerError
from crawler.seeds.read_options import ReadOptions


def reread_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("seed", nargs="?", metavar="SEED", help="only what this seed has stored")
    spider = "the subclass that has stored them; what its hook has seen is fetched again"
    parser.add_argument("--spider", metavar="FILE.py[:Class]", help=spider)
    seeding.option_arguments(parser, ReadOptions._fields)


def reread(arguments: Namespace) -> int:
    with open_crawl(arguments) as crawl:
        try:
            options = seeding.given_options(arguments)
            result = crawl.reread(arguments.seed, spider=arguments.spider, **options)
        except KeyboardInterrupt:
            say("Stopped. Run the same command again to resume.")
            return 130
        failed = f" Could not be read: {result['failed']:,}." if result["failed"] else ""
        say(f"Read again: {result['read']:,}. Up to date: {result['up_to_date']:,}.{failed}")
        if result["without_html"]:
            say(
                f"  Pages that were stored without --keep-html: {result['without_html']:,}. "
                "`crawler recrawl` fetches them, with these options."
            )
        for line in gaps(result):
            say(f"  {plain(line)}")
    if result["needs_spider"]:
        raise CrawlerError(
            f"your own hook or pipelines have seen {counted({'record': result['needs_spider']})}, "
            "and must see the new text too. Give --spider FILE.py, or "
            "`crawler recrawl --workers 0` for your running workers"
        )
    return 0
