"""What the main-text model sees of each box of a page. A change here needs a new training."""

import re
from collections import Counter
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from turbohtml import Element

from crawler.extract.main_text.outline import Outline

WORDS_A_BOX = 10
_NAME_WORDS = 5
_WORD_OF_A_NAME = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_WORD_OF_A_TEXT = re.compile(r"[\u3400-\u9fff]{1,2}|\d+|[^\W\d_\u3400-\u9fff]+|[^\w\s]")
_HIDING_STYLE = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.I)
_SENTENCE_ENDS = tuple('.!?。！？"”»…')
_LONGEST_NAMES = 200  # They are cached.
Array = Any  # Of numpy, or in training of PyTorch.


class Features(NamedTuple):
    """Each array has a row for each box."""

    words: Array  # Numbers in the vocabulary; 0 stands for none.
    measures: Array
    weights: Array  # Of a paragraph in a mean; 0 for other boxes.
    parents: Array
    lasts: Array
    by_end: Array  # The boxes in the order in which they end.
    ended: Array  # How many have ended before this one starts.
    before: Array  # The paragraph before it, and the one after it.
    after: Array


def features(outline: Outline, title: str, number_of: Callable[[str], int]) -> Features:
    count, texts = len(outline), outline.texts
    parents, lasts = np.array(outline.parents), np.array(outline.lasts)
    boxes = np.arange(count)
    paragraphs = np.flatnonzero([bool(text) for text in texts])
    place = np.searchsorted(paragraphs, boxes)
    before = paragraphs[np.maximum(place - 1, 0)]
    after = paragraphs[np.minimum(np.searchsorted(paragraphs, lasts + 1), len(paragraphs) - 1)]
    by_end = np.argsort(lasts, kind="stable")
    words = np.zeros((count, WORDS_A_BOX), np.int64)
    for box, (element, text) in enumerate(zip(outline.elements, texts, strict=True)):
        named = [*_words_of(element), *(_first_and_last(text) if text else ())]
        words[box, : len(named)] = list(map(number_of, named))
    measures, sizes = _measures(outline, title, parents, lasts)
    ended = np.searchsorted(lasts[by_end], boxes)
    weights = np.sqrt(sizes, dtype=np.float32)[:, None]
    return Features(words, measures, weights, parents, lasts, by_end, ended, before, after)


def _words_of(element: Element | None) -> tuple[str, ...]:
    if element is None:
        return ("<>",)
    attr = element.attr
    style = attr("style")
    is_hidden = attr("hidden") is not None or attr("aria-hidden") == "true"
    is_hidden = is_hidden or bool(style and _HIDING_STYLE.search(style))
    names = (
        f"{attr('role') or ''} {attr('itemprop') or ''} {attr('id') or ''} {attr('class') or ''}"
    )
    return _name_words(element.tag, is_hidden, names[:_LONGEST_NAMES])


@lru_cache(8192)
def _name_words(tag: str, is_hidden: bool, names: str) -> tuple[str, ...]:
    words = dict.fromkeys(f".{word.lower()}" for word in _WORD_OF_A_NAME.findall(names) if word[1:])
    return (f"<{tag}>", *["hidden"] * is_hidden, *words)[: _NAME_WORDS + 2]


def _first_and_last(text: str) -> list[str]:
    first = _WORD_OF_A_TEXT.findall(text[:30].lower())[:2]
    last = _WORD_OF_A_TEXT.findall(text[-16:].lower())[-1:]
    return [f"^{'0' if word.isdecimal() else word}" for word in first] + [
        f"${'0' if word.isdecimal() else word}" for word in last
    ]


def _measures(outline: Outline, title: str, parents: Array, lasts: Array) -> tuple[Array, Array]:
    """And the size of each paragraph."""
    counts, seen, title = Counter(outline.texts), set(), title.lower()
    own = np.zeros((len(outline), 9))
    for box in outline.paragraphs():
        text = outline.texts[box]
        own[box] = (
            # A Han character says about as much as two letters.
            (len(text) + len(text.encode(errors="replace"))) / 2,
            outline.linked[box] / len(text),
            sum(map(text.count, ",.，。")),
            text.endswith(_SENTENCE_ENDS),
            counts[text] > 1,
            text in seen,
            len(title) / 3 < len(text) <= len(title) and text.lower() in title,
            outline.tag(box) == "h1",
            1,
        )
        seen.add(text)
    size, link_share, stops, is_sentence, is_repeated, is_copy, is_title, is_h1, is_text = own.T
    prose = size * (1 - link_share) * (size > 80)
    shares = size * np.array([link_share, is_sentence, is_repeated, is_copy])
    summed = np.array([size, prose, is_text, stops, is_title, is_h1, *shares])
    running = summed.cumsum(1)
    earlier = running - summed
    within = running[:, lasts] - earlier
    size_in, prose_in, texts_in, stops_in, title_in, h1_in = within[:6]
    whole, whole_prose = size_in[0], prose_in[0] + 100
    heading = np.argmax(2 * is_title + is_h1 + is_title * is_h1)
    from_heading = earlier[2] - earlier[2, heading]
    columns = [
        *_around_the_densest(outline, lasts),
        *np.log1p([size_in, prose_in, texts_in, size_in / texts_in, earlier[1]]) / 4,
        *within[6:] / size_in,
        *(size_in / whole, prose_in / whole_prose, prose_in / size_in, size_in / size_in[parents]),
        *(prose_in / (prose_in[parents] + 100), np.minimum(20 * stops_in / size_in, 2)),
        *(earlier[0] / whole, earlier[1] / whole_prose, running[1, lasts] / whole_prose),
        *(title_in > 0, h1_in > 0, earlier[5] > 0, is_text),
        *(np.sign(from_heading), np.log1p(np.abs(from_heading)) / 4),
        np.log1p(np.bincount(parents, minlength=len(parents))) / 3,
    ]
    return np.array(columns, np.float32).T, size


def _around_the_densest(outline: Outline, lasts: Array) -> tuple[Array, Array, Array]:
    """Whether a box is in, before or after what turbohtml takes for the page's article."""
    root, boxes = outline.elements[0], np.arange(len(lasts))
    densest = root.main_content() if root else None
    box = outline.elements.index(densest) if densest and densest in outline.elements else 0
    return (boxes >= box) & (boxes <= lasts[box]) & (box > 0), lasts < box, boxes > lasts[box]
