import os

import pytest
import worlds
from hypothesis import settings
from typer.testing import CliRunner

from autoset.cli import app

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
# Test processes run side by side, and idle maths threads would spin against each other.
os.environ["OMP_NUM_THREADS"] = "1"
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def tiny_models(tmp_path_factory):
    """Settings for builds that download nothing."""
    return worlds.write_models(tmp_path_factory.mktemp("models"))


@pytest.fixture(scope="session")
def tiny_siglip(tmp_path_factory, tiny_models):
    return worlds.write_siglip(tmp_path_factory.mktemp("siglip"), tiny_models["text_model"])


@pytest.fixture(scope="session")
def world(tmp_path_factory, tiny_models):
    """Shared, so not to be changed. `new_world` makes one that may be."""
    return worlds.write_world(tmp_path_factory.mktemp("world"), tiny_models)


@pytest.fixture(scope="session")
def built(tmp_path_factory, world):
    """The folder of `world`'s dataset. Shared, so not to be changed."""
    out = tmp_path_factory.mktemp("built")
    world.build(out)
    return out


@pytest.fixture
def new_world(tmp_path, tiny_models):
    return lambda **options: worlds.write_world(tmp_path / "world", tiny_models, **options)


@pytest.fixture(scope="session")
def command():
    """Runs `autoset` with these arguments, and gives its standard output."""
    return lambda *words: CliRunner().invoke(app, [*map(str, words)], catch_exceptions=False).stdout
