"""A seed's options as others see them: how they have changed, and without their secrets."""

import json
import re
from typing import Any, NamedTuple

from crawler.seeds.options import VARIABLE, Options, Trait, options_with
from crawler.seeds.seed import Seed

_HIDDEN = "***"
_SECRET_FIELD = re.compile(r"pass|pwd?\b|secret|token|key(?!word)|pin|otp|code", re.I)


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
    literal = [key for key, text in pairs if not VARIABLE.search(str(text))]
    if name == "meta":
        literal = [key for key in literal if key not in ("http_user", "ftp_user")]
    # A form also has fields that are no secret, such as the user's name.
    if name == "form" or (name == "login_fields" and len(literal) < len(value)):
        return any(map(_SECRET_FIELD.search, literal))
    return bool(literal)
