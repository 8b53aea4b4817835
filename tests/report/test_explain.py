import pandas as pd
import pytest
import worlds
from typer.testing import CliRunner

import autoset
from autoset.cli import app


@pytest.fixture(scope="module")
def out(tmp_path_factory, tiny_models):
    world = worlds.write_world(tmp_path_factory.mktemp("explained"), tiny_models)
    world.add("twin", (world.images / "img000.png").read_bytes(), ("my own cherry", 700), ("mint", 1))
    world.add("gone\x1b[2J", None, ("plum", 2))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("autoset.pipeline.stages.ingest.count_shards", lambda sources: 4)
        world.build(world.folder / "out")
    return world.folder / "out"


def test_a_kept_image(out):
    row = pd.read_parquet(out / "manifest.parquet").set_index("image_id").loc["img000"]
    told = autoset.explain(out, "img000", neighbours=5)
    assert (told.kept, told.label, told.confidence, told.split) == (True, "cherry", row.confidence, row.split)
    assert told.copies == ["twin"]
    assert told.clicks[0] == ("my own cherry", 700, ["cherry"])
    assert ["mint (rival)"] in [click.concepts for click in told.clicks]
    assert [near.label for near in told.neighbours] == ["cherry"] * 5
    assert not {"img000", "twin"} & {near.image_id for near in told.neighbours}
    assert told.neighbours == sorted(told.neighbours, key=lambda near: -near.similarity)
    assert autoset.explain(out, row.path).image_id == "img000"
    assert autoset.explain(out, str(out / row.path)).image_id == "img000"


def test_a_copy(out):
    told = autoset.explain(out, "twin")
    assert (told.reason, told.original, told.copies) == ("copy", "img000", ["img000"])
    assert [click.query for click in told.clicks] == ["my own cherry", "mint"]
    assert "img000  (the original)" in str(told)


def test_an_unreadable_image_whose_id_would_clear_the_terminal(out):
    told = autoset.explain(out, "gone\x1b[2J")
    assert (told.reason, told.neighbours, told.clicks) == ("missing", [], [("plum", 2, ["plum"])])
    assert "\x1b" not in str(told)


def test_the_command_explains_a_rival(out):
    printed = CliRunner().invoke(app, ["explain", str(out), "img005"]).output
    assert printed.startswith("img005 was dropped.")
    assert "(rival: mint)" in printed
    assert "(dropped: rival)" in printed


@pytest.mark.parametrize(("wanted", "hint"), [("IMG007.png", "Did you mean 'img007'"), ("x9", "manifest")])
def test_an_unknown_id(out, wanted, hint):
    with pytest.raises(autoset.UserError, match=hint):
        autoset.explain(out, wanted)
