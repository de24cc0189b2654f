"""Redis commands as values, so that any mix of them can share a round trip."""

import re
from functools import cache
from hashlib import sha1
from importlib.resources import files
from typing import Any, NamedTuple

_LUA = files(__package__) / "lua"


class Command(NamedTuple):
    """A Redis command that has not been sent yet."""

    key: str  # Decides the Cluster node.
    args: tuple[Any, ...]


def command(name: str, key: str, *args: Any) -> Command:
    return Command(key, (name, key, *args))


def script(name: str, key: str, *args: Any) -> Command:
    """Builds a call of lua/NAME.lua. `key` is mostly the prefix of the keys that it works on."""
    return Command(key, ("EVALSHA", _digest(name), 1, key, *args))


def allow_oom(name: str, key: str, *args: Any) -> Command:
    """Builds a small write that Redis takes even when it is full."""
    return script("allow_oom", key, name, *args)


def script_sources() -> list[str]:
    names = (path.name.removesuffix(".lua") for path in _LUA.iterdir())
    return [source for source in map(_source, names) if source.startswith("#!lua")]


@cache
def _source(name: str) -> str:
    text = (_LUA / f"{name}.lua").read_text("utf-8")
    return re.sub(r"^--include (\w+)$", lambda found: _source(found[1]), text, flags=re.M)


@cache
def _digest(name: str) -> str:
    return sha1(_source(name).encode()).hexdigest()


def as_dict(reply: list[bytes]) -> dict[str, str]:
    """Reads the reply of HGETALL."""
    return {reply[i].decode(): reply[i + 1].decode() for i in range(0, len(reply), 2)}
