"""How well a PDF's Markdown has what the same manual's HTML has, beside pdf-inspector.

bin/python -m benchmarks.documents [tuned|unseen]
apt-get install debian-reference-zh-cn debian-reference-en maint-guide maint-guide-ru
maint-guide-zh-cn developers-reference developers-reference-ru debian-faq debian-faq-ru
debian-policy debmake-doc valgrind; pip install pdf-inspector
"""

import gzip
import re
import sys
import time
from collections import Counter
from importlib.util import find_spec
from pathlib import Path
from statistics import fmean
from typing import NamedTuple
from unicodedata import normalize

from turbohtml import parse

from benchmarks import corpus
from crawler.extract.documents.pdf.reading import read_pdf

SHARE = Path("/usr/share")
MANUALS = {
    "tuned": {
        "debian-reference/debian-reference.zh-cn.pdf": "debian-reference/*.zh-cn.html",
        "doc/maint-guide-ru/maint-guide.ru.pdf": "doc/maint-guide-ru/html/*.html",
        "developers-reference/developers-reference.pdf": "developers-reference/*.html",
        "doc/debian/FAQ/debian-faq.en.pdf.gz": "doc/debian/FAQ/*.en.html",
    },
    # Nothing was adjusted to these.
    "unseen": {
        "doc/debmake-doc/debmake-doc.zh-cn.pdf": "doc/debmake-doc/html/*.zh-cn.html",
        "doc/debian/FAQ/debian-faq.ru.pdf.gz": "doc/debian/FAQ/ru/*.ru.html",
        "doc/debian-policy/policy.pdf.gz": "doc/debian-policy/policy.html/*.html",
        "doc/valgrind/valgrind_manual.pdf.gz": "doc/valgrind/html/*.html",
    },
}
_NAVIGATION = ".navheader, .navfooter, .toc, .sphinxsidebar, .related, .footer, .toctree-wrapper, "
_NAVIGATION += ".headerlink, .nav, [class^=list-of], script, style, .footnote-reference, a > sup"
_LABEL = re.compile(
    r"^(?:chapter|глава|appendix|приложение|附录|第)? ?"
    r"(?:one|two|three|four|five|six|seven|eight|nine|"
    r"[\dA-Z]?[\d.]*)\.? ?章? ",
    re.I,
)
_LONG_PARAGRAPH = 100  # Bytes. A shorter one may fit on a line.


class Parts(NamedTuple):
    """Each as its letters."""

    headings: list
    paragraphs: list
    rows: list
    words: Counter


def letters(text):
    return "".join(corpus.words(normalize("NFKC", text))).replace("_", "")


def heading_letters(text):
    return letters(_LABEL.sub("", " ".join(text.replace("\\", "").replace("*", "").split())))


def words(text):
    return Counter(corpus.words(normalize("NFKC", text).replace("_", " ")))


def of_html(pattern):
    parts = Parts([], [], [], Counter())
    for path in sorted(path for path in SHARE.glob(pattern) if not path.is_symlink()):
        if re.search("genindex|search|developers-reference.html", path.name):
            continue
        body = parse(path.read_text(errors="replace")).remove(_NAVIGATION).select_one("body")
        parts.words.update(words(" ".join(body.strings)))
        parts.headings.extend(heading_letters(h.text) for h in body.select("h1, h2, h3, h4, h5"))
        texts = (letters(p.text) for p in body.select("p") if not p.closest("table, .footnote"))
        parts.paragraphs.extend(text for text in texts if len(text.encode()) > _LONG_PARAGRAPH)
        for row in body.select("table:has(thead) tr"):
            if len(cells := tuple(filter(None, (letters(c.text) for c in row.select("td"))))) > 1:
                parts.rows.append(cells)
    return parts


def of_markdown(markdown):
    markdown = re.sub(r"<!--.*?-->|</?(?:u|br|sup|sub)>|\]\(\w+:[^\s)]*\)", " ", markdown)
    outside_code = re.sub(r"(?ms)^(`{3,}).*?^\1$", "", markdown).splitlines()
    headings = [heading_letters(h[1]) for line in outside_code if (h := re.match("#+ (.*)", line))]
    tables = (re.split(r"(?<!\\)\|", line) for line in outside_code if line.startswith("|"))
    rows = [tuple(filter(None, map(letters, cells))) for cells in tables]
    # A footnote's number may stand anywhere in a paragraph, so digits do not count there.
    paragraphs = [re.sub(r"\d", "", letters(line)) for line in outside_code]
    return Parts(headings, paragraphs, rows, words(markdown.replace("\\", "")))


def scores(truth, got):
    def share(found):
        return fmean(found) if found else None

    lines = "\n".join(got.paragraphs)
    return {
        "headings found": share([each in set(got.headings) for each in truth.headings if each]),
        "headings true": share([each in set(truth.headings) for each in got.headings]),
        "paragraphs whole": share([re.sub(r"\d", "", p) in lines for p in truth.paragraphs]),
        "paragraphs alone": share(
            list(
                map(
                    set(got.paragraphs).__contains__,
                    (re.sub(r"\d", "", p) for p in truth.paragraphs),
                )
            )
        ),
        "rows": share(list(map(set(got.rows).__contains__, truth.rows))),
        "text kept": (truth.words & got.words).total() / truth.words.total(),
    }


def data_of(name):
    data = (SHARE / name).read_bytes()
    return gzip.decompress(data) if name.endswith(".gz") else data


def inspector(data):
    import pdf_inspector

    return pdf_inspector.process_pdf_bytes(data).markdown


def plain_text(data):
    """The text of each page and nothing else, as PDFium gives it."""
    import pypdfium2

    pages = (page.get_textpage().get_text_range() for page in pypdfium2.PdfDocument(data))
    return "\n".join(pages).replace("\ufffe", "")


def report(manuals):
    readers = {"crawler": lambda data: read_pdf(data, None, True).markdown, "PDFium": plain_text}
    readers |= {"pdf-inspector": inspector} if find_spec("pdf_inspector") else {}
    results = {name: [] for name in readers}
    for pdf, html in manuals.items():
        truth, data = of_html(html), data_of(pdf)
        for name, read in readers.items():
            started = time.process_time()
            markdown = read(data)
            seconds = {"CPU seconds": time.process_time() - started}
            results[name].append(scores(truth, of_markdown(markdown)) | seconds)
    for row in results["crawler"][0]:
        print(f"{row:18}", end="")
        for name, each in results.items():
            values = [own[row] for own in each if own[row] is not None]
            details = " ".join(f"{value:.2f}" for value in values) if name == "crawler" else ""
            print(f"  {name} {fmean(values or [0]):.3f}", details and f"({details})", end="")
        print(flush=True)


if __name__ == "__main__":
    for part in sys.argv[1:] or MANUALS:
        print(part)
        report(MANUALS[part])
