"""The same build on other engines and on an object store, as far as that can be shown on one machine."""

import logging
import shutil
import signal
import tarfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from operator import methodcaller
from pathlib import Path

import buckets
import outputs
import pandas as pd
import processes
import pyarrow as pa
import pyarrow.fs as pafs
import pytest
from apache_beam.runners.dataflow.dataflow_runner import DataflowRunner
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from autoset import storage
from autoset.arrays.hashing import digest
from autoset.config import Config, load
from autoset.config.backbone import BackboneConfig
from autoset.config.images import ImagesConfig
from autoset.errors import DryRun, UserError
from autoset.features import store
from autoset.inputs import images
from autoset.pipeline import recipe
from autoset.pipeline.execution import runner
from autoset.pipeline.execution.engine import Engine
from autoset.pipeline.stages import export, ingest
from autoset.pipeline.stages.embed import Embedder

CONFIG = Path(__file__).parents[2] / "configs/dataflow.yaml"
SUBMIT = Engine.run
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
def s3(monkeypatch):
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


@pytest.fixture(scope="module")
def scattered(small, tmp_path_factory):
    """The inputs of `small` again: the log in nested folders, and the images as a zip and as tar shards."""
    folder, (header, *rows) = tmp_path_factory.mktemp("scattered"), small.log.read_text().splitlines(True)
    for number, name in enumerate(["top.tsv", "2026/a.tsv", "2026/12/b.tsv"]):
        storage.put(f"{folder}/log/{name}", "".join([header, *rows[number::3]]).encode())
    storage.put(f"{folder}/log/2026/notes.txt", b"Not a log.")
    shutil.copy(small.folder / "classes.txt", folder)
    shutil.make_archive(folder / "images", "zip", small.images)
    for shard in range(2):
        with tarfile.open(folder / f"{shard}.tar", "w") as tar:
            for path in sorted(small.images.iterdir())[shard::2]:
                tar.add(path, path.name)
    return folder


def inputs(root, source="*.tar"):
    return {"log": f"{root}/log/**/*.tsv", "images": f"{root}/{source}", "classes": f"{root}/classes.txt"}


def assert_local_result(out, small, unbroken, copy):
    assert outputs.labels(buckets.copy(out, copy)) == outputs.labels(unbroken)
    outputs.assert_whole(copy, small)


def test_dataflow_accepts_every_job_with_its_stages(own, out, jobs, loopback_only, monkeypatch):
    run_here, to_dataflow, graphs = Engine.run, DataflowRunner.run_pipeline, []

    def recorded(runner, pipeline, options):
        result = to_dataflow(runner, pipeline, options)
        job = result.job.proto_pipeline
        [root] = (job.components.transforms[name] for name in job.root_transform_ids)
        graphs.append([job.components.transforms[name].unique_name for name in root.subtransforms])
        return result

    def check_and_run(engine, job_name, stages, tasks):
        SUBMIT(Engine(DRY_RUN, []), job_name, stages, tasks)
        run_here(engine, job_name, stages, tasks)

    monkeypatch.setattr(DataflowRunner, "run_pipeline", recorded)
    monkeypatch.setattr(Engine, "run", check_and_run)
    own.build(out, {"labels.doubt": 0})
    assert len(graphs) <= 5 and graphs[0][:2] == ["Start", "ReadLog"]
    own.build(out, {"labels.doubt": 0, "cap": 5})
    searches = pd.DataFrame({"query_id": ["q"], "query": ["cat"]})
    events = pd.DataFrame({"query_id": ["q"], "user_id": ["u"], "image_id": ["a"]})
    features = pd.DataFrame({"image_id": ["a"], "embedding": [[1.0] * 8]})
    with recipe.Recipe.without_classes([searches, events], None, features, None, Config()) as (reader, run):
        reader.read(run)
    steps = *recipe.INGEST, *recipe.EMBED, *recipe.SCORE, *recipe.DECIDE, export.remove_images
    shown = {name.lower() for graph in graphs for name in graph}
    assert shown == {"start", *(step.__name__.replace("_", "") for step in steps)}
    assert {"embed_full_size", "remove_images"} <= set(jobs) and not loopback_only


@pytest.fixture
def counted(monkeypatch):
    """Beam's counters, over all jobs."""
    run, totals = FnApiRunner.run_pipeline, Counter()

    def counting(*arguments):
        result = run(*arguments)
        for counter in result.metrics().query()["counters"]:
            totals[counter.key.metric.name] += counter.committed
        return result

    monkeypatch.setattr(FnApiRunner, "run_pipeline", counting)
    return totals


def test_a_google_bucket_gives_the_local_labels_and_beam_counts_them(
    small, unbroken, scattered, gs, shards, counted, tmp_path
):
    out, given = f"{gs}/out", inputs(buckets.copy(scattered, gs))
    with pytest.raises(DryRun, match="ingest"):
        small.build(out, **given, beam_options=DRY_RUN)
    assert not any(path.endswith("receipt.json") for path in storage.listing(gs, recursive=True))
    run = small.build(out, **given).run
    with pytest.raises(DryRun):
        small.build(out, **given, beam_options=DRY_RUN)
    assert_local_result(out, small, unbroken, tmp_path / "copy")

    counts, dropped = run["counts"], run["counts"]["dropped"]
    assert run["shards"] > 1 and counted["read_log/rows"] == counts["rows"]
    assert counted["embed/images"] == counts["embedded"] and counted["decide/kept"] == counts["kept"]
    assert dropped and {reason: counted[f"decide/dropped/{reason}"] for reason in dropped} == dropped


