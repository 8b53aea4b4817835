"""`autoset zsl compare`."""

import hashlib
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import pandas as pd

from autoset import progress, storage
from autoset.config import ConfigSource, Settings, load
from autoset.config.zsl import ZslConfig
from autoset.errors import UserError
from autoset.inputs.tables import frames
from autoset.models.zsl import METHODS, lookup
from autoset.storage import AnyPath, versions
from autoset.training import run_folder
from autoset.zsl import curves, sources
from autoset.zsl.data import ZslData
from autoset.zsl.protocol import evaluate

KIND = "comparison"
MEASURES = ["u", "s", "H", "zsl_accuracy", "ausuc", "auroc", "cpu_seconds"]


@frames.accepted
def zsl_compare(
    data: AnyPath,
    out: AnyPath,
    *,
    methods: Sequence[str] | None = None,
    seeds: int = 3,
    unseen: AnyPath | None = None,
    semantics: AnyPath | None = None,
    test: AnyPath | None = None,
    unlabelled: AnyPath | None = None,
    config: ConfigSource = None,
    settings: Settings = None,
) -> pd.DataFrame:
    """Score `methods` (all by default) with `seeds` seeds each, and return the means, a row for each.

    The data is given as for `zsl_train`. Each result is saved in `out` as it comes, and is not computed
    again for the same data and settings. No models are kept.
    """
    resolved = load(config, settings)
    kinds = {name: lookup(name) for name in methods or METHODS}
    if seeds < 1:
        raise UserError(f"--seeds is how many times each method is run, so it cannot be {seeds}.")
    out = run_folder.check(out, KIND)
    problem = sources.read(
        data, resolved, unseen=unseen, semantics=semantics, test=test, unlabelled=unlabelled
    )
    if not (problem.test.labels >= problem.seen).any() or not (problem.test.labels < problem.seen).any():
        raise UserError("Comparing needs test images of both seen and unseen classes. Pass --test.")
    run_folder.begin(out, KIND)
    digest, first = _digest(problem), resolved.zsl.seed
    results = {
        name: [
            _result(problem, digest, resolved.zsl.model_copy(update={"method": name, "seed": seed}), out)
            for seed in range(first, first + seeds)
        ]
        for name in kinds
    }
    runs = pd.DataFrame([run for runs in results.values() for run in runs])
    by_method = runs.groupby(["method", "transductive"], sort=False)
    table = by_method[MEASURES].mean()
    table.insert(3, "H_sd", by_method["H"].std().fillna(0))
    table["validation_H"] = [pd.DataFrame(group["validation"].tolist())["H"].mean() for _, group in by_method]
    table = table.round(2).reset_index()
    storage.write_bytes(f"{out}/table.csv", table.to_csv(index=False).encode())
    curves.draw(out, results)
    rows = table.to_dict("records")
    run_folder.finish(
        out, KIND, {"zsl": resolved.zsl.model_dump()}, {**rows[0], "seeds": seeds, "methods": rows}
    )
    return table


def _digest(data: ZslData) -> str:
    digest = hashlib.sha256()
    tensors = *vars(data.train).values(), *vars(data.test).values(), data.semantics.vectors
    for tensor in (*tensors, data.validation, data.unlabelled):
        digest.update(b"-" if tensor is None else tensor.numpy().tobytes())
    return digest.hexdigest()


def _result(data: ZslData, digest: str, config: ZslConfig, out: str) -> dict[str, Any]:
    path = f"{out}/results/{config.method}-{config.seed}.json"
    inputs = f"{versions.current('run')} {version('autoset')} {digest} {config.model_dump_json()}"
    fingerprint = hashlib.sha256(inputs.encode()).hexdigest()
    if storage.exists(path) and (saved := storage.read_json(path)).get("fingerprint") == fingerprint:
        return saved
    metrics = {**evaluate(data, config).metrics, "fingerprint": fingerprint}
    storage.write_json(path, metrics)
    progress.console.print(f"{config.method}, seed {config.seed}: H {metrics['H']:.1f}")
    return metrics
