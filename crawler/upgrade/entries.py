"""Queue entries in forms that Redis format 3 was the last to read."""

import json
import re
from collections.abc import Callable, Iterator
from importlib.resources import files
from typing import Any

from crawler.entries import Entry, Requeue
from crawler.frontier.blocks import pack, unpack
from crawler.frontier.commands import Command, allow_oom, as_dict, command, script
from crawler.frontier.crawl import Frontier
from crawler.store.blocks import StoredBlocks

Rewrite = Callable[[str], str]
# In format 1, these stood for "no method of the subclass's".
_FORMER_METHODS = re.compile(r'"(callback)":"_on_response"|"(errback)":"_on_failure"')
_OLD_TASK = re.compile(r'\["",0,null,(\{"(?:relink|revisit)":.*\})\]$', re.M)
_AT_A_TIME = 500


def without_former_methods(text: str) -> str:
    return _FORMER_METHODS.sub(lambda found: f'"{found[1] or found[2]}":null', text)


def old_tasks(text: str) -> Iterator[dict[str, Any]]:
    return (json.loads(found[1]) for found in _OLD_TASK.finditer(text))


def with_new_tasks(text: str) -> str:
    """Returns it with each revisit as a `Requeue`. A relink does nothing, and is asked for anew."""

    def new_task(found: re.Match[str]) -> str:
        task = Requeue("", 0)
        if revisit := json.loads(found[1]).get("revisit"):
            seed_id, started, due_only, after = revisit
            task = Requeue(seed_id, started, "due" if due_only else "all", after=after)
        return Entry("", purpose=task).encode().split(" ", 4)[4]

    return _OLD_TASK.sub(new_task, text)


def call(frontier: Frontier, name: str, key: str, *args: Any) -> Command:
    """Builds a call of a script in this package, which workers do not load."""
    digest = frontier.redis.load((files(__package__) / f"{name}.lua").read_text("utf-8"))
    return Command(key, ("EVALSHA", digest, 1, key, *args))


def rewrite_entries(
    frontier: Frontier, vault: StoredBlocks, rewrite: Rewrite, hosts: str = "*"
) -> None:
    """Rewrites the entries of these hosts wherever they wait. It may meet others' too."""
    redis = frontier.redis
    pattern = frontier.keys.pattern
    lists = [f"}}:queue:*:{hosts}", *(["}:parked:*"] if hosts == "*" else [])]
    for keys in (keys for each in lists for keys in redis.scan(pattern + each)):
        frontier.renew_lock()
        for key in keys:
            _rewrite_list(frontier, key, rewrite)
    for prefix in frontier.keys.partitions:
        for lease, ticket in as_dict(redis.one(command("HGETALL", prefix + "leased"))).items():
            redis.one(allow_oom("HSET", prefix + "leased", lease, rewrite(ticket)))
        retries = redis.one(command("ZRANGE", prefix + "retries", 0, -1, "WITHSCORES"))
        for ticket, due in as_dict(retries).items():
            if (new := rewrite(ticket)) != ticket:
                redis.one(call(frontier, "rename", prefix + "retries", ticket, new, due))
    for keys in redis.scan(f"{pattern}}}:shelf:{hosts}"):
        for key in keys:
            _rewrite_shelf(frontier, vault, key, rewrite)


def _rewrite_list(frontier: Frontier, key: str, rewrite: Rewrite) -> None:
    redis = frontier.redis
    if all(rewrite(text) == text for text in map(bytes.decode, redis.items(key))):
        return
    for left in range(redis.one(command("LLEN", key)), 0, -_AT_A_TIME):
        head = redis.one(command("LRANGE", key, 0, min(left, _AT_A_TIME) - 1))
        redis.one(call(frontier, "rotate", key, *(rewrite(item.decode()) for item in head)))
        frontier.renew_lock()


def _rewrite_shelf(frontier: Frontier, vault: StoredBlocks, key: str, rewrite: Rewrite) -> None:
    prefix = key.partition("}:shelf:")[0] + "}:"
    for listing in frontier.redis.one(command("ZRANGE", key, 0, -1)):
        name = listing.split()[0].decode()
        in_redis = frontier.redis.one(command("HGET", prefix + "block_bytes", name))
        text = unpack(in_redis or vault.get([name]).get(name, b"")).decode()
        if (new := rewrite(text)) != text:
            frontier.redis.one(script("replace_block", prefix, name, pack(new.encode())))
            vault.put({name: pack(new.encode())})
        frontier.renew_lock()
