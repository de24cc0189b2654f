"""How much of known documents is kept, and how much clutter let in, through real generators.

It reads ../shared/pages/sites.jsonl.xz, or the files that it is given. `-v` lists what is wrong.
"""

import json
import lzma
import sys
from collections import Counter, defaultdict

from benchmarks.corpus import CONTENT_TYPE
from crawler.extract.page.html import Page
from tests.support.processes import ROOT

SHARED = ROOT.parent / "shared/pages/sites.jsonl.xz"


def pages(path=SHARED):
    with lzma.open(path) as lines:
        return list(map(json.loads, lines))


def check(page, text):
    """Returns the parts that `text` lacks, and the clutter that it has. Each counts once."""
    left, lost, let_in = "".join(text.split()), [], []
    texts = [(each, True) for each in page["parts"]] + [(each, False) for each in page["clutter"]]
    for words, is_part in sorted(texts, key=lambda each: (-len(each[0]), not each[1])):
        before, found, after = left.partition("".join(words.split()))
        left = f"{before}\0{after}" if found else left
        if is_part != bool(found):
            (lost if is_part else let_in).append(words)
    return lost, let_in


def main_text(page):
    return Page(f"http://h{page['url']}", page["html"].encode(), CONTENT_TYPE).main_text()


if __name__ == "__main__":
    counts = defaultdict(Counter)
    for path in [name for name in sys.argv[1:] if name != "-v"] or [SHARED]:
        for page in pages(path):
            lost, let_in = check(page, main_text(page))
            for site in (page["site"], "~all"):
                counts[site].update(parts=len(page["parts"]), clutter=len(page["clutter"]))
                counts[site].update(lost=len(lost), let_in=len(let_in))
            if "-v" in sys.argv and (lost or let_in):
                print(page["site"], page["url"], "lost", lost, "let in", let_in)
    for site, count in sorted(counts.items()):
        kept, let_in = 1 - count["lost"] / count["parts"], count["let_in"] / (count["clutter"] or 1)
        print(f"{site.lstrip('~'):24} kept {kept:7.2%}  clutter {let_in:6.1%}")
