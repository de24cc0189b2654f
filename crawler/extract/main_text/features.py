"""What the main-text model sees of each unit of a page. A change here needs a new training."""

import re
from collections import Counter
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
from turbohtml import Element

from crawler.extract.main_text import reasons
from crawler.extract.main_text.names import WORD_OF_A_NAME, name_in
from crawler.extract.main_text.outline import Outline

WORDS_A_UNIT = 20
_NO_WORDS = [0] * WORDS_A_UNIT
_WORD_OF_A_TEXT = re.compile(r"[\u3400-\u9fff]{1,2}|\d+|[^\W\d_\u3400-\u9fff]+|[^\w\s]")
_SENTENCE_ENDS = tuple('.!?。！？"”»…')
_NAMING = ("role", "itemprop", "id", "class")
_LONGEST_NAMES = 200
_MOST_NAMES = 6
_MAYBE_HIDDEN = "[hidden], [aria-hidden], [style]"
Array = Any  # Of numpy, or in training of PyTorch.


class Features(NamedTuple):
    """Each array has a row for each unit."""

    words: Array  # Numbers in the vocabulary; 0 stands for none.
    measures: Array
    weights: Array  # Of a leaf in a mean; 0 for other units.
    parents: Array
    lasts: Array
    by_end: Array  # The units in the order in which they end.
    ended: Array  # How many have ended before this one starts.
    before: Array  # The leaf before it, and the one after it.
    after: Array


class Words:
    """Looks up a unit's tags, the words of its names, and the first and last words of its text."""

    def __init__(self, number_of: Callable[[str], int]) -> None:
        self._number_of = number_of
        # Pages repeat few names, and even whole sites share most of them.
        self._of_name = lru_cache(32768)(self._read_name)
        self._of_start = lru_cache(32768)(partial(self._read_text, "^", slice(2)))
        self._of_end = lru_cache(32768)(partial(self._read_text, "$", slice(-1, None)))

    def of(self, outline: Outline) -> Array:
        table = list[int]()
        number_of = self._number_of
        of_name = self._of_name
        hidden = set(filter(_is_hidden, outline.boxes[0][0].select(_MAYBE_HIDDEN)))
        for boxes, nodes, text in zip(outline.boxes, outline.nodes, outline.texts, strict=True):
            row = self._of_start(text[:20]) + self._of_end(text[-12:])
            if boxes:
                last = nodes[-1] if len(nodes) > 1 else boxes[-1]
                row += number_of(f"<{boxes[0].tag}>"), number_of(f"</{getattr(last, 'tag', '')}>")
                row += () if hidden.isdisjoint(boxes) else (number_of("hidden"),)
            for box in boxes:
                for names in filter(None, map(box.attr, _NAMING)):
                    for name in names[:_LONGEST_NAMES].split()[:_MOST_NAMES]:
                        row += of_name(name)
            table += (*dict.fromkeys(row), *_NO_WORDS)[:WORDS_A_UNIT]
        return np.array(table).reshape(-1, WORDS_A_UNIT)

    def _read_name(self, name: str) -> tuple[int, ...]:
        words = [f".{word.lower()}" for word in WORD_OF_A_NAME.findall(name) if word[1:]]
        words += [kind.name] if (kind := name_in(name)) else []
        return tuple(map(self._number_of, words))

    def _read_text(self, prefix: str, part: slice, text: str) -> tuple[int, ...]:
        words = _WORD_OF_A_TEXT.findall(text.lower())[part]
        return tuple(self._number_of(prefix + ("0" if w.isdecimal() else w)) for w in words)


def _is_hidden(box: Element) -> bool:
    return box.attr("aria-hidden") == "true" or reasons.is_hidden(box)


def features(outline: Outline, title: str, words: Words) -> Features:
    parents = np.array(outline.parents)
    lasts = np.array(outline.lasts)
    units = np.arange(len(outline))
    leaves = np.array(outline.leaves())
    before = leaves[np.maximum(np.searchsorted(leaves, units) - 1, 0)]
    after = leaves[np.minimum(np.searchsorted(leaves, lasts + 1), len(leaves) - 1)]
    by_end = np.argsort(lasts, kind="stable")
    measures, sizes = _measures(outline, title, parents, lasts)
    ended = np.searchsorted(lasts[by_end], units)
    weights = np.sqrt(sizes, dtype=np.float32)[:, None]
    return Features(
        words.of(outline), measures, weights, parents, lasts, by_end, ended, before, after
    )


def _measures(outline: Outline, title: str, parents: Array, lasts: Array) -> tuple[Array, Array]:
    """Returns the measures of each unit, and the size of each leaf."""
    counts = Counter(outline.texts)
    seen = set()
    title = title.lower()
    rows = []
    for text, linked, boxes, nodes in zip(
        outline.texts, outline.linked, outline.boxes, outline.nodes, strict=True
    ):
        rows.append(
            (
                # A Han character says about as much as two letters.
                len(text)
                if text.isascii()
                else (len(text) + len(text.encode(errors="replace"))) / 2,
                linked / len(text),
                sum(map(text.count, ",.，。")),
                text.endswith(_SENTENCE_ENDS),
                counts[text] > 1,
                text in seen,
                len(title) / 3 < len(text) <= len(title) and text.lower() in title,
                bool(boxes and (boxes[-1].tag == "h1" or boxes[-1].select_one("h1"))),
                len(nodes),
                1,
            )
            if text
            else (0,) * 10
        )
        seen.add(text)
    own = np.array(rows).T
    size, link_share, stops, is_sentence, is_repeated, is_copy, is_title, is_h1, blocks, is_text = (
        own
    )
    prose = size * (1 - link_share) * (size > 80) * (stops > 0)
    shares = size * np.array([link_share, is_sentence, is_repeated, is_copy])
    summed = np.array([size, prose, is_text, stops, is_title, is_h1, *shares])
    running = summed.cumsum(1)
    earlier = running - summed
    within = running[:, lasts] - earlier
    size_in, prose_in, texts_in, stops_in, title_in, h1_in = within[:6]
    whole = size_in[0]
    whole_prose = prose_in[0] + 100
    heading = np.argmax(2 * is_title + is_h1 + is_title * is_h1)
    from_heading = earlier[2] - earlier[2, heading]
    children = np.bincount(parents, minlength=len(parents))
    columns = [
        *_around_the_densest(prose, parents, lasts),
        *np.log1p([size_in, prose_in, texts_in, size_in / texts_in, earlier[1], blocks]) / 4,
        *within[6:] / size_in,
        *(size_in / whole, prose_in / whole_prose, prose_in / size_in, size_in / size_in[parents]),
        *(prose_in / (prose_in[parents] + 100), np.minimum(20 * stops_in / size_in, 2)),
        *(earlier[0] / whole, earlier[1] / whole_prose, running[1, lasts] / whole_prose),
        *(title_in > 0, h1_in > 0, earlier[5] > 0, is_text),
        *(np.sign(from_heading), np.log1p(np.abs(from_heading)) / 4, np.log1p(children) / 3),
    ]
    return np.array(columns, np.float32).T, size


def _around_the_densest(prose: Array, parents: Array, lasts: Array) -> tuple[Array, Array, Array]:
    """Whether a unit is in, before or after the one that has the most prose close to its top."""
    units = np.arange(len(lasts))
    below = np.bincount(parents, prose, len(units))
    densest = np.argmax(prose + 0.9 * below + 0.5 * np.bincount(parents[1:], below[1:], len(units)))
    is_after = units > lasts[densest]
    return (units >= densest) & ~is_after, lasts < densest, is_after
