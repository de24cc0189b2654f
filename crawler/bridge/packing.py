"""A Scrapy request as JSON, since nothing read from Redis may be unpickled."""

import dataclasses
import sys
from base64 import b64decode, b64encode
from collections.abc import Callable, Mapping
from datetime import date, datetime
from decimal import Decimal
from enum import Enum
from typing import Any

from scrapy import Item, Request, Spider
from scrapy.utils.request import request_from_dict

_COLLECTIONS: dict[str, Callable[[Any], Any]] = {"tuple": tuple, "set": set, "frozenset": frozenset}
_SCALARS: dict[str, Callable[[str], Any]] = {
    "bytes": b64decode,
    "datetime": datetime.fromisoformat,
    "date": date.fromisoformat,
    "Decimal": Decimal,
}


def pack(request: Request, spider: Spider) -> dict[str, Any]:
    """Raises ValueError, naming the part, if the request would not come back the same."""
    fields = request.to_dict(spider=spider)
    return {name: _pack(value, name) for name, value in fields.items() if value}


def unpack(packed: Mapping[str, Any], spider: Spider) -> Request:
    fields = {name: _unpack(value) for name, value in packed.items()}
    if "_class" in fields and not issubclass(_loaded_class(fields["_class"]), Request):
        raise ValueError(f"{fields['_class']} is not a Request")
    return request_from_dict(fields, spider=spider)


def _pack(value: Any, where: str) -> Any:
    """Returns a value in a form that JSON can hold.

    JSON's own types stand for themselves, and any other is a one-key object: {type: data}.
    """
    kind = type(value)
    if value is None or kind in (str, int, float, bool):
        return value
    if isinstance(value, str) and not isinstance(value, Enum):
        return str(value)  # Such as lxml's own strings, which CrawlSpider puts into meta.
    if kind is list:
        return [_pack(element, where) for element in value]
    if kind in (tuple, set, frozenset):
        return {kind.__name__: _pack(list(value), where)}
    if kind is dict:
        return {"dict": [[_pack(k, where), _pack(v, f"{where}[{k!r}]")] for k, v in value.items()]}
    if kind in (bytes, datetime, date, Decimal):
        return {kind.__name__: b64encode(value).decode() if kind is bytes else str(value)}
    if _is_item_class(kind) and kind.__qualname__ == kind.__name__:
        names = value if isinstance(value, Item) else [f.name for f in dataclasses.fields(value)]
        fields = {n: value[n] if isinstance(value, Item) else getattr(value, n) for n in names}
        return {"item": [f"{kind.__module__}.{kind.__name__}", _pack(fields, where)]}
    raise ValueError(f"{where} holds a {kind.__name__}")


def _unpack(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_unpack, value))
    if not isinstance(value, dict):
        return value
    [(kind, data)] = value.items()
    if kind in _SCALARS:
        return _SCALARS[kind](data)
    if kind != "item":
        return _COLLECTIONS.get(kind, dict)(_unpack(data))
    item_class = _loaded_class(data[0])
    fields = _unpack(data[1])
    if not _is_item_class(item_class):
        raise ValueError(f"{data[0]} is not an item class")
    if issubclass(item_class, Item):
        return item_class(fields)
    item: object = object.__new__(item_class)
    for name, field in fields.items():
        object.__setattr__(item, name, field)
    return item


def _is_item_class(kind: type) -> bool:
    return issubclass(kind, Item) or dataclasses.is_dataclass(kind)


def _loaded_class(path: str) -> type:
    """Returns the class if it is imported already. Text from Redis never causes an import."""
    module, _, name = path.rpartition(".")
    found = getattr(sys.modules.get(module), name, None)
    if not isinstance(found, type):
        raise ValueError(f"class {path} is not loaded in this worker")
    return found
