"""How often a question's own answer is among the first three hits, beside plain BM25.

The questions are the headings of the Python FAQ, and of Debian's FAQ in Russian and Chinese
(apt-get install debian-faq-ru debian-faq-zh-cn). Each answer is a record, without its heading.
"""

import math
import re
from collections import Counter
from itertools import pairwise
from pathlib import Path

from turbohtml import parse

from crawler.store.search import catchup
from crawler.store.search.hits import search
from crawler.utils import terms
from tests.support import servers

DEBIAN = Path("/usr/share/doc/debian/FAQ")
SETS = {
    "English": (Path(servers.PYTHON_MANUAL) / "faq", "section"),
    "Russian": (DEBIAN / "ru", "div.section"),
    "Chinese": (DEBIAN / "zh-cn", "div.section"),
}


def pairs(folder, selector):
    """Yields each question with its answer."""
    for path in sorted(path for path in folder.glob("*.html") if not path.is_symlink()):
        for section in parse(path.read_text()).select(selector):
            heading = section.select_one("h1, h2, h3, h4")
            if heading and len(section.select("h1, h2, h3, h4")) == 1:
                question = re.sub(r"^[\d.]+\s|¶", "", " ".join(heading.text.split()))
                heading.extract()
                if re.search("[?？]", question):
                    yield question, " ".join(section.text.split())


def tokens(text):
    """Stems, and Han characters alone and in pairs."""
    words = terms.split(text)
    is_han = re.compile(f"[{terms.UNSPACED}]").match
    return words + [a + b for a, b in pairwise(words) if is_han(a) and is_han(b)]


def plain_bm25(answers, k1=1.2, b=0.75):
    counts = [Counter(tokens(answer)) for answer in answers]
    usual = sum(each.total() for each in counts) / len(counts)
    having = Counter(term for each in counts for term in each)

    def score(question, own):
        damping = k1 * (1 - b + b * own.total() / usual)
        return sum(
            math.log(1 + (len(counts) - having[t] + 0.5) / (having[t] + 0.5))
            * own[t]
            / (own[t] + damping)
            for t in question
        )

    def best(question):
        asked = set(tokens(question))
        return sorted(range(len(counts)), key=lambda n: -score(asked, counts[n]))[:3]

    return best


def report(new_store):
    for language, source in SETS.items():
        questions, answers = zip(*pairs(*source), strict=True)
        with new_store() as store:
            store.write(
                {"kind": "page", "url": f"http://faq.test/{n}", "content": text}
                for n, text in enumerate(answers)
            )
            list(catchup.catch_up(store, catchup.SEARCHABLE))

            def ours(question, loose=True, store=store):
                hits = search(store, question, limit=3, loose=loose)
                return [int(hit["url"].rpartition("/")[2]) for hit in hits]

            contenders = {
                "loose": ours,
                "strict": lambda q: ours(q, False),
                "BM25": plain_bm25(answers),
            }
            shares = (
                f"{name} {sum(n in best(q) for n, q in enumerate(questions)) / len(questions):.1%}"
                for name, best in contenders.items()
            )
            print(
                f"{store.db.dialect}, {len(questions)} {language} questions:",
                ", ".join(shares),
                flush=True,
            )