def test_a_bucket_may_hold_a_zip_or_nested_folders_and_keeps_no_old_stages(
    small, unbroken, scattered, gs, jobs, tmp_path
):
    out = f"{buckets.copy(scattered, gs)}/out"
    small.build(out, **inputs(gs, "images.zip"))
    assert_local_result(out, small, unbroken, tmp_path / "copy")

    rows = pd.read_csv(small.log, sep="\t")
    nested = {name: f"{name[-1]}/{name[-2]}/{name}" for name in small.truth}
    for name, path in nested.items():
        storage.put(f"{gs}/photos/{path}.png", (small.images / f"{name}.png").read_bytes())
    log = rows.assign(image_id=rows.image_id.map(nested))
    small.build(out, log=log, images=f"{gs}/photos")
    small.build(tmp_path / "local", log=log, images=buckets.copy(f"{gs}/photos", tmp_path / "photos"))
    assert outputs.labels(buckets.copy(out, tmp_path / "nested")) == outputs.labels(tmp_path / "local")
    assert outputs.files(tmp_path / "nested").keys() == outputs.files(tmp_path / "local").keys()
    assert sum("/join-" in path for path in storage.listing(f"{out}.work")) == 1


def test_embedding_tar_shards_takes_few_requests(small, scattered, gs, emulator, out):
    parts = images.plan(f"{buckets.copy(scattered, gs)}/*.tar", ImagesConfig())
    located = pa.concat_tables(table for part in parts for table in images.scan(part, gs))
    located = located.rename_columns({"stem": "image_id"}).sort_by("image_id")
    emulator.requests.clear()
    backbone = BackboneConfig(model=small.settings["backbone.model"], size=28)
    table = store.embed(located, str(outputs.work(out)), backbone, ImagesConfig(), lambda steps: None)
    assert len(emulator.requests) < 0.1 * len(located)
    files = [(small.images / f"{name}.png").read_bytes() for name in located["image_id"].to_pylist()]
    assert table["content"].to_pylist() == list(map(digest, files))


def test_of_two_builds_on_one_bucket_the_earlier_stops_and_leaves_nothing(
    small, unbroken, gs, jobs, tmp_path, monkeypatch
):
    put, out, later = storage.put, f"{gs}/out", []

    def overtaken(path, content):
        put(path, content)
        if "/out/images/" in path and not later:
            later.append(True)
            small.build(out, work=tmp_path / "later")

    monkeypatch.setattr(runner, "_CHECK_EVERY", 0)
    monkeypatch.setattr(storage, "put", overtaken)
    with pytest.raises(UserError, match="Another build has started"):
        small.build(out, classes=["mint", "blueberry"], work=tmp_path / "earlier")
    assert_local_result(out, small, unbroken, tmp_path / "copy")


def test_a_build_in_s3_gives_the_local_labels(small, unbroken, scattered, s3, jobs, tmp_path):
    small.build(f"{s3}/out", **inputs(buckets.copy(scattered, s3)))
    assert_local_result(f"{s3}/out", small, unbroken, tmp_path / "copy")


def test_dask_gives_the_local_labels_though_a_worker_dies(
    small, unbroken, scattered, out, scheduler, shards, embedded
):
    worker = processes.dask_worker, scheduler.scheduler_address, ingest._BYTES_PER_SHARD
    options = ["--runner=DaskRunner", f"--dask_client_address={scheduler.scheduler_address}"]
    with ExitStack() as stack, ThreadPoolExecutor(1) as pool:

        def replace_the_first_worker():
            try:
                return processes.run(processes.killed, "embedded.parquet", 2, *worker)
            finally:
                for _ in range(2):
                    stack.enter_context(processes.started(*worker))

        first = pool.submit(replace_the_first_worker)
        assert small.build(out, **inputs(scattered), beam_options=options).run["shards"] > 1
        assert first.result() == -signal.SIGKILL and not embedded
        assert outputs.labels(out) == outputs.labels(unbroken)
        outputs.assert_whole(out, small)

        run = runner.Runner(str(outputs.work(out)), options)
        scheduler.wait_for_workers(2)
        spread = run.job("spread", [processes.identify], methodcaller("map", processes.identify, range(12)))
        assert len(set(spread.total.processes)) == 2
        with pytest.raises(UserError, match=r"^Task 0 says no\.$"):
            run.job("refuse", [processes.refuse], methodcaller("map", processes.refuse, [0]))
        scheduler.scheduler.allowed_failures = 0
        with pytest.raises(OSError, match=r"(?s)job .*die.* failed.*The same command resumes it"):
            run.job("die", [processes.die], methodcaller("map", processes.die, [0]))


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
        Engine(options, ["gs://some-bucket/work"]).run("job", ["step"], None)


def test_dataflow_refuses_a_local_path_before_anything_is_opened(small):
    with pytest.raises(UserError, match=r"cannot see .*clicks\.tsv"):
        small.build("gs://some-bucket/out", beam_options=DRY_RUN)
