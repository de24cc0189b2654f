"""A seed's options as others see them: how they have changed, and without their secrets."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple
from urllib.parse import unquote_to_bytes

from crawler.seeds.options import VARIABLE, Options, Trait, options_with
from crawler.seeds.seed import Seed

_TYPED_VALUE = re.compile(r"=\w|[\w+/-]{16}")
_HIDDEN = "***"
_FORM_ENCODINGS = ("utf-8", "gb18030", "cp1251")


class Change(NamedTuple):
    """A seed before and after it was given with other options."""

    old: Seed
    new: Seed

    @property
    def names(self) -> set[str]:
        return {n for n in Options.model_fields if getattr(self.old, n) != getattr(self.new, n)}

    @property
    def affects_links(self) -> bool:
        return bool(self.names - options_with(Trait.PACE))

    @property
    def affects_fetches(self) -> bool:
        """Whether the seed's own URL may now give something else."""
        return bool(self.names - options_with(Trait.PACE | Trait.LINK_RULE))

    def describe(self) -> str:
        """Returns the changes in words, such as `depth 1 -> 3, deny ["/tmp/"] -> default`."""
        old = shown_options(self.old)
        new = shown_options(self.new)
        return ", ".join(
            f"{name} {_shown(old, name)} -> {_shown(new, name)}" for name in sorted(self.names)
        )


def shown_options(seed: Seed) -> dict[str, Any]:
    """Returns the options that are not at their defaults, without secrets."""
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


def merged(given: Seed, old_values: Mapping[str, Any]) -> Seed:
    """Returns a seed as the crawl keeps it: with the options that it names, and else the old ones.

    Raises SeedError if those do not go together.
    """
    requests = {"recrawl", "reset_options"}
    if not old_values or given.reset_options:
        is_plain = requests.isdisjoint(given.model_fields_set)
        return given if is_plain else given.model_copy(update=dict.fromkeys(requests, False))
    named = given.model_dump(include=given.model_fields_set - requests)
    return Seed.checked({**old_values, **named, "url": old_values["url"]})


def split_secrets(seed: Seed) -> tuple[dict[str, Any], dict[str, Any]]:
    """Returns the seed's values that the store may keep, and those that only Redis may.

    A value that names a variable is no secret, since the environment has that.
    """
    values: dict[str, Any] = json.loads(seed.to_json())
    secret = [name for name in values if _holds_a_secret(name, values[name], seed)]
    secrets = {name: values.pop(name) for name in secret}
    return values, secrets


def _holds_a_secret(name: str, value: Any, seed: Seed) -> bool:
    if name == "proxy":
        return any(re.search(r"//[^/]*:[^/]+@", VARIABLE.sub("", url)) for url in value)
    if name not in options_with(Trait.SECRET):
        return False
    table = seed.secret_headers if name == "headers" else value
    pairs = table.items() if isinstance(table, dict) else [(name, value)]
    literal = [key for key, text in pairs if _is_typed_out(str(text))]
    if name == "meta":
        literal = [key for key in literal if key not in ("http_user", "ftp_user")]
    return bool(literal)


def _is_typed_out(text: str) -> bool:
    """Whether it has more than variables and plain words around them, as in `Bearer ${...}`."""
    rest, variables = VARIABLE.subn(" ", text)
    return not variables or bool(_TYPED_VALUE.search(rest))


def masked_form(body: str, search_terms: Sequence[str] = ()) -> str:
    """Returns a form's body without its values, but for the terms that a seed searches for."""

    def masked(value: re.Match[str]) -> str:
        sent = unquote_to_bytes(value[0].replace("+", " "))
        is_a_term = any(sent.decode(name, "replace") in search_terms for name in _FORM_ENCODINGS)
        return value[0] if is_a_term else _HIDDEN

    return re.sub(r"(?<==)[^&]+", masked, body)
