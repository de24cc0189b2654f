"""How well and how fast main text is picked out, on the third of the sites that is held out.

trafilatura is included if it is installed. `--worst` lists the twenty worst of the other pages,
which are the ones to tune on.
"""

import sys
import time
from collections import Counter, defaultdict
from importlib.util import find_spec
from statistics import fmean

from resiliparse.extract.html2text import extract_plain_text

from benchmarks import corpus
from crawler.extract.page.html import Page


def crawler(case):
    return Page(case.url, case.body, corpus.CONTENT_TYPE).main_text()


def resiliparse(case):
    off = dict.fromkeys(("alt_texts", "list_bullets", "comments", "post_meta"), False)
    return extract_plain_text(case.body.decode(), main_content=True, **off)


def trafilatura(case):
    import trafilatura

    return trafilatura.extract(case.body.decode(), include_comments=case.type == "forum") or ""


def precision_and_recall(text, case, run_length):
    found, wanted = (corpus.runs(corpus.words(each), run_length) for each in (text, case.text))
    right = (found & wanted).total()
    return right / (found.total() or 1), right / (wanted.total() or 1)


def f1(precision, recall):
    return 2 * precision * recall / (precision + recall or 1)


def scores(cases, texts):
    """By each set's own measure: the mean F1 of words, or the F1 of means over runs of four."""
    of_words, of_runs = defaultdict(list), defaultdict(list)
    for case, text in zip(cases, texts, strict=True):
        if case.set == "wcxb":
            for group in ("wcxb", f"wcxb {case.type}"):
                of_words[group].append(f1(*precision_and_recall(text, case, 1)))
        if case.set != "wcxb" or case.type == "article":
            of_runs[f"{case.set} {case.type}, runs"].append(precision_and_recall(text, case, 4))
    return {f"{group} ({len(each)})": fmean(each) for group, each in sorted(of_words.items())} | {
        f"{group} ({len(each)})": f1(*map(fmean, zip(*each, strict=True)))
        for group, each in sorted(of_runs.items())
    }


def compare(cases):
    extractors = [crawler, resiliparse] + [trafilatura] * bool(find_spec("trafilatura"))
    table = defaultdict(list)
    for extract in extractors:
        started = time.process_time()
        texts = list(map(extract, cases))
        cost = 1000 * (time.process_time() - started) / len(cases)
        for row, value in (scores(cases, texts) | {"ms a page": cost}).items():
            table[row].append(value)
    print(" " * 32, *(f"{extract.__name__:>12}" for extract in extractors))
    for row, values in table.items():
        print(f"{row:32}", *(f"{value:12.3f}" for value in values))


def bylines(cases):
    counts = Counter()
    for case in cases:
        said = Page(case.url, case.body, corpus.CONTENT_TYPE).metadata(with_byline=True)
        for name in ("published", "author"):
            if wanted := getattr(case, name):
                found = getattr(said, name)
                is_right = found and (wanted.lower() in found.lower() or found in wanted)
                counts[name, "right" if is_right else "wrong" if found else "missing"] += 1
    for name in ("published", "author"):
        own = {verdict: count for (what, verdict), count in counts.items() if what == name}
        print(f"{name}: {own['right'] / sum(own.values()):.0%} right;", own)


def worst(cases):
    scored = ((precision_and_recall(crawler(case), case, 1), case) for case in cases)
    for (precision, recall), case in sorted(scored, key=lambda each: f1(*each[0]))[:20]:
        print(f"precision {precision:.2f}, recall {recall:.2f}: {case.type} {case.url}")


if __name__ == "__main__":
    if "--worst" in sys.argv:
        worst(case for case in corpus.cases() if not case.is_held_out)
    else:
        compare(held_out := [case for case in corpus.cases() if case.is_held_out])
        bylines(held_out)
