"""Nested records, as columns named by dotted path."""

import json
from collections.abc import Iterator
from typing import Any

_DEEPEST = 8


def flat(record: dict[str, Any]) -> dict[str, Any]:
    """`{"a": {"b": 1}, "items": [{"id": 2}]}` becomes `{"a.b": 1, "items.id": [2]}`."""
    return {path: value for name, part in record.items() for path, value in _leaves(name, part, 0)}


def _leaves(path: str, value: Any, depth: int) -> Iterator[tuple[str, Any]]:
    if isinstance(value, list) and value and all(map(_is_pair, value)):
        value = dict(map(_pair, value))
    if isinstance(value, dict) and depth < _DEEPEST:
        for name, part in value.items():
            yield from _leaves(f"{path}.{name}", part, depth + 1)
    elif isinstance(value, list) and any(isinstance(item, dict) for item in value):
        items = [dict(_leaves(path, item, depth + 1)) for item in value]
        for name in {name: None for item in items for name in item}:
            yield name, [item.get(name) for item in items]
    else:
        yield path, value


def _is_pair(item: Any) -> bool:
    """Arrow's maps are lists of tuples, and GA4's parameters lists of `key` and `value`."""
    return isinstance(item, tuple) or (isinstance(item, dict) and item.keys() == {"key", "value"})


def _pair(item: Any) -> tuple[str, Any]:
    name, value = item if isinstance(item, tuple) else (item["key"], item["value"])
    if isinstance(value, dict) and all(kind.endswith("_value") for kind in value):  # One for each type.
        value = next((each for each in value.values() if each is not None), None)
    return str(name), value


def as_text(value: Any) -> str | None:
    """A list or an object stays JSON."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if value is None:
        return None
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    return text.encode(errors="replace").decode()  # JSON can spell half of a surrogate pair. UTF-8 cannot.
