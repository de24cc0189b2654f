"""Which of a host's links goes first: the one with the lowest rank."""

from urllib.parse import unquote_plus

from crawler.seeds.seed import Seed
from crawler.utils import terms

# Seeds, redirects and searches do not wait behind a deep queue.
FIRST = -1_000_000
# Added to the rank of a link that is probably a view, and of one that says nofollow.
LATER = 1000
LAST = 100_000
_MENTIONS_OF_A_RELEVANT_PAGE = 3


class Ranking:
    """Gives a link its place in its host's queue, by the seed's strategy. Lower goes first."""

    def __init__(self, seed: Seed) -> None:
        self._strategy = seed.strategy or ("focused" if seed.keywords else "breadth")
        self._keywords = [f" {terms.joined(keyword)} " for keyword in seed.keywords]

    def relevance(self, text: str) -> float:
        """Returns how much a page is about the keywords, from 0 to 1."""
        if self._strategy != "focused":
            return 0
        return min(self._mentions(text[:20_000]) / _MENTIONS_OF_A_RELEVANT_PAGE, 1)

    def rank(self, url: str, text: str, depth: int, page_relevance: float) -> int:
        if self._strategy == "breadth":
            return depth
        if self._strategy == "depth":
            return -depth
        score = 4 * min(self._mentions(text), 2) + 3 * min(self._mentions(unquote_plus(url)), 1)
        # Of equally promising links, the shallower goes first.
        return min(depth, 9) - 10 * round(score + 3 * page_relevance)

    def _mentions(self, text: str) -> int:
        stems = f" {terms.joined(text)} "
        return sum(map(stems.count, self._keywords))
