"""`autoset zsl train`."""

from typing import Any

from autoset.config import Config, ConfigSource, Settings, load
from autoset.config.drawing import PixelZslConfig
from autoset.config.zsl import ZslConfig
from autoset.errors import UserError
from autoset.inputs.tables import frames
from autoset.models.zsl import BY_NAME, PIXEL_METHODS, lookup
from autoset.models.zsl.problem import HELD_OUT
from autoset.storage import AnyPath
from autoset.training import run_folder
from autoset.zsl import curves, sources
from autoset.zsl.data import ZslData
from autoset.zsl.protocol import evaluate
from autoset.zsl.run import KIND, Run


@frames.accepted
def zsl_train(
    data: AnyPath,
    out: AnyPath,
    *,
    method: str | None = None,
    unseen: AnyPath | None = None,
    semantics: AnyPath | None = None,
    text_encoder: str | None = None,
    test: AnyPath | None = None,
    unlabelled: AnyPath | None = None,
    seed: int | None = None,
    config: ConfigSource = None,
    settings: Settings = None,
) -> dict[str, Any]:
    """Train a classifier that also knows classes without images, save it in `out`, and return its metrics.

    `data` is a built dataset or an xlsa17 folder. `unseen` is a class list, and defaults to the classes
    that came out empty. `semantics` is a table of attributes or descriptions, or "names". `test` holds
    `<class>/<image>`. `unlabelled` holds the images for a transductive method, if not those of the test.
    `text_encoder` is "words" or "characters", to train an encoder on the captions in `semantics`, or
    without those on the log's queries.
    """
    given = {"zsl.method": method, "zsl.seed": seed, "text_encoder.tokens": text_encoder}
    options = {key: value for key, value in given.items() if value is not None}
    resolved = load(config, {**(settings or {}), **options})
    lookup(resolved.zsl.method)
    if resolved.zsl.shots and resolved.zsl.method in PIXEL_METHODS:
        raise UserError(f"{resolved.zsl.method} has no few-shot mode. Set zsl.shots=0.")
    out = run_folder.check(out, KIND)
    by_name = resolved.zsl.method in ("default", BY_NAME)
    problem = sources.read(
        data, resolved, unseen=unseen, semantics=semantics, test=test, unlabelled=unlabelled, by_name=by_name
    )
    result = evaluate(problem, method_config(resolved, problem))
    Run(problem.classes, problem.semantics, result.method, result.calibration, problem.backbone).save(
        out, result.metrics
    )
    curves.draw(out, {result.metrics["method"]: [result.metrics]})
    return result.metrics


def method_config(config: Config, data: ZslData) -> ZslConfig:
    """All the settings that `zsl.method` needs."""
    if data.semantics.vision_language:
        # Only the images shown to that model can validate, so every class takes its turn as unseen.
        folds = config.zsl.folds or round(1 / HELD_OUT)
        return config.zsl.model_copy(update={"method": BY_NAME, "folds": folds})
    if config.zsl.method not in PIXEL_METHODS:
        return config.zsl
    # Each checkpoint would run the backbone on new pictures.
    defaults = {"checkpoints": 1} if config.zsl.method == "drawn-images" else {}
    given = defaults | config.zsl.model_dump(exclude_unset=True)
    return PixelZslConfig.model_validate(given | {"drawing": config.drawing, "backbone": data.backbone})
