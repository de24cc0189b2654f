"""A small neural network that tells a page's main text from the rest.

`training/main_text.py` makes its weights, `model.npz`, from two public sets of pages: WCXB by
Murrough Foley (CC BY 4.0), and magic-html's benchmark by OpenDataLab (Apache License 2.0).
"""

import os
from collections.abc import Mapping
from functools import cache
from importlib.resources import files

# For arrays as small as these, more threads only burn CPU.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np

from crawler.extract.main_text.features import Array, Features, Words, features
from crawler.extract.main_text.outline import Outline

ROUNDS = 3
VIEWS = ("self", "parent", "outer", "inner", "before", "after")


def scores(weights: Mapping[str, Array], page: Features) -> Array:
    """Returns each unit's score, which is above 0 for main text.

    In each round, a unit learns from the units around it and in it.

    It uses only what numpy and PyTorch have in common, so that training runs this very code.
    """
    state = weights["words"][page.words].sum(1) + page.measures @ weights["measures"]
    state = (state + weights["bias"]).clip(min=0)
    sizes = _within(page, page.weights)
    for n in range(ROUNDS):
        inner = _within(page, state * page.weights) / sizes
        outer = _around(page, state) / 8
        views = state, state[page.parents], outer, inner, state[page.before], state[page.after]
        news = sum(view @ weights[f"{name}{n}"] for name, view in zip(VIEWS, views, strict=True))
        state = state + (news + weights[f"bias{n}"]).clip(min=0) @ weights[f"mix{n}"]
    return state @ weights["score"]


def _within(page: Features, values: Array) -> Array:
    """Returns for each unit the sum over it and the units in it."""
    running = values.cumsum(0)
    return running[page.lasts] - running + values


def _around(page: Features, values: Array) -> Array:
    """Returns for each unit the sum over it and the units that it is in: those begun, less those
    ended.
    """
    ended = values[page.by_end].cumsum(0)[page.ended - 1] * (page.ended > 0)[:, None]
    return values.cumsum(0) - ended


def rate(outline: Outline, title: str) -> list[float]:
    """Returns each unit's score."""
    weights, words = _load()
    found: list[float] = scores(weights, features(outline, title, words)).tolist()
    return found


@cache
def _load() -> tuple[dict[str, Array], Words]:
    with (files(__package__) / "model.npz").open("rb") as file:
        stored = dict(np.load(file))
    vocabulary = {word: number for number, word in enumerate(stored.pop("vocabulary").tolist())}
    weights = {name: array.astype(np.float32) for name, array in stored.items()}
    return weights, Words(lambda word: vocabulary.get(word, 0))
