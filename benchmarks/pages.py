"""CPU per page on real pages, served by nginx as one site. Arguments: rounds, largest page in KB.

They are the third of ../shared/pages that the model was not trained on. Each page's links to its
own site lead to the other pages. The textbook spider also runs with trafilatura, if it is there.
"""

import re
import sys
from importlib.util import find_spec
from urllib.parse import quote
from zlib import crc32

from benchmarks import corpus, measure
from tests.support import servers

_LINK = re.compile(rb"""(<a\s[^<>]*?\bhref=)("[^"]*"|'[^']*'|[^\s>]+)""", re.I)
# These would send a crawler to the page's real site, or make it read the bytes otherwise.
_MISLEADING = re.compile(rb"<base\s[^<>]*>|<meta\s[^<>]*(?:http-equiv|charset)[^<>]*>", re.I)
_ELSEWHERE = re.compile(r"#|(?!https?:)[a-z]+:", re.I)


def write_site(folder, cases):
    def with_own_links(case):
        def led_to_a_page(link):
            href = link[2].strip(b"\"'").decode()
            host = re.match(r"(?:https?:)?//(?:www\.)?([^/?#]*)", href)
            if _ELSEWHERE.match(href) or (host and host[1] != case.site):
                return link[0]
            path, mark, fragment = href.partition("#")
            target = f"/{crc32(path.encode()) % len(cases)}.html{mark}{quote(fragment)}"
            return link[1] + f'"{target}"'.encode()

        return b"\xef\xbb\xbf" + _LINK.sub(led_to_a_page, _MISLEADING.sub(b"", case.body))

    folder.mkdir()
    for number, case in enumerate(cases):
        (folder / f"{number}.html").write_bytes(with_own_links(case))
    links = (f'<a href="/{number}.html">{number}</a>' for number in range(len(cases)))
    (folder / "index.html").write_text(" ".join(links))
    return folder


def contenders(base):
    url, inside, nothing = f"{base}/index.html", rf"^{re.escape(base)}/\d+\.html", "^$"

    def seed(whole):
        # The peers read every page, whatever its robots tag says.
        return {"url": url, "allow": inside if whole else nothing, "robots_meta": False}

    def textbook(*flags):
        return lambda whole: measure.textbook(url, inside if whole else nothing, *flags)

    return {
        "crawler": lambda whole: measure.ours(seed(whole)),
        "crawler run": lambda whole: measure.our_run(seed(whole)),
        "scrapy-redis": textbook(),
        **({"+ trafilatura": textbook("-amain_text=1")} if find_spec("trafilatura") else {}),
    }


if __name__ == "__main__":
    most = 1000 * int(sys.argv[2]) if sys.argv[2:] else float("inf")
    cases = [case for case in corpus.cases() if case.is_held_out and len(case.body) <= most]
    print(f"{len(cases)} pages of {sum(len(c.body) for c in cases) / len(cases) / 1000:.0f} KB")
    with (
        servers.public_folder() as folder,
        servers.nginx(folder, write_site(folder / "site", cases)) as (base, _),
    ):
        measure.compare(contenders(base), measure.rounds())
