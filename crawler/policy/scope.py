"""How far from its seed a crawl may go."""

from functools import lru_cache

from crawler import urls
from crawler.schemes import scheme_of
from crawler.seeds.seed import Seed


def scope_of(seed: Seed) -> str:
    return seed.scope or ("path" if seed.tree else scheme_of(seed.url).default_scope)


def in_scope(scope: str, root: str, url: str) -> bool:
    if scope == "any":
        return True
    if scope == "domain":
        return urls.domain(url) == urls.domain(root)
    if urls.site(url) != urls.site(root):
        return False
    if scope == "host":
        return True
    is_same_server = scheme_of(url).host_prefix == scheme_of(root).host_prefix
    return is_same_server and f"{_path(url)}/".startswith(_folder(root))


def _path(url: str) -> str:
    return urls.split(urls.identity(url))[2].partition("?")[0]


@lru_cache(1024)
def _folder(root: str) -> str:
    """Returns the folder of a seed's URL.

    `/docs` and `/docs/index.html` both mean what is under `/docs/`.
    """
    parent, _, last = _path(root).rpartition("/")
    is_page = "." in last and not scheme_of(root).is_tree
    return f"{parent}/{last}/" if last and not is_page else f"{parent}/"
