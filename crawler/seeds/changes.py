"""How a seed's new options differ from its old ones, and what a crawl must do about that."""

import json
import re
from typing import Any, NamedTuple

from crawler.seeds.options import Options, Trait, options_with
from crawler.seeds.seed import Seed

_HIDDEN = "***"


class Change(NamedTuple):
    """If the two are equal, the options have changed in between, and nobody knows how."""

    old: Seed
    new: Seed

    @property
    def names(self) -> set[str]:
        differing = {
            n for n in Options.model_fields if getattr(self.old, n) != getattr(self.new, n)
        }
        return differing or set(Options.model_fields)

    @property
    def affects_links(self) -> bool:
        return bool(self.names - options_with(Trait.PACE))

    @property
    def affects_fetches(self) -> bool:
        """Whether the seed's own URL may now give something else."""
        return bool(self.names - options_with(Trait.PACE | Trait.LINK_RULE))

    def describe(self) -> str:
        """Such as `depth 1 -> 3, deny ["/tmp/"] -> default`."""
        old, new = shown_options(self.old), shown_options(self.new)
        return ", ".join(
            f"{name} {_shown(old, name)} -> {_shown(new, name)}" for name in sorted(self.names)
        )


def shown_options(seed: Seed) -> dict[str, Any]:
    """The options that are not at their defaults, without secrets."""
    options: dict[str, Any] = json.loads(seed.to_json())
    del options["url"]
    for name in options_with(Trait.SECRET) & options.keys():
        is_table = isinstance(options[name], dict)
        options[name] = dict.fromkeys(options[name], _HIDDEN) if is_table else _HIDDEN
    if seed.proxy:
        options["proxy"] = [re.sub(r"[^/]*@", f"{_HIDDEN}@", url) for url in seed.proxy]
    return options


def _shown(options: dict[str, Any], name: str) -> str:
    return json.dumps(options[name], ensure_ascii=False) if name in options else "default"
