"""The one typed config, and how it is read from a file and from KEY=VALUE settings."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

import yaml
from pydantic import BaseModel, Field, ValidationError

from autoset import storage
from autoset.config.backbone import BackboneConfig
from autoset.config.drawing import DrawingConfig
from autoset.config.images import ImagesConfig
from autoset.config.labels import LabelsConfig
from autoset.config.log import LogConfig
from autoset.config.network import NetworkConfig
from autoset.config.section import Section
from autoset.config.text_encoder import TextEncoderConfig
from autoset.config.tower import TowerConfig
from autoset.config.train import TrainConfig
from autoset.config.zsl import ZslConfig
from autoset.errors import UserError, suggest
from autoset.storage import yaml_file

ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"


class Config(Section):
    precision: float | None = Field(None, gt=0, lt=1)
    """The share of right labels to aim for, such as 0.99. It replaces min_confidence."""
    min_confidence: float = Field(0.6, ge=0, le=1)
    """Keep an image if its label is at least this likely to be right."""
    cap: int | None = Field(None, ge=1)
    """The most images to keep of any class, chosen for variety. A YAML class list can set it per class."""
    multi_label: bool = False
    """Keep an image that shows several unrelated classes, with all of them in `labels`."""
    val_share: float = Field(0.1, ge=0, le=0.5)
    """The share of images in the validation split."""
    test_share: float = Field(0.1, ge=0, le=0.5)
    """The share of images in the test split."""
    export_images: bool = True
    """Copy the kept images into the dataset. Otherwise the manifest only records where they are."""
    rare_below: int = Field(10, ge=0)
    """A term clicked for fewer images than this may be personal, and stays out of shareable files."""
    text_model: str = ENGLISH
    """The sentence-transformers model that gives text its vectors.
    If it is left as it is, a log in another language gets a multilingual one."""
    log: LogConfig = LogConfig()
    images: ImagesConfig = ImagesConfig()
    backbone: BackboneConfig = BackboneConfig()
    network: NetworkConfig = NetworkConfig()
    labels: LabelsConfig = LabelsConfig()
    tower: TowerConfig = TowerConfig()
    train: TrainConfig = TrainConfig()
    zsl: ZslConfig = ZslConfig()
    text_encoder: TextEncoderConfig = TextEncoderConfig()
    drawing: DrawingConfig = DrawingConfig()


ConfigSource = Config | str | os.PathLike[str] | None
Settings = Mapping[str, Any] | None


def load(config: ConfigSource = None, settings: Settings = None) -> Config:
    """The defaults, then `config` (an object or a YAML file), then `settings` by dotted key."""
    if isinstance(config, Config):
        given = config.model_dump(exclude_unset=True)
    else:
        given = _read(storage.absolute(config)) if config else {}
    known = list(dict(_flatten(Config().model_dump())))
    tree: dict[str, Any] = {}
    for key, value in [*_flatten(given), *_flatten(settings or {})]:
        if inside := [name for name in known if name.startswith(f"{key}.")]:
            if value in (None, {}):  # A section whose lines have all been commented out.
                continue
            raise UserError(f"{key!r} is a group of settings. Name one of them, such as {inside[0]!r}.")
        if key not in known and not any(key.startswith(f"{name}.") for name in known):
            raise UserError(f"Unknown setting {key!r}.{_hint(key, known)} `autoset config` lists them all.")
        *sections, last = key.split(".")
        branch = tree
        for section in sections:
            branch = branch.setdefault(section, {})
        branch[last] = value
    try:
        return Config.model_validate(tree)
    except ValidationError as error:
        problems = (f"{'.'.join(map(str, e['loc']))}={e['input']!r}: {e['msg']}" for e in error.errors())
        raise UserError(f"Bad setting {'; '.join(problems)}. `autoset config` explains each one.") from None


def describe(section: BaseModel, indent: str = "") -> Iterator[str]:
    """The lines of a YAML file that holds every setting under its documentation."""
    for name, field in type(section).model_fields.items():
        value = getattr(section, name)
        yield from (f"{indent}# {line}" for line in (field.description or "").splitlines())
        if isinstance(value, BaseModel):
            yield f"{indent}{name}:"
            yield from describe(value, indent + "  ")
        else:
            entry = yaml.safe_dump(section.model_dump(mode="json", include={name}), allow_unicode=True)
            yield from (indent + line for line in entry.splitlines())


def _read(path: str) -> dict[str, Any]:
    tree = yaml_file.read(path, typed=True) or {}
    if not isinstance(tree, dict):
        raise UserError(f"The config {path} must be YAML with `key: value` lines.")
    return tree


def _flatten(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        if isinstance(value, Mapping) and value:
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _hint(key: str, known: list[str]) -> str:
    in_a_section = [name for name in known if name.endswith(f".{key}")]
    return f" Did you mean {in_a_section[0]!r}?" if in_a_section else suggest(key, known)
