from pathlib import Path

import numpy as np
import pytest
import torch

from autoset.config import load
from autoset.models.zsl import METHODS
from autoset.models.zsl.gmmn import discrepancy
from autoset.models.zsl.projection import principal_axes
from autoset.models.zsl.se_ood import sinkhorn
from autoset.zsl import sources
from autoset.zsl.protocol import evaluate
from autoset.zsl.run import Run

CONFIGS = sorted((Path(__file__).parents[2] / "configs" / "zsl").glob("*.yaml"))


def trained(folder, settings, config=None, **zsl):
    config = load(config, {**settings, **{f"zsl.{name}": value for name, value in zsl.items()}})
    data = sources.read(folder, config)
    return data, evaluate(data, config.zsl)


@pytest.mark.parametrize("method", METHODS)
def test_learns_unseen_classes_survives_saving_and_takes_a_new_class(
    method, world, benchmark_folder, brief, tmp_path
):
    data, result = trained(benchmark_folder, brief, method=method)
    assert result.metrics["zsl_accuracy"] > 60  # Chance is 25.
    assert result.metrics["H"] > 30  # Chance is 5.

    run = Run(data.classes, data.semantics, result.method, result.calibration, None)
    run.save(str(tmp_path), result.metrics)
    loaded = Run.load(tmp_path, "cpu")
    torch.testing.assert_close(
        loaded.probabilities(data.test.features), run.probabilities(data.test.features)
    )

    (tmp_path / "new.csv").write_text("class,a,b,c,d,e\nnewcomer,-0.7,-0.7,-0.7,-0.7,0.7\n")
    wider = loaded.with_classes(tmp_path / "new.csv")
    photos = torch.tensor(world.features(np.tile([-0.7, -0.7, -0.7, -0.7, 0.7], (20, 1))))
    assert wider.classes == [*loaded.classes, "newcomer"]
    assert wider.probabilities(photos)[:, data.seen :].mean(0).argmax() == 4
    assert loaded.probabilities(photos).shape == (20, 20)


@pytest.mark.parametrize("method", ["default", "cada-vae", "se-ood"])
def test_shots_teach_classes_whose_semantics_mislead(method, world, brief, tmp_path):
    folder = world.xlsa(tmp_path, att=lambda arrays: arrays["att"][:, [*range(16), 17, 18, 19, 16]])
    without, given = (trained(folder, brief, method=method, shots=shots)[1].metrics for shots in (0, 8))
    assert given["counts"]["test"] == without["counts"]["test"] - 4 * 8
    assert given["zsl_accuracy"] > without["zsl_accuracy"]


@pytest.mark.parametrize("path", CONFIGS, ids=lambda path: path.stem)
def test_published_configs_run(path, benchmark_folder, brief):
    sections = {name: {**value, "epochs": 1} for name, value in brief["zsl"].items() if "rate" in str(value)}
    sections["se_ood"] = {**brief["zsl"]["se_ood"], "epochs": 1}
    _, result = trained(benchmark_folder, {"zsl": {**brief["zsl"], **sections}}, path)
    assert result.metrics["method"] == path.stem
    assert result.metrics["seen_accuracy"] > 0


@pytest.mark.parametrize("method", ["default-transductive", "gmmn", "cada-vae"])
def test_identical_images_and_classes_give_chance_and_no_crash(method, world, brief, tmp_path):
    folder = world.xlsa(
        tmp_path, features=lambda a: np.ones_like(a["features"]), att=lambda a: np.ones_like(a["att"])
    )
    assert trained(folder, brief, method=method)[1].metrics["zsl_accuracy"] == 25


def test_discrepancy_is_within_classes():
    classes = torch.stack([torch.eye(4), torch.eye(4) + 5])
    assert discrepancy(classes, classes) < 0.01 < 1 < discrepancy(classes, classes.flip(0))


def test_sinkhorn_ignores_the_order_of_samples():
    points = torch.eye(6)[None]
    assert sinkhorn(points[:, :3], points[:, :3].flip(1)) < 0.01
    assert sinkhorn(points[:, :3], points[:, 3:]) == pytest.approx(1)


@pytest.mark.parametrize("images", [3, 200])
def test_principal_axes_agree_with_the_exact_ones_and_are_as_many_as_asked(images):
    points = torch.randn(images, 40, generator=torch.Generator().manual_seed(0)) * 0.7 ** torch.arange(40)
    variances, axes = principal_axes(points, 5)
    exact = torch.linalg.eigvalsh(points.T @ points / images).flip(0)[:5]
    torch.testing.assert_close(variances, exact, atol=1e-4, rtol=0)
    torch.testing.assert_close((points @ axes).square().mean(0), exact, atol=1e-4, rtol=0)
