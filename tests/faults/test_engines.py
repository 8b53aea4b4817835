"""The same build on other engines and on an object store, as far as that can be shown on one machine."""

import logging
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import outputs
import pandas as pd
import processes
import pyarrow.fs as pafs
import pytest

from autoset import storage
from autoset.config import load
from autoset.config.backbone import BackboneConfig
from autoset.config.images import ImagesConfig
from autoset.dataset.reader import BuiltDataset
from autoset.errors import DryRun, UserError
from autoset.features import store
from autoset.pipeline.execution.engine import Engine
from autoset.pipeline.execution.runner import Runner
from autoset.pipeline.stages import ingest
from autoset.pipeline.stages.embed import Embedder

CONFIG = Path(__file__).parents[2] / "configs/dataflow.yaml"
DRY_RUN = [
    "--runner=DataflowRunner",
    "--project=some-project",
    "--region=us-central1",
    "--temp_location=gs://some-bucket/tmp",
    "--sdk_container_image=autoset-worker",
    "--sdk_location=container",
    "--experiments=disable_logging_submission_environment",
    "--no_auth",
    "--dry_run=true",
]


@pytest.fixture
def shards(monkeypatch):
    monkeypatch.setattr(ingest, "_BYTES_PER_SHARD", 2000)


@pytest.fixture
def bucket(monkeypatch):
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    address = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    for name in "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3":
        monkeypatch.setenv(name, address)
    for name in "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY":
        monkeypatch.setenv(name, "test")
    pafs.S3FileSystem(endpoint_override=address, region="us-east-1", allow_bucket_creation=True).create_dir(
        "bucket"
    )
    yield "s3://bucket"
    server.stop()


@pytest.fixture
def scheduler():
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0", processes=True
    ) as cluster:
        yield cluster


def test_dataflow_accepts_the_job_of_every_stage(small, unbroken, out, tmp_path, monkeypatch):
    dataflow, submit, accepted = Engine(DRY_RUN, []), Engine.run, set()

    def check_and_run(engine, job_name, step, perform, tasks):
        submit(dataflow, job_name, step, perform, tasks)
        accepted.add(step)
        for task in tasks:
            perform(*task)

    monkeypatch.setattr(Engine, "run", check_and_run)
    ids, vectors = BuiltDataset(unbroken).embedded(0)
    pd.DataFrame({"image_id": ids, "embedding": list(vectors)}).to_parquet(tmp_path / "features.parquet")
    small.build(out, {"cap": 5, "labels.doubt": 0})
    small.build(out, features=tmp_path / "features.parquet")
    expected = (
        "read_log list_images read_features join embed find_copies pool_clicks sample score_images "
        "embed_full_size group_by_class apply_cap decide clear export"
    )
    assert accepted >= set(expected.split())


def test_a_build_in_an_object_store_gives_the_local_labels(small, unbroken, bucket, shards, tmp_path):
    archive = shutil.make_archive(tmp_path / "images", "tar", small.images)
    for path in small.log, small.folder / "classes.txt", Path(archive):
        storage.put(f"{bucket}/{path.name}", path.read_bytes())
    out, given = f"{bucket}/out", {"log": "clicks.tsv", "images": "images.tar", "classes": "classes.txt"}
    given = {name: f"{bucket}/{path}" for name, path in given.items()}

    with pytest.raises(DryRun, match="read-log"):
        small.build(out, **given, beam_options=DRY_RUN)
    assert not any(path.endswith("receipt.json") for path in storage.listing(bucket, recursive=True))
    assert small.build(out, **given).run["shards"] > 1
    with pytest.raises(DryRun, match="every stage"):
        small.build(out, **given, beam_options=DRY_RUN)

    copy = tmp_path / "copy"
    for path, entry in storage.listing(out, recursive=True).items():
        if entry.is_file:
            storage.put(f"{copy}/{path.removeprefix(out)}", storage.read_bytes(path))
    assert outputs.labels(copy) == outputs.labels(unbroken)
    outputs.assert_whole(copy, small)


def test_dask_gives_the_local_labels_though_a_worker_dies(small, unbroken, out, scheduler, shards, embedded):
    worker = processes.dask_worker, scheduler.scheduler_address
    options = ["--runner=DaskRunner", f"--dask_client_address={scheduler.scheduler_address}"]
    with ExitStack() as stack, ThreadPoolExecutor(1) as pool:

        def replace_the_first_worker():
            try:
                return processes.run(processes.killed, "embedded.parquet", 2, *worker)
            finally:
                for _ in range(2):
                    stack.enter_context(processes.started(*worker))

        first = pool.submit(replace_the_first_worker)
        assert small.build(out, beam_options=options).run["shards"] > 1
        assert first.result() == -signal.SIGKILL and not embedded
        assert outputs.labels(out) == outputs.labels(unbroken)
        outputs.assert_whole(out, small)

        runner = Runner(str(outputs.work(out)), options)
        with pytest.raises(UserError, match=r"^Task 0 says no\.$"):
            runner.map(processes.refuse, [0])
        scheduler.scheduler.allowed_failures = 0
        with pytest.raises(OSError, match=r"(?s)job .*die.* failed.*The same command resumes it"):
            runner.map(processes.die, [0])


def test_a_worker_that_would_make_other_features_says_so(small, out):
    backbone = BackboneConfig(model=small.settings["backbone.model"])
    elsewhere = store.variant(backbone).rpartition("-")[0] + "-another"
    with pytest.raises(UserError, match=r"Set backbone\.dtype"):
        Embedder(str(out), backbone, ImagesConfig(), elsewhere).embed(None, None)


def test_the_dataflow_config_needs_nothing_of_the_launchers_processor(small, monkeypatch):
    backbone = load(CONFIG, small.settings).backbone
    name = store.variant(backbone)
    monkeypatch.setattr("torch.cpu.get_capabilities", dict)
    assert store.variant(backbone) == name and name.endswith("int8")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--precision=0.9"], "Beam has no option --precision"),
        (["--dry_run"], "^After `--`: argument --dry_run: expected one argument.$"),
        (["--runner=Dataflo"], "Cannot use --runner=Dataflo"),
        (["--dry_run=true"], "Only Dataflow has a dry run"),
        (["--direct_running_mode=multi_processing"], "every network interface"),
        (["--runner=DaskRunner"], "--dask_client_address"),
        ([*DRY_RUN, "--template_location=gs://some-bucket/t"], "Drop --template_location"),
        ([flag for flag in DRY_RUN if "sdk_container" not in flag], "workers need autoset"),
        ([flag for flag in DRY_RUN if "project" not in flag], "(?s)Beam refuses.*project"),
    ],
)
def test_options_that_cannot_work_are_the_users_mistake(options, message):
    with pytest.raises(UserError, match=message):
        Engine(options, ["gs://some-bucket/work"]).run("job", "step", print, [()])


def test_dataflow_refuses_a_local_path_before_anything_is_opened(small):
    with pytest.raises(UserError, match=r"cannot see .*clicks\.tsv"):
        small.build("gs://some-bucket/out", beam_options=DRY_RUN)
