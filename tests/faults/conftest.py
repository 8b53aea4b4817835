import uuid
from collections import Counter

import buckets
import processes
import pytest
import worlds

from autoset.models.backbones.backbone import Backbone
from autoset.pipeline.execution.engine import Engine

EACH = 12
BRIEF = {"network.steps": 10, "network.size": 32, "labels.rounds": 1}


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    """The hosts that were refused."""
    return processes.loopback_only(monkeypatch)


@pytest.fixture
def emulator(monkeypatch, loopback_only):
    with buckets.emulator() as running:
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", running.address)
        yield running
    assert not loopback_only


@pytest.fixture
def gs(emulator):
    """An empty bucket. Its name is new, since autoset keeps a connection for each."""
    return emulator.new_bucket(uuid.uuid4().hex)


@pytest.fixture(scope="session")
def small(tmp_path_factory, tiny_models):
    """Shared, so not to be changed. `own` may be."""
    return worlds.write_world(tmp_path_factory.mktemp("small"), tiny_models | BRIEF, each=EACH)


@pytest.fixture(scope="session")
def unbroken(tmp_path_factory, small):
    """The folder of an ordinary build of `small`."""
    out = tmp_path_factory.mktemp("unbroken")
    assert small.build(out).kept > 2 * EACH
    return out


@pytest.fixture
def own(tmp_path, tiny_models):
    return worlds.write_world(tmp_path / "world", tiny_models | BRIEF, each=EACH)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def jobs(monkeypatch):
    """The stages that ran as jobs. A loop stands in for Beam, which is most of the time of a tiny build."""
    ran = []

    def run(engine, job_name, stages, tasks):
        for stage in stages:
            for call in tasks.calls(stage):
                ran.append(stage)
                tasks.perform(call)

    monkeypatch.setattr(Engine, "run", run)
    return ran


@pytest.fixture
def embedded(monkeypatch):
    """How often the backbone saw each picture, by (size, pixels)."""
    seen, embed = Counter(), Backbone.embed

    def counting(backbone, images):
        seen.update((backbone.size, image.tobytes()) for image in images)
        return embed(backbone, images)

    monkeypatch.setattr(Backbone, "embed", counting)
    return seen
