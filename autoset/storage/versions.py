"""The version of each thing that autoset stores, and the migrations that bring an older one up to date."""

from collections.abc import Callable
from typing import Any, Literal

from autoset.errors import UserError

type Kind = Literal["dataset", "run", "export", "marks", "work", "evaluation"]
type Record = dict[str, Any]


def _without_local_positions(holder: Record) -> Record:
    """Format 1 had no `backbone.local_positions`, and its features were made without them."""
    backbone = holder.get("backbone")
    return holder | {"backbone": {"local_positions": False} | backbone} if backbone else holder


_MIGRATIONS: dict[Kind, list[Callable[[Record], Record]]] = {
    "dataset": [lambda record: record | {"config": _without_local_positions(record["config"])}],
    "run": [_without_local_positions],
}
"""The nth of a kind turns a record of format n into one of format n + 1. A new field whose default is the old
behaviour needs none, nor does one that readers no longer take."""


def current(kind: Kind) -> int:
    return len(_MIGRATIONS.get(kind, [])) + 1


def check(kind: Kind, found: object, where: object) -> int:
    """The format `found`, provided that this autoset can read it."""
    if not str(found).isdecimal() or not int(str(found)):
        raise UserError(f"{where} has the format {found!r}, which autoset did not write. Make it again.")
    if int(str(found)) > current(kind):
        raise UserError(
            f"{where} has format {found}, and this autoset reads {current(kind)}. Upgrade autoset."
        )
    return int(str(found))


def upgraded(kind: Kind, record: Record, where: str, key: str = "format") -> Record:
    for migrate in _MIGRATIONS.get(kind, [])[check(kind, record.get(key), where) - 1 :]:
        record = migrate(record)
    return record | {key: current(kind)}
