"""Trains the main-text model on the pages that benchmarks/corpus.py does not hold out.

It needs `pip install torch`, and takes a few minutes: `bin/python -m training.main_text`.
With `--try`, it saves nothing, and scores itself on a fifth of those pages that it leaves out.
"""

import random
import sys
from collections import Counter, defaultdict

import numpy as np
import torch

from benchmarks import corpus
from crawler.extract.main_text import choice, model
from crawler.extract.main_text.features import Features, Words, features
from crawler.extract.main_text.outline import Outline
from crawler.extract.page import readable
from crawler.extract.page.html import Page
from tests.support.processes import ROOT

WIDTH, EPOCHS, PAGES_A_STEP = 32, 8, 4
# So that it learns no site's own names or words.
FEWEST_SITES = 12


def labels(outline, expected):
    """For each unit, how much of its text is expected, and its number of words."""
    wanted = corpus.words(expected)
    runs, joined = corpus.runs(wanted, 3), f" {' '.join(wanted)} "
    lines = {tuple(corpus.words(line)) for line in expected.splitlines()}
    shares, sizes, unsure = np.zeros(len(outline)), np.zeros(len(outline)), []
    copies = defaultdict(list)
    for box in outline.leaves():
        # An outline's own texts run the items of a list together.
        text = " ".join(" ".join(node.strings) or node.text for node in outline.nodes[box])
        sizes[box] = len(words := tuple(corpus.words(text)))
        if len(words) > 4:
            shares[box] = np.mean([run in runs for run in corpus.runs(words, 3)])
            if len(words) > 12:  # Where it is cut up, no run spans two of its parts.
                shares[box] = min(shares[box] * 1.1, 1)
        elif words and f" {' '.join(words)} " in joined:
            shares[box] = words in lines
            unsure += [] if words in lines else [box]
        copies[words].append(box)
    near = np.convolve(shares * np.minimum(sizes, 20), np.hanning(11), "full")[5:-5]
    shares[unsure] = near[unsure] > 25
    for words, boxes in copies.items():
        if len(boxes) > 1:  # Those among other expected text are the ones that were meant.
            times = max(joined.count(f" {' '.join(words)} "), 1)
            shares[sorted(boxes, key=lambda box: -near[box])[times:]] = 0
    return shares, sizes


def examples(cases):
    """And the vocabulary, whose first word stands for all others."""
    numbers, sites, made = {"": 0}, defaultdict(set), []
    words = Words(lambda word: numbers.setdefault(word, len(numbers)))
    for case in cases:
        page = Page(case.url, case.body, corpus.CONTENT_TYPE)
        body = readable.without_controls(readable.readable(page._give_up_tree()))
        # It is used on the marked container. The whole body teaches it about unmarked pages.
        for outline in map(Outline, dict.fromkeys((choice.marked_container(body), body))):
            if len(outline) < 2:
                continue
            seen = features(outline, page.title, words)
            for number in np.unique(seen.words):
                sites[number].add(case.site)
            made.append((case, seen, *labels(outline, case.text)))
    vocabulary = [word for word, n in numbers.items() if len(sites[n]) >= FEWEST_SITES or not n]
    renumbered = np.zeros(len(numbers), np.int64)
    renumbered[[numbers[word] for word in vocabulary]] = range(len(vocabulary))
    return vocabulary, [
        (
            case,
            Features(*map(torch.as_tensor, seen._replace(words=renumbered[seen.words]))),
            *(torch.tensor(each, dtype=torch.float32) for each in rest),
        )
        for case, seen, *rest in made
    ]


def first_weights(words, measures):
    shapes = {"words": (words, WIDTH), "measures": (measures, WIDTH)}
    shapes |= {"bias": (WIDTH,), "score": (WIDTH,)}
    for n in range(model.ROUNDS):
        shapes |= {f"{name}{n}": (WIDTH, WIDTH) for name in (*model.VIEWS, "mix")}
        shapes[f"bias{n}"] = (WIDTH,)
    scales = {"words": 0.02, "measures": 0.2}
    return {
        name: (torch.randn(shape) * scales.get(name, 0.06)).requires_grad_()
        for name, shape in shapes.items()
    }


def f1(chances, shares, sizes):
    return 2 * (chances * shares * sizes).sum() / (((chances + shares) * sizes).sum() + 1)


def loss(weights, page, shares, sizes):
    # Pages in other languages, or with names of their own, have few words that it knows.
    is_known = torch.rand(len(weights["words"])) > random.choice((0.1, 0.3, 0.6, 0.9))
    is_known[0] = False
    page = page._replace(measures=page.measures + 0.1 * torch.randn(page.measures.shape[1]))
    found = model.scores(weights | {"words": weights["words"] * is_known[:, None]}, page)
    errors = torch.nn.functional.binary_cross_entropy_with_logits(found, shares, reduction="none")
    stakes = sizes**0.6
    mean_error = (errors * stakes).sum() / (stakes.sum() + 1)
    return mean_error + 1 - f1(found.sigmoid(), shares, sizes)


def train(vocabulary, lessons, trials):
    weights = first_weights(len(vocabulary), lessons[0][1].measures.shape[1])
    # Chinese pages and forums are few, and matter much.
    lessons = lessons + [each for each in lessons if each[0].set == "magic-html"]
    steps = EPOCHS * (len(lessons) // PAGES_A_STEP + 1)
    optimizer = torch.optim.AdamW(weights.values(), weight_decay=0.3)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.005, total_steps=steps)
    for epoch in range(EPOCHS):
        random.shuffle(lessons)
        for start in range(0, len(lessons), PAGES_A_STEP):
            optimizer.zero_grad()
            sum(loss(weights, *each[1:]) for each in lessons[start:][:PAGES_A_STEP]).backward()
            torch.nn.utils.clip_grad_norm_(weights.values(), 1)
            optimizer.step()
            schedule.step()
        weights["words"].data[0] = 0
        sums, counts = Counter(), Counter(case.set for case, *_ in trials)
        for case, page, *truth in trials:
            sums[case.set] += float(f1(model.scores(weights, page) > 0, *truth)) / counts[case.set]
        print(f"Epoch {epoch + 1}", *(f"{name} {f:.3f}" for name, f in sums.items()), flush=True)
    return {name: each.detach().numpy().astype(np.float16) for name, each in weights.items()}


if __name__ == "__main__":
    random.seed(0)
    torch.manual_seed(0)
    torch.set_num_threads(1)
    vocabulary, lessons = examples(case for case in corpus.cases() if not case.is_held_out)
    if "--try" in sys.argv:
        trials = [each for each in lessons if each[0].lot % 5 == 0]
        train(vocabulary, [each for each in lessons if each[0].lot % 5], trials)
    else:
        weights = train(vocabulary, lessons, [])
        np.savez_compressed(
            ROOT / "crawler/extract/main_text/model.npz", vocabulary=vocabulary, **weights
        )
