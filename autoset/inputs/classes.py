"""Class lists: text with one name on each line, or YAML that can say more about each class."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import starmap
from typing import Any

import pandas as pd
import yaml
from pydantic import BaseModel, ConfigDict, PositiveInt, ValidationError, field_validator

from autoset import storage
from autoset.errors import UserError, suggest
from autoset.inputs.queries import normalise_one
from autoset.storage import text, yaml_file

_COMMENT = re.compile(r"^#.*|\s#(\s.*|$)")
_NOTHING = ("", "null", "~")
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')


class ClassSpec(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", coerce_numbers_to_str=True, str_strip_whitespace=True
    )

    name: str
    """As the user spelled it."""
    synonyms: tuple[str, ...] = ()
    """Other phrases that mean this class."""
    exclude: tuple[str, ...] = ()
    """Words that show that a query means something else."""
    description: str | None = None
    parent: str | None = None
    """The broader class of which this is a kind."""
    cap: PositiveInt | None = None
    """The most images to keep."""

    @field_validator("name")
    @classmethod
    def _one_line(cls, name: str) -> str:
        return " ".join(name.splitlines())

    @field_validator("synonyms", "exclude", mode="before")
    @classmethod
    def _split(cls, value: object) -> object:
        return [part for part in value.split(",") if part.strip()] if isinstance(value, str) else value


def read(source: storage.AnyPath | Iterable[str | ClassSpec]) -> list[ClassSpec]:
    """The classes in a file, or in a sequence of names and specs, in order."""
    if isinstance(source, str | os.PathLike):
        where = storage.absolute(source)
        entries = _from_yaml(where) if _is_yaml(where) else _from_text(text.whole(where))
    else:
        is_table = isinstance(source, pd.DataFrame)
        where, entries = "the class list", _from_frame(source) if is_table else iter(source)
    specs = list(dict.fromkeys(_spec(entry, where) for entry in entries))
    if not specs:
        raise UserError(f"There are no classes in {where}. List one name on each line.")
    owners: dict[str, ClassSpec] = {}
    for spec in specs:
        if not (phrase := normalise_one(spec.name)):
            raise UserError(f"In {where}, the class {spec.name!r} has no letters or digits. Rename it.")
        if (owner := owners.setdefault(phrase, spec)) is not spec:
            raise UserError(
                f"In {where}, the classes {owner.name!r} and {spec.name!r} both read as {phrase!r}, "
                "so no query can tell them apart. Remove or rename one."
            )
    return _with_parents(specs, owners, where)


def _with_parents(specs: list[ClassSpec], owners: dict[str, ClassSpec], where: str) -> list[ClassSpec]:
    """With each parent spelled as its class is. One that is not listed joins the end of the list."""
    for spec in specs:
        if spec.parent and (phrase := normalise_one(spec.parent)):
            parent = owners.setdefault(phrase, ClassSpec(name=spec.parent)).name
            owners[normalise_one(spec.name)] = spec.model_copy(update={"parent": parent})
    try:
        TopologicalSorter({spec.name: [spec.parent] for spec in owners.values()}).prepare()
    except CycleError as error:
        raise UserError(
            f"In {where}, the classes {error.args[1]} are each other's parents. Remove one."
        ) from None
    return list(owners.values())


def write(
    path: storage.AnyPath, specs: Sequence[ClassSpec], comments: Mapping[str, str] | None = None
) -> None:
    """Write a file that `read` accepts, with a comment beside the classes named. Text keeps only names."""
    path, lines = storage.absolute(path), []
    for spec in specs:
        first, *rest = (_to_yaml(spec) if _is_yaml(path) else _to_text(spec)).splitlines()
        comment = " ".join(
            "".join(c if c.isprintable() else " " for c in (comments or {}).get(spec.name, "")).split()
        )
        lines += [f"{first}  # {comment}" if comment else first, *rest]
    storage.write_bytes(path, "".join(f"{line}\n" for line in lines).encode())


def class_numbers(labels: Iterable[str], classes: Sequence[str]) -> dict[str, int]:
    """The place in `classes` of each of `labels` that names one, however it is spelled."""
    numbers = {normalise_one(name): number for number, name in enumerate(classes)}
    return {label: numbers[key] for label in labels if (key := normalise_one(label)) in numbers}


def _from_frame(frame: pd.DataFrame) -> Iterator[Any]:
    if len(frame.columns) == 1:
        return iter(frame.iloc[:, 0])
    return iter(frame.astype(object).where(frame.notna(), "").to_dict("records"))


def _is_yaml(path: str) -> bool:
    return path.lower().endswith((".yaml", ".yml", ".json"))


def _from_text(content: str) -> Iterator[str]:
    for line in content.split("\n"):
        line = line.strip().lstrip("\ufeff")
        quoted = _QUOTED.match(line)
        if quoted and not _COMMENT.sub("", line[quoted.end() :]).strip(" \t,;"):
            yield quoted[1].replace('""', '"')
        elif name := _COMMENT.sub("", line).strip(" \t,;\x1a"):
            yield name


def _to_text(spec: ClassSpec) -> str:
    is_plain = "#" not in spec.name and list(_from_text(spec.name)) == [spec.name]
    return spec.name if is_plain else '"' + spec.name.replace('"', '""') + '"'


def _from_yaml(path: str) -> Iterator[Any]:
    tree = yaml_file.read(path, typed=False) or []
    if isinstance(tree, dict) and "classes" in tree:
        if others := sorted(tree.keys() - {"classes"}):
            raise UserError(f"{path} has {others} beside `classes`. Indent them under it, or remove them.")
        tree = tree["classes"] or []
    if isinstance(tree, str):
        raise UserError(f"{path} must be a YAML list. Start each line with '- ', or name the file .txt.")
    if isinstance(tree, dict):
        yield from starmap(_named, tree.items())
        return
    for entry in tree:
        is_named = isinstance(entry, dict) and len(entry) == 1 and "name" not in entry
        yield _named(*next(iter(entry.items()))) if is_named else entry


def _named(name: str, details: Any) -> dict[str, Any]:
    """`dog: {cap: 9}`, `dog: [puppy]` or just `dog:`."""
    if isinstance(details, str) and details not in _NOTHING:
        raise UserError(
            f"In the class list, `{name}: {details}` is unclear. Put synonyms in [brackets], or name the "
            "field, as in {cap: 500}. If it is all one name, put it in quotes."
        )
    return {"name": name, **(details if isinstance(details, dict) else {"synonyms": details})}


def _to_yaml(spec: ClassSpec) -> str:
    details = spec.model_dump(mode="json", exclude_defaults=True)
    return yaml.safe_dump([details], allow_unicode=True, sort_keys=False, width=text.MAX_WHOLE)


def _spec(entry: Any, where: str) -> ClassSpec:
    if isinstance(entry, ClassSpec):
        return entry
    fields = entry if isinstance(entry, dict) else {"name": entry}
    try:
        return ClassSpec(**{k: v for k, v in fields.items() if k == "name" or v not in _NOTHING})
    except ValidationError as error:
        problem = error.errors()[0]
        field = str(problem["loc"][0])
        hint = suggest(field, ClassSpec.model_fields) if problem["type"] == "extra_forbidden" else ""
        raise UserError(
            f"In {where}, class {fields.get('name')!r}: {field}: {problem['msg']}.{hint}"
        ) from None
