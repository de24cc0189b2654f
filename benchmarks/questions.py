"""How often a question's own answer is among the first three hits, beside plain BM25.

The questions are the headings of the Python FAQ, and of Debian's FAQ in Russian and Chinese
(apt-get install debian-faq-ru debian-faq-zh-cn). Each answer is a record, without its heading.
In the sets with books, two answers in three lie between the paragraphs of a real manual instead.
"""

import math
import random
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
# The manuals that books are cut from.
BOOKS = {
    "English": (Path(servers.PYTHON_MANUAL) / "library", "*.html"),
    "Chinese": (Path("/usr/share/debian-reference"), "*.zh-cn.html"),
}
PAGES_A_BOOK, MOST_BOOKS = 200, 8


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

    def best(question, most=3):
        asked = set(tokens(question))
        return sorted(range(len(counts)), key=lambda n: -score(asked, counts[n]))[:most]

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
                return list(map(_number, hits))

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


def books_with(answers, folder, pattern):
    """Returns records, and for each answer the number of its record and its place in that."""
    dice = random.Random(0)
    texts = (
        parse(path.read_text()).select_one("body").text for path in sorted(folder.glob(pattern))
    )
    lines = [" ".join(part.split()) for text in texts for part in re.split(r"\n\s*\n", text)]
    size = PAGES_A_BOOK * (1000 if "zh" in pattern else 2500)
    books, length = [[]], 0
    for line in filter(None, lines):
        if length > size:
            books, length = [*books, []], 0
        books[-1].append(line)
        length += len(line)
    books = books[:-1][:MOST_BOOKS]
    for number, answer in enumerate(answers):
        if number % 3:
            book = dice.choice(books)
            book.insert(dice.randrange(len(book)), answer)
    contents = [*map("\n".join, books), *answers[::3]]
    places = [
        next((n, text.index(answer)) for n, text in enumerate(contents) if answer in text)
        for answer in answers
    ]
    return contents, places


def report_on_books(new_store):
    """An answer counts if it is in the best passage of one of the first three records."""
    for language, manual in BOOKS.items():
        questions, answers = zip(*pairs(*SETS[language]), strict=True)
        contents, places = books_with(answers, *manual)
        with new_store() as store:
            store.write(
                {"kind": "page", "url": f"http://faq.test/{n}", "content": text}
                for n, text in enumerate(contents)
            )
            list(catchup.catch_up(store, catchup.SEARCHABLE))
            sql = "SELECT url, start, stop FROM passages JOIN records ON records.id = record"
            spans = [(_number(row), row["start"], row["stop"]) for row in store.db.query(sql)]
            bm25 = plain_bm25([contents[n][start:stop] for n, start, stop in spans])
            right = Counter()
            for question, answer, (own, at) in zip(questions, answers, places, strict=True):
                hits = {
                    _number(h): h["place"] for h in search(store, question, limit=3, loose=True)
                }
                by_record = {}
                for span in map(spans.__getitem__, bm25(question, None)):
                    by_record.setdefault(span[0], span)
                found = {
                    "loose": [s for s in spans if s[1] <= hits.get(s[0], -1) < s[2]],
                    "BM25": list(by_record.values())[:3],
                }
                for name, best in found.items():
                    right[name] += any(
                        n == own and start < at + len(answer) and at < stop
                        for n, start, stop in best
                    )
            books = len(contents) - len(answers[::3])
            shares = ", ".join(f"{name} {n / len(questions):.1%}" for name, n in right.items())
            print(f"{store.db.dialect}, {language}, with {books} books: {shares}", flush=True)


def _number(record):
    return int(record["url"].rpartition("/")[2])
