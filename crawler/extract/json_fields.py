"""Fields with `json:` selectors: JMESPath on a page's JSON-LD, or on a JSON file."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from crawler.seeds.read_options import JSON

_PLAIN_PATH = re.compile(r'(?:\w+|"[^".]+")(?:\.(?:\w+|"[^".]+"))+')


def values_in(text: str) -> list[Any]:
    """Returns the value of a JSON text, or none if it is no JSON."""
    try:
        return [json.loads(text, strict=False, parse_constant=_finite, parse_float=_finite)]
    except (ValueError, RecursionError):
        return []


def pick_json(items: list[Any], selectors: Mapping[str, str]) -> dict[str, Any]:
    """Returns the first match of each selector with its type, or all for a name with `[]`."""
    picked = dict[str, Any]()
    for name, selector in selectors.items():
        matches = list(_matches(selector.removeprefix(JSON), items))
        if name.endswith("[]"):
            lists = (each if isinstance(each, list) else [each] for each in matches)
            picked[name.removesuffix("[]")] = [value for each in lists for value in each]
        else:
            picked[name] = matches[0] if matches else None
    return picked


def _matches(expression: str, items: list[Any]) -> Iterator[Any]:
    # Here, so that a parser does not load it for seeds that have no such field.
    import jmespath
    from jmespath.exceptions import JMESPathError

    for item in items:
        # A function may meet a value of another type.
        with suppress(JMESPathError, TypeError):
            found = [jmespath.search(expression, item)]
            if found == [None] and _PLAIN_PATH.fullmatch(expression):
                # In JSON-LD, a list may stand wherever one value can.
                steps = "".join(f" | [].{name}" for name in expression.split("."))
                found = jmespath.search(f"[@]{steps}", item)
            [finite] = values_in(json.dumps(found)) or [[]]  # JSON has no NaN.
            yield from (each for each in finite if each not in (None, []))


def _finite(text: str) -> float | None:
    return number if math.isfinite(number := float(text)) else None
