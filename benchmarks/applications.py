"""Real pages found and fetches spent on real applications, beside wget and the textbook spider.

bin/python -m benchmarks.applications [NAME...]
"""

import json
import re
import subprocess
import sys
from contextlib import suppress
from urllib.parse import unquote, urlsplit

from benchmarks import debian_apps, measure
from benchmarks.debian_apps import PASSWORD, USER
from tests.support.crawls import Driver
from tests.support.processes import Process, program, wait_for
from tests.support.servers import public_folder

MOST_FETCHES = 3000  # A peer is stopped there.


def ours(app, **options):
    with measure.fresh_redis() as redis, Driver(redis.folder, redis.url) as crawl:
        records = crawl.run(json.dumps({"url": app.seed, **options}))
    texts = {unquote(target): record.get("content") or "" for target, record in records.items()}
    return sum(words in texts.get(target, "") for target, words in app.real.items())


def _let_run(app, process):
    """A peer is taken to have stored each real page that it has asked for."""
    with process, suppress(AssertionError):
        wait_for(lambda: process.poll() is not None or len(app.requests()) > MOST_FETCHES, "", 300)
    return len(set(map(unquote, app.requests())) & app.real.keys())


def wget(app, **options):
    with measure.scratch() as folder:
        command = [program("wget"), "-q", "--keep-session-cookies", "--save-cookies", "jar"]
        if options:
            login = "--post-data", f"do=login&u={USER}&p={PASSWORD}"
            subprocess.run([*command, *login, app.seed], cwd=folder, check=True)
        command += ["--load-cookies", "jar", "-r", "-l", "inf", "--follow-tags=a", app.seed]
        return _let_run(app, Process(command, folder / "log", cwd=folder))


def textbook(app, **options):
    if options:
        return None  # It has no login.
    with measure.fresh_redis() as redis, Driver(redis.folder, redis.url) as crawl:
        redis.client.lpush("textbook:start_urls", json.dumps({"url": app.seed}))
        follow = "^" + re.escape(f"http://{urlsplit(app.seed).netloc}/")
        flags = f"-sREDIS_URL={redis.url}", f"-afollow={follow}"
        spider = measure.PEERS / "textbook.py"
        return _let_run(app, crawl.start("runspider", spider, *flags, module="scrapy"))


LOGIN = {"login_url": "/doku.php?id=start&do=login", "login_fields": {"u": USER, "p": PASSWORD}}
CASES = {
    "dokuwiki": (debian_apps.dokuwiki, {}),
    "dokuwiki-login": (debian_apps.dokuwiki, LOGIN),
    "mediawiki": (debian_apps.mediawiki, {}),
    "cgit": (debian_apps.cgit, {}),
    "apache": (debian_apps.apache_index, {}),
}


def main():
    for name in sys.argv[1:] or CASES:
        serve, options = CASES[name]
        for crawler in (ours, wget, textbook):
            with public_folder() as folder, serve(folder) as app:
                if (found := crawler(app, **options)) is not None:
                    fetches, locks = len(app.requests()), len(list(folder.rglob("*.lock")))
                    print(
                        f"{name:15} {crawler.__name__:9} {found:3} of {len(app.real)} real pages, "
                        f"{fetches:5,} fetches, {fetches / len(app.real):5.1f} for each"
                        + f", {locks} pages locked"
                        * bool(options),
                        flush=True,
                    )


if __name__ == "__main__":
    main()
